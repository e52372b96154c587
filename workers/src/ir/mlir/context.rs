//! The context, its diagnostics, and locations.

use super::{Op, bytes, ffi, print, text, trusted};
use crate::report::{self, Place};
use kiln_llvm_sys as sys;
use std::{cell::RefCell, ffi::c_void, ptr, sync::OnceLock};

/// Loaded before the first fork, so that no job pays for it.
const COMMON_DIALECTS: &str = "affine amdgpu arith bufferization cf complex func gpu index linalg llvm math \
                               memref nvgpu nvvm rocdl scf spirv tensor ub vector";

/// The file of a location that stands for an op of the canonical form; the op's name follows.
pub const ANCHOR: &str = "kiln-op:";

struct Context(sys::MlirContext);
// SAFETY: one thread makes the context and then waits for the one that runs the job.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

static CONTEXT: OnceLock<Context> = OnceLock::new();

thread_local! {
    pub(super) static INPUT_NAME: RefCell<String> = const { RefCell::new(String::new()) };
}

pub fn initialize() {
    context();
}

/// Every op that the parser knows, in order.
pub fn op_names() -> Vec<String> {
    let mut names = Vec::new();
    super::pieces(
        |each, data| ffi!(kilnEachOpName(context(), each, data)),
        |name| names.push(String::from_utf8_lossy(name).into()),
    );
    names.sort();
    names
}

pub(super) fn context() -> sys::MlirContext {
    let create = || {
        let registry = ffi!(mlirDialectRegistryCreate());
        ffi!(mlirRegisterAllDialects(registry));
        ffi!(mlirRegisterAllPasses());
        let context = ffi!(mlirContextCreateWithRegistry(registry, false));
        ffi!(mlirRegisterAllLLVMTranslations(context));
        // HAL ops belong to no dialect that MLIR has.
        ffi!(mlirContextSetAllowUnregisteredDialects(context, true));
        ffi!(kilnShortDiagnostics(context));
        ffi!(kilnFollowRewrites(context));
        ffi!(mlirContextAttachDiagnosticHandler(context, Some(on_diagnostic), ptr::null_mut(), None));
        for dialect in COMMON_DIALECTS.split_whitespace() {
            ffi!(mlirContextGetOrLoadDialect(context, text(dialect)));
        }
        ffi!(kilnBufferizeDefinitions(context));
        assert!(
            ffi!(kilnOverrideRewrites(context, Some(may_fold))),
            "this MLIR binds its calls to its own functions, so kiln cannot keep it from folding ops wrongly"
        );
        Context(context)
    };
    CONTEXT.get_or_init(create).0
}

extern "C" fn may_fold(op: sys::MlirOperation) -> bool {
    trusted::may_fold(Op::of(op))
}

extern "C" fn on_diagnostic(diagnostic: sys::MlirDiagnostic, _: *mut c_void) -> sys::MlirLogicalResult {
    let handled = sys::MlirLogicalResult { value: 1 };
    let severity = match ffi!(mlirDiagnosticGetSeverity(diagnostic)) {
        sys::MlirDiagnosticError => "error",
        sys::MlirDiagnosticWarning => "warning",
        sys::MlirDiagnosticNote => "note",
        _ => return handled,
    };
    let mut message = print(|write, data| ffi!(mlirDiagnosticPrint(diagnostic, write, data)));
    let location = Location(ffi!(mlirDiagnosticGetLocation(diagnostic)));
    // Passes often say only "op".
    if let Some(name) = location.original_op().filter(|name| severity == "error" && !message.contains(name)) {
        message = format!("`{name}` cannot be lowered: {message}");
    }
    report::emit(location.place().message(severity, &message));
    for index in 0..ffi!(mlirDiagnosticGetNumNotes(diagnostic)) {
        on_diagnostic(ffi!(mlirDiagnosticGetNote(diagnostic, index)), ptr::null_mut());
    }
    handled
}

#[derive(Clone, Copy)]
pub struct Location(pub(super) sys::MlirLocation);

impl Location {
    pub fn unknown() -> Location {
        Location(ffi!(mlirLocationUnknownGet(context())))
    }

    /// Stands for the op called `name` that is `index`th in the canonical form.
    pub fn anchor(index: u32, name: &str) -> Location {
        let file = format!("{ANCHOR}{name}");
        Location(ffi!(mlirLocationFileLineColGet(context(), text(&file), index, 0)))
    }

    /// As [`Location::anchor`], with the op's own location kept inside for [`Location::source`] and for debug info.
    pub fn anchored(self, index: u32, name: &str) -> Location {
        Location(ffi!(mlirLocationNameGet(context(), text(&format!("{ANCHOR}{name} {index}")), self.0)))
    }

    /// The anchor of an [anchored](Location::anchored) location, and what is inside.
    fn unwrapped(self) -> Option<(Location, Location)> {
        let name = ffi!(mlirLocationIsAName(self.0)).then(|| ffi!(mlirLocationNameGetName(self.0)))?;
        let (name, index) = super::op::identifier(name).strip_prefix(ANCHOR)?.rsplit_once(' ')?;
        Some((
            Location::anchor(index.parse().ok()?, name),
            Location(ffi!(mlirLocationNameGetChildLoc(self.0))),
        ))
    }

    /// Its place in the user's text, where the canonical form has kept that.
    pub fn source(self) -> Place {
        self.unwrapped().map_or(self, |(_, own)| own).place()
    }

    /// The first file, line and column inside it.
    fn position(self) -> Option<(String, u32, u32)> {
        let raw = self.unwrapped().map_or(self, |(anchor, _)| anchor).0;
        if ffi!(mlirLocationIsAFileLineColRange(raw)) {
            // SAFETY: the context owns the name.
            let file =
                unsafe { bytes(sys::mlirIdentifierStr(sys::mlirLocationFileLineColRangeGetFilename(raw))) };
            let line = ffi!(mlirLocationFileLineColRangeGetStartLine(raw));
            let column = ffi!(mlirLocationFileLineColRangeGetStartColumn(raw));
            Some((String::from_utf8_lossy(file).into(), line as u32, column as u32))
        } else if ffi!(mlirLocationIsAName(raw)) {
            Location(ffi!(mlirLocationNameGetChildLoc(raw))).position()
        } else if ffi!(mlirLocationIsACallSite(raw)) {
            Location(ffi!(mlirLocationCallSiteGetCallee(raw))).position()
        } else if ffi!(mlirLocationIsAFused(raw)) {
            let mut parts = vec![raw; ffi!(mlirLocationFusedGetNumLocations(raw)) as usize];
            ffi!(mlirLocationFusedGetLocations(raw, parts.as_mut_ptr()));
            parts.into_iter().find_map(|part| Location(part).position())
        } else {
            None
        }
    }

    pub fn place(self) -> Place {
        match self.position() {
            None => Place::Nowhere,
            Some((file, index, _)) if file.starts_with(ANCHOR) => Place::Anchor(index),
            Some((file, line, column)) if INPUT_NAME.with_borrow(|name| *name == file) => {
                Place::in_input(line, column)
            }
            Some((file, line, column)) => Place::Text { file, line, column },
        }
    }

    /// The name of the op that the user wrote here, if this is an anchor.
    pub fn original_op(self) -> Option<String> {
        Some(self.position()?.0.strip_prefix(ANCHOR)?.into())
    }
}
