//! Errors and warnings, and the places in the input that they are about.

use kiln_proto::v1::Diagnostic;
use kiln_proto::worker::{Message, reply::Status};
use std::cell::RefCell;

/// The most messages that a job reports, and the longest one. LLVM can print whole functions.
const MAX_MESSAGES: usize = 50;
const MAX_MESSAGE_CHARS: usize = 2000;

pub type Result<T> = std::result::Result<T, Failure>;

/// Where a message points.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Place {
    #[default]
    Nowhere,
    /// The Nth op, function or line of the canonical form, from 1.
    Anchor(u32),
    /// An empty `file` is the input itself.
    Text { file: String, line: u32, column: u32 },
}

impl Place {
    pub fn in_input(line: u32, column: u32) -> Place {
        Place::Text { file: String::new(), line, column }
    }

    pub fn message(self, severity: &str, text: &str) -> Message {
        let mut message: String = text.trim_end().chars().take(MAX_MESSAGE_CHARS).collect();
        if message.len() < text.trim_end().len() {
            message.push_str(" [...]");
        }
        let mut diagnostic = Diagnostic { severity: severity.into(), message, ..Default::default() };
        let mut anchor = 0;
        match self {
            Place::Nowhere => {}
            Place::Anchor(index) => anchor = index,
            Place::Text { file, line, column } => {
                (diagnostic.file, diagnostic.line, diagnostic.column) = (file, line, column);
            }
        }
        Message { diagnostic: Some(diagnostic), anchor }
    }

    /// The input is at fault, here.
    pub fn error(self, text: impl AsRef<str>) -> Failure {
        Failure { status: Status::BadInput, messages: vec![self.message("error", text.as_ref())] }
    }
}

/// Why a job gave no result. The status says whose fault it is.
#[derive(Clone, Debug)]
pub struct Failure {
    pub status: Status,
    pub messages: Vec<Message>,
}

impl Failure {
    pub fn new(status: Status, text: impl AsRef<str>) -> Failure {
        Failure { status, ..Place::Nowhere.error(text) }
    }

    pub fn input(text: impl AsRef<str>) -> Failure {
        Place::Nowhere.error(text)
    }

    pub fn request(text: impl AsRef<str>) -> Failure {
        Failure::new(Status::BadRequest, text)
    }

    pub fn toolchain(text: impl AsRef<str>) -> Failure {
        Failure::new(Status::Toolchain, text)
    }

    /// What LLVM or MLIR has reported of the step that failed; `otherwise` if that holds no error.
    pub fn reported(otherwise: &str) -> Failure {
        let mut failure = Failure { status: Status::BadInput, messages: take() };
        if !failure.messages.iter().any(is_error) {
            failure.messages.push(Place::Nowhere.message("error", otherwise));
        }
        failure
    }

    pub fn note(self, text: impl AsRef<str>) -> Failure {
        self.note_at(Place::Nowhere, text)
    }

    pub fn note_at(mut self, place: Place, text: impl AsRef<str>) -> Failure {
        self.messages.push(place.message("note", text.as_ref()));
        self
    }

    /// Points an error that has no place at the first [`Suspect`] whose clue is in it.
    pub fn traced(mut self) -> Failure {
        let first = self.messages.iter_mut().find(|message| is_error(message));
        if let Some(message) = first.filter(|message| self.status == Status::BadInput && message.anchor == 0)
            && let Some(Diagnostic { line: 0, message: text, .. }) = &message.diagnostic
            && let Some(suspect) = SUSPECTS.take().into_iter().find(|suspect| text.contains(&suspect.clue))
        {
            let name = suspect.op.map(|name| format!("`{name}` cannot be lowered: ")).unwrap_or_default();
            *message = suspect.place.message("error", &format!("{name}{text}"));
        }
        self
    }

    /// The first error.
    pub fn diagnostic(&self) -> Diagnostic {
        let first = self.messages.iter().find(|message| is_error(message));
        first.and_then(|message| message.diagnostic.clone()).unwrap_or_default()
    }
}

impl From<kiln_proto::BadRequest> for Failure {
    fn from(error: kiln_proto::BadRequest) -> Failure {
        Failure::request(error.0)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        Failure::toolchain(format!("the worker cannot use its scratch folder: {error}"))
    }
}

/// An op that an error from LLVM or a later tool is about, if that holds `clue`.
pub struct Suspect {
    pub clue: String,
    /// Its name as the user wrote it.
    pub op: Option<String>,
    pub place: Place,
}

pub fn suspect(suspects: Vec<Suspect>) {
    SUSPECTS.set(suspects);
}

thread_local! {
    static SUSPECTS: RefCell<Vec<Suspect>> = const { RefCell::new(Vec::new()) };
    static PENDING: RefCell<Vec<Message>> = const { RefCell::new(Vec::new()) };
}

fn is_error(message: &Message) -> bool {
    message.diagnostic.as_ref().is_some_and(|diagnostic| diagnostic.severity == "error")
}

/// Keeps a message for the job's reply.
pub fn emit(message: Message) {
    PENDING.with_borrow_mut(|pending| {
        // However many warnings came first, an error must not be lost.
        let first_error = is_error(&message) && !pending.iter().any(is_error);
        if first_error || (pending.len() < MAX_MESSAGES && !pending.contains(&message)) {
            pending.push(message);
        }
    });
}

/// The messages so far.
pub fn take() -> Vec<Message> {
    PENDING.take()
}

/// Drops the messages of `work`.
pub fn quietly<T>(work: impl FnOnce() -> T) -> T {
    let (earlier, result) = (take(), work());
    PENDING.set(earlier);
    result
}

/// Fails if an error has been reported, since LLVM goes on after one and even returns an object.
pub fn check() -> Result<()> {
    match PENDING.with_borrow(|pending| pending.iter().any(is_error)) {
        true => Err(Failure::reported("")),
        false => Ok(()),
    }
}
