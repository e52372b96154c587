//! What is left of conversions, reshapes and concatenations becomes `sparse_tensor.foreach`, and that becomes loops.

use super::levels;
use crate::{
    ir::mlir::{Builder, Module, Type},
    report::Result,
};

/// An op that gives its operand.
const SAME: &str = "kiln.same";

pub fn to_loops(module: &mut Module) -> Result<()> {
    for op in module.op().find("tensor.dim") {
        if let Some((format, axis)) = levels::misread(op.operand(0).ty()).zip(op.operand(1).constant()) {
            let at = Builder::before(op);
            let size = |level| {
                at.value("sparse_tensor.lvl", &[op.operand(0), at.index(level as i64)], Type::index())
            };
            let sizes =
                levels::dimension_sizes(at, &format, &Vec::from_iter((0..format.levels.len()).map(size)));
            op.replace(&[sizes.get(axis as usize).copied().unwrap_or(sizes[0])]);
        }
    }
    // A reshape leaves a conversion, which may need a sort.
    module.run("func.func(stage-sparse-ops),lower-sparse-ops-to-foreach{enable-convert=false}")?;
    module.run("func.func(stage-sparse-ops),lower-sparse-ops-to-foreach")?;
    // Upstream reads a yielded argument of the body after it has freed that.
    for end in module.op().find("sparse_tensor.yield") {
        for (index, value) in
            end.operands().into_iter().enumerate().filter(|(_, value)| value.definition().is_none())
        {
            end.set_operand(index, Builder::before(end).value(SAME, &[value], value.ty()));
        }
    }
    module.run("sparse-reinterpret-map{scope=except-generic},func.func(lower-sparse-foreach-to-scf)")?;
    module.op().find(SAME).into_iter().for_each(|op| op.replace(&op.operands()));
    Ok(())
}
