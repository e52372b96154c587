//! Tiles and vectorises contractions: matmuls of any batching and transposition, and convolutions.
//!
//! ```text
//! for each other loop, each block of k, each block of m, each `columns` of n:
//!   copy that panel of B to the stack
//!   for each `rows` of m:
//!     hold that tile of C in registers, and for each k: C[row] = body(A[row, k], panel[k], C[row])
//! ```
//!
//! Each element of C meets the same ops in the same order as in plain loops, so no result changes.
//! Edges need no code of their own: the panel and the tile are padded, and the padding is not stored.

use crate::{
    inspect::remarks::{self, Kind},
    ir::{
        llvm::Machine,
        mlir::{Attr, Builder, Module, Op, Type, Value},
    },
    report::Result,
};
use std::collections::HashMap;

/// A panel of this depth stays in the first cache, and so many rows of A beside it in the second.
const BLOCK_DEPTH: u32 = 256;
const BLOCK_ROWS: u32 = 240;

/// Below this many steps, copying costs more than vectors gain.
const LEAST_WORK: i64 = 512;

/// Ops that work on vectors, and that padding cannot make fail.
const HARMLESS: [&str; 22] = [
    "addf", "addi", "subf", "subi", "mulf", "muli", "andi", "ori", "xori", "extf", "extsi", "extui",
    "truncf", "trunci", "sitofp", "uitofp", "maximumf", "minimumf", "maxnumf", "minnumf", "maxsi", "minsi",
];

/// An operand, and the expression for each of its indices in terms of the loops `d0`, `d1` and so on.
struct Access<'m> {
    memref: Value<'m>,
    indices: Vec<String>,
}

impl Access<'_> {
    fn uses(&self, dimension: usize) -> bool {
        self.indices
            .iter()
            .flat_map(|index| index.split([' ', '(', ')', '-']))
            .any(|word| word == format!("d{dimension}"))
    }
}

struct Contraction<'m> {
    op: Op<'m>,
    /// A, B and C: A does not vary with `n`, B not with `m`, and C not with `k`.
    operands: [Access<'m>; 3],
    /// A is the op's second input.
    swapped: bool,
    /// For each loop, an operand and an axis that have its length.
    lengths: Vec<(usize, usize)>,
    m: usize,
    n: usize,
    k: usize,
}

/// Its rows, and the bytes in one. It takes three quarters of the vector registers; the rest hold a row of each operand.
pub fn register_tile(machine: &Machine) -> (u32, u32) {
    let features = machine.enabled_features();
    let shapes =
        [("avx512f", (12, 128)), ("avx", (6, 64)), ("sse2", (6, 32)), ("neon", (6, 64)), ("v", (6, 64))];
    shapes.into_iter().find(|(feature, _)| features.contains(*feature)).map_or((4, 16), |(_, shape)| shape)
}

pub fn tile(module: &mut Module, machine: &Machine) -> Result<()> {
    let all = Vec::from_iter(module.op().walk().into_iter().filter(|op| op.dialect() == "linalg"));
    if machine.opt_level < 2 || all.is_empty() {
        all.into_iter().for_each(|op| explain(op, "that takes -O2 or more"));
        return Ok(());
    }
    module.run("linalg-generalize-named-ops")?;
    let (rows, row_bytes) = register_tile(machine);
    for op in module.op().find("linalg.generic") {
        let mut obstacle = "it is not a product of two operands with rows, columns and a depth";
        match Contraction::of(op, &mut obstacle) {
            Some(contraction) => contraction.rewrite(rows, row_bytes),
            None => explain(op, obstacle),
        }
    }
    Ok(())
}

/// Only of an op that reduces, since nobody expects another to be tiled.
fn explain(op: Op, obstacle: &str) {
    let reads_output = || op.body()?.arguments().last().map(|output| !output.uses().is_empty());
    if remarks::are_wanted() && reads_output() == Some(true) {
        remarks::on_op(op, Kind::NotTiled, || format!("is not tiled: {obstacle}"));
    }
}

impl<'m> Contraction<'m> {
    /// Where the op has the form of one and cannot be tiled, `obstacle` is set to the reason.
    fn of(op: Op<'m>, obstacle: &mut &str) -> Option<Contraction<'m>> {
        let (values, body) = (op.operands(), op.children());
        let is_plain = |value: &Value| {
            value.ty().layout().is_some()
                && value.ty().element().bits(0).is_some_and(|bits| (8..=64).contains(&bits))
        };
        let is_harmless = |inner: &Op| {
            let is_own = |operand: &Value| {
                operand.owner().is_some_and(|owner| owner == op || owner.parent() == Some(op))
            };
            inner.operands().iter().all(is_own)
                && (inner.is("linalg.yield")
                    || inner.name().strip_prefix("arith.").is_some_and(|name| HARMLESS.contains(&name)))
        };
        if op.attr("operandSegmentSizes")?.as_ints()? != [2, 1] {
            return None;
        }
        let needs = [
            (!values[..2].contains(&values[2]), "its output is also an input"),
            (values.iter().all(is_plain), "an operand is not a strided memref of numbers of 8 to 64 bits"),
            (
                body.iter().all(is_harmless),
                "its body uses a value from outside, or more than simple arithmetic",
            ),
        ];
        if let Some((_, lack)) = needs.into_iter().find(|(holds, _)| !holds) {
            *obstacle = lack;
            return None;
        }
        let access = |(memref, map): (Value<'m>, Attr)| {
            let text = map.to_string();
            let indices = text
                .split_once("-> (")?
                .1
                .strip_suffix(")>")?
                .split_terminator(", ")
                .map(String::from)
                .collect();
            Some(Access { memref, indices })
        };
        let accesses: Vec<Access> = values
            .into_iter()
            .zip(op.attr("indexing_maps")?.as_array()?)
            .map(access)
            .collect::<Option<_>>()?;
        let mut operands: [Access; 3] = accesses.try_into().ok()?;

        let loops = op.attr("iterator_types")?.as_array()?.len();
        let last = |operands: &[Access; 3], wanted: [bool; 3]| {
            (0..loops).rev().find(|&dimension| operands.each_ref().map(|one| one.uses(dimension)) == wanted)
        };
        let (first, second) = (last(&operands, [true, false, true])?, last(&operands, [false, true, true])?);
        // Vectors run along the later axis of C, which is likelier to be contiguous.
        let axis =
            |dimension: usize| operands[2].indices.iter().position(|index| *index == format!("d{dimension}"));
        let swapped = axis(first)? > axis(second)?;
        // The last reduction must stay the innermost, and no two steps of the others may meet in C.
        let k = (0..loops).rev().find(|&dimension| !operands[2].uses(dimension))?;
        if (0..loops).any(|dimension| operands[2].uses(dimension) && axis(dimension).is_none()) {
            return None;
        }
        if swapped {
            operands.swap(0, 1);
        }
        let length = |dimension: usize| {
            let at = |operand: usize| {
                Some((
                    operand,
                    operands[operand].indices.iter().position(|index| *index == format!("d{dimension}"))?,
                ))
            };
            [2, 1, 0].into_iter().find_map(at)
        };
        let lengths: Vec<_> = (0..loops).map(length).collect::<Option<_>>()?;
        let (m, n) = if swapped { (second, first) } else { (first, second) };
        let known = |dimension: usize| {
            operands[lengths[dimension].0].memref.ty().shape()[lengths[dimension].1].unwrap_or(LEAST_WORK)
        };
        let pays = known(m) > 1
            && known(n) > 3
            && known(k) > 3
            && known(m).saturating_mul(known(n)).saturating_mul(known(k)) >= LEAST_WORK;
        *obstacle = "it is so small that copying tiles would cost more than vectors gain";
        pays.then_some(Contraction { op, operands, swapped, lengths, m, n, k })
    }

    /// Ops that give the indices of an operand where m, n and k have these values, and the element there.
    fn element(&self, operand: usize, name: &str, at: [&str; 3]) -> (String, String) {
        let value = |dimension: usize| {
            [self.m, self.n, self.k]
                .iter()
                .position(|&tiled| tiled == dimension)
                .map_or(format!("%d{dimension}"), |which| at[which].into())
        };
        let list = |each: &dyn Fn(usize) -> String, count: usize| {
            (0..count).map(each).collect::<Vec<_>>().join(", ")
        };
        let (Access { memref, indices }, loops) = (&self.operands[operand], self.lengths.len());
        let (dimensions, values) = (list(&|dimension| format!("d{dimension}"), loops), list(&value, loops));
        let apply = |(axis, index)| {
            format!("%{name}_{axis} = affine.apply affine_map<({dimensions}) -> ({index})>({values})\n")
        };
        let place = format!(
            "%operand{operand}[{}] : {}",
            list(&|axis| format!("%{name}_{axis}"), indices.len()),
            memref.ty()
        );
        (indices.iter().enumerate().map(apply).collect(), place)
    }

    fn rewrite(&self, rows: u32, row_bytes: u32) {
        let [a, b, c] = self.operands.each_ref().map(|access| access.memref.ty().element());
        let columns = row_bytes * 8 / c.scalar().map_or(32, |scalar| scalar.bits(64).next_power_of_two());
        remarks::on_op(self.op, Kind::Tiled, || {
            format!("is tiled and vectorized: {rows} rows of vector<{columns}x{c}> stay in registers")
        });
        remarks::note_generated(|| self.op.place());
        let (m, n, k) = (self.m, self.n, self.k);
        let (panel, tile) =
            (format!("memref<{BLOCK_DEPTH}x{columns}x{b}>"), format!("memref<{rows}x{columns}x{c}>"));
        let (b_row, c_row) = (format!("vector<{columns}x{b}>"), format!("vector<{columns}x{c}>"));
        let each_row = |text: &dyn Fn(u32) -> String, separator: &str| {
            (0..rows).map(text).collect::<Vec<_>>().join(separator)
        };
        let types = each_row(&|_| c_row.clone(), ", ");

        let (b_indices, b_place) = self.element(1, "b", ["%c0", "%n_at", "%k_at"]);
        let (c_indices, c_place) = self.element(2, "c", ["%m_at", "%n_at", "%c0"]);
        // Calls `copy` for each element of the tile that is inside C. Whole rows get loops of a known length.
        let over_tile = |copy: String| {
            let row = |length: &str| {
                format!(
                    "scf.for %column = %c0 to {length} step %c1 {{\n%n_at = arith.addi %n, %column : index\n{c_indices}{copy}\n}}"
                )
            };
            format!(
                "scf.for %row = %c0 to %height step %c1 {{\n%m_at = arith.addi %m, %row : index\nscf.if %is_whole {{ {} }} else {{ {} }}\n}}",
                row("%columns"),
                row("%width")
            )
        };
        let step = each_row(
            &|row| {
                let (indices, place) =
                    self.element(0, &format!("a{row}"), [&format!("%m{row}"), "%c0", "%k_at"]);
                format!(
                    "{indices}%a{row} = memref.load {place}
                     %spread{row} = vector.broadcast %a{row} : {a} to vector<{columns}x{a}>
                     %next{row} = \"kiln.body\"(%spread{row}, %from_panel, %sum{row}) : (vector<{columns}x{a}>, {b_row}, {c_row}) -> {c_row}"
                )
            },
            "\n",
        );
        let mut source = format!(
            "scf.for %k = %c0 to %length{k} step %block_depth {{
               %depth = affine.min affine_map<(at, end) -> ({BLOCK_DEPTH}, end - at)>(%k, %length{k})
               scf.for %m_block = %c0 to %length{m} step %block_rows {{
                 %m_end = affine.min affine_map<(at, end) -> (at + {BLOCK_ROWS}, end)>(%m_block, %length{m})
                 scf.for %n = %c0 to %length{n} step %columns {{
                   %width = affine.min affine_map<(at, end) -> ({columns}, end - at)>(%n, %length{n})
                   %is_whole = arith.cmpi eq, %width, %columns : index
                   scf.for %level = %c0 to %depth step %c1 {{
                     %k_at = arith.addi %k, %level : index
                     vector.store %b_zeros, %panel[%level, %c0] : {panel}, {b_row}
                     scf.for %column = %c0 to %width step %c1 {{
                       %n_at = arith.addi %n, %column : index
                       {b_indices}%value = memref.load {b_place}
                       memref.store %value, %panel[%level, %column] : {panel}
                     }}
                   }}
                   scf.for %m = %m_block to %m_end step %rows {{
                     %height = affine.min affine_map<(at, end) -> ({rows}, end - at)>(%m, %m_end)
                     {load_tile}
                     {first}
                     %total:{rows} = scf.for %level = %c0 to %depth step %c1 iter_args({carried}) -> ({types}) {{
                       %k_at = arith.addi %k, %level : index
                       %from_panel = vector.load %panel[%level, %c0] : {panel}, {b_row}
                       {step}
                       scf.yield {next} : {types}
                     }}
                     {last}
                     {store_tile}
                   }}
                 }}
               }}
             }}",
            load_tile = over_tile(format!("%value = memref.load {c_place}\nmemref.store %value, %tile[%row, %column] : {tile}")),
            store_tile = over_tile(format!("%value = memref.load %tile[%row, %column] : {tile}\nmemref.store %value, {c_place}")),
            // A row past the edge repeats the last one of A.
            first = each_row(
                &|row| format!(
                    "%m{row} = affine.min affine_map<(at, end) -> (at + {row}, end - 1)>(%m, %m_end)
                     %first{row} = vector.load %tile[%row{row}, %c0] : {tile}, {c_row}"
                ),
                "\n"
            ),
            carried = each_row(&|row| format!("%sum{row} = %first{row}"), ", "),
            next = each_row(&|row| format!("%next{row}"), ", "),
            last = each_row(&|row| format!("vector.store %total#{row}, %tile[%row{row}, %c0] : {tile}, {c_row}"), "\n"),
        );
        for outer in (0..self.lengths.len()).rev().filter(|dimension| ![m, n, k].contains(dimension)) {
            source = format!("scf.for %d{outer} = %c0 to %length{outer} step %c1 {{\n{source}\n}}");
        }

        let zeros = |ty: Type| if ty.float_bits().is_some() { "dense<0.0>" } else { "dense<0>" };
        let mut setup = format!(
            "%b_zeros = arith.constant {} : {b_row}\n%c_zeros = arith.constant {} : {c_row}\n",
            zeros(b),
            zeros(c)
        );
        for (name, value) in [
            ("c0", 0),
            ("c1", 1),
            ("rows", rows),
            ("columns", columns),
            ("block_depth", BLOCK_DEPTH),
            ("block_rows", BLOCK_ROWS),
        ] {
            setup += &format!("%{name} = arith.constant {value} : index\n");
        }
        for (dimension, &(operand, axis)) in self.lengths.iter().enumerate() {
            let ty = self.operands[operand].memref.ty();
            setup += &format!(
                "%axis{dimension} = arith.constant {axis} : index\n%length{dimension} = memref.dim %operand{operand}, %axis{dimension} : {ty}\n"
            );
        }
        setup += &format!(
            "%panel = memref.alloca() {{alignment = 64}} : {panel}\n%tile = memref.alloca() {{alignment = 64}} : {tile}\n"
        );
        setup += &each_row(
            &|row| {
                format!(
                    "%row{row} = arith.constant {row} : index\nvector.store %c_zeros, %tile[%row{row}, %c0] : {tile}, {c_row}"
                )
            },
            "\n",
        );

        let inputs = [
            ("operand0", self.operands[0].memref),
            ("operand1", self.operands[1].memref),
            ("operand2", self.operands[2].memref),
        ];
        let nest =
            Builder::before(self.op).text(&inputs, &format!("memref.alloca_scope {{\n{setup}\n{source}\n}}"));
        nest.find("kiln.body").into_iter().for_each(|place| self.apply_body(place, columns));
        self.op.erase();
    }

    /// Replaces `place` with the op's body, on vectors.
    fn apply_body(&self, place: Op<'m>, columns: u32) {
        let (at, body, mut arguments) = (Builder::before(place), self.op.blocks()[0], place.operands());
        if self.swapped {
            arguments.swap(0, 1);
        }
        let mut widened: HashMap<Value, Value> = body.arguments().into_iter().zip(arguments).collect();
        for op in body.ops() {
            let operands: Vec<Value> = op.operands().iter().map(|operand| widened[operand]).collect();
            if op.is("linalg.yield") {
                return place.replace(&operands);
            }
            let ty = Type::parse(&format!("vector<{columns}x{}>", op.result().ty()));
            widened.insert(op.result(), at.op(op.name(), &operands, &[ty], &op.attrs()).result());
        }
    }
}
