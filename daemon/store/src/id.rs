//! What names an entry. Its text is its file's name, on disk and in the shared store:
//!
//! ```text
//! id     = KEY "." space "." rule "." tenant      KEY is 64 hexadecimal digits
//! space  = 1 to 15 lower-case letters
//! rule   = "same" | "first" | "last" | "here"
//! tenant = 1 to 64 ASCII letters, digits, "-" and "_"
//! ```

use kiln_proto::Key;
use std::{fmt, sync::Arc};

const DEFAULT_TENANT: &str = "default";
const MAX_TENANT_BYTES: usize = 64;
const MAX_SPACE_BYTES: usize = 15;

/// Whose an entry is. Tenants share neither entries nor blobs.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tenant(Option<Arc<str>>);

impl Tenant {
    /// `None` for a name that no tenant may have.
    pub fn named(name: &str) -> Option<Tenant> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        (is_plain && (1..=MAX_TENANT_BYTES).contains(&name.len()))
            .then(|| Tenant((name != DEFAULT_TENANT).then(|| name.into())))
    }

    pub fn is_default(&self) -> bool {
        self.0.is_none()
    }
}

impl fmt::Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_deref().unwrap_or(DEFAULT_TENANT))
    }
}

/// Which of two writes to one key counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    /// Write-once, and every writer has the same bytes, so any may write over another.
    Reproducible,
    /// Write-once, and writers may differ. The shared store says which came first.
    FirstWins,
    /// The last write wins, on every node within [`crate::Store::MAX_STALENESS`].
    Replaceable,
    /// As `Reproducible`, for what is only worth keeping where it is cheap. It stays on this node's disk, out of memory
    /// and the shared store, and within [`crate::Local::transient_room`].
    Transient,
}

impl Rule {
    fn word(self) -> &'static str {
        match self {
            Rule::Reproducible => "same",
            Rule::FirstWins => "first",
            Rule::Replaceable => "last",
            Rule::Transient => "here",
        }
    }
}

/// A kind of entry. It carries its rule, so the store can keep one that only a later release knows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Space {
    /// Padded with zeros.
    name: [u8; MAX_SPACE_BYTES],
    pub rule: Rule,
}

impl Space {
    /// For a constant. It panics if `name` is not as the grammar says.
    pub const fn new(name: &str, rule: Rule) -> Space {
        Space::checked(name, rule).expect("a space's name is 1 to 15 lower-case letters")
    }

    const fn checked(text: &str, rule: Rule) -> Option<Space> {
        let (text, mut name, mut at) = (text.as_bytes(), [0; MAX_SPACE_BYTES], 0);
        while at < text.len() {
            if at == MAX_SPACE_BYTES || !text[at].is_ascii_lowercase() {
                return None;
            }
            name[at] = text[at];
            at += 1;
        }
        if at == 0 { None } else { Some(Space { name, rule }) }
    }

    pub fn name(&self) -> &str {
        str::from_utf8(&self.name).unwrap_or_default().trim_end_matches('\0')
    }

    pub(crate) fn parse(text: &str) -> Option<Space> {
        let (name, word) = text.split_once('.')?;
        let mut rules = [Rule::Reproducible, Rule::FirstWins, Rule::Replaceable, Rule::Transient].into_iter();
        Space::checked(name, rules.find(|rule| rule.word() == word)?)
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.name(), self.rule.word())
    }
}

impl fmt::Debug for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// In order by tenant, and then by key, as the folders of a store are.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId {
    pub tenant: Tenant,
    pub key: Key,
    pub space: Space,
}

impl EntryId {
    pub fn new(tenant: &Tenant, space: Space, key: Key) -> EntryId {
        EntryId { tenant: tenant.clone(), space, key }
    }

    /// What comes before every entry of this tenant's with this key or a higher one. No entry has it.
    pub(crate) fn before(tenant: &Tenant, key: Key) -> EntryId {
        EntryId::new(tenant, Space { name: [0; MAX_SPACE_BYTES], rule: Rule::Reproducible }, key)
    }

    /// The same entry of another tenant's.
    pub fn of(&self, tenant: &Tenant) -> EntryId {
        EntryId::new(tenant, self.space, self.key)
    }

    /// The id whose text is exactly this.
    pub fn parse(text: &str) -> Option<EntryId> {
        let (key, rest) = text.split_once('.').filter(|(key, _)| !key.contains(char::is_uppercase))?;
        let (space, tenant) = rest.rsplit_once('.')?;
        Some(EntryId { tenant: Tenant::named(tenant)?, space: Space::parse(space)?, key: key.parse().ok()? })
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.key, self.space, self.tenant)
    }
}
