//! A whole module: reading, writing, and the steps that may free its ops.

use super::{
    Attr, Block, Op, collect,
    context::{INPUT_NAME, context},
    ffi, print, text, trusted,
};
use crate::{
    inspect::{self, stock},
    ir::llvm,
    report::{self, Failure, Result},
};
use kiln_llvm_sys as sys;
use std::{cell::Cell, ffi::c_void, iter};

const BYTECODE_MAGIC: &[u8] = b"ML\xefR";

/// The reader wants bytecode at an address that is aligned as each resource in it is.
const BYTECODE_ALIGNMENT: usize = 64 << 10;

pub struct Module(sys::MlirOperation);

thread_local! {
    /// How many modules exist. They cannot leave their thread.
    static MODULES: Cell<usize> = const { Cell::new(0) };
}

impl Drop for Module {
    fn drop(&mut self) {
        MODULES.set(MODULES.get() - 1);
    }
}

pub(super) fn parse(mut source: Vec<u8>, name: &str, physical_locations: bool) -> sys::MlirOperation {
    let mut start = 0;
    if Module::is_bytecode(&source) {
        source.reserve_exact(2 * BYTECODE_ALIGNMENT);
        // An odd multiple, so that a resource which asks for more is never lucky.
        start = source.as_ptr().wrapping_add(BYTECODE_ALIGNMENT).align_offset(2 * BYTECODE_ALIGNMENT);
        source.splice(..0, iter::repeat_n(0, start));
    }
    source.push(0);
    ffi!(kilnParse(context(), text(&source[start..source.len() - 1]), text(name), physical_locations))
}

impl Module {
    pub fn is_bytecode(source: &[u8]) -> bool {
        source.starts_with(BYTECODE_MAGIC)
    }

    /// Parses text or bytecode, without verifying it. Locations in `name` count as the input's.
    /// With `physical_locations`, an op is where its text stands, whatever its `loc(...)` says.
    pub fn parse(source: Vec<u8>, name: &str, physical_locations: bool) -> Result<Module> {
        INPUT_NAME.set(name.into());
        let physical_locations = physical_locations && !Module::is_bytecode(&source);
        let raw = parse(source, name, physical_locations);
        Op::new(raw).ok_or_else(|| Failure::reported("this is not valid MLIR"))?;
        MODULES.set(MODULES.get() + 1);
        Ok(Module(raw))
    }

    /// It reports nothing, and keeps nothing.
    pub fn can_parse(source: &[u8]) -> bool {
        let parsed = Op::new(report::quietly(|| parse(source.into(), "", false)));
        parsed.inspect(|op| ffi!(mlirOperationDestroy(op.0))).is_some()
    }

    /// The module, for a call that may free its ops. Each handle borrows some module, so none is left.
    fn exclusive(&mut self) -> sys::MlirOperation {
        assert_eq!(MODULES.get(), 1, "a handle from another module may point into this one");
        self.0
    }

    pub fn op(&self) -> Op<'_> {
        Op::of(self.0)
    }

    pub fn body(&self) -> Block<'_> {
        self.op().body().expect("a verified module has a block")
    }

    /// The top-level op that defines `name`.
    pub fn symbol(&self, name: &str) -> Option<Op<'_>> {
        self.body().ops().into_iter().find(|op| op.symbol() == Some(name))
    }

    /// Whether some op is called `name`.
    pub fn has(&self, name: &str) -> bool {
        !self.op().find(name).is_empty()
    }

    pub fn verify(&self) -> Result<()> {
        if inspect::phase("verify", || Ok(ffi!(mlirOperationVerify(self.0))))? {
            Ok(())
        } else {
            Err(Failure::reported("the module is not valid"))
        }
    }

    pub fn to_text(&self, locations: bool) -> Vec<u8> {
        let flags = ffi!(mlirOpPrintingFlagsCreate());
        ffi!(mlirOpPrintingFlagsEnableDebugInfo(flags, locations, false));
        collect(|write, data| ffi!(mlirOperationPrintWithFlags(self.0, flags, write, data)))
    }

    /// With every operand, attribute and region spelt out, and no locations.
    pub fn to_generic_text(&self) -> Vec<u8> {
        let flags = ffi!(mlirOpPrintingFlagsCreate());
        ffi!(mlirOpPrintingFlagsPrintGenericOpForm(flags));
        collect(|write, data| ffi!(mlirOperationPrintWithFlags(self.0, flags, write, data)))
    }

    pub fn to_bytecode(&self) -> Vec<u8> {
        collect(|write, data| ffi!(mlirOperationWriteBytecode(self.0, write, data)))
    }

    /// Replaces the memory space of every memref type. `None` is the default space.
    pub fn map_memory_spaces(&self, mut map: impl FnMut(Option<Attr>) -> Option<Attr>) {
        type Map<'a> = &'a mut dyn FnMut(Option<Attr>) -> Option<Attr>;
        unsafe extern "C" fn forward(space: sys::MlirAttribute, data: *mut c_void) -> sys::MlirAttribute {
            // SAFETY: `data` is the reference below, which outlives the walk.
            let map = unsafe { &mut *data.cast::<Map>() };
            map(Attr::new(space)).map_or(sys::MlirAttribute { ptr: std::ptr::null() }, |space| space.0)
        }
        let mut map: Map = &mut map;
        ffi!(kilnMapMemorySpaces(self.0, Some(forward), (&raw mut map).cast()));
    }

    /// Runs [trusted] passes, written as for `mlir-opt --pass-pipeline`. It does not verify the result.
    pub fn run(&mut self, passes: &str) -> Result<()> {
        // The ops that passes are nested in have a dot in their names.
        let names = passes.split(['(', ')', ',']).filter_map(|pass| pass.split('{').next());
        for name in names.filter(|name| !name.is_empty() && !name.contains('.')) {
            assert!(trusted::PASSES.contains(&name), "`{name}` is not a trusted pass");
        }
        let stage = stock::mlir_opt(passes, self);
        let manager = ffi!(mlirPassManagerCreate(context()));
        // Callers verify once before a series of passes and once after, which is much quicker.
        ffi!(mlirPassManagerEnableVerifier(manager, false));
        let root = ffi!(mlirPassManagerGetAsOpPassManager(manager));
        let pipeline = format!("builtin.module({passes})");
        let error = print(|write, data| _ = ffi!(mlirParsePassPipeline(root, text(&pipeline), write, data)));
        assert!(error.is_empty(), "{error}");
        if ffi!(mlirPassManagerRunOnOp(manager, self.exclusive())).value == 0 {
            return Err(Failure::reported(&format!("MLIR's passes failed: {passes}")));
        }
        report::check().map(|()| stage.end(self))
    }

    /// Rewrites vector ops into the few, of rank 1, that LLVM has.
    pub fn simplify_vectors(&mut self, index_bits: u32) {
        self.apply_patterns(&trusted::vector_patterns(index_bits));
    }

    /// Applies the [trusted] folds, and drops ops and blocks that are unused.
    pub fn fold(&mut self) {
        self.apply_patterns(&[]);
    }

    /// Applies the shim's sets of patterns of these names too.
    pub fn apply_patterns(&mut self, names: &[&str]) {
        let names: Vec<_> = names.iter().map(text).collect();
        assert!(
            ffi!(kilnApplyPatterns(self.exclusive(), names.as_ptr(), names.len())),
            "the shim lacks a set of patterns"
        );
    }

    /// Replaces each `linalg` op on buffers with loops.
    pub fn linalg_to_loops(&mut self) {
        let stage = stock::mlir_opt("convert-linalg-to-loops", self);
        ffi!(kilnLinalgToLoops(self.exclusive()));
        stage.end(self);
    }

    /// Converts all that it can to the `llvm` dialect.
    pub fn convert_to_llvm(
        &mut self,
        index_bits: u32,
        aligned_alloc: bool,
        generic_functions: bool,
    ) -> Result<()> {
        let stage = stock::mlir_opt("convert-to-llvm", self);
        if !ffi!(kilnConvertToLLVM(self.exclusive(), index_bits, aligned_alloc, generic_functions)) {
            return Err(Failure::reported("the module cannot be converted to LLVM"));
        }
        stage.end(self);
        self.run("reconcile-unrealized-casts")
    }

    /// Translates the `llvm` dialect to LLVM IR.
    pub fn translate(mut self) -> Result<llvm::Module> {
        let stage = stock::mlir_translate(&self);
        inspect::keep_anchors(&mut self)?;
        let raw = ffi!(mlirTranslateModuleToLLVMIR(self.exclusive(), llvm::context().raw()));
        // SAFETY: the module is new, and its context is never freed.
        unsafe { llvm::Module::from_raw(raw) }
            .inspect(llvm::Module::allow_negative_strides)
            .inspect(|translated| stage.end(translated))
            .ok_or_else(|| Failure::reported("the module cannot be translated to LLVM IR"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::mlir::{Builder, Location, Type};
    use std::panic::{AssertUnwindSafe, catch_unwind};

    fn parse(source: &str) -> Module {
        Module::parse(source.into(), "input", false).unwrap_or_else(|_| panic!("{source} is not valid"))
    }

    /// One test, since the context serves one thread at a time.
    #[test]
    fn no_handle_outlives_what_it_points_to() {
        let mut module = parse("func.func @f(%a: i8, %b: i16, %c: i32) { return }");
        let block = module.body().ops()[0].blocks()[0];
        let old = block.arguments();
        block.erase_arguments(0..2);
        // These would take the memory of arguments that were freed.
        let new = [(); 2].map(|()| block.add_argument(Type::index(), Location::unknown()));
        assert!(old.iter().map(|argument| argument.ty()).eq([8, 16, 32].map(Type::int)));
        assert!(block.arguments() == [old[2], new[0], new[1]]);

        let other = parse("%unused = arith.constant 1 : i32");
        let moved = other.body().ops()[0];
        Builder::at_end(module.body(), Location::unknown()).insert(moved);
        assert!(catch_unwind(AssertUnwindSafe(|| module.fold())).is_err());
        assert_eq!(moved.name(), "arith.constant");
    }
}
