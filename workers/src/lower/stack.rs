//! Puts small temporaries on the stack, and keeps that from growing on each trip through a loop.

use crate::{
    ir::mlir::{Builder, Module, Op, Type},
    job::Request,
    lower::kernel::layout,
    report::Result,
};
use kiln_proto::Family;

const MAX_PROMOTED_BYTES: u64 = 16 << 10;

/// Marks an allocation that its function frees before it can run again.
pub const LOCAL: &str = "kiln.local";

/// Marks a `memref.alloca` that must outlast the trip through its loop.
pub const LASTING: &str = "kiln.lasting";

/// Whether a temporary of this shape goes on the stack on every device.
pub fn is_small(ty: Type) -> bool {
    let bytes = layout::element_bytes(ty.element(), 64).zip(ty.count());
    bytes.is_some_and(|(size, count)| size.saturating_mul(count) <= MAX_PROMOTED_BYTES)
}

pub fn promote(module: &mut Module, request: &Request) -> Result<()> {
    // SPIR-V has nowhere else for one, and a limit of its own.
    let most = if request.target.family() == Family::Spirv { u64::MAX } else { MAX_PROMOTED_BYTES };
    // Upstream's pass takes only allocations that are never freed.
    for heap in module.op().find("memref.alloc") {
        let ty = heap.result().ty();
        let bytes = layout::element_bytes(ty.element(), request.settings.index_bits).zip(layout::extent(ty));
        let frees: Vec<Op> = heap
            .result()
            .uses()
            .into_iter()
            .map(|(user, _)| user)
            .filter(|user| user.is("memref.dealloc"))
            .collect();
        if (heap.attr(LOCAL).is_some() || frees.iter().any(|free| free.block() == heap.block()))
            && heap.operands().is_empty()
            && bytes.is_some_and(|(size, count)| size.saturating_mul(count) <= most)
            && let Some(start) = start_of_function(heap)
        {
            frees.into_iter().for_each(Op::erase);
            heap.replace(&start.op("memref.alloca", &[], &[ty], &heap.attrs()).results());
        }
    }
    // It would also take one that is freed under another name.
    if module.op().find("memref.dealloc").is_empty() {
        module.run(&format!(
            "func.func(promote-buffers-to-stack{{max-alloc-size-in-bytes={MAX_PROMOTED_BYTES}}})"
        ))?;
    }
    tidy(module, request)
}

pub fn tidy(module: &mut Module, request: &Request) -> Result<()> {
    module.op().find("memref.alloca").into_iter().filter(|op| op.attr(LASTING).is_none()).for_each(hoist);
    for scope in module.op().find("memref.alloca_scope") {
        // Upstream's lowering fails once the scope holds a loop, which makes several blocks of it.
        let restores = request.target.family() != Family::Spirv && !scope.find("memref.alloca").is_empty();
        let at = Builder::before(scope);
        let saved =
            restores.then(|| at.op("llvm.intr.stacksave", &[], &[stack_pointer(request)], &[]).result());
        let mut ops = scope.children();
        let results = ops.pop().map(Op::operands).unwrap_or_default();
        ops.into_iter().for_each(|op| _ = at.insert(op));
        if let Some(saved) = saved {
            at.op("llvm.intr.stackrestore", &[saved], &[], &[]);
        }
        scope.replace(&results);
    }
    Ok(())
}

fn stack_pointer(request: &Request) -> Type {
    Type::parse(if request.target.family() == Family::Rocdl { "!llvm.ptr<5>" } else { "!llvm.ptr" })
}

/// Moves an allocation of fixed size to the start of its function, if it is freed before it can run
/// again. These ops free what was allocated inside them each time that their body ends.
fn hoist(alloca: Op) {
    let frees = ["scf.for", "memref.alloca_scope", "func.func"];
    let mut inner = alloca;
    while let (Some(block), Some(outer), true) = (inner.block(), inner.parent(), alloca.operands().is_empty())
    {
        if outer.is("scf.while") || block.region().and_then(|region| region.entry()) != Some(block) {
            return;
        }
        if frees.contains(&outer.name()) {
            start_of_function(alloca).inspect(|start| _ = start.insert(alloca));
            return;
        }
        inner = outer;
    }
}

fn start_of_function(op: Op) -> Option<Builder> {
    Some(Builder::at_start(op.ancestors().find(|outer| outer.is("func.func"))?.body()?, op.location()))
}
