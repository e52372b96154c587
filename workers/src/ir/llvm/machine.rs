//! Target machines, and what LLVM knows of processors and features.

use super::{Module, c_string};
use crate::{
    inspect::{self, Text},
    ir::{ffi, mlir::pieces},
    report::{self, Failure, Result},
};
use inkwell::{
    OptimizationLevel,
    targets::{FileType, RelocMode, Target, TargetMachine, TargetMachineOptions, TargetTriple},
};
use kiln_llvm_sys::MlirStringCallback;
use std::{collections::BTreeSet, ffi::c_void, mem::ManuallyDrop};

fn names(list: impl FnOnce(MlirStringCallback, *mut c_void)) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    pieces(list, |name| _ = names.insert(String::from_utf8_lossy(name).into()));
    names
}

/// Here and below, `triple` is one of kiln's own, which LLVM has a back end for.
pub fn processors(triple: &'static str) -> BTreeSet<String> {
    names(|each, data| ffi!(kilnProcessors(c_string(triple).as_ptr(), each, data)))
}

pub fn features(triple: &'static str) -> BTreeSet<String> {
    names(|each, data| ffi!(kilnFeatures(c_string(triple).as_ptr(), each, data)))
}

/// All that a processor and a feature string (`+a,-b`) switch on, directly or not.
pub fn enabled_features(triple: &'static str, processor: &str, features: &str) -> BTreeSet<String> {
    let [triple, processor, features] = [triple, processor, features].map(c_string);
    names(|each, data| {
        ffi!(kilnEnabledFeatures(triple.as_ptr(), processor.as_ptr(), features.as_ptr(), each, data))
    })
}

/// Makes position-independent code for one processor.
pub struct Machine {
    /// Never freed, like a [`Module`].
    pub(super) inner: ManuallyDrop<TargetMachine>,
    pub triple: &'static str,
    pub processor: String,
    pub features: String,
    pub opt_level: u32,
}

impl Machine {
    pub fn new(triple: &'static str, processor: &str, features: &str, abi: &str, opt_level: u32) -> Machine {
        let level = match opt_level {
            0 => OptimizationLevel::None,
            1 => OptimizationLevel::Less,
            2 => OptimizationLevel::Default,
            _ => OptimizationLevel::Aggressive,
        };
        let options = TargetMachineOptions::new().set_cpu(processor).set_features(features).set_abi(abi);
        let options = options.set_level(level).set_reloc_mode(RelocMode::PIC);
        let name = TargetTriple::create(triple);
        let target = Target::from_triple(&name).expect("LLVM has this back end");
        let inner = target.create_target_machine_from_options(&name, options).expect("it generates code");
        ffi!(kilnUseInitArray(inner.as_mut_ptr()));
        let inner = ManuallyDrop::new(inner);
        Machine { inner, triple, processor: processor.into(), features: features.into(), opt_level }
    }

    pub fn enabled_features(&self) -> BTreeSet<String> {
        enabled_features(self.triple, &self.processor, &self.features)
    }

    pub fn data_layout(&self) -> String {
        self.inner.get_target_data().get_data_layout().as_str().to_string_lossy().into()
    }

    pub fn object(&self, module: Module) -> Result<Vec<u8>> {
        self.emit(module, FileType::Object)
    }

    pub fn assembly(&self, module: Module) -> Result<Vec<u8>> {
        self.emit(module, FileType::Assembly)
    }

    fn emit(&self, module: Module, kind: FileType) -> Result<Vec<u8>> {
        let stage = inspect::stock::llc(&module, self);
        // An object is shown as assembly.
        let needs_copy = kind == FileType::Object && inspect::wants_ir();
        let copy = needs_copy.then(|| inspect::aside(|| module.stand_in())).flatten();
        let written = self.inner.write_to_memory_buffer(&module.0, kind);
        let buffer = written.map_err(|error| Failure::input(error.to_string()))?;
        report::check()?;
        let language = if self.triple.starts_with("nvptx") { "ptx" } else { "s" };
        stage.end(&Text(language, || match &copy {
            Some(copy) => self.assembly(copy.stand_in()).ok(),
            None => Some(buffer.as_slice().into()),
        }));
        Ok(buffer.as_slice().into())
    }
}
