//! Types.

use super::{Attr, context::context, ffi, print, text};
use kiln_llvm_sys as sys;
use std::{
    fmt,
    hash::{Hash, Hasher},
};

#[derive(Clone, Copy)]
pub struct Type(pub(super) sys::MlirType);

/// The types that a number can have in a kernel's interface.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scalar {
    Int(u32),
    Index,
    F16,
    BF16,
    F32,
    F64,
}

impl Scalar {
    pub fn bits(self, index_bits: u32) -> u32 {
        match self {
            Scalar::Int(bits) => bits,
            Scalar::Index => index_bits,
            Scalar::F16 | Scalar::BF16 => 16,
            Scalar::F32 => 32,
            Scalar::F64 => 64,
        }
    }

    pub fn is_float(self) -> bool {
        !matches!(self, Scalar::Int(_) | Scalar::Index)
    }
}

fn known(value: i64) -> Option<i64> {
    (value != kiln_proto::DYNAMIC).then_some(value)
}

impl Type {
    /// Parses a type that kiln itself spelt.
    pub fn parse(source: &str) -> Type {
        let terminated = format!("{source}\0");
        let raw = ffi!(mlirTypeParseGet(context(), text(&terminated[..source.len()])));
        assert!(!raw.ptr.is_null(), "`{source}` is not a type");
        Type(raw)
    }

    pub fn index() -> Type {
        Type(ffi!(mlirIndexTypeGet(context())))
    }

    pub fn int(bits: u32) -> Type {
        Type(ffi!(mlirIntegerTypeGet(context(), bits)))
    }

    pub fn function(inputs: &[Type], results: &[Type]) -> Type {
        let raw = |types: &[Type]| types.iter().map(|ty| ty.0).collect::<Vec<_>>();
        let (inputs, results) = (raw(inputs), raw(results));
        let (count, results_count) = (inputs.len() as isize, results.len() as isize);
        Type(ffi!(mlirFunctionTypeGet(context(), count, inputs.as_ptr(), results_count, results.as_ptr())))
    }

    pub fn tensor(shape: &[Option<i64>], element: Type) -> Type {
        let sizes = Vec::from_iter(shape.iter().map(|size| size.unwrap_or(kiln_proto::DYNAMIC)));
        let encoding = sys::MlirAttribute { ptr: std::ptr::null() };
        Type(ffi!(mlirRankedTensorTypeGet(sizes.len() as isize, sizes.as_ptr(), element.0, encoding)))
    }

    /// A tensor of this one's elements.
    pub fn unranked_tensor(self) -> Type {
        Type(ffi!(mlirUnrankedTensorTypeGet(self.element().0)))
    }

    pub fn is_unsigned(self) -> bool {
        ffi!(mlirTypeIsAInteger(self.0)) && ffi!(mlirIntegerTypeIsUnsigned(self.0))
    }

    /// An integer type without its sign, and any other as it is.
    pub fn signless(self) -> Type {
        if let Some(Scalar::Int(bits)) = self.scalar() { Type::int(bits) } else { self }
    }

    pub fn scalar(self) -> Option<Scalar> {
        Some(match self.0 {
            raw if ffi!(mlirTypeIsAInteger(raw)) => Scalar::Int(ffi!(mlirIntegerTypeGetWidth(raw))),
            raw if ffi!(mlirTypeIsAIndex(raw)) => Scalar::Index,
            raw if ffi!(mlirTypeIsAF32(raw)) => Scalar::F32,
            raw if ffi!(mlirTypeIsAF64(raw)) => Scalar::F64,
            raw if ffi!(mlirTypeIsAF16(raw)) => Scalar::F16,
            raw if ffi!(mlirTypeIsABF16(raw)) => Scalar::BF16,
            _ => return None,
        })
    }

    /// The width of any float type, the small ones that are not a [`Scalar`] included.
    pub fn float_bits(self) -> Option<u32> {
        ffi!(mlirTypeIsAFloat(self.0)).then(|| ffi!(mlirFloatTypeGetWidth(self.0)))
    }

    /// The width of any integer or float type.
    pub fn bits(self, index_bits: u32) -> Option<u32> {
        self.float_bits().or(self.scalar().map(|scalar| scalar.bits(index_bits)))
    }

    /// A vector of this one's shape that holds `element`; for any other type, `element` itself.
    pub fn with_element(self, element: Type) -> Type {
        let spelt = self.to_string();
        match spelt.strip_suffix(&format!("{}>", self.element())).filter(|_| self.is_vector()) {
            Some(shape) => Type::parse(&format!("{shape}{element}>")),
            None => element,
        }
    }

    /// A memref of the plain layout with this one's elements and memory space.
    pub fn with_shape(self, shape: &[Option<i64>]) -> Type {
        let sizes: Vec<i64> = shape.iter().map(|size| size.unwrap_or(kiln_proto::DYNAMIC)).collect();
        let space = self.memory_space().map_or(sys::MlirAttribute { ptr: std::ptr::null() }, |space| space.0);
        Type(ffi!(mlirMemRefTypeContiguousGet(self.element().0, sizes.len() as isize, sizes.as_ptr(), space)))
    }

    /// What a ranked tensor says of how it is stored.
    pub fn encoding(self) -> Option<Attr> {
        ffi!(mlirTypeIsARankedTensor(self.0))
            .then(|| Attr::new(ffi!(mlirRankedTensorTypeGetEncoding(self.0))))?
    }

    pub fn is_ranked(self) -> bool {
        ffi!(mlirTypeIsAShaped(self.0)) && ffi!(mlirShapedTypeHasRank(self.0))
    }

    /// Whether it is a memref, ranked or not.
    pub fn is_buffer(self) -> bool {
        self.is_memref() || self.is_unranked_memref()
    }

    pub fn is_memref(self) -> bool {
        ffi!(mlirTypeIsAMemRef(self.0))
    }

    pub fn is_unranked_memref(self) -> bool {
        ffi!(mlirTypeIsAUnrankedMemRef(self.0))
    }

    pub fn is_tensor(self) -> bool {
        ffi!(mlirTypeIsATensor(self.0))
    }

    pub fn is_vector(self) -> bool {
        ffi!(mlirTypeIsAVector(self.0))
    }

    pub fn is_scalable(self) -> bool {
        self.is_vector() && ffi!(mlirVectorTypeIsScalable(self.0))
    }

    pub fn is_complex(self) -> bool {
        ffi!(mlirTypeIsAComplex(self.0))
    }

    /// What a memref, tensor, vector or complex type holds; any other type itself.
    pub fn element(self) -> Type {
        match self.0 {
            raw if ffi!(mlirTypeIsAShaped(raw)) => Type(ffi!(mlirShapedTypeGetElementType(raw))),
            raw if self.is_complex() => Type(ffi!(mlirComplexTypeGetElementType(raw))),
            _ => self,
        }
    }

    /// The sizes of a ranked type, `None` where dynamic. Empty for any other type.
    pub fn shape(self) -> Vec<Option<i64>> {
        if !self.is_ranked() {
            return Vec::new();
        }
        let rank = ffi!(mlirShapedTypeGetRank(self.0)) as isize;
        (0..rank).map(|axis| known(ffi!(mlirShapedTypeGetDimSize(self.0, axis)))).collect()
    }

    /// The sizes where all are static.
    pub fn static_shape(self) -> Option<Vec<i64>> {
        self.shape().into_iter().collect()
    }

    /// How many elements a static shape has: 1 for a scalar.
    pub fn count(self) -> Option<u64> {
        self.static_shape()?.into_iter().try_fold(1u64, |product, size| product.checked_mul(size as u64))
    }

    /// The offset and strides of a ranked memref, `None` where dynamic, if its layout is strided.
    pub fn layout(self) -> Option<(Option<i64>, Vec<Option<i64>>)> {
        let (mut offset, mut strides) = (0, vec![0; self.shape().len()]);
        let strided = self.is_memref()
            && ffi!(mlirMemRefTypeGetStridesAndOffset(self.0, strides.as_mut_ptr(), &mut offset)).value != 0;
        strided.then(|| (known(offset), strides.into_iter().map(known).collect()))
    }

    pub fn has_identity_layout(self) -> bool {
        self.is_memref() && {
            let layout = ffi!(mlirMemRefTypeGetLayout(self.0));
            ffi!(mlirAttributeIsAAffineMap(layout))
                && ffi!(mlirAffineMapIsIdentity(sys::mlirAffineMapAttrGetValue(layout)))
        }
    }

    pub fn memory_space(self) -> Option<Attr> {
        match self.0 {
            raw if self.is_memref() => Attr::new(ffi!(mlirMemRefTypeGetMemorySpace(raw))),
            raw if self.is_unranked_memref() => Attr::new(ffi!(mlirUnrankedMemrefGetMemorySpace(raw))),
            _ => None,
        }
    }

    /// The inputs and results of a function type.
    pub fn signature(self) -> Option<(Vec<Type>, Vec<Type>)> {
        ffi!(mlirTypeIsAFunction(self.0)).then(|| {
            let inputs = 0..ffi!(mlirFunctionTypeGetNumInputs(self.0));
            let results = 0..ffi!(mlirFunctionTypeGetNumResults(self.0));
            (
                inputs.map(|index| Type(ffi!(mlirFunctionTypeGetInput(self.0, index)))).collect(),
                results.map(|index| Type(ffi!(mlirFunctionTypeGetResult(self.0, index)))).collect(),
            )
        })
    }
}

impl PartialEq for Type {
    fn eq(&self, other: &Type) -> bool {
        self.0.ptr == other.0.ptr
    }
}

impl Eq for Type {}

impl Hash for Type {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.ptr.hash(state);
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&print(|write, data| ffi!(mlirTypePrint(self.0, write, data))))
    }
}
