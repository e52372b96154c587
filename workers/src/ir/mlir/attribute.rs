//! Attributes.

use super::{Scalar, Type, bytes, context::context, ffi, print, text};
use kiln_llvm_sys as sys;
use std::{
    fmt,
    hash::{Hash, Hasher},
};

#[derive(Clone, Copy)]
pub struct Attr(pub(super) sys::MlirAttribute);

/// Text that the context owns.
fn owned(text: sys::MlirStringRef) -> &'static [u8] {
    // SAFETY: the context is never freed.
    unsafe { bytes(text) }
}

impl Attr {
    pub(super) fn new(raw: sys::MlirAttribute) -> Option<Attr> {
        (!raw.ptr.is_null()).then_some(Attr(raw))
    }

    /// Parses an attribute that kiln itself spelt.
    pub fn parse(source: &str) -> Attr {
        let terminated = format!("{source}\0");
        Attr::new(ffi!(mlirAttributeParseGet(context(), text(&terminated[..source.len()]))))
            .unwrap_or_else(|| panic!("`{source}` is not an attribute"))
    }

    pub fn string(value: impl AsRef<[u8]>) -> Attr {
        Attr(ffi!(mlirStringAttrGet(context(), text(&value))))
    }

    pub fn symbol(name: &str) -> Attr {
        Attr(ffi!(mlirFlatSymbolRefAttrGet(context(), text(name))))
    }

    pub fn int(ty: Type, value: i64) -> Attr {
        assert!(matches!(ty.scalar(), Some(Scalar::Int(_) | Scalar::Index)));
        Attr(ffi!(mlirIntegerAttrGet(ty.0, value)))
    }

    pub fn ints(values: &[i64]) -> Attr {
        Attr(ffi!(mlirDenseI64ArrayGet(context(), values.len() as isize, values.as_ptr())))
    }

    /// An `array<i32: ...>`, such as the sizes of an op's groups of operands.
    pub fn segments(sizes: &[usize]) -> Attr {
        let sizes: Vec<i32> = sizes.iter().map(|&size| size as i32).collect();
        Attr(ffi!(mlirDenseI32ArrayGet(context(), sizes.len() as isize, sizes.as_ptr())))
    }

    /// The float of type `ty` that is nearest to `value`.
    pub fn float(ty: Type, value: f64) -> Attr {
        assert!(ty.float_bits().is_some());
        Attr(ffi!(mlirFloatAttrDoubleGet(context(), ty.0, value)))
    }

    /// This number in each element of `ty`, if that is a vector or a tensor.
    pub fn splat(self, ty: Type) -> Attr {
        assert!(self.ty() == ty.element());
        if ty != self.ty() { Attr(ffi!(mlirDenseElementsAttrSplatGet(ty.0, self.0))) } else { self }
    }

    pub fn array(items: &[Attr]) -> Attr {
        let items = Vec::from_iter(items.iter().map(|item| item.0));
        Attr(ffi!(mlirArrayAttrGet(context(), items.len() as isize, items.as_ptr())))
    }

    pub fn is_elements(self) -> bool {
        ffi!(mlirAttributeIsAElements(self.0))
    }

    pub fn unit() -> Attr {
        Attr(ffi!(mlirUnitAttrGet(context())))
    }

    pub fn of_type(ty: Type) -> Attr {
        Attr(ffi!(mlirTypeAttrGet(ty.0)))
    }

    /// An integer, sign-extended from its width, where that is at most 64 bits.
    pub fn as_int(self) -> Option<i64> {
        let fits = ffi!(mlirAttributeIsAInteger(self.0)) && self.ty().scalar()?.bits(64) <= 64;
        fits.then(|| ffi!(mlirIntegerAttrGetValueSInt(self.0)))
    }

    pub fn as_float(self) -> Option<f64> {
        ffi!(mlirAttributeIsAFloat(self.0)).then(|| ffi!(mlirFloatAttrGetValueDouble(self.0)))
    }

    /// The bits of an integer or a float of up to 64 bits. An integer's sign is extended.
    pub fn bits(self) -> Option<u64> {
        let mut bits = 0;
        self.as_int()
            .map(|value| value as u64)
            .or_else(|| ffi!(kilnFloatBits(self.0, &mut bits)).then_some(bits))
    }

    pub fn as_bytes(self) -> Option<&'static [u8]> {
        ffi!(mlirAttributeIsAString(self.0)).then(|| owned(ffi!(mlirStringAttrGetValue(self.0))))
    }

    pub fn as_str(self) -> Option<&'static str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    pub fn as_type(self) -> Option<Type> {
        ffi!(mlirAttributeIsAType(self.0)).then(|| Type(ffi!(mlirTypeAttrGetValue(self.0))))
    }

    /// The first and the last name of a symbol reference: `@module::@kernel`, or one name twice.
    pub fn as_symbol(self) -> Option<(&'static str, &'static str)> {
        if !ffi!(mlirAttributeIsASymbolRef(self.0)) {
            return None;
        }
        let root = owned(ffi!(mlirSymbolRefAttrGetRootReference(self.0)));
        let leaf = owned(ffi!(mlirSymbolRefAttrGetLeafReference(self.0)));
        Some((str::from_utf8(root).ok()?, str::from_utf8(leaf).ok()?))
    }

    pub fn as_array(self) -> Option<Vec<Attr>> {
        let element = |index| Attr(ffi!(mlirArrayAttrGetElement(self.0, index)));
        ffi!(mlirAttributeIsAArray(self.0))
            .then(|| (0..ffi!(mlirArrayAttrGetNumElements(self.0))).map(element).collect())
    }

    /// The integers of an `array<i32: ...>`, `array<i64: ...>` or `[...]`.
    pub fn as_ints(self) -> Option<Vec<i64>> {
        let indices = || 0..ffi!(mlirDenseArrayGetNumElements(self.0));
        if ffi!(mlirAttributeIsADenseI64Array(self.0)) {
            Some(indices().map(|index| ffi!(mlirDenseI64ArrayGetElement(self.0, index))).collect())
        } else if ffi!(mlirAttributeIsADenseI32Array(self.0)) {
            Some(indices().map(|index| ffi!(mlirDenseI32ArrayGetElement(self.0, index)).into()).collect())
        } else {
            self.as_array()?.into_iter().map(Attr::as_int).collect()
        }
    }

    /// An entry of a dictionary.
    pub fn get(self, name: &str) -> Option<Attr> {
        let entry = || Attr::new(ffi!(mlirDictionaryAttrGetElementByName(self.0, text(name))));
        ffi!(mlirAttributeIsADictionary(self.0)).then(entry)?
    }

    /// The type of a typed attribute, else `none`.
    pub fn ty(self) -> Type {
        Type(ffi!(mlirAttributeGetType(self.0)))
    }

    /// A dense attribute with elements that are not all the same.
    pub fn is_varied_dense(self) -> bool {
        self.is_numeric_dense() && !ffi!(mlirDenseElementsAttrIsSplat(self.0))
    }

    fn is_numeric_dense(self) -> bool {
        ffi!(mlirAttributeIsADenseIntElements(self.0)) || ffi!(mlirAttributeIsADenseFPElements(self.0))
    }

    /// A dense attribute of the same type, with zero everywhere.
    pub fn zeroed(self) -> Attr {
        assert!(self.is_varied_dense());
        let bits = self.ty().element().bits(64).unwrap_or(8);
        let zero = vec![0u8; bits.div_ceil(8) as usize];
        Attr::dense(self.ty(), &zero).unwrap_or(self)
    }

    /// The bits of each element of a dense attribute of numbers of up to 64 bits.
    pub fn dense_bits(self) -> Option<Vec<u64>> {
        let bits = self.is_numeric_dense().then(|| self.ty().element().bits(64))??;
        let count = self.ty().count()? as usize;
        if bits == 1 {
            return Some(
                (0..count)
                    .map(|at| ffi!(mlirDenseElementsAttrGetBoolValue(self.0, at as isize)).into())
                    .collect(),
            );
        }
        let (data, width) = self.dense_bytes().filter(|(_, width)| *width <= 8)?;
        let element = |bytes: &[u8]| bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        Some(data.chunks(width).map(element).cycle().take(count).collect())
    }

    /// The bytes of a dense attribute of numbers other than `i1`, and how many each element has. Where all elements
    /// are the same, only one is there.
    pub fn dense_bytes(self) -> Option<(&'static [u8], usize)> {
        let bits = self.is_numeric_dense().then(|| self.ty().element().bits(64))?.filter(|&bits| bits > 1)?;
        let (width, count) = (bits.div_ceil(8) as usize, self.ty().count()? as usize);
        let stored = if self.is_varied_dense() { count } else { 1 };
        let data = ffi!(mlirDenseElementsAttrGetRawData(self.0));
        Some((owned(sys::MlirStringRef { data: data.cast(), length: stored * width }), width))
    }

    /// A dense attribute of a static type, if these are the bytes of all its elements or of one.
    pub fn dense(ty: Type, bytes: &[u8]) -> Option<Attr> {
        ty.count().and(ty.element().bits(64)).filter(|_| ty.is_ranked())?;
        Attr::new(ffi!(mlirDenseElementsAttrRawBufferGet(ty.0, bytes.len(), bytes.as_ptr().cast())))
    }

    /// The one number of a dense attribute whose elements are all the same.
    pub fn splat_value(self) -> Option<Attr> {
        (self.is_numeric_dense() && !self.is_varied_dense())
            .then(|| Attr(ffi!(mlirDenseElementsAttrGetSplatValue(self.0))))
    }

    /// As [`Attr::dense_bytes`], for complex numbers whose parts are `f32` or `f64`.
    pub fn complex_bytes(self) -> Option<&'static [u8]> {
        let element = ffi!(mlirAttributeIsADenseElements(self.0)).then(|| self.ty().element())?;
        let bits =
            element.element().float_bits().filter(|bits| element.is_complex() && [32, 64].contains(bits))?;
        let stored = if ffi!(mlirDenseElementsAttrIsSplat(self.0)) { 1 } else { self.ty().count()? as usize };
        let data = ffi!(mlirDenseElementsAttrGetRawData(self.0));
        Some(owned(sys::MlirStringRef { data: data.cast(), length: stored * bits as usize / 4 }))
    }

    pub fn is_resource(self) -> bool {
        ffi!(mlirAttributeIsADenseResourceElements(self.0))
    }

    /// A `dense_resource` as a plain dense attribute; anything else as it is.
    pub fn inline_resource(self) -> Attr {
        Attr(ffi!(kilnInlineResource(self.0)))
    }

    /// The word that an enum attribute prints last: `x` of `#gpu<dim x>`, `add` of `#vector.kind<add>`.
    pub fn case(self) -> String {
        self.to_string().trim_end_matches('>').rsplit(['<', ' ']).next().unwrap_or_default().into()
    }
}

impl PartialEq for Attr {
    fn eq(&self, other: &Attr) -> bool {
        self.0.ptr == other.0.ptr
    }
}

impl Eq for Attr {}

impl Hash for Attr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.ptr.hash(state);
    }
}

impl fmt::Display for Attr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&print(|write, data| ffi!(mlirAttributePrint(self.0, write, data))))
    }
}
