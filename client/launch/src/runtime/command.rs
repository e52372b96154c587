//! A call as `kiln run` makes it: from files and numbers, to arrays and text.

use super::{Function, Input, Program};
use crate::{Array, Error, Result, crash, element::Scalar, number};
use std::{ffi::OsString, path::Path};

/// What a call has left.
pub struct Called {
    /// Each memref argument, by its position.
    pub memrefs: Vec<(usize, Array)>,
    /// Each with its text, if it is one number.
    pub results: Vec<(Array, Option<String>)>,
}

impl Program {
    /// Each argument is the path of a `.npy` file, or a number. If the code crashes, the process prints why and exits.
    pub fn run(&self, entry: Option<&str>, arguments: &[OsString]) -> Result<Called> {
        let function =
            entry.map_or_else(|| self.default_function(arguments.len()), |name| self.function(name))?;
        let signature = function.signature();
        signature.check_count(arguments.len())?;
        let read = |(position, given): (usize, &OsString)| {
            let (parameter, subject) = (&signature.arguments[position], signature.subject(position));
            let scalar = Scalar::parse(&parameter.element, 64)
                .filter(|_| parameter.shape.is_empty() && !Path::new(given).exists());
            let array = match scalar {
                None => Array::read(Path::new(given)),
                Some(scalar) => number::parse(&given.to_string_lossy(), scalar).map(|bits| Array {
                    dtype: parameter.dtypes[0],
                    shape: Vec::new(),
                    data: bits.to_le_bytes()[..scalar.bytes()].into(),
                }),
            };
            array.map_err(|error| error.about(&format!("{subject} ({})", given.display())))
        };
        let mut given = arguments.iter().enumerate().map(read).collect::<Result<Vec<Array>>>()?;
        let inputs = Vec::from_iter(
            given
                .iter_mut()
                .map(|array| Input { dtype: array.dtype, ..Input::writable(&mut array.data, &array.shape) }),
        );
        let tensors = crash::Report::of_code(function.name()).watch(|| function.call(&inputs))?;

        let memrefs =
            given.into_iter().enumerate().filter(|(position, _)| signature.arguments[*position].is_memref);
        let results = tensors.into_iter().zip(&signature.results).map(|(tensor, parameter)| {
            let array =
                Array { dtype: tensor.dtype(), shape: tensor.shape().into(), data: tensor.bytes().into() };
            let bits = || array.data.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let scalar = Scalar::parse(&parameter.element, 64).filter(|_| array.shape.is_empty());
            let text = scalar.map(|scalar| number::show(bits(), scalar));
            (array, text)
        });
        Ok(Called { memrefs: memrefs.collect(), results: results.collect() })
    }

    /// The only one that takes so many arguments, or else `main`.
    fn default_function(&self, arguments: usize) -> Result<Function> {
        match &Vec::from_iter(self.functions().filter(|own| own.arguments().len() == arguments))[..] {
            [only] => Ok(only.clone()),
            _ => self.function("main").map_err(|_| {
                let names = Vec::from_iter(self.0.signatures.iter().map(|own| &own.name[..]));
                Error::usage(format!(
                    "choose what to run with --entry\nthe functions are: {}",
                    names.join(", ")
                ))
            }),
        }
    }
}
