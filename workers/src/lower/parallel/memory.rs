//! Variables, which both dialects reach through an `!llvm.ptr` or a memref.

use super::{asynchronous::is_counted, function_of};
use crate::{
    ir::mlir::{Attr, Builder, Op, Type, Value},
    lower::runtime::{pointer, word},
};

pub const CAST: &str = "builtin.unrealized_conversion_cast";

#[derive(Clone, Copy)]
pub struct Variable<'m> {
    /// A pointer, or a memref whose first element it is.
    pub address: Value<'m>,
    pub ty: Type,
}

impl<'m> Variable<'m> {
    /// One for each call of the function that `op` is in.
    pub fn on_stack(op: Op<'m>, ty: Type) -> Variable<'m> {
        let at = start_of_function(op);
        let slot = at.op("llvm.alloca", &[number(at, 1)], &[pointer()], &[("elem_type", Attr::of_type(ty))]);
        Variable { address: slot.result(), ty }
    }

    pub fn load(self, at: Builder<'m>) -> Value<'m> {
        let name = if self.address.ty().is_memref() { "memref.load" } else { "llvm.load" };
        at.value(name, &self.operands(at), self.ty)
    }

    pub fn store(self, at: Builder<'m>, value: Value<'m>) -> Op<'m> {
        let name = if self.address.ty().is_memref() { "memref.store" } else { "llvm.store" };
        at.op(name, &[vec![value], self.operands(at)].concat(), &[], &[])
    }

    fn operands(self, at: Builder<'m>) -> Vec<Value<'m>> {
        [self.address].into_iter().chain(self.address.ty().shape().iter().map(|_| at.index(0))).collect()
    }
}

pub fn start_of_function(op: Op) -> Builder {
    Builder::at_start(function_of(op).and_then(Op::body).expect("the op is in a function"), op.location())
}

/// A constant that is valid after the conversion to the `llvm` dialect too.
pub fn number(at: Builder, value: i64) -> Value {
    at.op("llvm.mlir.constant", &[], &[word()], &[("value", Attr::int(word(), value))]).result()
}

pub fn field<'m>(at: Builder<'m>, whole: Value<'m>, position: i64, ty: Type) -> Value<'m> {
    at.op("llvm.extractvalue", &[whole], &[ty], &[("position", Attr::ints(&[position]))]).result()
}

/// The address of the `index`th `ty` from `base` on.
pub fn element<'m>(at: Builder<'m>, base: Value<'m>, index: Value<'m>, ty: Type) -> Value<'m> {
    let source =
        format!("%0 = llvm.getelementptr %base[%index] : ({0}, {1}) -> {0}, {ty}", base.ty(), index.ty());
    at.text(&[("base", base), ("index", index)], &source).result()
}

/// In bytes, of one of LLVM's types.
pub fn size_of(at: Builder, ty: Type) -> Value {
    let null = at.value("llvm.mlir.zero", &[], pointer());
    at.value("llvm.ptrtoint", &[element(at, null, number(at, 1), ty)], word())
}

/// The same for its alignment, which is how far it is put from a byte before it.
pub fn alignment_of(at: Builder, ty: Type) -> Value {
    let padded = Type::parse(&format!("!llvm.struct<(i8, {ty})>"));
    at.value("llvm.sub", &[size_of(at, padded), size_of(at, ty)], word())
}

/// A pointer as it is, and for a ranked memref the address of its first element.
pub fn address<'m>(at: Builder<'m>, variable: Value<'m>, index_bits: u32) -> Value<'m> {
    let ty = variable.ty();
    if !ty.is_memref() {
        return variable;
    }
    let descriptor = at.value(CAST, &[variable], converted(ty, index_bits));
    let (base, offset) =
        (field(at, descriptor, 1, pointer_into(ty)), field(at, descriptor, 2, Type::int(index_bits)));
    element(at, base, offset, converted(ty.element(), index_bits))
}

fn pointer_into(memref: Type) -> Type {
    Type::parse(&format!("!llvm.ptr<{}>", memref.memory_space().and_then(Attr::as_int).unwrap_or(0)))
}

/// What the conversion to the `llvm` dialect makes of a type. Were it wrong, a cast would stay and be reported.
pub fn converted(ty: Type, index_bits: u32) -> Type {
    let (inner, shape) = (|| converted(ty.element(), index_bits), ty.shape());
    if ty.is_memref() {
        let arrays =
            format!(", array<{} x i{index_bits}>", shape.len()).repeat(if shape.is_empty() { 0 } else { 2 });
        Type::parse(&format!("!llvm.struct<({0}, {0}, i{index_bits}{arrays})>", pointer_into(ty)))
    } else if ty.is_vector() && !ty.is_scalable() {
        let mut sizes = shape.into_iter().flatten().rev();
        let row = format!("vector<{}x{}>", sizes.next().unwrap_or(1), inner());
        Type::parse(&sizes.fold(row, |inner, size| format!("!llvm.array<{size} x {inner}>")))
    } else if ty.is_complex() {
        Type::parse(&format!("!llvm.struct<({0}, {0})>", inner()))
    } else if is_counted(ty) || ty.signature().is_some() {
        pointer()
    } else {
        ty.bits(index_bits).filter(|&bits| bits <= 8 || ty.float_bits().is_none()).map_or(ty, Type::int)
    }
}
