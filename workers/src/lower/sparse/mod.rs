//! From sparse tensors to buffers, with no runtime library.
//!
//! Upstream's sparsifier writes the loops and the storage. It updates tensors in place, frees nothing, and gives wrong
//! code without a word for much that it does not support. So the module is first brought to the part that it gets right,
//! and kiln decides who owns each tensor.

mod admit;
mod batches;
mod bridge;
mod build;
mod convert;
mod entries;
mod format;
mod generic;
mod insertion;
mod interface;
mod iteration;
mod levels;
mod obstacles;
mod operands;
mod ops;
mod ownership;
mod shapes;
mod storage;

pub use format::is_sparse;
pub use interface::describe;

use super::{all_types, linalg};
use crate::{
    ir::mlir::{Module, Op},
    job::Request,
    report::Result,
};

fn has_sparse_types(op: Op) -> bool {
    all_types(op).any(is_sparse)
}

/// The ops called `name` that take or give a sparse tensor.
fn find<'m>(module: &'m Module, name: &str) -> Vec<Op<'m>> {
    module.op().find(name).into_iter().filter(|&op| has_sparse_types(op)).collect()
}

pub fn lower(module: &mut Module, request: &Request) -> Result<()> {
    let is_sparse_op = |op: &Op| op.dialect() == "sparse_tensor" || has_sparse_types(*op);
    if !module.op().walk().iter().any(is_sparse_op) {
        return Ok(());
    }
    admit::check(module, request)?;
    let signatures = interface::signatures(module);
    bridge::set_apart(module);
    admit::simplify(module)?;
    linalg::heed_unsigned_casts(module, request)?;
    module.run("convert-elementwise-to-linalg,linalg-generalize-named-ops")?;
    iteration::lower(module)?;
    ops::prepare(module, &insertion::prepare(module))?;
    generic::to_loops(module)?;
    entries::to_loops(module)?;
    ownership::manage(module);
    module.run("sparse-tensor-codegen,sparse-buffer-rewrite")?;
    storage::finish(module);
    interface::wrap(module, signatures);
    module.run("sparse-storage-specifier-to-llvm")?;
    bridge::join(module);
    module.verify()
}
