//! Upstream's stages: their names, and how stock tools do them.

use super::Stage;
use crate::ir::{
    llvm::{self, Machine},
    mlir,
};
use kiln_proto::v1::StockRun;

/// `passes` is a pipeline, without the `builtin.module(...)` round it.
pub fn mlir_opt(passes: &str, module: &mlir::Module) -> Stage {
    Stage::of_upstream(&names_in(passes), module, || {
        // Only kiln can bufferize the marks that it leaves for the analysis.
        let passes = match passes.strip_prefix("one-shot-bufferize{") {
            Some(rest) if module.has("tensor.bitcast") => {
                format!("one-shot-bufferize{{allow-unknown-ops {rest}")
            }
            _ => passes.into(),
        };
        StockRun {
            tool: "mlir-opt".into(),
            passes: format!("builtin.module({passes})"),
            ..Default::default()
        }
    })
}

pub fn mlir_translate(module: &mlir::Module) -> Stage {
    Stage::of_upstream("translate-to-llvm-ir", module, || StockRun {
        tool: "mlir-translate".into(),
        ..Default::default()
    })
}

pub fn opt(passes: &str, module: &llvm::Module, machine: &Machine) -> Stage {
    let name = if passes.starts_with("default") { "optimize".into() } else { names_in(passes) };
    Stage::of_upstream(&format!("llvm-{name}"), module, || StockRun {
        passes: passes.into(),
        ..for_machine("opt", machine)
    })
}

pub fn llc(module: &llvm::Module, machine: &Machine) -> Stage {
    Stage::of_upstream("llvm-codegen", module, || for_machine("llc", machine))
}

fn for_machine(tool: &str, machine: &Machine) -> StockRun {
    StockRun {
        tool: tool.into(),
        passes: String::new(),
        triple: machine.triple.into(),
        processor: machine.processor.clone(),
        features: machine.features.clone(),
        opt_level: machine.opt_level,
    }
}

/// `a+b` for `a{option},func.func(b)`.
fn names_in(pipeline: &str) -> String {
    let outside_braces: String = pipeline.split(['{', '}']).step_by(2).collect();
    let passes = outside_braces.split([',', ')']).filter_map(|pass| pass.rsplit('(').next());
    Vec::from_iter(passes.filter(|name| !name.is_empty())).join("+")
}
