//! An LLVM module.

use super::{Global, Linkage, Machine, c_api, c_string, context, string, value::Value};
use crate::{
    inspect,
    ir::ffi,
    report::{self, Failure, Result},
};
use inkwell::{
    context::ContextRef,
    llvm_sys::prelude::LLVMModuleRef,
    memory_buffer::MemoryBuffer,
    module::FlagBehavior,
    targets::{TargetData, TargetTriple},
    values::AsValueRef,
};
use std::{mem::ManuallyDrop, ptr::null_mut};

/// It is not freed when dropped: the job's process ends soon, and its reply would have to wait.
pub struct Module(pub(super) ManuallyDrop<inkwell::module::Module<'static>>);

fn buffer(bytes: &[u8]) -> MemoryBuffer<'static> {
    MemoryBuffer::create_from_memory_range_copy(bytes, "input")
}

impl Module {
    /// # Safety
    /// `raw` is null, or a module that nothing else owns, in a context that is never freed.
    pub(in crate::ir) unsafe fn from_raw(raw: LLVMModuleRef) -> Option<Module> {
        // SAFETY: the caller's promise.
        (!raw.is_null()).then(|| Module(ManuallyDrop::new(unsafe { inkwell::module::Module::new(raw) })))
    }

    pub(super) fn raw(&self) -> LLVMModuleRef {
        self.0.as_mut_ptr()
    }

    pub(super) fn context(&self) -> ContextRef<'static> {
        self.0.get_context()
    }

    pub(super) fn target_data(&self) -> TargetData {
        TargetData::create(&self.data_layout())
    }

    pub fn is_bitcode(source: &[u8]) -> bool {
        source.starts_with(b"BC\xc0\xde") || source.starts_with(b"\xde\xc0\x17\x0b")
    }

    /// Parses text or bitcode. An error in text starts with `input:LINE:COLUMN: error: `.
    pub fn parse(source: &[u8]) -> std::result::Result<Module, String> {
        let (buffer, mut raw, mut error) = (buffer(source), null_mut(), null_mut());
        // inkwell's parser would leak the buffer, which is as large as the input.
        c_api!(ir_reader::LLVMParseIRInContext2(context().raw(), buffer.as_mut_ptr(), &mut raw, &mut error));
        // SAFETY: the module is new.
        unsafe { Module::from_raw(raw) }.ok_or_else(|| string(error))
    }

    /// Fails with the verifier's text.
    pub fn verify(&self) -> std::result::Result<(), String> {
        self.0.verify().map_err(|error| error.to_string())
    }

    pub fn to_text(&self) -> String {
        self.0.print_to_string().to_string()
    }

    /// Whether its text parses as itself. LLVM prints the names of attributes and collectors without escapes.
    pub fn prints_faithfully(&self) -> bool {
        ffi!(kilnPrintsFaithfully(self.raw()))
    }

    pub fn to_bitcode(&self) -> Vec<u8> {
        self.0.write_bitcode_to_memory().as_slice().into()
    }

    /// Code generation changes a module, so each run of it needs its own.
    pub fn duplicate(&self) -> Module {
        // inkwell's `clone` would verify it again.
        let raw = c_api!(core::LLVMCloneModule(self.raw()));
        // SAFETY: the module is new.
        unsafe { Module::from_raw(raw) }.expect("cloning cannot fail")
    }

    pub fn triple(&self) -> String {
        self.0.get_triple().as_str().to_string_lossy().into()
    }

    pub fn data_layout(&self) -> String {
        // inkwell keeps a pointer to this text, which dangles once LLVM itself changes the layout.
        string(c_api!(core::LLVMGetDataLayoutStr(self.raw())))
    }

    pub fn set_target(&self, machine: &Machine) {
        self.0.set_triple(&TargetTriple::create(machine.triple));
        self.0.set_data_layout(&machine.inner.get_target_data().get_data_layout());
    }

    pub fn set_name(&self, name: &str) {
        self.0.set_name(name);
        self.0.set_source_file_name(name);
    }

    /// The value of an integer module flag.
    pub fn flag(&self, name: &str) -> Option<u64> {
        let flag = self.0.get_flag(name)?.as_value_ref();
        let is_one_value = !c_api!(core::LLVMIsAValueAsMetadata(flag)).is_null();
        is_one_value.then(|| Value(flag).metadata_integers()?.pop())?
    }

    /// Adds an integer module flag, on which all that is linked in must agree.
    pub fn add_flag(&self, name: &str, value: u32) {
        let value = self.context().i32_type().const_int(value.into(), false);
        self.0.add_basic_value_flag(name, FlagBehavior::Error, value);
    }

    pub fn functions(&self) -> Vec<Global<'_>> {
        self.0.get_functions().map(|function| Global::of_function(function, self)).collect()
    }

    pub fn variables(&self) -> Vec<Global<'_>> {
        self.0.get_globals().map(|variable| Global::new(variable, self)).collect()
    }

    /// Functions, then variables.
    pub fn globals(&self) -> Vec<Global<'_>> {
        [self.functions(), self.variables()].concat()
    }

    pub fn function(&self, name: &str) -> Option<Global<'_>> {
        // inkwell would end the name at a NUL.
        let raw = c_api!(core::LLVMGetNamedFunctionWithLength(self.raw(), name.as_ptr().cast(), name.len()));
        Some(Global::of_function(Value(raw).as_function()?, self))
    }

    /// What it uses and does not define, intrinsics aside.
    pub fn undefined(&self) -> Vec<Global<'_>> {
        let wanted = |global: &Global| global.is_declaration() && global.is_used() && !global.is_intrinsic();
        self.globals().into_iter().filter(wanted).collect()
    }

    pub fn strip_debug_info(&mut self) {
        self.0.strip_debug_info();
    }

    pub fn make_position_independent(&self) {
        ffi!(kilnMakePositionIndependent(self.raw()));
    }

    pub fn allow_negative_strides(&self) {
        ffi!(kilnAllowNegativeStrides(self.raw()));
    }

    pub fn shield_stack_indices(&self) {
        ffi!(kilnShieldStackIndices(self.raw()));
    }

    /// Moves the variables that are in the generic address space to `space`.
    pub fn place_variables(&mut self, space: u32) {
        ffi!(kilnPlaceVariables(self.raw(), space));
    }

    /// Leaves no masked load or store, on a machine that has them only for constant masks.
    pub fn expand_masked_accesses(&mut self, machine: &Machine) -> Result<()> {
        if !self.functions().into_iter().any(|function| function.name().starts_with("llvm.masked.")) {
            return Ok(());
        }
        ffi!(kilnExpandKnownMasks(self.raw()));
        self.run("function(scalarize-masked-mem-intrin)", machine)
    }

    /// Links IR that kiln itself wrote. What it defines replaces declarations of the same name.
    pub fn link_text(&mut self, source: &str, machine: &Machine) -> Result<()> {
        let other = Module::parse(source.as_bytes()).unwrap_or_else(|error| panic!("{error}"));
        self.link(other, machine)
    }

    /// Links, from a library's bitcode, what this module needs. Only that much of it is read.
    pub fn link_library(&mut self, bitcode: &[u8], machine: &Machine) -> Result<()> {
        // inkwell reads only whole modules. This one keeps the buffer.
        let (buffer, mut raw) = (ManuallyDrop::new(buffer(bitcode)), null_mut());
        c_api!(bit_reader::LLVMGetBitcodeModuleInContext2(
            self.context().raw(),
            buffer.as_mut_ptr(),
            &mut raw
        ));
        // SAFETY: the module is new.
        let library =
            unsafe { Module::from_raw(raw) }.ok_or_else(|| Failure::reported("it is not LLVM bitcode"))?;
        for global in library.globals() {
            if !global.is_declaration() && !global.is_local() {
                global.set_linkage(Linkage::WhereUsed);
            }
        }
        self.link(library, machine)
    }

    fn link(&mut self, other: Module, machine: &Machine) -> Result<()> {
        other.set_target(machine);
        // inkwell's linker would leave the context with its own handler of diagnostics, which points to a dead frame.
        if c_api!(linker::LLVMLinkModules2(self.raw(), other.raw())) != 0 {
            return Err(Failure::reported("linking failed"));
        }
        Ok(())
    }

    /// Verifies the module, runs the machine's level of optimisation, drops what is then unused, and takes
    /// apart the vectors that code generation cannot be trusted with.
    pub fn optimize(&mut self, machine: &Machine) -> Result<()> {
        self.verify().map_err(|error| {
            Failure::input(format!("the LLVM IR is not valid for {}: {error}", machine.triple))
        })?;
        ffi!(kilnExpandUnevenBitcasts(self.raw()));
        // Code generation has no instructions for these, and the default passes leave them.
        if self.functions().into_iter().any(|function| function.name().starts_with("llvm.matrix.")) {
            self.run("function(lower-matrix-intrinsics)", machine)?;
        }
        let passes = format!("default<O{}>,globaldce", machine.opt_level);
        inspect::remark_on_loops(self, &passes, machine);
        self.run(&passes, machine)?;
        // Last, since the optimiser makes such vectors out of ordinary ones.
        ffi!(kilnExpandUnevenBitcasts(self.raw()));
        ffi!(kilnSplitOddVectors(self.raw()));
        Ok(())
    }

    /// See `sys/shim/x86.cpp`. Optimisation makes such calls too, so this follows it.
    pub fn guard_x86(&self, machine: &Machine) {
        let has_masked_loads =
            self.functions().iter().any(|function| function.name().starts_with("llvm.masked.load"));
        let hide_masks = has_masked_loads && !machine.enabled_features().contains("avx512f");
        ffi!(kilnGuardX86(self.raw(), machine.inner.as_mut_ptr(), hide_masks));
    }

    /// Runs passes, written as for `opt -passes`.
    pub fn run(&mut self, passes: &str, machine: &Machine) -> Result<()> {
        let stage = inspect::stock::opt(passes, self, machine);
        let (passes, vectorize) = (c_string(passes), machine.opt_level > 1);
        let exist = ffi!(kilnRunPasses(self.raw(), passes.as_ptr(), machine.inner.as_mut_ptr(), vectorize));
        assert!(exist, "kiln's own passes exist");
        report::check().map(|()| stage.end(self))
    }
}
