//! How other code passes a sparse tensor: its buffers, and then the size of each dimension.
//!
//! ```mlir
//! func.func @f(%pos, %crd, %values, %specifier)
//!   =>  func.func private @f.sparse(the same)   and   func.func @f(%pos, %crd, %values, %rows, %columns), which calls it
//! ```

use super::{
    build, find,
    format::{Field, Format},
    levels, storage,
};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    lower::tensor,
};
use kiln_proto::v1::{SparseLevel, SparsePart, SparseTensor};

/// The type that a function had in the source.
const SOURCE_TYPE: &str = "kiln.source_type";

/// A function with sparse tensors that other code can call, as the source has it.
pub struct Signature {
    name: &'static str,
    ty: Type,
    /// The attributes of its arguments and results, which upstream would give to the wrong ones.
    attrs: [Option<Vec<Attr>>; 2],
}

const LISTS: [&str; 2] = ["arg_attrs", "res_attrs"];

pub fn signatures(module: &Module) -> Vec<Signature> {
    let signature = |function: Op| {
        let attrs = LISTS.map(|name| function.attr(name).and_then(Attr::as_array));
        Some(Signature { name: function.symbol()?, ty: function.attr("function_type")?.as_type()?, attrs })
    };
    find(module, "func.func")
        .into_iter()
        .filter(|&function| !tensor::is_internal(function))
        .filter_map(signature)
        .collect()
}

/// How many arguments or results stand for one of the source.
fn count(ty: Type) -> usize {
    Format::of(ty).map_or(1, |format| format.fields().len() + ty.shape().len())
}

pub fn wrap(module: &Module, signatures: Vec<Signature>) {
    for Signature { name, ty, attrs } in signatures {
        let (Some(inner), Some((arguments, results))) = (module.symbol(name), ty.signature()) else {
            continue;
        };
        let (outer, inner_name) = (inner.duplicate_head(), format!("{name}.sparse"));
        inner.rename(&inner_name, module.op());
        inner.make_private();
        ["llvm.emit_c_interface", "llvm.linkage"].into_iter().for_each(|name| inner.remove_attr(name));
        Builder::before(inner).insert(outer);

        let (at, (inner_arguments, inner_results)) =
            (Builder::before(inner).block(outer.regions()[0], &[]).0, inner.signature());
        let (block, mut types, mut passed) = (outer.blocks()[0], inner_arguments.into_iter(), Vec::new());
        let add = |ty: Type| block.add_argument(ty, outer.location());
        for &ty in &arguments {
            let Some(format) = Format::of(ty) else {
                passed.extend(types.next().map(add));
                continue;
            };
            let buffers = Vec::from_iter(types.by_ref().take(format.fields().len()).map(add));
            let sizes = Vec::from_iter(ty.shape().iter().map(|_| add(Type::index())));
            let specifier =
                types.next().map(|specifier| receive(at, ty, specifier, &format, &buffers, &sizes));
            passed.extend(buffers.into_iter().chain(specifier));
        }
        let call = at.op("func.call", &passed, &inner_results, &[("callee", Attr::symbol(&inner_name))]);
        let mut given = call.results().into_iter();
        let returned = Vec::from_iter(results.iter().flat_map(|&ty| match Format::of(ty) {
            Some(format) => {
                send(at, &format, &Vec::from_iter(given.by_ref().take(format.fields().len() + 1)))
            }
            None => Vec::from_iter(given.next()),
        }));
        at.op("func.return", &returned, &[], &[]);

        let types = |values: Vec<Value>| Vec::from_iter(values.into_iter().map(Value::ty));
        outer.set_attr(
            "function_type",
            Attr::of_type(Type::function(&types(block.arguments()), &types(returned))),
        );
        outer.set_attr(SOURCE_TYPE, Attr::of_type(ty));
        for ((name, all), types) in LISTS.into_iter().zip(attrs).zip([arguments, results]) {
            let spread = |(own, ty): (Attr, Type)| {
                if count(ty) == 1 { vec![own.to_string()] } else { vec!["{}".into(); count(ty)] }
            };
            if let Some(all) = all {
                let list = Vec::from_iter(all.into_iter().zip(types).flat_map(spread));
                outer.set_attr(name, Attr::parse(&format!("[{}]", list.join(", "))));
            }
        }
    }
}

/// The specifier of an argument of type `ty`.
fn receive<'m>(
    at: Builder<'m>,
    ty: Type,
    specifier: Type,
    format: &Format,
    buffers: &[Value<'m>],
    given: &[Value<'m>],
) -> Value<'m> {
    let size = |(fixed, &given): (Option<i64>, &Value<'m>)| fixed.map_or(given, |size| at.index(size));
    let sizes = Vec::from_iter(ty.shape().into_iter().zip(given).map(size));
    build::check_blocks(at, ty, &sizes);
    storage::specify(at, specifier, format, buffers, &levels::sizes(at, format, &sizes))
}

/// What the caller gets for the buffers and the specifier of a result.
fn send<'m>(at: Builder<'m>, format: &Format, parts: &[Value<'m>]) -> Vec<Value<'m>> {
    let (buffers, specifier) = (&parts[..parts.len() - 1], parts[parts.len() - 1]);
    let levels =
        Vec::from_iter((0..format.levels.len()).map(|level| storage::level_size(at, specifier, level)));
    let sizes = levels::dimension_sizes(at, format, &levels);
    let trim = |(&buffer, length): (&Value<'m>, Value<'m>)| {
        if buffer.ty().shape().len() == 1 { storage::trim(at, buffer, length) } else { buffer }
    };
    buffers.iter().zip(storage::lengths(at, format, buffers, &levels)).map(trim).chain(sizes).collect()
}

/// What the manifest says of a function's sparse tensors.
pub fn describe(function: Op) -> Vec<SparseTensor> {
    let (arguments, results) =
        function.attr(SOURCE_TYPE).and_then(|ty| ty.as_type()?.signature()).unwrap_or_default();
    let mut all = Vec::new();
    for (is_result, types) in [(false, arguments), (true, results)] {
        let mut first = 0;
        for (position, ty) in (0..).zip(types) {
            if let Some(format) = Format::of(ty) {
                let (levels, parts) = (describe_levels(&format), describe_parts(&format, first));
                all.push(SparseTensor { r#type: ty.to_string(), is_result, position, levels, parts });
            }
            first += count(ty) as u32;
        }
    }
    all
}

fn describe_levels(format: &Format) -> Vec<SparseLevel> {
    let levels = format.levels.iter().map(|level| SparseLevel {
        format: level.kind.to_string(),
        properties: level.properties(),
        dimension: level.dimension as u32,
        divisor: level.divisor,
        modulus: level.modulus,
    });
    levels.collect()
}

fn describe_parts(format: &Format, first: u32) -> Vec<SparsePart> {
    let buffers = format.fields().into_iter().map(|field| match field {
        Field::Positions(level) => ("positions", level..level + 1),
        Field::Coordinates(level, count) => ("coordinates", level..level + count),
        Field::Values => ("values", 0..0),
    });
    let parts =
        (first..).zip(buffers.chain((0..format.rank()).map(|dimension| ("size", dimension..dimension + 1))));
    parts
        .map(|(index, (role, of))| SparsePart {
            index,
            role: role.into(),
            of: of.map(|number| number as u32).collect(),
        })
        .collect()
}
