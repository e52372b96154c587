//! What a client shows to servers, and whom it trusts.

use crate::Error;
use kiln_proto::Fault;
use std::{
    env,
    path::{Path, PathBuf},
};
use tonic::{Request, Status, metadata::AsciiMetadataValue, service::Interceptor};

/// No file is read until an `https://` address is used.
#[derive(Default, Clone)]
pub struct Credentials {
    token: Option<String>,
    pub(crate) authorities: Option<PathBuf>,
    pub(crate) certificate: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
}

impl Credentials {
    /// Those that `KILN_TOKEN`, `KILN_TLS_CA`, `KILN_TLS_CERT` and `KILN_TLS_KEY` give.
    pub fn from_env() -> Credentials {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let files = Credentials {
            token: None,
            authorities: variable("KILN_TLS_CA").map(PathBuf::from),
            certificate: variable("KILN_TLS_CERT").map(PathBuf::from),
            key: variable("KILN_TLS_KEY").map(PathBuf::from),
        };
        files.token(&variable("KILN_TOKEN").unwrap_or_default().to_string_lossy())
    }

    /// A bearer token. What an editor adds around one in a file is dropped.
    pub fn token(self, token: &str) -> Credentials {
        let token = token.trim_start_matches('\u{feff}').trim();
        Credentials { token: (!token.is_empty()).then(|| token.into()), ..self }
    }

    /// A PEM file of the authorities to trust, in place of the system's.
    pub fn authorities(self, file: impl Into<PathBuf>) -> Credentials {
        Credentials { authorities: Some(file.into()), ..self }
    }

    /// PEM files of a certificate and its private key, for servers that ask for one.
    pub fn certificate(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Credentials {
        Credentials { certificate: Some(certificate.into()), key: Some(key.into()), ..self }
    }

    /// The token, for handing on to another program.
    pub fn secret(&self) -> Option<&str> {
        self.token.as_deref()
    }

    /// The authorities, the certificate and its key.
    pub fn tls_files(&self) -> [Option<&Path>; 3] {
        [&self.authorities, &self.certificate, &self.key].map(Option::as_deref)
    }

    pub(crate) fn bearer(&self) -> Result<Bearer, Error> {
        let Some(token) = &self.token else { return Ok(Bearer(None)) };
        let header = AsciiMetadataValue::try_from(format!("Bearer {token}")).ok();
        let mut header =
            header.filter(|_| token.bytes().all(|byte| byte.is_ascii_graphic())).ok_or_else(|| {
                Error::new(
                    Fault::Request,
                    "KILN_TOKEN is not a token: it has a space, or a character beyond ASCII",
                )
            })?;
        // Keeps it out of `Debug`, and out of HTTP/2's compression tables.
        header.set_sensitive(true);
        Ok(Bearer(Some(header)))
    }
}

/// Puts the token, if there is one, on every call.
#[derive(Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Bearer {
    pub fn has_token(&self) -> bool {
        self.0.is_some()
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}
