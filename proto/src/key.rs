//! Cache keys and toolchain fingerprints.
//!
//! ```text
//! key         = blake3(field(SCHEMA) field("request" | "artifact" | "unit") field(digest) named*)
//! fingerprint = blake3(field(SCHEMA) field("toolchain") named*)      components, sorted by name
//! named       = field(name) field(value)                             as in `Recipe::fields`
//! field(x)    = length:u64le x                                       all text; hashes in hexadecimal
//! ```

use crate::{BadRequest, Digest, Hasher, Kind, ProgramSettings, Settings, Target, v1};
use std::{fmt, str::FromStr};

/// Opens every key. Change it whenever a key's fields or their meaning change.
pub const KEY_SCHEMA: &str = "kiln key 1";

const MAX_NAME_BYTES: usize = 4096;

/// Names an entry of the cache. Unlike a [`Digest`], it says nothing checkable about the bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(Digest);

impl Key {
    pub fn from_bytes(bytes: [u8; 32]) -> Key {
        Key(Digest::from_bytes(bytes))
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }
}

impl FromStr for Key {
    type Err = BadRequest;

    fn from_str(text: &str) -> Result<Key, BadRequest> {
        text.parse().map(Key)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A [`v1::Build`] in normal form: all that decides an artifact besides the module and the tools.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recipe {
    pub target: Target,
    pub kind: Kind,
    pub settings: Settings,
    /// Empty unless the settings keep locations.
    pub input_name: String,
}

impl Recipe {
    pub fn new(build: &v1::Build) -> Result<Recipe, BadRequest> {
        let target: Target = build.target.parse()?;
        let kind = Kind::for_family(&build.kind, target.family())?;
        let settings = Settings::for_output(&build.options.clone().unwrap_or_default(), &target, kind)?;
        let input_name = if settings.keeps_locations() { build.input_name.clone() } else { String::new() };
        if input_name.len() > MAX_NAME_BYTES || settings.allocator.to_string().len() > MAX_NAME_BYTES {
            return Err(BadRequest(format!("a name is at most {MAX_NAME_BYTES} bytes long")));
        }
        Ok(Recipe { target, kind, settings, input_name })
    }

    /// The build that gives this recipe, on any machine.
    pub fn to_build(&self) -> v1::Build {
        v1::Build {
            target: self.target.to_string(),
            kind: self.kind.to_string(),
            options: Some(self.settings.to_options()),
            input_name: self.input_name.clone(),
            source: None,
        }
    }

    /// The key of a module exactly as it was sent.
    pub fn request_key(&self, input: Digest, toolchain: &v1::Toolchain) -> Key {
        self.key("request", input, toolchain)
    }

    /// The key of every module with this canonical form.
    pub fn artifact_key(&self, canonical: Digest, toolchain: &v1::Toolchain) -> Key {
        self.key("artifact", canonical, toolchain)
    }

    /// The key of a unit with this form, in whichever module.
    pub fn unit_key(&self, form: Digest, toolchain: &v1::Toolchain) -> Key {
        self.key("unit", form, toolchain)
    }

    /// The recipe for the units of a module. A shared object is linked from objects, and a cubin is made of PTX.
    pub fn for_units(&self) -> Recipe {
        let kind = match self.kind {
            Kind::So => Kind::Obj,
            Kind::Cubin => Kind::Ptx,
            other => other,
        };
        let mut recipe = Recipe { kind, ..self.clone() };
        // A unit's form already says what follows from it.
        recipe.settings.program.iter_mut().for_each(|program| program.math = None);
        recipe
    }

    /// What the keys take from the recipe, by name.
    pub fn fields(&self) -> Vec<(&'static str, String)> {
        // No `..` here: a new option must not compile until it is keyed.
        let Recipe { target, kind, settings, input_name } = self;
        let Settings {
            opt_level,
            debug_info,
            allocator,
            index_bits,
            c_interface,
            abi,
            workgroup_size,
            allow_function_features,
            checks,
            program,
        } = settings;
        let mut fields = vec![
            ("target", target.to_string()),
            ("kind", kind.to_string()),
            ("opt_level", opt_level.to_string()),
            ("debug_info", debug_info.to_string()),
            ("allocator", allocator.to_string()),
            ("index_bits", index_bits.to_string()),
            ("c_interface", c_interface.to_string()),
            ("abi", abi.name().into()),
            ("workgroup_size", workgroup_size.map(|[x, y, z]| format!("{x},{y},{z}")).unwrap_or_default()),
            ("allow_function_features", allow_function_features.to_string()),
            ("input_name", input_name.clone()),
        ];
        // Only where it is set, so that other keys are those of releases without it.
        fields.extend(checks.then(|| ("checks", checks.to_string())));
        fields.extend(program.iter().flat_map(ProgramSettings::fields));
        fields
    }

    fn key(&self, role: &str, module: Digest, toolchain: &v1::Toolchain) -> Key {
        let mut hasher = Hasher::default();
        hasher.field(KEY_SCHEMA).field(role).field(module.to_string());
        for (name, value) in self.fields() {
            hasher.field(name).field(value);
        }
        Key(hasher.field("toolchain").field(&toolchain.fingerprint).digest())
    }
}

/// The toolchain that is made of `components`, with its fingerprint.
pub fn toolchain(mut components: Vec<v1::Component>) -> v1::Toolchain {
    components.sort_by(|a, b| a.name.cmp(&b.name));
    let mut hasher = Hasher::default();
    hasher.field(KEY_SCHEMA).field("toolchain");
    for component in &components {
        hasher.field(&component.name).field(&component.digest);
    }
    v1::Toolchain { fingerprint: hasher.digest().to_string(), components }
}
