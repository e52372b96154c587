//! `--checks`: before each op that is undefined for some operands, a test that it has not been given those.
//!
//! ```mlir
//! memref.load %m[%i]  =>  kiln.check(%i <u dim(%m, 0), "k.mlir:3:8: error: `memref.load` is out of bounds ...", %i, ...)
//!                         memref.load %m[%i]
//! ```
//!
//! It runs on buffers, where few ops stand for all that the user wrote, and each still has the place and the name of the
//! user's op. A program's tensors never get buffers of that kind, so there it runs on their twins in `tensor`.

mod access;
mod division;
mod loops;
mod shapes;

use super::runtime::{self, widen, word};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    job::Request,
    report::{Place, Result},
};
use kiln_proto::Kind;
use std::cell::Cell;

/// Defined by the back end: `void (i1 holds, ptr format, i64, i64, i64)`.
pub const CHECK: &str = "kiln.check";
const MAX_NUMBERS: usize = 3;

/// The ops whose regions may hold no test.
const SEALED: [&str; 2] = ["memref.generic_atomic_rmw", "omp.atomic.update"];

/// Writes the tests of one op.
#[derive(Clone, Copy)]
struct Tests<'a, 'm> {
    op: Op<'m>,
    at: Builder<'m>,
    module: &'m Module,
    request: &'a Request,
    /// A program returns a failure to its caller, where the op runs on that one's thread.
    is_returned: bool,
    /// How many the module has so far.
    count: &'a Cell<usize>,
}

/// For a module without tensors.
pub fn insert(module: &mut Module, request: &Request) -> Result<()> {
    // A named op need not spell out its maps.
    module.run("linalg-generalize-named-ops")?;
    let module = &*module;
    let (count, concurrent) = (Cell::new(0), super::parallel::on_other_threads(module));
    for op in module.op().walk().into_iter().skip(1) {
        if !op.ancestors().any(|outer| SEALED.contains(&outer.name())) {
            let is_returned = request.kind == Kind::Program && !concurrent.contains(&op);
            // That holds only insertions, whose operands are all made before it.
            let next = op.parent().filter(|outer| outer.is("scf.forall.in_parallel")).unwrap_or(op);
            let tests = Tests { op, at: Builder::before(next), module, request, is_returned, count: &count };
            tests.access();
            tests.shapes();
            tests.loops();
            tests.division();
        }
    }
    runtime::declare(module);
    Ok(())
}

/// For a whole program, before anything is taken out of it.
pub fn insert_in_program(module: &mut Module, request: &Request) -> Result<()> {
    super::run(super::TO_FORMULAS, module, request)?;
    super::vector::unmask(module, request)?;
    module.run("convert-elementwise-to-linalg")?;
    insert(module, request)
}

/// The name of the op that gives the `dim` or the `rank` of a tensor or a memref.
fn query(shaped: Value, what: &str) -> String {
    format!("{}.{what}", if shaped.ty().is_tensor() { "tensor" } else { "memref" })
}

impl<'m> Tests<'_, 'm> {
    /// Unless `holds`, the run ends with the op's place and name, `complaint`, and these numbers.
    fn require(self, holds: Value<'m>, complaint: &str, numbers: &[(&str, Value<'m>)]) {
        let (at, source, name) = (self.at, self.source(), self.name());
        if self.is_returned {
            at.op(
                "cf.assert",
                &[holds],
                &[],
                &[("msg", Attr::string(format!("{source}: {name} {complaint}")))],
            );
            return;
        }
        let details = Vec::from_iter(numbers.iter().map(|(name, _)| format!("{name} is %lld"))).join(", ");
        let colon = if numbers.is_empty() { "" } else { ": " };
        let format = format!(
            "{}{colon}{details}\n\0",
            format!("{source}: error: {name} {complaint}").replace('%', "%%")
        );
        let symbol = format!("{CHECK}.{}", self.count.replace(self.count.get() + 1));
        let source = format!(
            "llvm.mlir.global private unnamed_addr constant @{symbol}() : !llvm.array<{} x i8>",
            format.len()
        );
        Builder::at_end(self.module.body(), self.op.location())
            .text(&[], &source)
            .set_attr("value", Attr::string(format));
        let number =
            |n: usize| numbers.get(n).map_or_else(|| at.int(word(), 0), |&(_, value)| widen(at, value));
        let arguments =
            [holds, runtime::address_of(at, &symbol)].into_iter().chain((0..MAX_NUMBERS).map(number));
        runtime::call(at, CHECK, &Vec::from_iter(arguments));
    }

    fn name(self) -> String {
        format!("`{}`", self.op.location().original_op().as_deref().unwrap_or(self.op.name()))
    }

    fn source(self) -> String {
        let input = &self.request.input_name;
        let place = match self.op.location().source() {
            Place::Text { file, line, column } => {
                format!("{}:{line}:{column}", if file.is_empty() { input } else { &file })
            }
            _ => input.clone(),
        };
        place.replace(char::is_control, "?")
    }

    /// The sizes of a ranked memref or tensor.
    fn sizes(self, shaped: Value<'m>) -> Vec<Value<'m>> {
        let (at, name) = (self.at, &query(shaped, "dim"));
        let size = |(axis, size): (i64, Option<i64>)| {
            size.map_or_else(
                || at.value(name, &[shaped, at.index(axis)], Type::index()),
                |size| at.index(size),
            )
        };
        (0..).zip(shaped.ty().shape()).map(size).collect()
    }

    fn product(self, sizes: &[Value<'m>]) -> Value<'m> {
        sizes.iter().fold(self.at.index(1), |product, &size| self.at.binary("arith.muli", product, size))
    }

    fn require_equal(self, complaint: &str, numbers: [(&str, Value<'m>); 2]) {
        let [(_, one), (_, other)] = numbers;
        if one != other && (one.constant().is_none() || one.constant() != other.constant()) {
            self.require(self.at.compare("eq", one, other), complaint, &numbers);
        }
    }

    /// That the indices from `first` to `last` are below `size`, unless the op reaches no element.
    fn require_within(
        self,
        what: &str,
        [first, last]: [Value<'m>; 2],
        size: Value<'m>,
        is_idle: Option<Value<'m>>,
    ) {
        let at = self.at;
        let is_inside =
            at.binary("arith.andi", at.compare("ult", first, size), at.compare("ult", last, size));
        let holds = is_idle.map_or(is_inside, |is_idle| at.binary("arith.ori", is_idle, is_inside));
        let numbers = match first == last {
            true => vec![("the index", first), ("the size", size)],
            false => vec![("the first index", first), ("the last", last), ("the size", size)],
        };
        self.require(holds, &format!("is out of bounds {what}"), &numbers);
    }

    /// A fixed vector of any rank as one of rank 1, reduced by `kind`.
    fn reduce(self, kind: &str, vector: Value<'m>) -> Value<'m> {
        let (at, ty, element) = (self.at, vector.ty(), vector.ty().element());
        let row = if ty.shape().len() == 1 {
            ty
        } else {
            Type::parse(&format!("vector<{}x{element}>", ty.count().unwrap_or(1)))
        };
        let kind = Attr::parse(&format!("#vector.kind<{kind}>"));
        at.op("vector.reduction", &[at.cast("vector.shape_cast", vector, row)], &[element], &[("kind", kind)])
            .result()
    }
}
