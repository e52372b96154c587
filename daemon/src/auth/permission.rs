//! Permissions: what a call takes, and what a caller has.

use kiln_proto::check_namespace;
use std::{fmt, str::FromStr};

#[derive(Clone, Copy)]
pub enum Need<'a> {
    Read,
    Compile,
    /// Writing to this namespace.
    Write(&'a str),
    /// Writing to some namespace, for a call that has yet to name one.
    WriteSomewhere,
    /// For a caller of the tenant `default`, seeing every tenant's figures.
    Monitor,
    /// Governing the caller's own tenant.
    Admin,
    /// Acting on the daemon, or on another tenant.
    Govern,
}

impl fmt::Display for Need<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Need::Read => f.write_str("`read`"),
            Need::Compile => f.write_str("`compile`"),
            Need::Write(namespace) => write!(f, "`write:{namespace}`"),
            Need::WriteSomewhere => f.write_str("`write:NAMESPACE`"),
            Need::Monitor => f.write_str("`monitor`"),
            Need::Admin => f.write_str("`admin`"),
            Need::Govern => f.write_str("`admin` of the tenant `default`"),
        }
    }
}

/// `none`, or a list with commas of `read`, `compile`, `write:NAMESPACE`, `write:*`, `monitor` and `admin`.
#[derive(Clone, Default)]
pub struct Permissions(Vec<String>);

impl Permissions {
    pub fn all() -> Permissions {
        Permissions(vec!["admin".into()])
    }

    pub fn cover(&self, need: Need) -> bool {
        self.0.iter().any(|held| match need {
            _ if held == "admin" => true,
            // Both compiling and claiming a group answer with what is stored.
            Need::Read => true,
            Need::Compile => held == "compile",
            Need::Monitor => held == "monitor",
            Need::Write(namespace) => {
                held.strip_prefix("write:").is_some_and(|to| to == "*" || to == namespace)
            }
            Need::WriteSomewhere => held.starts_with("write:"),
            Need::Admin | Need::Govern => false,
        })
    }
}

impl FromStr for Permissions {
    /// It does not quote the text, which in a file of the wrong shape may be a token.
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Permissions, &'static str> {
        let is_valid = |word: &String| match word.strip_prefix("write:") {
            Some(namespace) => namespace == "*" || check_namespace(namespace).is_ok(),
            None => ["read", "compile", "monitor", "admin"].contains(&word.as_str()),
        };
        let words: Vec<String> = text.split(',').map(|word| word.trim().into()).collect();
        match &words[..] {
            [only] if only == "none" => Ok(Permissions::default()),
            _ if words.iter().all(is_valid) => Ok(Permissions(words)),
            _ => Err(
                "the permissions are read, compile, write:NAMESPACE, write:*, monitor and admin, with commas; or none",
            ),
        }
    }
}

impl fmt::Display for Permissions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { f.write_str("none") } else { f.write_str(&self.0.join(",")) }
    }
}
