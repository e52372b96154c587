//! A call as `kiln run` makes it: from files and numbers, to arrays and text.

use super::{Input, Program};
use crate::{Array, Error, Result, crash, element::Scalar, number};
use std::{ffi::OsString, path::Path};

/// What a call has left.
pub struct Report {
    /// Each result and each memref argument, by the stem of its file's name.
    pub arrays: Vec<(String, Array)>,
    /// A line for each result: a scalar itself, and of any other its type and shape.
    pub lines: Vec<String>,
}

impl Program {
    /// Each argument is the path of a `.npy` file, or a number. If the code crashes, the process prints why and exits.
    pub fn run(&self, entry: Option<&str>, arguments: &[OsString]) -> Result<Report> {
        let function = self.function(entry.unwrap_or("main"))?;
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
        let mut given =
            arguments.iter().enumerate().map(read).collect::<std::result::Result<Vec<Array>, Error>>()?;
        let inputs = Vec::from_iter(
            given
                .iter_mut()
                .map(|array| Input { dtype: array.dtype, ..Input::writable(&mut array.data, &array.shape) }),
        );
        let results = crash::Report::of_code(function.name()).watch(|| function.call(&inputs))?;

        let memrefs =
            given.into_iter().enumerate().filter(|(position, _)| signature.arguments[*position].is_memref);
        let mut report = Report {
            arrays: memrefs.map(|(position, array)| (position.to_string(), array)).collect(),
            lines: Vec::new(),
        };
        for (nth, (tensor, parameter)) in results.into_iter().zip(&signature.results).enumerate() {
            let array =
                Array { dtype: tensor.dtype(), shape: tensor.shape().into(), data: tensor.bytes().into() };
            report.lines.push(
                match Scalar::parse(&parameter.element, 64).filter(|_| array.shape.is_empty()) {
                    Some(scalar) => number::show(
                        array.data.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
                        scalar,
                    ),
                    None => array.to_string(),
                },
            );
            report.arrays.push((format!("result{nth}"), array));
        }
        Ok(report)
    }
}
