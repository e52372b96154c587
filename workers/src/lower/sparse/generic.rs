//! `linalg.generic` on sparse tensors, to loops over their entries.

use super::{
    bridge, build, convert, find,
    format::{Format, dense, is_sparse},
    operands::Generic,
    storage,
};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value, affine::Term},
    report::Result,
};

const NO_LOOPS: &str = "its body does not keep zeros, or no order of loops suits all its tensors";

pub fn to_loops(module: &mut Module) -> Result<()> {
    for op in find(module, "linalg.generic") {
        match Generic::of(op) {
            None => give_up(op, "it has several results")?,
            Some(generic) => match generic.obstacle() {
                Some(why) => give_up(op, why)?,
                None => prepare(generic)?,
            },
        }
    }
    module.apply_patterns(&["sparse-print", "sparse-reduction", "sparse-select"]);
    sparsify(module)?;
    // Entries are appended, so some outputs cannot be made in any order in which the inputs can be read.
    let left = Vec::from_iter(find(module, "linalg.generic").into_iter().filter_map(Generic::of));
    for generic in
        left.iter().filter(|generic| is_sparse(generic.op.result().ty()) && !generic.has_semiring())
    {
        convert::warn_of_dense(generic.op, NO_LOOPS);
        make_dense_output(generic);
        if let Some(why) = generic.obstacle() {
            give_up(generic.op, why)?;
        }
    }
    if !left.is_empty() {
        sparsify(module)?;
    }
    find(module, "linalg.generic").into_iter().try_for_each(|op| give_up(op, NO_LOOPS))
}

fn sparsify(module: &mut Module) -> Result<()> {
    // It says that an order of loops has been found.
    module.op().find("linalg.generic").into_iter().for_each(|op| op.remove_attr("sorted"));
    module.run("sparse-reinterpret-map")?;
    module.apply_patterns(&["sparse-loops"]);
    module.op().find("scf.while").into_iter().for_each(move_users_out);
    Ok(())
}

/// Upstream works out inside a loop, from that loop's results, where the next one starts. Its folders hide that.
fn move_users_out(inner: Op) {
    let (after, mut late) = (Builder::after(inner), inner.results());
    for op in inner.children() {
        if op.operands().iter().any(|value| late.contains(value)) {
            late.extend(after.insert(op).results());
        }
    }
}

fn give_up(op: Op, why: &str) -> Result<()> {
    if let Some(inner) = op.children().into_iter().find(|inner| inner.dialect() == "sparse_tensor") {
        let name = op.location().original_op().unwrap_or(op.name().into());
        return Err(op
            .error(format!("`{name}` cannot loop over entries, since {why}"))
            .note_at(inner.place(), format!("and `{}` has no meaning on dense tensors", inner.name())));
    }
    convert::warn_of_dense(op, why);
    convert::densify(op);
    Ok(())
}

fn prepare(generic: Generic) -> Result<()> {
    let (op, at, output) = (generic.op, Builder::before(generic.op), generic.output());
    let formats = Vec::from_iter((0..=output).map(|operand| generic.loop_format(operand)));
    for (operand, format) in formats[..output].iter().enumerate() {
        format.iter().for_each(|format| convert::read_as(op, operand, format));
    }
    start_from_identity(&generic);
    let (ty, first) = (op.result().ty(), op.operand(output));
    let is_new =
        !generic.reads_output() || first.definition().is_some_and(|source| source.is("tensor.empty"));
    match formats[output].clone().map(Format::without_batches) {
        None => bridge::write_to_copy(op, output),
        Some(format) if format.structure().is_some() || generic.hides_new_entries() => {
            make_dense_output(&generic)
        }
        Some(format) => {
            let start = match is_new {
                true => build::empty(at, format.tensor(ty), &build::sizes(at, first)),
                // Its values are updated in place.
                false => storage::copy(at, convert::convert(at, first, format.tensor(ty))),
            };
            if is_new && is_zero(&generic) {
                op.replace(&[convert::convert(at, start, ty)]);
                return Ok(());
            }
            op.set_operand(output, start);
            convert::make_as(op.result(), start.ty());
        }
    }
    if let Some(why) = generic.obstacle() {
        give_up(op, why)?;
    } else if op.types().any(is_sparse) {
        index_by_operands(&generic);
    }
    Ok(())
}

/// In an output without gaps, upstream starts a `sparse_tensor.reduce` from its identity only if the innermost loop
/// reduces, and else from what the output held.
fn start_from_identity(generic: &Generic) {
    let (op, at, output) = (generic.op, Builder::before(generic.op), generic.output());
    let Some(reduce) = generic.yielded.definition().filter(|op| op.is("sparse_tensor.reduce")) else {
        return;
    };
    if generic.is_elementwise() || generic.with_gaps().any(|operand| operand == output) {
        return;
    }
    let (identity, ty) = (reduce.operand(2), op.result().ty());
    if let Some(constant) =
        identity.definition().filter(|own| own.name().ends_with(".constant") && own.block() == op.body())
    {
        at.insert(constant);
    }
    if identity.block() != op.body() {
        let start = convert::filled(at, dense(ty), &build::sizes(at, op.operand(output)), identity);
        op.set_operand(output, convert::convert(at, start, ty));
    }
}

fn make_dense_output(generic: &Generic) {
    let (op, output, ty) = (generic.op, generic.output(), dense(generic.op.result().ty()));
    op.set_operand(output, convert::convert(Builder::before(op), op.operand(output), ty));
    bridge::write_to_copy(op, output);
    convert::make_as(op.result(), ty);
}

/// Upstream would store each zero of a `linalg.fill`.
fn is_zero(generic: &Generic) -> bool {
    let operand = generic.arguments.iter().position(|&argument| argument == generic.yielded);
    let source = operand.map_or(generic.yielded, |operand| generic.op.operand(operand)).definition();
    source.filter(|op| op.is("arith.constant")).and_then(|op| op.attr("value")?.bits()) == Some(0)
}

/// Upstream reorders and splits loops, and leaves each `linalg.index` as it is. So where it may, they become operands.
///
/// ```mlir
/// linalg.generic ins(%a) { linalg.index 1 }  =>  linalg.generic ins([0, 1, 2, ...] by d1, %a) { its element }
/// ```
fn index_by_operands(generic: &Generic) {
    let (op, at) = (generic.op, Builder::before(generic.op));
    let keeps_order = (0..generic.maps.len()).all(|operand| {
        let in_order =
            |format: Format| !format.has_blocks() && format.levels.is_sorted_by_key(|level| level.dimension);
        generic.maps[operand].as_permutation().is_some_and(|order| order.is_sorted())
            && generic.format(operand).is_none_or(in_order)
    });
    let indices = op.find("linalg.index");
    if keeps_order || indices.is_empty() {
        return;
    }
    let names = Vec::from_iter((0..generic.loops()).map(|number| format!("d{number}"))).join(", ");
    let numbers = Vec::from_iter(indices.iter().map(|index| index.int("dim").unwrap_or(0) as usize));
    let maps = numbers.iter().map(|number| format!("affine_map<({names}) -> (d{number})>"));
    let maps = Vec::from_iter(maps.chain(generic.maps.iter().map(Attr::to_string))).join(", ");
    let operands =
        Vec::from_iter(numbers.iter().map(|&number| count_up(generic, number)).chain(op.operands()));
    let mut attrs = op.attrs();
    attrs.retain(|(name, _)| *name == "iterator_types");
    attrs.push(("indexing_maps", Attr::parse(&format!("[{maps}]"))));
    attrs.push(("operandSegmentSizes", Attr::segments(&[operands.len() - 1, 1])));
    let new = at.with_regions("linalg.generic", &operands, &[op.result().ty()], &attrs, 1);
    let types =
        indices.iter().map(|_| Type::index()).chain(generic.arguments.iter().map(|argument| argument.ty()));
    let (inside, arguments) = at.block(new.regions()[0], &Vec::from_iter(types));
    indices.iter().zip(&arguments).for_each(|(index, &argument)| index.replace(&[argument]));
    inside.insert(inside.inline(op.blocks()[0], &arguments[indices.len()..]));
    op.replace(&new.results());
}

/// A tensor of the numbers that this loop runs through.
fn count_up<'m>(generic: &Generic<'m>, number: usize) -> Value<'m> {
    let at = Builder::before(generic.op);
    let size = generic.maps.iter().zip(generic.op.operands()).find_map(|(map, operand)| {
        let is_loop = |term| matches!(term, Term::Dimension(own) if own == number);
        let axis = map.as_map()?.list.iter().position(|expr| is_loop(expr.term()))?;
        Some(build::sizes(at, operand)[axis])
    });
    let source =
        "%0 = tensor.generate %size { ^entry(%i: index): tensor.yield %i : index } : tensor<?xindex>";
    at.text(&[("size", size.expect("each loop of a valid op indexes some operand"))], source).result()
}
