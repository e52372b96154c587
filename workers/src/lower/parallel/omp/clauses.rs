//! The clauses of an op, by name.

use crate::{
    ir::mlir::{Attr, Op, Value},
    report::Result,
};

const REFUSED: [&str; 6] = ["allocate", "copyprivate", "detach", "in_reduction", "linear", "task_reduction"];

/// The clause that each group of its operands belongs to.
fn names(op: Op) -> &'static [&'static str] {
    match op.name() {
        "omp.parallel" => &["allocate", "allocate", "if", "num_threads", "private", "reduction"],
        "omp.wsloop" => &["allocate", "allocate", "linear", "linear", "private", "reduction", "schedule"],
        "omp.simd" => &["aligned", "if", "linear", "linear", "nontemporal", "private", "reduction"],
        "omp.sections" => &["allocate", "allocate", "private", "reduction"],
        "omp.single" => &["allocate", "allocate", "copyprivate", "private"],
        "omp.task" => &[
            "allocate",
            "allocate",
            "depend",
            "final",
            "if",
            "in_reduction",
            "priority",
            "private",
            "detach",
        ],
        "omp.taskgroup" => &["allocate", "allocate", "task_reduction"],
        _ => &[],
    }
}

pub fn all<'m>(op: Op<'m>, clause: &str) -> Vec<Value<'m>> {
    let groups = names(op).iter().zip(op.operand_groups());
    groups.filter(|(name, _)| **name == clause).flat_map(|(_, group)| group).collect()
}

pub fn one<'m>(op: Op<'m>, clause: &str) -> Option<Value<'m>> {
    all(op, clause).pop()
}

/// Refuses the clauses that kiln does not lower, and operands that it cannot pass on.
pub fn refuse_unknown(op: Op) -> Result<()> {
    let in_attributes = [
        ("ordered(n)", op.int("ordered").is_some_and(|loops| loops > 0)),
        ("tiles", op.attr("tile_sizes").is_some()),
        (
            "reduction(mod: ...)",
            op.attr("reduction_mod").map(Attr::case).is_some_and(|it| !it.contains("default")),
        ),
    ];
    let mut refused =
        REFUSED.into_iter().map(|clause| (clause, one(op, clause).is_some())).chain(in_attributes);
    if let Some((clause, _)) = refused.find(|&(_, is_given)| is_given) {
        return Err(
            op.error(format!("{} has the clause `{clause}`, which kiln does not lower", op.described()))
        );
    }
    let is_number = |value: Value| value.ty().bits(64) <= Some(64) && value.ty().signless() == value.ty();
    let is_chunk = |value: Value| value.ty().scalar().is_some_and(|scalar| !scalar.is_float());
    let is_unfit = |value: &Value| {
        value.ty().is_unranked_memref()
            || (!op.name().starts_with("omp.atomic.") && !is_number(*value))
            || (Some(*value) == one(op, "schedule") && !is_chunk(*value))
    };
    match op.operands().into_iter().find(is_unfit) {
        Some(value) => Err(op.error(format!("{} cannot be lowered with a `{}`", op.described(), value.ty()))),
        None => Ok(()),
    }
}
