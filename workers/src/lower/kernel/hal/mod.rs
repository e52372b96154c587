//! Lowers IREE's HAL interface ops, in generic form. MLIR does not know them, so nothing about
//! them has been verified before this.
//!
//! ```mlir
//! "hal.interface.constant.load"() {ordinal = 1}    =>  "kiln.constant"() {ordinal = 1}
//! "hal.interface.workgroup.id"() {dimension = 0}   =>  gpu.block_id x
//! "hal.interface.binding.subspan"(%bytes, %size)   =>  "kiln.binding"(...)
//! ```

mod pipeline;
mod subspan;

use super::{AXES, Kernel, layout};
use crate::{
    ir::mlir::{Builder, Op, Scalar, Type},
    job::Request,
    lower::vector::allow_fusing,
    report::Result,
};
use kiln_proto::v1;
use pipeline::{MAX_BINDINGS, MAX_CONSTANTS, PipelineLayout};
use std::collections::BTreeSet;

/// The pipeline layout that a function's export has named.
pub const EXPORTED_LAYOUT: &str = "kiln.layout";

const SUBSPAN: &str = "hal.interface.binding.subspan";

pub fn lower(function: Op, kernel: &mut Kernel, request: &Request) -> Result<()> {
    let ops = function.walk();
    let per_thread = ops.iter().find(|&&op| is_per_thread(op));
    kernel.single_threaded = per_thread.is_none();
    if let (Some(op), None) = (ops.iter().find(|&&op| reads_thread_id(op)), kernel.workgroup_size()) {
        return Err(op
            .error(format!("`{}` reads thread ids, so it was generated for one workgroup size, which the module does not give", kernel.name()))
            .note("pass --workgroup-size X,Y,Z, or compile the whole `hal.executable`, whose export has the size"));
    }

    allow_fusing(function);

    let pipeline = pipeline_layout(function, &ops)?;
    let mut slots = BTreeSet::new();
    for &op in ops.iter().filter(|op| op.is(SUBSPAN)) {
        slots.insert(slot(op)?);
    }
    if let Some(pipeline) = &pipeline {
        slots = (0..pipeline.read_only.len() as i64).map(|binding| (0, binding)).collect();
    }
    if slots.len() > MAX_BINDINGS {
        return Err(function.error(format!("a kernel has at most {MAX_BINDINGS} bindings")));
    }
    kernel.manifest.constants = pipeline.as_ref().map_or(0, |pipeline| pipeline.constants);

    let mut views = vec![Vec::new(); slots.len()];
    for op in ops {
        match op.name() {
            SUBSPAN => {
                let (set, number) = slot(op)?;
                let binding = slots.iter().position(|&slot| slot == (set, number)).ok_or_else(|| {
                    let set = if set == 0 { String::new() } else { format!(" of set {set}") };
                    op.error(format!(
                        "binding {number}{set} is outside the layout, which has {} bindings",
                        slots.len()
                    ))
                })?;
                let read_only = pipeline.as_ref().is_some_and(|pipeline| pipeline.read_only[binding]);
                views[binding].push(subspan::lower(op, binding, read_only, request.settings.index_bits)?);
            }
            "hal.interface.constant.load" => constant(op, pipeline.as_ref(), &mut kernel.manifest)?,
            "hal.interface.workgroup.id" => workgroup(op, "block_id")?,
            "hal.interface.workgroup.count" => workgroup(op, "grid_dim")?,
            "hal.interface.workgroup.size" => workgroup(op, "block_dim")?,
            "util.assume.int" | "util.optimization_barrier" => identity(op)?,
            _ => {}
        }
    }
    let declared_read_only =
        |binding: usize| pipeline.as_ref().is_some_and(|pipeline| pipeline.read_only[binding]);
    kernel.manifest.bindings =
        views.iter().enumerate().map(|(binding, views)| merge(views, declared_read_only(binding))).collect();
    Ok(())
}

fn reads_thread_id(op: Op) -> bool {
    ["gpu.thread_id", "gpu.global_id", "gpu.lane_id", "gpu.subgroup_id"].contains(&op.name())
        || op.name().starts_with("nvvm.read.ptx.sreg.tid")
        || op.name().starts_with("rocdl.workitem.id")
}

/// Whether the op only makes sense where every thread runs the body.
fn is_per_thread(op: Op) -> bool {
    matches!(op.dialect(), "gpu" | "nvvm" | "nvgpu" | "rocdl" | "amdgpu")
        && !["gpu.block_id", "gpu.grid_dim", "gpu.block_dim", "gpu.printf", "amdgpu.fat_raw_buffer_cast"]
            .contains(&op.name())
}

/// The layout on which the export and all ops agree, if any has one.
fn pipeline_layout(function: Op, ops: &[Op]) -> Result<Option<PipelineLayout>> {
    let exported = function.attr(EXPORTED_LAYOUT).map(|layout| (function, layout));
    function.remove_attr(EXPORTED_LAYOUT);
    let on_ops =
        ops.iter().filter(|op| op.dialect() == "hal").filter_map(|&op| Some((op, op.attr("layout")?)));
    let mut agreed = None;
    for (op, attribute) in exported.into_iter().chain(on_ops) {
        if agreed.as_ref().is_some_and(|(first, _)| *first == attribute) {
            continue;
        }
        let layout = PipelineLayout::parse(&attribute.to_string()).map_err(|why| op.error(why))?;
        if agreed.get_or_insert((attribute, layout.clone())).1 != layout {
            return Err(op.error("this layout differs from an earlier one of the same kernel"));
        }
    }
    Ok(agreed.map(|(_, layout)| layout))
}

/// An attribute that must be an integer, and not negative.
fn number(op: Op, name: &str) -> Result<i64> {
    op.int(name)
        .filter(|&value| value >= 0)
        .ok_or_else(|| op.error(format!("`{}` needs `{name}`, an integer from 0 up", op.name())))
}

/// The set and the binding number of a subspan.
fn slot(op: Op) -> Result<(i64, i64)> {
    Ok((if op.attr("set").is_some() { number(op, "set")? } else { 0 }, number(op, "binding")?))
}

fn only_result(op: Op) -> Result<Type> {
    match op.results()[..] {
        [result] => Ok(result.ty()),
        _ => Err(op.error(format!("`{}` has one result", op.name()))),
    }
}

fn constant(op: Op, pipeline: Option<&PipelineLayout>, manifest: &mut v1::Kernel) -> Result<()> {
    let ordinal = number(op, "ordinal")?;
    match pipeline {
        Some(PipelineLayout { constants, .. }) if ordinal >= (*constants).into() => {
            return Err(
                op.error(format!("ordinal {ordinal} is outside the layout, which has {constants} constants"))
            );
        }
        _ if ordinal >= MAX_CONSTANTS.into() => {
            return Err(op.error(format!("a kernel has at most {MAX_CONSTANTS} constants")));
        }
        _ => manifest.constants = manifest.constants.max(ordinal as u32 + 1),
    }
    let (at, ty) = (Builder::before(op), only_result(op)?);
    let value = match ty.scalar() {
        Some(Scalar::Index) => {
            Some(at.value("arith.index_castui", &[layout::constant_word(at, ordinal as u32)], ty))
        }
        _ if ty.bits(32).is_some_and(|bits| bits <= 32) => {
            layout::constant(at, ordinal as u32, ty, 32).map(|(value, _)| value)
        }
        _ => None,
    };
    op.replace(&[value.ok_or_else(|| {
        op.error(format!("a constant is one 32-bit word, and cannot be loaded as `{ty}`"))
    })?]);
    Ok(())
}

fn workgroup(op: Op, id: &str) -> Result<()> {
    let dimension = number(op, "dimension")?;
    let axis = AXES
        .get(dimension as usize)
        .ok_or_else(|| op.error(format!("the dimension is 0, 1 or 2, not {dimension}")))?;
    if only_result(op)? != Type::index() {
        return Err(op.error(format!("`{}` gives an `index`", op.name())));
    }
    op.replace(&Builder::before(op).text(&[], &format!("%0 = gpu.{id} {axis}")).results());
    Ok(())
}

fn identity(op: Op) -> Result<()> {
    if !op.operands().iter().map(|value| value.ty()).eq(op.results().iter().map(|value| value.ty())) {
        return Err(op.error(format!("the results of `{}` have the types of its operands", op.name())));
    }
    op.replace(&op.operands());
    Ok(())
}

/// What all views of one binding ask of it.
fn merge(views: &[v1::Binding], declared_read_only: bool) -> v1::Binding {
    let one_type = views.windows(2).all(|pair| pair[0].element_type == pair[1].element_type);
    v1::Binding {
        read_only: declared_read_only || (!views.is_empty() && views.iter().all(|view| view.read_only)),
        alignment: views.iter().map(|view| view.alignment).max().unwrap_or(1),
        element_type: views
            .first()
            .filter(|_| one_type)
            .map(|view| view.element_type.clone())
            .unwrap_or_default(),
        min_size: views.iter().map(|view| view.min_size).max().unwrap_or(0),
    }
}
