//! Makes a kernel a function that runs one thread, and is told which.
//!
//! ```mlir
//! func.func @k() {               func.func @k(bindings..., constants..., %shared: !llvm.ptr, 12 ids: i64) {
//!   gpu.thread_id x        =>      the first id
//!   memref.get_global @w           a view of %shared
//!   gpu.barrier                    llvm.call @kiln.barrier()
//! ```

use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    lower::{
        abi,
        kernel::{self, Kernel, launch, layout, memory},
    },
    report::Result,
};
use std::collections::HashMap;

/// The ops whose values follow the pointer to workgroup memory among the parameters, three each.
const IDS: [&str; 4] = ["gpu.thread_id", "gpu.block_id", "gpu.grid_dim", "gpu.block_dim"];

pub const BARRIER: &str = "kiln.barrier";

/// Workgroup memory is on the caller's stack. No GPU has more.
const MAX_WORKGROUP_MEMORY: u64 = 256 << 10;

pub const WORKGROUP_ALIGNMENT: u64 = 128;

pub fn lower(module: &Module, kernels: &mut [Kernel], index_bits: u32) -> Result<()> {
    let is_shared = |op: &Op| {
        op.is("memref.global") && op.attr("type").and_then(Attr::as_type).is_some_and(memory::is_workgroup)
    };
    let shared: Vec<Op> =
        module.body().ops().into_iter().filter(|op| !kernels.is_empty() && is_shared(op)).collect();
    let names: Vec<&str> = shared.iter().filter_map(|op| op.symbol()).collect();
    // There is one memory.
    module.map_memory_spaces(|space| space.filter(|space| !space.to_string().starts_with("#gpu.")));
    for kernel in kernels {
        lower_kernel(kernel.function(module), kernel, &names, index_bits)?;
    }
    shared.into_iter().for_each(Op::erase);

    let start = Builder::at_start(module.body(), module.op().location());
    for (index, op) in module.op().walk().into_iter().enumerate() {
        match op.name() {
            "gpu.printf" => printf(module, op, index),
            "llvm.call"
                if op.attr("callee") == Some(Attr::symbol(BARRIER)) && module.symbol(BARRIER).is_none() =>
            {
                start.text(&[], &format!("llvm.func @{BARRIER}()"));
            }
            "memref.memory_space_cast" if op.operand(0).ty() == op.result().ty() => {
                op.replace(&op.operands())
            }
            _ if op.dialect() == "gpu" => {
                return Err(op.error(format!("{} cannot run on the CPU{}", op.described(), why_not(op))));
            }
            _ => {}
        }
    }
    Ok(())
}

fn why_not(op: Op) -> &'static str {
    match op.name() {
        "gpu.shuffle" | "gpu.subgroup_broadcast" => {
            ", unless all threads of the workgroup reach it together and the kernel has no other subgroup ops"
        }
        "gpu.dynamic_shared_memory" => "; declare workgroup memory of a fixed size",
        name if IDS.contains(&name) || ["gpu.barrier", "gpu.global_id", "gpu.all_reduce"].contains(&name) => {
            " outside a kernel"
        }
        _ => ", which has no subgroups",
    }
}

fn lower_kernel(function: Op, kernel: &mut Kernel, shared: &[&str], index_bits: u32) -> Result<()> {
    let pointer = Type::parse("!llvm.ptr");
    abi::add_parameters(function, kernel, pointer, index_bits);
    let add = |ty| function.blocks()[0].add_argument(ty, function.location());
    let memory = add(pointer);
    let ids: Vec<Value> = (0..3 * IDS.len()).map(|_| add(Type::int(64))).collect();
    launch::update_type(function);

    let mut offsets: HashMap<&str, u64> = HashMap::new();
    let used = &mut kernel.manifest.workgroup_memory;
    for op in function.walk().into_iter().skip(1) {
        let at = Builder::before(op);
        let name = op.attr("name").and_then(Attr::as_symbol).unwrap_or_default().0;
        if let Some(kind) = IDS.iter().position(|id| op.is(id)) {
            op.replace(&[at.value("arith.index_cast", &[ids[3 * kind + kernel::axis(op)]], Type::index())]);
        } else if op.is("gpu.barrier") {
            at.text(&[], &format!("llvm.call @{BARRIER}() : () -> ()"));
            op.erase();
        } else if op.is("memref.get_global") && shared.contains(&name) {
            let ty = op.result().ty();
            let bytes = layout::element_bytes(ty.element(), index_bits).zip(layout::extent(ty));
            let (element, extent) =
                bytes.ok_or_else(|| op.error(format!("workgroup memory cannot be a `{ty}` on the CPU")))?;
            let offset = *offsets.entry(name).or_insert_with(|| {
                let offset = used.next_multiple_of(WORKGROUP_ALIGNMENT);
                *used = offset.saturating_add(element.saturating_mul(extent));
                offset
            });
            if *used > MAX_WORKGROUP_MEMORY {
                return Err(op.error(format!("with this, the kernel has {used} bytes of workgroup memory; the most is {MAX_WORKGROUP_MEMORY}")));
            }
            let (start, strides) = ty.layout().unwrap_or_default();
            let numbers = [Some(offset as i64), start].into_iter().chain(ty.shape()).chain(strides);
            let layout: Vec<Value> = numbers.map(|number| at.index(number.unwrap_or(0))).collect();
            op.replace(&[abi::view(at, memory, &layout, ty, index_bits)]);
        }
    }
    Ok(())
}

/// A call of C's `printf`. Its arguments have been promoted already.
fn printf<'m>(module: &'m Module, op: Op<'m>, number: usize) {
    let (start, at) = (Builder::at_start(module.body(), op.location()), Builder::before(op));
    if module.symbol("printf").is_none() {
        start.text(&[], "llvm.func @printf(!llvm.ptr, ...) -> i32");
    }
    let format = [op.attr("format").and_then(Attr::as_bytes).unwrap_or_default(), b"\0"].concat();
    let global = start.text(
        &[],
        &format!(
            "llvm.mlir.global private constant @kiln.format.{number}() : !llvm.array<{} x i8>",
            format.len()
        ),
    );
    global.set_attr("value", Attr::string(format));
    let address =
        at.text(&[], &format!("%0 = llvm.mlir.addressof @kiln.format.{number} : !llvm.ptr")).result();
    let arguments: Vec<Value> = [address].into_iter().chain(op.operands()).collect();
    let attributes = [
        ("callee", Attr::symbol("printf")),
        ("var_callee_type", Attr::of_type(Type::parse("!llvm.func<i32 (ptr, ...)>"))),
        ("op_bundle_sizes", Attr::parse("array<i32>")),
        ("operandSegmentSizes", Attr::parse(&format!("array<i32: {}, 0>", arguments.len()))),
    ];
    at.op("llvm.call", &arguments, &[Type::int(32)], &attributes);
    op.erase();
}
