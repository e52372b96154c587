//! Takes every reduction that `affine.parallel` can name. Upstream's verifier takes no type at all for `xori`, `maxnumf`
//! and `minnumf`, and no signless one for the other minima and maxima. So it is shown `assign` in their place.

use crate::{
    ir::mlir::{Attr, Module, Type},
    lower::ATOMIC_KINDS,
    report::Result,
};

/// Verifies a module, and says whether it has such a reduction, which must be lowered before it is verified again.
pub fn verify(module: &Module) -> Result<bool> {
    let number = |name| {
        ATOMIC_KINDS.iter().position(|&kind| kind == name).map(|at| Attr::int(Type::int(64), at as i64))
    };
    let is_refused = |kind: Attr, ty: Type| {
        let is_any = |names: &[&'static str]| names.iter().any(|&name| number(name) == Some(kind));
        is_any(&["xori", "maxnumf", "minnumf"])
            || (is_any(&["maxsi", "maxui", "minsi", "minui"]) && ty == ty.signless())
    };
    let mut hidden = Vec::new();
    for op in module.op().find("affine.parallel") {
        let Some(own) = op.attr("reductions") else { continue };
        let mut kinds = own.as_array().unwrap_or_default();
        for (kind, result) in kinds.iter_mut().zip(op.results()) {
            *kind = number("assign").filter(|_| is_refused(*kind, result.ty())).unwrap_or(*kind);
        }
        if Some(&kinds) != own.as_array().as_ref() {
            op.set_attr("reductions", Attr::array(&kinds));
            hidden.push((op, own));
        }
    }
    module.verify()?;
    hidden.iter().for_each(|&(op, own)| op.set_attr("reductions", own));
    Ok(!hidden.is_empty())
}
