//! Integer divisions: by zero, and of the lowest number by -1.

use super::Tests;
use crate::ir::mlir::Value;

const SIGNED: [&str; 10] = [
    "arith.divsi",
    "arith.remsi",
    "arith.ceildivsi",
    "arith.floordivsi",
    "index.divs",
    "index.rems",
    "index.ceildivs",
    "index.floordivs",
    "llvm.sdiv",
    "llvm.srem",
];
const UNSIGNED: [&str; 8] = [
    "arith.divui",
    "arith.remui",
    "arith.ceildivui",
    "index.divu",
    "index.remu",
    "index.ceildivu",
    "llvm.udiv",
    "llvm.urem",
];

impl<'m> Tests<'_, 'm> {
    pub(super) fn division(self) {
        let (op, at, is_signed) = (self.op, self.at, SIGNED.contains(&self.op.name()));
        if !(is_signed || UNSIGNED.contains(&op.name())) || op.operand(1).constant().is_some_and(|it| it > 0)
        {
            return;
        }
        let (dividend, divisor, ty) = (op.operand(0), op.operand(1), op.result().ty());
        // A global's initial value is a constant, and can hold no test.
        if ty.is_tensor() || op.ancestors().any(|outer| outer.is("llvm.mlir.global")) {
            return;
        }
        let require = |holds: Value<'m>, complaint| {
            self.require(if ty.is_vector() { self.reduce("and", holds) } else { holds }, complaint, &[]);
            holds
        };
        let (zero, one) = (at.int(ty, 0), at.int(ty, 1));
        let mut is_defined = require(at.compare("ne", divisor, zero), "divides by zero");
        if is_signed {
            // Only zero and the lowest number are their own negatives.
            let is_ordinary = at.compare("ne", at.binary("arith.subi", zero, dividend), dividend);
            let is_harmless = at.compare("ne", at.binary("arith.subi", zero, divisor), one);
            let fits = [is_ordinary, at.compare("eq", dividend, zero)]
                .into_iter()
                .fold(is_harmless, |a, b| at.binary("arith.ori", a, b));
            is_defined = at.binary(
                "arith.andi",
                is_defined,
                require(fits, "overflows: it divides the lowest number by -1"),
            );
        }
        // In a program's formula, the code goes on for a while after a failure.
        op.set_operand(1, at.select(is_defined, divisor, one));
    }
}
