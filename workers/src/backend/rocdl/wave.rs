//! How the lanes of a wave reach each other.

use crate::{
    backend::gpu::subgroup::{Device, Source, is_filled},
    ir::{
        llvm,
        mlir::{Builder, Op, Type, Value},
    },
    lower::kernel::{Kernel, uniform::Uniformity},
    report::Result,
};
use kiln_proto::Target;

pub struct Wave {
    pub lanes: u32,
    /// `ds_bpermute` reads within aligned groups of this many lanes.
    reach: u32,
}

impl Wave {
    /// 64 lanes on CDNA and older chips, 32 on RDNA unless the target asks for 64.
    pub fn of(target: &Target) -> Wave {
        let own = llvm::enabled_features(super::TRIPLE, target.arch(), "");
        let asked = target
            .features()
            .any(|feature| matches!(feature, ("wavefrontsize64", true) | ("wavefrontsize32", false)));
        let reach = match (own.contains("gfx8-insts"), own.contains("gfx10") || own.contains("gfx11")) {
            (false, _) => 0,
            // These run a wave of 64 as two halves.
            (true, true) => 32,
            (true, false) => 64,
        };
        Wave { lanes: if asked || own.contains("wavefrontsize64") { 64 } else { 32 }, reach }
    }
}

impl Device for Wave {
    fn lanes(&self) -> u32 {
        self.lanes
    }

    /// Upstream promises LLVM that the first count is below 32, which is false in lanes 32 to 63.
    fn lane<'m>(&self, at: Builder<'m>) -> Value<'m> {
        let high = if self.lanes == 64 { "%1 = rocdl.mbcnt.hi %all, %0 : (i32, i32) -> i32" } else { "" };
        let source = format!(
            "%all = arith.constant -1 : i32
             %zero = arith.constant 0 : i32
             %0 = rocdl.mbcnt.lo %all, %zero : (i32, i32) -> i32
             {high}"
        );
        at.text(&[], &source).result()
    }

    /// A wave runs in step, so the hardware knows.
    fn masks<'m>(&self, function: Op<'m>, kernel: Option<&Kernel>, ops: &[Op<'m>]) -> Result<Vec<Value<'m>>> {
        let ballot = format!("%true = arith.constant true\n%0 = rocdl.ballot %true : i{}", self.lanes);
        let uniformity =
            kernel.filter(|kernel| is_filled(kernel, self.lanes)).map(|_| Uniformity::of(function));
        let mask = |&op: &Op<'m>| match uniformity.as_ref().is_some_and(|known| known.is_uniform(op)) {
            true => Builder::before(op).int(Type::int(self.lanes), -1),
            false => Builder::before(op).text(&[], &ballot).result(),
        };
        Ok(ops.iter().map(mask).collect())
    }

    fn read<'m>(&self, at: Builder<'m>, word: Value<'m>, source: Source<'m>) -> Value<'m> {
        let inputs = [("word", word), ("lane", source.lane), ("mask", source.mask)];
        let Some(within) = source.within else {
            return at.text(&inputs, "%0 = rocdl.readlane %word, %lane : (i32, i32) -> i32").result();
        };
        if within <= self.reach {
            let permute = "%two = arith.constant 2 : i32
                 %address = arith.shli %lane, %two : i32
                 %0 = rocdl.ds_bpermute %address, %word : (i32, i32) -> i32";
            return at.text(&inputs, permute).result();
        }
        // `readlane` reaches any lane, but only one at a time: a trip for each lane that is asked for.
        let one_by_one = "%none = arith.constant 0 : i64
             %0:2 = scf.while (%result = %word, %waiting = %mask) : (i32, i64) -> (i32, i64) {
               %goes_on = arith.cmpi ne, %waiting, %none : i64
               scf.condition(%goes_on) %result, %waiting : i32, i64
             } do {
             ^trip(%result: i32, %waiting: i64):
               %skipped = math.cttz %waiting : i64
               %first = arith.trunci %skipped : i64 to i32
               %asked = rocdl.readlane %lane, %first : (i32, i32) -> i32
               %answer = rocdl.readlane %word, %asked : (i32, i32) -> i32
               %is_mine = arith.cmpi eq, %lane, %asked : i32
               %next = arith.select %is_mine, %answer, %result : i32
               %served = rocdl.ballot %is_mine : i64
               %left = arith.xori %waiting, %served : i64
               scf.yield %next, %left : i32, i64
             }";
        at.text(&inputs, one_by_one).result()
    }
}
