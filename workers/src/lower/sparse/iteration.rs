//! `sparse_tensor.iterate` and `coiterate`, as loops over positions. Upstream's lowering fails on nested ones that carry
//! values.
//!
//! ```mlir
//! sparse_tensor.iterate %it in %row at (%j) { body }
//!   =>  for (p = positions[i]; p < positions[i + 1]; p = the next with another coordinate) { %j = coordinates[p]; body }
//! ```

use super::{
    build,
    format::{Field, Format, Kind},
};
use crate::{
    ir::mlir::{Attr, Block, Builder, Module, Op, Type, Value},
    report::Result,
};
use std::collections::HashMap;

/// The first position, and the one past the last.
type Span<'m> = [Value<'m>; 2];

/// For each iterator, the positions that have its coordinate.
type Iterators<'m> = HashMap<Value<'m>, Span<'m>>;

/// One level of a tensor, below one entry of the level above.
#[derive(Clone)]
struct Space<'m> {
    tensor: Value<'m>,
    format: Format,
    level: usize,
    span: Span<'m>,
}

pub fn lower(module: &Module) -> Result<()> {
    let (all, mut iterators) = (module.op().walk(), Iterators::new());
    for &op in &all {
        if op.is("sparse_tensor.iterate") || op.is("sparse_tensor.coiterate") {
            lower_loop(op, &mut iterators)?;
        } else if op.is("sparse_tensor.extract_value") {
            let (at, ty) = (Builder::before(op), op.result().ty());
            let values =
                at.value("sparse_tensor.values", &[op.operand(0)], Type::parse(&format!("memref<?x{ty}>")));
            op.replace(&[at.value("memref.load", &[values, span_of(op, op.operand(1), &iterators)?[0]], ty)]);
        }
    }
    all.into_iter().filter(|op| op.is("sparse_tensor.extract_iteration_space")).for_each(Op::erase);
    Ok(())
}

fn span_of<'m>(op: Op<'m>, iterator: Value<'m>, iterators: &Iterators<'m>) -> Result<Span<'m>> {
    let refuse = || op.error(format!("{} needs to be inside the loop of its iterator", op.described()));
    iterators.get(&iterator).copied().ok_or_else(refuse)
}

fn lower_loop<'m>(op: Op<'m>, iterators: &mut Iterators<'m>) -> Result<()> {
    let (at, operands) = (Builder::before(op), op.operands());
    let (given, first) = operands.split_at(operands.len() - op.results().len());
    let (mut spaces, mut depth) = (Vec::new(), 1);
    for space in given {
        let refuse = |why: &str| op.error(format!("{} {why}", op.described()));
        let source = space.definition().filter(|source| source.is("sparse_tensor.extract_iteration_space"));
        let source =
            source.ok_or_else(|| refuse("needs to see the `extract_iteration_space` of each space"))?;
        let format = Format::of(source.operand(0).ty()).filter(|format| !format.has(Kind::Batch));
        let format = format.ok_or_else(|| refuse("cannot go through a tensor with a `batch` level"))?;
        let [level, end] = ["loLvl", "hiLvl"].map(|name| source.int(name).unwrap_or(0) as usize);
        depth = end - level;
        if op.is("sparse_tensor.coiterate") && (depth > 1 || !format.levels[level].is_ordered) {
            return Err(refuse("takes only spaces of one ordered level"));
        }
        let above = source.operands().get(1).map(|&parent| span_of(source, parent, iterators)).transpose()?;
        spaces.push(Space::below(
            at,
            source.operand(0),
            format,
            level,
            above.unwrap_or([at.index(0), at.index(1)]),
        ));
    }
    let results = nest(at, op, &spaces, depth, &[], first, iterators);
    op.replace(&results);
    Ok(())
}

/// The loops over `depth` levels, below those whose coordinates are `outer`. Returns what they carry.
fn nest<'m>(
    at: Builder<'m>,
    op: Op<'m>,
    spaces: &[Space<'m>],
    depth: usize,
    outer: &[Value<'m>],
    first: &[Value<'m>],
    iterators: &mut Iterators<'m>,
) -> Vec<Value<'m>> {
    let count = spaces.len();
    let state = Vec::from_iter(spaces.iter().map(|space| space.span[0]).chain(first.iter().copied()));
    let has_more = |at: Builder<'m>, state: &[Value<'m>]| {
        let open =
            spaces.iter().zip(state).map(|(space, &position)| at.compare("ult", position, space.span[1]));
        open.fold(at.int(Type::int(1), 0), |any, own| at.binary("arith.ori", any, own))
    };
    let mut last = build::repeat_while(at, &state, has_more, |at, state| {
        let own =
            Vec::from_iter(spaces.iter().zip(state).map(|(space, &position)| space.coordinate(at, position)));
        let least = own.iter().fold(own[0], |least, &other| at.binary("arith.minui", least, other));
        let spans = Vec::from_iter(
            spaces.iter().zip(state).map(|(space, &position)| [position, space.skip(at, position, least)]),
        );
        let (coordinates, carried) = ([outer, &[least]].concat(), &state[count..]);
        let next = if depth > 1 {
            let Space { tensor, format, level, .. } = spaces[0].clone();
            nest(
                at,
                op,
                &[Space::below(at, tensor, format, level + 1, spans[0])],
                depth - 1,
                &coordinates,
                carried,
                iterators,
            )
        } else {
            let used =
                (0..).zip(coordinates).filter(|(bit, _)| op.int("crdUsedLvls").unwrap_or(0) >> bit & 1 == 1);
            let arguments =
                Vec::from_iter(carried.iter().copied().chain(used.map(|(_, coordinate)| coordinate)));
            choose_case(at, &cases(op), &spans, &arguments, carried, iterators)
        };
        spans.into_iter().map(|[_, end]| end).chain(next).collect()
    });
    last.split_off(count)
}

/// Each body with the bits of the spaces that must have an entry, those that ask for most first.
fn cases(op: Op) -> Vec<(i64, Block)> {
    let sets = op.attr("cases").and_then(Attr::as_ints).unwrap_or(vec![1]);
    let mut all =
        Vec::from_iter(sets.into_iter().zip(op.regions().into_iter().filter_map(|region| region.entry())));
    all.sort_by_key(|(set, _)| set.count_zeros());
    all
}

fn choose_case<'m>(
    at: Builder<'m>,
    cases: &[(i64, Block<'m>)],
    spans: &[Span<'m>],
    arguments: &[Value<'m>],
    carried: &[Value<'m>],
    iterators: &mut Iterators<'m>,
) -> Vec<Value<'m>> {
    let Some((&(set, body), others)) = cases.split_first() else { return carried.to_vec() };
    let own = Vec::from_iter((0..).zip(spans).filter(|(bit, _)| set >> bit & 1 == 1).map(|(_, &span)| span));
    let all_there = own.iter().fold(at.int(Type::int(1), 1), |all, &[start, end]| {
        at.binary("arith.andi", all, at.compare("ult", start, end))
    });
    iterators.extend(body.arguments().into_iter().skip(arguments.len()).zip(own));
    let types = Vec::from_iter(carried.iter().map(|value| value.ty()));
    let choice = at.with_regions("scf.if", &[all_there], &types, &[], 2);
    let [first, second] = [0, 1].map(|index| at.block(choice.regions()[index], &[]).0);
    first.op("scf.yield", &first.inline(body, arguments).operands(), &[], &[]);
    second.op("scf.yield", &choose_case(second, others, spans, arguments, carried, iterators), &[], &[]);
    choice.results()
}

impl<'m> Space<'m> {
    fn below(at: Builder<'m>, tensor: Value<'m>, format: Format, level: usize, above: Span<'m>) -> Space<'m> {
        let mut space = Space { tensor, format, level, span: above };
        let (own, next) = (above[0], at.by("arith.addi", above[0], 1));
        let position = |place: Value<'m>| space.load(at, "sparse_tensor.positions", 0, "", place);
        let span = match space.format.levels[level].kind {
            Kind::Singleton => above,
            Kind::Compressed => [own, next].map(position),
            Kind::Loose => [own, next].map(|place| position(at.binary("arith.addi", own, place))),
            Kind::Structured(stored, _) => [own, next].map(|place| at.by("arith.muli", place, stored.into())),
            Kind::Dense | Kind::Batch => {
                let size = at.value("sparse_tensor.lvl", &[tensor, at.index(level as i64)], Type::index());
                [own, next].map(|place| at.binary("arith.muli", place, size))
            }
        };
        space.span = span;
        space
    }

    /// An element of this level's positions (0) or coordinates (1).
    fn load(&self, at: Builder<'m>, name: &str, which: usize, layout: &str, place: Value<'m>) -> Value<'m> {
        let element =
            Some(self.format.widths[which]).filter(|&bits| bits != 0).map_or(Type::index(), Type::int);
        let attrs = [("level", Attr::int(Type::index(), self.level as i64))];
        let buffer =
            at.op(name, &[self.tensor], &[Type::parse(&format!("memref<?x{element}{layout}>"))], &attrs);
        at.cast(
            "arith.index_castui",
            at.value("memref.load", &[buffer.result(), place], element),
            Type::index(),
        )
    }

    /// The coordinate at a position; past the end, the highest `index`.
    fn coordinate(&self, at: Builder<'m>, position: Value<'m>) -> Value<'m> {
        let is_fused =
            |field: &Field| matches!(*field, Field::Coordinates(first, 2..) if first <= self.level);
        let layout = if self.format.fields().iter().any(is_fused) { ", strided<[?], offset: ?>" } else { "" };
        let read = |at: Builder<'m>| match self.format.levels[self.level].kind {
            Kind::Dense => at.binary("arith.subi", position, self.span[0]),
            _ => self.load(at, "sparse_tensor.coordinates", 1, layout, position),
        };
        build::choose(at, at.compare("ult", position, self.span[1]), read, at.index(-1))
    }

    /// The first position from this one on that does not have `coordinate`.
    fn skip(&self, at: Builder<'m>, position: Value<'m>, coordinate: Value<'m>) -> Value<'m> {
        let has_it = |at: Builder<'m>, state: &[Value<'m>]| {
            at.compare("eq", self.coordinate(at, state[0]), coordinate)
        };
        build::repeat_while(at, &[position], has_it, |at, state| vec![at.by("arith.addi", state[0], 1)])[0]
    }
}
