//! How values lie in memory, and views of bindings.

use crate::ir::mlir::{Attr, Builder, Scalar, Type, Value};

/// The bytes from one element of a memref to the next, if that is a number, a complex number or a
/// vector of numbers. As in LLVM, a vector's rows are padded to a power of two.
pub fn element_bytes(element: Type, index_bits: u32) -> Option<u64> {
    let inner = element.element();
    let bits = u64::from(inner.float_bits().or(inner.scalar().map(|scalar| scalar.bits(index_bits)))?);
    let mut shape = element.static_shape().filter(|_| !element.is_scalable() && !element.is_memref())?;
    let lanes = if element.is_complex() { 2 } else { shape.pop().unwrap_or(1) as u64 };
    shape.into_iter().try_fold((lanes * bits).div_ceil(8).next_power_of_two(), |bytes, size| {
        bytes.checked_mul(size as u64)
    })
}

/// Whether it is a number, a complex number, or a vector of numbers of a fixed size.
pub fn is_numeric(ty: Type) -> bool {
    !ty.is_tensor() && !ty.is_buffer() && element_bytes(ty, 64).is_some()
}

/// A memref's element type as the manifest names it: for vectors, that of their elements.
pub fn element_name(memref: Type) -> String {
    let element = memref.element();
    if element.is_vector() { element.element() } else { element }.to_string()
}

/// How many elements a view spans from its base, where its type alone says so.
pub fn extent(memref: Type) -> Option<u64> {
    let (offset, strides) = memref.layout()?;
    let shape = memref.static_shape()?;
    if shape.contains(&0) {
        return Some(0);
    }
    let mut last = i128::from(offset.unwrap_or(0));
    for (size, stride) in shape.into_iter().zip(strides) {
        last = last.checked_add(i128::from(size - 1) * i128::from(stride?.max(0)))?;
    }
    u64::try_from(last + 1).ok()
}

/// A view of the memref `flat`, of a type that has an [`extent`].
pub fn static_view<'m>(at: Builder<'m>, flat: Value<'m>, ty: Type) -> Value<'m> {
    let ((offset, strides), sizes) = (ty.layout().unwrap_or_default(), ty.static_shape().unwrap_or_default());
    let (offset, strides): (_, Vec<i64>) = (offset.unwrap_or(0), strides.into_iter().flatten().collect());
    let place = format!("offset: [{offset}], sizes: {sizes:?}, strides: {strides:?}");
    at.text(
        &[("flat", flat)],
        &format!("%0 = memref.reinterpret_cast %flat to {place} : {} to {ty}", flat.ty()),
    )
    .result()
}

/// Where a view lies in its binding. Offset, sizes and strides count elements.
pub struct View<'m> {
    pub binding: usize,
    pub bytes: Value<'m>,
    pub offset: Value<'m>,
    pub sizes: Vec<Value<'m>>,
    pub strides: Vec<Value<'m>>,
}

impl<'m> View<'m> {
    /// Makes the `kiln.binding` op.
    pub fn build(self, at: Builder<'m>, ty: Type) -> Value<'m> {
        let operands = [vec![self.bytes, self.offset], self.sizes, self.strides].concat();
        at.op("kiln.binding", &operands, &[ty], &[("binding", Attr::int(Type::int(64), self.binding as i64))])
            .result()
    }
}

/// The strides of a view: the known ones, and for each other the product of the next stride and size.
pub fn row_major<'m>(at: Builder<'m>, known: &[Option<i64>], sizes: &[Value<'m>]) -> Vec<Value<'m>> {
    let mut strides: Vec<Value> = Vec::new();
    for axis in (0..known.len()).rev() {
        let stride = match (known[axis], strides.first()) {
            (None, Some(&next)) => at.binary("arith.muli", next, sizes[axis + 1]),
            (stride, _) => at.index(stride.unwrap_or(1)),
        };
        strides.insert(0, stride);
    }
    strides
}

/// Makes a `kiln.constant` op.
pub fn constant_word(at: Builder<'_>, ordinal: u32) -> Value<'_> {
    at.op("kiln.constant", &[], &[Type::int(32)], &[("ordinal", Attr::int(Type::int(64), ordinal.into()))])
        .result()
}

/// The scalar of type `ty` in the constants from `first` on, and how many words it takes.
pub fn constant(at: Builder<'_>, first: u32, ty: Type, index_bits: u32) -> Option<(Value<'_>, u32)> {
    let widest = ty.bits(64).filter(|bits| (1..=64).contains(bits))?;
    let bits = ty.bits(index_bits)?;
    let mut value = constant_word(at, first);
    if bits > 32 {
        let [low, high] =
            [value, constant_word(at, first + 1)].map(|word| at.value("arith.extui", &[word], Type::int(64)));
        value = at.binary("arith.ori", low, at.binary("arith.shli", high, at.int(Type::int(64), 32)));
    }
    value = at.cast("arith.trunci", value, Type::int(bits));
    let cast = match ty.scalar() {
        Some(Scalar::Index) => "arith.index_cast",
        // `arith` has no ops for types such as `si32`.
        Some(Scalar::Int(_)) => "builtin.unrealized_conversion_cast",
        _ => "arith.bitcast",
    };
    value = at.cast(cast, value, ty);
    Some((value, widest.div_ceil(32)))
}
