//! The types of a function's arguments and results, and holding inputs to them.

use super::{
    Class, Dtype, Input,
    tensor::{self, Allocation},
};
use crate::{Error, Result, array::tuple, element::Element, program::damaged};
use kiln_proto::v1;

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Parameter {
    /// As MLIR spells it: `tensor<?x4xf32>`, `memref<8xi8>` or `f32`.
    pub ty: String,
    /// Such as `f32` or `bf16`.
    pub element: String,
    /// `None` where the size comes with the value.
    pub shape: Vec<Option<usize>>,
    /// An argument may have any of these, and a result has the first.
    pub dtypes: Vec<Dtype>,
    pub is_memref: bool,
}

pub struct Signature {
    pub name: String,
    pub arguments: Vec<Parameter>,
    pub results: Vec<Parameter>,
}

/// What the host's code is given.
pub(super) struct Arguments {
    /// For each argument its address, and then its sizes.
    pub words: Vec<u64>,
    _copies: Vec<Allocation>,
}

impl Parameter {
    fn parse(ty: &str) -> Option<Parameter> {
        let shaped =
            ty.strip_prefix("tensor<").or(ty.strip_prefix("memref<")).and_then(|rest| rest.strip_suffix('>'));
        let (mut element, mut shape) = (shaped.unwrap_or(ty), Vec::new());
        while let Some((size, rest)) =
            element.split_once('x').filter(|_| element.starts_with(|c: char| c == '?' || c.is_ascii_digit()))
        {
            shape.push(if size == "?" { None } else { Some(size.parse().ok()?) });
            element = rest;
        }
        let parsed = Element::parse(element, 64)?;
        let pair = || vec![Dtype { class: Class::Void, size: 2 * parsed.scalar.bytes() }];
        let dtypes = if parsed.is_pair() { pair() } else { parsed.dtypes() };
        Some(Parameter {
            ty: ty.into(),
            element: element.into(),
            shape,
            dtypes,
            is_memref: ty.starts_with("memref"),
        })
    }

    fn check(&self, input: &Input) -> std::result::Result<(), String> {
        let fits = |(named, &size): (&Option<usize>, &usize)| {
            named.is_none_or(|named| named == size) && size >> 48 == 0
        };
        if !self.dtypes.contains(&input.dtype) {
            let wanted = Vec::from_iter(self.dtypes.iter().map(Dtype::to_string)).join(" or ");
            let is_bits =
                self.element.contains('f') && matches!(self.dtypes[0].class, Class::Uint | Class::Void);
            let wanted = if is_bits { format!("{}, or its bits as {wanted}", self.element) } else { wanted };
            Err(format!("it needs {wanted}, and got {}", input.dtype))
        } else if self.shape.len() != input.shape.len() || !self.shape.iter().zip(input.shape).all(fits) {
            let wanted = Vec::from_iter(
                self.shape.iter().map(|size| size.map_or("?".into(), |size| size.to_string())),
            );
            Err(format!("it needs the shape {}, and got {}", tuple(&wanted), tuple(input.shape)))
        } else if tensor::length(input.dtype, input.shape) != Some(input.length) {
            Err(format!("its {} bytes do not fit the shape {}", input.length, tuple(input.shape)))
        } else {
            Ok(())
        }
    }
}

impl Signature {
    pub fn of(function: &v1::Function) -> Result<Signature> {
        let parse = |types: &[String]| {
            let one = |ty: &String| {
                Parameter::parse(ty).ok_or_else(|| damaged(&format!("`{ty}` is no type of a program")))
            };
            types.iter().map(one).collect::<Result<_>>()
        };
        Ok(Signature {
            name: function.name.clone(),
            arguments: parse(&function.arguments)?,
            results: parse(&function.results)?,
        })
    }

    pub(super) fn check_count(&self, count: usize) -> Result<()> {
        let (name, wanted) = (&self.name, self.arguments.len());
        if count == wanted {
            return Ok(());
        }
        let list: String =
            self.arguments.iter().enumerate().map(|(n, own)| format!("\nargument {n}: {}", own.ty)).collect();
        Err(Error::usage(format!(
            "`{name}` takes {wanted} argument{}, and got {count}{list}",
            if wanted == 1 { "" } else { "s" }
        )))
    }

    /// For an error about an argument.
    pub(super) fn subject(&self, position: usize) -> String {
        format!("argument {position} of `{}`, {}", self.name, self.arguments[position].ty)
    }

    pub(super) fn accept(&self, inputs: &[Input]) -> Result<Arguments> {
        self.check_count(inputs.len())?;
        let (mut words, mut copies) = (Vec::with_capacity(4 * inputs.len()), Vec::new());
        for (position, (parameter, input)) in self.arguments.iter().zip(inputs).enumerate() {
            let wrong = |why: String| Error::usage(why).about(&self.subject(position));
            parameter.check(input).map_err(wrong)?;
            let part =
                if input.dtype.class == Class::Complex { input.dtype.size / 2 } else { input.dtype.size };
            let is_aligned = input.length == 0 || input.data.addr().is_multiple_of(part);
            if !is_aligned && parameter.is_memref && input.is_writable {
                return Err(wrong(format!("its address is no multiple of {part}")));
            }
            let copy = (!is_aligned || (parameter.is_memref && !input.is_writable))
                .then(|| Allocation::copy_of(input.bytes()))
                .transpose()?;
            words.push(copy.as_ref().map_or(input.data as u64, Allocation::address));
            words.extend(input.shape.iter().map(|&size| size as u64));
            copies.extend(copy);
        }
        Ok(Arguments { words, _copies: copies })
    }
}
