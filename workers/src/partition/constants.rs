//! Finds the constants of an MLIR module that are data.
//!
//! ```mlir
//! func.func @f() {                             memref.global "private" constant @f.constant0 : memref<99xf32> = dense<...>
//!   %t = arith.constant dense<...>       =>    func.func @f() {
//!          : tensor<99xf32>                      %t = bufferization.to_tensor (memref.get_global @f.constant0) restrict
//! ```

use super::{MIN_DATA_BYTES, mlir_ir::is_exported};
use crate::{
    backend::{CONSTANT_SPACE, GLOBAL_SPACE},
    ir::mlir::{Attr, Builder, Module, Op, Scalar, Type},
    job::Request,
    link::plan::{Contents, DATA_ALIGNMENT, Data},
    lower::kernel::memory,
};
use kiln_proto::Family;
use std::collections::HashSet;

/// A smaller constant with one value throughout stays where LLVM can see it.
const MIN_SPLAT_BYTES: u64 = 64 << 10;

/// The attribute that holds the op's constant, if it has one.
pub fn value_name(op: Op) -> Option<&'static str> {
    match op.name() {
        "arith.constant" | "llvm.mlir.global" => Some("value"),
        "tosa.const" => Some("values"),
        "memref.global" => Some("initial_value"),
        _ => None,
    }
}

/// The size of the op's constant, if that is large and lies in memory as it does in the attribute.
pub fn size(op: Op, request: &Request) -> Option<u64> {
    let value = op.attr(value_name(op)?).filter(|_| request.target.family() != Family::Spirv)?;
    let ((bytes, width), element) = (value.dense_bytes()?, value.ty().element());
    let is_plain = match element.scalar() {
        Some(Scalar::Int(bits)) => [8, 16, 32, 64].contains(&bits),
        Some(Scalar::Index) => request.settings.index_bits == 64,
        float => float.is_some() || element.float_bits() == Some(8),
    };
    let size = value.ty().count()?.checked_mul(width as u64)?;
    let is_large = match value.is_varied_dense() {
        true => size >= MIN_DATA_BYTES,
        false => size >= MIN_SPLAT_BYTES && bytes.iter().any(|&byte| byte != 0),
    };
    (is_plain && is_large && value.ty().is_tensor() && value.ty().encoding().is_none()).then_some(size)
}

/// Gives each large tensor in a function a global, whose name depends on that function alone.
pub fn move_to_globals(module: &Module, request: &Request) {
    let functions = module.body().ops();
    let taken: HashSet<&str> = functions.iter().filter_map(|op| op.symbol()).collect();
    for function in functions.into_iter().filter(|op| op.is("func.func")) {
        let names =
            (0..).map(|ordinal| format!("{}.constant{ordinal}", function.symbol().unwrap_or_default()));
        let constants =
            function.walk().into_iter().filter(|&op| size(op, request).is_some() && is_only_read(op));
        for (constant, name) in constants.zip(names.filter(|name| !taken.contains(&name[..]))) {
            let tensor = constant.result().ty();
            let memref = Type::parse(&tensor.to_string().replacen("tensor", "memref", 1));
            let value = value_name(constant).and_then(|name| constant.attr(name)).expect("it has a size");
            let attrs = [
                ("sym_name", Attr::string(&name)),
                ("sym_visibility", Attr::string("private")),
                ("type", Attr::of_type(memref)),
                ("initial_value", value),
                ("constant", Attr::unit()),
                ("alignment", Attr::int(Type::int(64), DATA_ALIGNMENT.into())),
            ];
            Builder::at_end(module.body(), constant.location()).op("memref.global", &[], &[], &attrs);
            // Outside every loop, where bufferization would have to copy it.
            let at = Builder::at_start(function.blocks()[0], constant.location());
            let buffer =
                at.op("memref.get_global", &[], &[memref], &[("name", Attr::symbol(&name))]).result();
            constant.replace(
                &at.op("bufferization.to_tensor", &[buffer], &[tensor], &[("restrict", Attr::unit())])
                    .results(),
            );
        }
    }
}

/// Whether no pass needs to know the constant's values, or changes their type.
fn is_only_read(constant: Op) -> bool {
    let is_needed = |(user, operand): (Op, usize)| user.is("tensor.reshape") && operand == 1;
    let (result, element) = (constant.result(), constant.result().ty().element());
    let is_signless = element.bits(64).is_some_and(|bits| element == Type::int(bits));
    let has_sign = matches!(element.scalar(), Some(Scalar::Int(_))) && !is_signless;
    let is_same = value_name(constant)
        .and_then(|name| constant.attr(name))
        .is_some_and(|value| value.ty() == result.ty());
    is_same && !has_sign && !result.uses().into_iter().any(is_needed)
}

/// What the linker needs of a global that is data.
pub fn data_of(global: Op, request: &Request) -> Option<Contents> {
    let (size, value) = (size(global, request)?, global.attr(value_name(global)?)?);
    let is_in_memory = match global.name() {
        "memref.global" => {
            let ty = global.attr("type")?.as_type()?;
            ty.has_identity_layout() && (memory::is_global(ty) || space_of(global) == Some(CONSTANT_SPACE))
        }
        _ => is_plain_array(global, value.ty()),
    };
    let (is_exported, is_writable) = (is_exported(global), global.attr("constant").is_none());
    // A driver finds a device's variables by more than their names.
    if !is_in_memory || (request.target.family() != Family::Cpu && (is_exported || is_writable)) {
        return None;
    }
    let alignment = u32::try_from(global.int("alignment").unwrap_or(0)).ok()?.max(DATA_ALIGNMENT);
    let data = Data { name: global.symbol()?.into(), is_exported, is_writable, alignment, size, offset: 0 };
    // Two of LLVM's variables have two addresses, whatever they hold.
    let may_share = !is_writable && !is_exported && global.is("memref.global");
    Some(Contents { data, bytes: value.dense_bytes()?.0.into(), may_share })
}

/// The number of a global's address space, if it names one so.
pub fn space_of(global: Op) -> Option<u32> {
    let of_memref = || global.attr("type")?.as_type()?.memory_space()?.as_int();
    global.int("addr_space").or_else(of_memref)?.try_into().ok()
}

/// Whether an `llvm.mlir.global` is an ordinary array with the shape of `value`.
fn is_plain_array(global: Op, value: Type) -> bool {
    let nested = |sizes: Vec<i64>| {
        let inner = sizes
            .iter()
            .rev()
            .fold(value.element().to_string(), |inner, size| format!("array<{size} x {inner}>"));
        format!("!llvm.{inner}")
    };
    let shapes = [value.static_shape(), value.count().map(|count| vec![count as i64])];
    let ty = global.attr("global_type").map(|ty| ty.to_string());
    super::mlir_ir::has_plain_linkage(global)
        && ["section", "thread_local_", "externally_initialized"]
            .iter()
            .all(|name| global.attr(name).is_none())
        && space_of(global).is_none_or(|space| [0, GLOBAL_SPACE, CONSTANT_SPACE].contains(&space))
        && shapes.into_iter().any(|shape| shape.map(nested) == ty)
}
