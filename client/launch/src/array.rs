//! Arrays, and NumPy's `.npy` files.

use crate::{Error, Result};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};
use std::{fmt, fs, path::Path};

/// Numbers in row-major order, each little-endian, as on every device that kiln compiles for.
pub struct Array {
    pub(crate) dtype: Dtype,
    pub(crate) shape: Vec<usize>,
    pub(crate) data: Vec<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dtype {
    pub class: Class,
    /// In bytes.
    pub size: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Bool,
    Int,
    Uint,
    Float,
    Complex,
    /// Bytes without a meaning. `ml_dtypes` saves its types so.
    Void,
}

const CLASSES: [(Class, TypeChar, &str); 6] = [
    (Class::Bool, TypeChar::Bool, "bool"),
    (Class::Int, TypeChar::Int, "int"),
    (Class::Uint, TypeChar::Uint, "uint"),
    (Class::Float, TypeChar::Float, "float"),
    (Class::Complex, TypeChar::Complex, "complex"),
    (Class::Void, TypeChar::RawData, "void"),
];

impl Class {
    /// NumPy's `kind`.
    pub fn letter(self) -> char {
        self.row().1.to_str().chars().next().expect("it is a letter")
    }

    pub fn of_letter(letter: char) -> Option<Class> {
        CLASSES.into_iter().map(|row| row.0).find(|class| class.letter() == letter)
    }

    fn row(self) -> (Class, TypeChar, &'static str) {
        CLASSES.into_iter().find(|row| row.0 == self).expect("every class has a row")
    }
}

impl Array {
    pub(crate) fn read(path: &Path) -> Result<Array> {
        let file = fs::read(path).map_err(|error| Error::usage(format!("cannot read it: {error}")))?;
        Array::from_npy(file).map_err(Error::usage)
    }

    fn from_npy(mut file: Vec<u8>) -> std::result::Result<Array, String> {
        let mut rest = &file[..];
        let header = NpyHeader::from_reader(&mut rest).map_err(|error| {
            let error = error.to_string();
            format!("not a .npy file that kiln can read: {}", error.lines().next().unwrap_or_default())
        })?;
        let unusable = || format!("its dtype {} is not a number's", header.dtype().descr());
        let DType::Plain(ty) = header.dtype() else { return Err(unusable()) };
        let class = CLASSES.into_iter().find(|row| row.1 == ty.type_char()).ok_or_else(unusable)?.0;
        let size = ty.num_bytes().filter(|size| (1..=32).contains(size)).ok_or_else(unusable)?;
        let shape: Vec<usize> = header.shape().iter().map(|&size| size as usize).collect();

        // Sizes of 0 count as 1 here, so that no stride of an empty array overflows later either.
        let full =
            shape.iter().try_fold(size as isize, |bytes, &n| bytes.checked_mul(n.max(1).try_into().ok()?));
        let full = full.ok_or_else(|| format!("its shape {} is too large", tuple(&shape)))?;
        let (expected, found) = (if shape.contains(&0) { 0 } else { full as usize }, rest.len());
        if expected != found {
            return Err(format!("its header promises {expected} bytes of data, and it holds {found}"));
        }
        file.drain(..file.len() - found);
        let mut data = file;
        if ty.endianness() == Endianness::Big && class != Class::Void {
            let part = if class == Class::Complex { size / 2 } else { size };
            data.chunks_exact_mut(part).for_each(<[u8]>::reverse);
        }
        if header.order() == Order::Fortran {
            let strides: Vec<isize> = header.strides().iter().map(|&n| n as isize * size as isize).collect();
            data = gather(&data, 0, &shape, &strides, size);
        }
        Ok(Array { dtype: Dtype { class, size }, shape, data })
    }

    /// A `.npy` file is this, then [`Array::data`].
    pub fn npy_header(&self) -> Vec<u8> {
        let Dtype { class, size } = self.dtype;
        let order = if size == 1 || class == Class::Void { '|' } else { '<' };
        let ty = format!("{order}{}{size}", class.row().1).parse().expect("it was read from a file");
        let shape: Vec<u64> = self.shape.iter().map(|&size| size as u64).collect();
        let options = WriteOptions::new_header_only().dtype(DType::Plain(ty)).shape(&shape);
        options.writer(Vec::new()).write_header_only().expect("writing to memory succeeds")
    }

    pub fn data(&self) -> &[u8] {
        &self.data
    }
}

/// Calls `visit` with the position of each element of a strided view, in row-major order.
pub fn walk(start: isize, shape: &[usize], strides: &[isize], visit: &mut impl FnMut(usize)) {
    match shape {
        [] => visit(start as usize),
        _ if shape.contains(&0) => {}
        [size, inner @ ..] => {
            (0..*size as isize).for_each(|n| walk(start + n * strides[0], inner, &strides[1..], visit))
        }
    }
}

/// The elements of a strided view of `bytes`, each of `size` bytes, side by side.
pub fn gather(bytes: &[u8], start: isize, shape: &[usize], strides: &[isize], size: usize) -> Vec<u8> {
    let mut packed = Vec::new();
    walk(start, shape, strides, &mut |at| packed.extend_from_slice(&bytes[at..at + size]));
    packed
}

/// A shape as Python prints it.
pub fn tuple(sizes: &[impl ToString]) -> String {
    let list = sizes.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    format!("({list}{})", if sizes.len() == 1 { "," } else { "" })
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.class {
            Class::Bool => f.write_str("bool"),
            class => write!(f, "{}{}", class.row().2, self.size * 8),
        }
    }
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of shape {}", self.dtype, tuple(&self.shape))
    }
}
