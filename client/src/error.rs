//! Why a call failed.

use kiln_proto::{BadRequest, Fault, v1::Diagnostic};
use std::{io, path::Path};
use tonic::{Code, Status};

/// A failure, after any retries and fallback.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    pub fault: Fault,
    pub message: String,
    /// What the compiler said about the module, if it got that far.
    pub diagnostics: Vec<Diagnostic>,
}

impl Error {
    pub fn new(fault: Fault, message: impl Into<String>) -> Error {
        Error { fault, message: message.into(), diagnostics: Vec::new() }
    }

    /// A failure to `verb` the file at `path`: the caller's fault if the path is wrong.
    pub fn file(verb: &str, path: &Path, error: io::Error) -> Error {
        use io::ErrorKind::*;
        let fault = match error.kind() {
            NotFound | PermissionDenied | IsADirectory | NotADirectory | AlreadyExists | InvalidFilename
            | InvalidInput | ReadOnlyFilesystem => Fault::Request,
            _ => Fault::Service,
        };
        Error::new(fault, format!("cannot {verb} {}: {error}", path.display()))
    }

    /// What the `kiln` command exits with: 1 for the input or key, 2 for usage, 3 for the service.
    pub fn exit_status(&self) -> u8 {
        match self.fault {
            Fault::Input | Fault::NotFound | Fault::TooLarge => 1,
            Fault::Request => 2,
            _ => 3,
        }
    }

    pub(crate) fn from_status(status: Status) -> Error {
        match (Fault::of_status(&status), status.code()) {
            (Some(fault), _) => Error::new(fault, status.message()),
            // A server that answers with a refusal was reached, so nothing falls back.
            (
                None,
                Code::Unauthenticated | Code::PermissionDenied | Code::Unimplemented | Code::OutOfRange,
            ) => Error::new(
                Fault::Service,
                format!("the server refused: {:?}: {}", status.code(), status.message()),
            ),
            (None, _) => {
                let cause = std::error::Error::source(&status).map_or(status.message().into(), root_cause);
                Error::new(Fault::Unavailable, format!("the connection broke: {cause}"))
            }
        }
    }
}

/// The innermost error, since a transport's outer ones only say "transport error".
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

impl From<BadRequest> for Error {
    fn from(error: BadRequest) -> Error {
        Error::new(Fault::Request, error.0)
    }
}

impl From<kiln_launch::Error> for Error {
    fn from(error: kiln_launch::Error) -> Error {
        Error::new(error.fault, error.message)
    }
}
