//! The messages and framing between `kilnd` and `kiln-worker`; see `worker.proto`.

pub use crate::generated::worker::v1::*;
use crate::v1::Diagnostic;

/// The value of [`Description::protocol`] in this build.
pub const PROTOCOL: u32 = 7;
/// A worker's exit status after a job's process died.
pub const EXIT_CRASH: u8 = 70;
/// A worker's exit status after a job passed its memory limit.
pub const EXIT_OUT_OF_MEMORY: u8 = 71;

/// Opens the line in which a worker says where its job was when it died.
pub const POSITION_PREFIX: &str = "kiln-position: ";

/// The file of an inspected job's [`Event`]s, in its scratch folder.
pub const EVENTS_FILE: &str = "events";
/// The most IR that is shown after one stage, and of a whole compile.
pub const MAX_STAGE_IR_BYTES: u64 = 32 << 20;
pub const MAX_IR_BYTES: u64 = 256 << 20;
/// The most remarks about one compile.
pub const MAX_REMARKS: usize = 10_000;

/// The variables that tell a worker where its tools are. It needs no others.
pub const TOOL_VARIABLES: [&str; 11] = [
    "KILN_TORCH_MLIR_OPT",
    "KILN_PTXAS",
    "KILN_LIBDEVICE",
    "KILN_ROCM_DEVICE_LIBS",
    "CUDA_HOME",
    "ROCM_PATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "XDG_DATA_HOME",
    "HOME",
    "PATH",
];

/// The length of the two lengths that open a frame.
pub const PREFIX_LENGTH: usize = 12;

/// A frame up to where its payload starts.
pub fn frame_head(header: &impl prost::Message, payload_length: u64) -> Vec<u8> {
    let header = header.encode_to_vec();
    [&(header.len() as u32).to_le_bytes()[..], &payload_length.to_le_bytes(), &header].concat()
}

/// A message with its length before it, as [`Event`]s are written.
pub fn delimited(message: &impl prost::Message) -> Vec<u8> {
    [&(message.encoded_len() as u32).to_le_bytes()[..], &message.encode_to_vec()].concat()
}

/// The lengths of a frame's header and payload.
pub fn frame_lengths(prefix: [u8; PREFIX_LENGTH]) -> (usize, u64) {
    let [a, b, c, d, payload @ ..] = prefix;
    (u32::from_le_bytes([a, b, c, d]) as usize, u64::from_le_bytes(payload))
}

impl Unit {
    /// A message about this unit, as one about its module.
    pub fn anchor(&self, message: &Message) -> Message {
        let anchor = (message.anchor as usize).checked_sub(1).and_then(|index| self.anchors.get(index));
        Message { anchor: anchor.copied().unwrap_or(0), ..message.clone() }
    }
}

impl SourceMap {
    /// `message` at its place in the input that this map was made from.
    pub fn locate(&self, message: &Message) -> Diagnostic {
        let mut diagnostic = message.diagnostic.clone().unwrap_or_default();
        if let Some(index) = (message.anchor as usize).checked_sub(1) {
            let at = |values: &[u32]| values.get(index).copied().unwrap_or(0);
            diagnostic.line = at(&self.lines);
            diagnostic.column = at(&self.columns);
            let file = (at(&self.files) as usize).checked_sub(1);
            diagnostic.file = file.and_then(|n| self.file_names.get(n)).cloned().unwrap_or_default();
        }
        diagnostic
    }
}
