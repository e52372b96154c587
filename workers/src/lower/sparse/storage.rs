//! A sparse tensor as upstream stores it: its buffers, which may have room to spare, and a *specifier* with the sizes
//! of its levels and the lengths that are in use.

use super::{
    batches, build,
    format::{Field, Format, Kind},
};
use crate::ir::mlir::{Attr, Builder, Module, Op, Type, Value};

/// Upstream passes buffers and specifiers to any call, so kiln's own ops are calls of these until then.
const COPY: &str = "kiln.sparse.copy";
const ADOPT: &str = "kiln.sparse.adopt";
const SPLIT: &str = "kiln.sparse.split";

/// The same entries in buffers of their own.
pub fn copy<'m>(at: Builder<'m>, tensor: Value<'m>) -> Value<'m> {
    call(at, COPY, tensor, tensor.ty())
}

/// A copy of an assembled tensor. Upstream takes the last interval of a loose level for the highest, and has no length
/// for a structured one.
pub fn adopt<'m>(at: Builder<'m>, tensor: Value<'m>) -> Value<'m> {
    call(at, ADOPT, tensor, tensor.ty())
}

/// A copy as a `ty`, which has batches where the tensor has dense levels.
pub fn split<'m>(at: Builder<'m>, tensor: Value<'m>, ty: Type) -> Value<'m> {
    call(at, SPLIT, tensor, ty)
}

fn call<'m>(at: Builder<'m>, name: &str, tensor: Value<'m>, ty: Type) -> Value<'m> {
    at.op("func.call", &[tensor], &[ty], &[("callee", Attr::symbol(name))]).result()
}

/// Spells out kiln's own ops, and repairs what upstream's wrote.
pub fn finish(module: &Module) {
    for op in module.op().walk() {
        match (op.name(), op.attr("callee").and_then(Attr::as_symbol)) {
            ("func.call", Some((name @ (COPY | ADOPT | SPLIT), _))) => spell_out(op, name),
            ("memref.dealloc", _) => free_in_own_block(op),
            ("func.func", _)
                if op.symbol().is_some_and(|name| name.starts_with("_insert_")) && takes_specifier(op) =>
            {
                op.find("arith.index_cast").into_iter().for_each(check_width);
            }
            _ => {}
        }
    }
}

fn spell_out(call: Op, name: &str) {
    let (at, mut buffers) = (Builder::before(call), call.operands());
    let mut specifier = buffers.pop().expect("a tensor has a specifier");
    let types = Vec::from_iter(call.results().into_iter().map(Value::ty));
    let ty = types[buffers.len()];
    let format = Format::parse(&ty.to_string()).expect("a specifier has a format");
    let sizes = Vec::from_iter((0..format.levels.len()).map(|level| level_size(at, specifier, level)));
    let copies = match name {
        SPLIT => batches::split(at, &format, &buffers, &sizes, &types),
        _ => buffers.into_iter().map(|buffer| copy_buffer(at, buffer)).collect(),
    };
    if name != COPY {
        specifier = specify(at, ty, &format, &copies, &sizes);
    }
    call.replace(&[copies, vec![specifier]].concat());
}

fn takes_specifier(function: Op) -> bool {
    function.signature().0.iter().any(|ty| ty.to_string().starts_with("!sparse_tensor.storage_specifier"))
}

fn copy_buffer<'m>(at: Builder<'m>, buffer: Value<'m>) -> Value<'m> {
    let open = (0..).zip(buffer.ty().shape()).filter(|(_, size)| size.is_none());
    let sizes = Vec::from_iter(
        open.map(|(axis, _)| at.value("memref.dim", &[buffer, at.index(axis)], Type::index())),
    );
    let is_flat = buffer.ty().shape().len() == 1;
    // Upstream makes room by doubling what there is.
    let room = if is_flat { vec![at.by("arith.maxui", sizes[0], 1)] } else { sizes.clone() };
    let copy = at.allocate("memref.alloc", buffer.ty(), &room);
    at.op("memref.copy", &[buffer, if is_flat { trim(at, copy, sizes[0]) } else { copy }], &[], &[]);
    copy
}

/// The first elements of a buffer of rank 1.
pub fn trim<'m>(at: Builder<'m>, buffer: Value<'m>, length: Value<'m>) -> Value<'m> {
    let source = format!(
        "%0 = memref.reinterpret_cast %all to offset: [0], sizes: [%n], strides: [1] : {0} to {0}",
        buffer.ty()
    );
    at.text(&[("all", buffer), ("n", length)], &source).result()
}

/// Upstream frees the work space of a loop after the outermost loop or condition, which may be the module's own.
fn free_in_own_block(free: Op) {
    let Some(block) =
        free.operand(0).block().filter(|block| block.parent().is_some_and(|op| op.dialect() == "scf"))
    else {
        return;
    };
    if ![free].into_iter().chain(free.ancestors()).any(|op| op.block() == Some(block)) {
        Builder::before(block.last().expect("a block has a terminator")).insert(free);
    }
}

/// Upstream cuts a position or a coordinate to its width without a word.
fn check_width(cast: Op) {
    let bits = cast.result().ty().bits(64).filter(|&bits| bits < 64 && cast.operand(0).ty() == Type::index());
    if let Some(bits) = bits {
        let at = Builder::before(cast);
        let kept = at.value(
            "arith.index_castui",
            &[at.value(cast.name(), &cast.operands(), cast.result().ty())],
            Type::index(),
        );
        let message = format!("a position or coordinate of a sparse tensor does not fit in {bits} bits");
        build::assert(at, at.compare("eq", kept, cast.operand(0)), &message);
    }
}

pub fn level_size<'m>(at: Builder<'m>, specifier: Value<'m>, level: usize) -> Value<'m> {
    let source =
        format!("%0 = sparse_tensor.storage_specifier.get %all lvl_sz at {level} : {}", specifier.ty());
    at.text(&[("all", specifier)], &source).result()
}

/// The length of each buffer that the positions account for; in each batch, the longest. `sizes` are the levels'.
pub fn lengths<'m>(
    at: Builder<'m>,
    format: &Format,
    buffers: &[Value<'m>],
    sizes: &[Value<'m>],
) -> Vec<Value<'m>> {
    let batches = &sizes[..format.batches()];
    let (mut all, mut entries, mut passed) = (Vec::new(), at.index(1), batches.len());
    for (field, &buffer) in format.fields().into_iter().zip(buffers) {
        let next = field.level().unwrap_or(sizes.len());
        for level in (passed..next).filter(|&level| format.levels[level].kind == Kind::Dense) {
            entries = at.binary("arith.muli", entries, sizes[level]);
        }
        passed = next;
        all.push(match (field, format.levels.get(next).map(|level| level.kind)) {
            (Field::Positions(_), Some(Kind::Loose)) => {
                let length = at.by("arith.muli", entries, 2);
                entries = build::repeat(at, length, at.index(0), |at, index, most| {
                    highest(at, buffer, batches, &[index], most)
                });
                length
            }
            (Field::Positions(_), _) => {
                let length = at.by("arith.addi", entries, 1);
                entries = highest(at, buffer, batches, &[entries], at.index(0));
                length
            }
            (Field::Coordinates(..), Some(Kind::Structured(stored, _))) => {
                entries = at.by("arith.muli", entries, stored.into());
                entries
            }
            (Field::Coordinates(_, levels), _) => at.by("arith.muli", entries, levels as i64),
            (Field::Values, _) => entries,
        });
    }
    all
}

/// The highest of `most` and the position at `place` in each batch.
fn highest<'m>(
    at: Builder<'m>,
    positions: Value<'m>,
    batches: &[Value<'m>],
    place: &[Value<'m>],
    most: Value<'m>,
) -> Value<'m> {
    if let Some((&count, outer)) = batches.split_last() {
        return build::repeat(at, count, most, |at, batch, most| {
            highest(at, positions, outer, &[&[batch], place].concat(), most)
        });
    }
    let position = at.value("memref.load", &[&[positions], place].concat(), positions.ty().element());
    at.binary("arith.maxui", most, at.cast("arith.index_castui", position, Type::index()))
}

/// The specifier, of type `ty`, for these buffers and sizes of levels.
pub fn specify<'m>(
    at: Builder<'m>,
    ty: Type,
    format: &Format,
    buffers: &[Value<'m>],
    sizes: &[Value<'m>],
) -> Value<'m> {
    let names = format.fields().into_iter().map(|field| match field {
        Field::Positions(level) => format!("pos_mem_sz at {level}"),
        Field::Coordinates(level, _) => format!("crd_mem_sz at {level}"),
        Field::Values => "val_mem_sz".into(),
    });
    let names = names.chain((0..sizes.len()).map(|level| format!("lvl_sz at {level}")));
    let numbers = [&lengths(at, format, buffers, sizes), sizes].concat();
    names.zip(numbers).fold(
        at.value("sparse_tensor.storage_specifier.init", &[], ty),
        |all, (name, number)| {
            let source = format!("%0 = sparse_tensor.storage_specifier.set %all {name} with %number : {ty}");
            at.text(&[("all", all), ("number", number)], &source).result()
        },
    )
}
