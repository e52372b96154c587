//! The token file, and making a token.
//!
//! ```text
//! line    = [NAME "sha256:"HEX PERMISSIONS setting*] ["#" COMMENT]
//! setting = "tenant="TENANT | "read-also="TENANT("," TENANT)* | "expires="TIME      TIME is as in RFC 3339, in UTC
//! ```
//!
//! A release that knows no settings refuses such a file, so none takes a tenant's token for one of `default`.
//!
//! A token is 256 random bits, so a slow or salted hash would add nothing. No message here quotes the
//! file: sooner or later someone pastes a token into it.

use super::{caller::Identity, config::wrong_usage, permission::Permissions};
use crate::config::{seconds, tenant};
use base64::prelude::*;
use data_encoding::HEXLOWER_PERMISSIVE as HEX;
use kiln_proto::{BadRequest, read_text};
use kiln_store::{Principal, Tenant, disk::at};
use ring::{
    digest::{SHA256, digest},
    rand::{SecureRandom, SystemRandom},
};
use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

/// Starts every token, so that a scanner for secrets can find one.
const PREFIX: &str = "kiln_";

pub type Hash = [u8; 32];

pub struct Tokens {
    /// By each token's hash. The time of a search can tell of hashes alone, which give no token.
    holders: HashMap<Hash, Arc<Identity>>,
    pub has_tenants: bool,
}

impl Tokens {
    pub fn read(path: &Path) -> Result<Tokens, BadRequest> {
        Tokens::parse(&read_text(path)?, path)
    }

    fn parse(text: &str, path: &Path) -> Result<Tokens, BadRequest> {
        let (mut tokens, mut names) = (HashMap::new(), HashSet::new());
        for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
            let bad = |why: &str| BadRequest(format!("{}:{}: {why}", path.display(), index + 1));
            let Some((hash, identity)) = parse_line(line).map_err(bad)? else { continue };
            if !names.insert(identity.principal.name.clone())
                || tokens.insert(hash, Arc::new(identity)).is_some()
            {
                return Err(bad("an earlier line has the same name or hash"));
            }
        }
        let has_tenants = tokens.values().any(|holder| !holder.principal.tenant.is_default());
        Ok(Tokens { holders: tokens, has_tenants })
    }

    pub fn find(&self, token: &str) -> Option<&Arc<Identity>> {
        self.holders.get(&hash_of(token))
    }

    pub fn has(&self, hash: &Hash) -> bool {
        self.holders.contains_key(hash)
    }

    pub fn holders(&self) -> impl Iterator<Item = &Identity> {
        self.holders.values().map(|identity| &**identity)
    }
}

fn parse_line(line: &str) -> Result<Option<(Hash, Identity)>, &'static str> {
    let words: Vec<_> = line.split('#').next().unwrap_or_default().split_whitespace().collect();
    let (name, hash, rest) = match &words[..] {
        [] => return Ok(None),
        [name, hash, rest @ ..] if !rest.is_empty() => (name, hash.to_ascii_lowercase(), rest),
        _ => return Err("write NAME sha256:HASH PERMISSIONS, or let `kilnd token` do it"),
    };
    let hash = hash
        .strip_prefix("sha256:")
        .and_then(|hex| Hash::try_from(HEX.decode(hex.as_bytes()).ok()?).ok())
        .ok_or("the second word must be the token's hash: sha256: and 64 hexadecimal digits")?;
    // What `sha256sum` gives for a variable that was not set.
    if hash == hash_of("") {
        return Err("this is the hash of an empty token");
    }
    let (may, settings) =
        rest.split_at(rest.iter().position(|word| word.contains('=')).unwrap_or(rest.len()));
    let principal = Principal { name: token_name(name)?, ..Default::default() };
    let (mut identity, mut seen) = (
        Identity { principal, may: may.join(" ").parse()?, expires: None, hash: Some(hash) },
        HashSet::new(),
    );
    for setting in settings {
        let (key, value) = setting.split_once('=').unwrap_or_default();
        match key.to_ascii_lowercase() {
            key if !seen.insert(key.clone()) => return Err("a setting is there twice"),
            key if key == "tenant" => identity.principal.tenant = tenant(value)?,
            key if key == "read-also" => {
                identity.principal.also_reads = value.split(',').map(tenant).collect::<Result<_, _>>()?
            }
            key if key == "expires" => {
                let time = humantime::parse_rfc3339_weak(value);
                identity.expires = Some(time.map_err(|_| "write expires= as 2030-01-31T12:00:00Z")?)
            }
            _ => {
                return Err(
                    "after the permissions come only tenant=, read-also= and expires=, with no spaces in them",
                );
            }
        }
    }
    let Principal { tenant, also_reads, .. } = &mut identity.principal;
    also_reads.retain(|other| other != tenant);
    Ok(Some((hash, identity)))
}

fn hash_of(token: &str) -> Hash {
    digest(&SHA256, token.as_bytes()).as_ref().try_into().expect("SHA-256 gives 32 bytes")
}

/// Names go into the log.
fn token_name(text: &str) -> Result<String, &'static str> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte);
    if text.starts_with(PREFIX) {
        return Err("a name must not start with kiln_, as tokens do");
    }
    let fits = (1..=64).contains(&text.len()) && text.bytes().all(plain);
    fits.then(|| text.into()).ok_or("a name is up to 64 ASCII letters, digits, '-', '_', '.' and '@'")
}

/// Make a token: print it, and add its hash to a token file
#[derive(clap::Args)]
pub struct NewToken {
    /// What the log calls its holder
    #[arg(value_parser = token_name)]
    name: String,

    /// read, compile, write:NAMESPACE, write:*, monitor or admin; several with commas
    #[arg(long, value_name = "PERMISSIONS")]
    may: Permissions,

    /// Whose cache it reads and writes [default: default]
    #[arg(long, value_parser = tenant)]
    tenant: Option<Tenant>,

    /// Another tenant whose cache it may read; may be repeated
    #[arg(long, value_name = "TENANT", value_parser = tenant, value_delimiter = ',')]
    read_also: Vec<Tenant>,

    /// How long it is good for, such as 12h or 90d [default: until its line is deleted]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    expires: Option<Duration>,

    /// The token file; it is made if need be
    #[arg(long, value_name = "FILE")]
    tokens: PathBuf,
}

impl NewToken {
    pub fn run(&self) -> io::Result<()> {
        let NewToken { name, may, tokens: path, .. } = self;
        let mut file = File::options().append(true).create(true).mode(0o600).open(path).map_err(at(path))?;
        file.lock().map_err(at(path))?;
        let text = read_text(path).map_err(wrong_usage)?;
        if Tokens::parse(&text, path).map_err(wrong_usage)?.holders().any(|held| held.principal.name == *name)
        {
            let advice = "choose another name, or delete that line first";
            return Err(wrong_usage(BadRequest(format!(
                "{} has a token `{name}`; {advice}",
                path.display()
            ))));
        }
        let mut random = [0; 32];
        SystemRandom::new()
            .fill(&mut random)
            .map_err(|_| io::Error::other("the system gave no random bytes"))?;
        let token = format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(random));
        let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        let entry = format!("{gap}{name} sha256:{} {may}{}\n", HEX.encode(&hash_of(&token)), self.settings());
        file.write_all(entry.as_bytes()).and_then(|()| file.sync_all()).map_err(at(path))?;
        writeln!(io::stdout(), "{token}")
    }

    fn settings(&self) -> String {
        let others = Vec::from_iter(self.read_also.iter().map(Tenant::to_string)).join(",");
        // The file has whole seconds, and the token must not get less than was asked.
        let end = |life| humantime::format_rfc3339_seconds(SystemTime::now() + life + Duration::from_secs(1));
        let settings = [
            self.tenant.as_ref().map(|tenant| format!(" tenant={tenant}")),
            (!others.is_empty()).then(|| format!(" read-also={others}")),
            self.expires.map(|life| format!(" expires={}", end(life))),
        ];
        settings.into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(rest: &str) -> Result<Identity, &'static str> {
        Ok(parse_line(&format!("ci sha256:{} {rest}", "Ab".repeat(32)))?.unwrap().1)
    }

    #[test]
    fn a_line_without_settings_is_of_the_default_tenant_for_ever() {
        let Identity { principal, may, expires, .. } = line("compile, write:a # tenant=b").unwrap();
        assert!(principal.tenant.is_default() && principal.also_reads.is_empty() && expires.is_none());
        assert_eq!(may.to_string(), "compile,write:a");
    }

    #[test]
    fn settings_follow_the_permissions_in_any_order() {
        let identity = line("read expires=1970-01-02T00:00:00Z Read-Also=main,pr tenant=pr").unwrap();
        assert_eq!(identity.principal.tenant.to_string(), "pr");
        assert_eq!(identity.principal.also_reads, [Tenant::named("main").unwrap()]);
        assert_eq!(identity.expires, Some(SystemTime::UNIX_EPOCH + Duration::from_secs(86400)));
    }

    #[test]
    fn a_setting_that_is_unclear_is_refused() {
        for rest in
            ["tenant=a", "read tenant=", "read tenant=a tenant=b", "read tennant=a", "read tenant=a admin"]
        {
            assert!(line(rest).is_err(), "{rest}");
        }
    }
}
