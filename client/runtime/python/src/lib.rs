//! The part of `kiln.load` that each call goes through. `_program.py` has the rest, and passes in what is rarely needed.

use kiln_launch::runtime::{self, Class, Dtype, Input, Options, Tensor};
use numpy::{
    PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods,
    npyffi::{self, NPY_ARRAY_WRITEABLE, NPY_TYPES, NpyTypes},
};
use pyo3::{prelude::*, types::PyTuple};
use std::{num::NonZero, ptr};

#[pyclass(frozen)]
struct Program(runtime::Program);

#[pyclass(frozen)]
struct Function {
    function: runtime::Function,
    /// For each result.
    dtypes: Vec<Py<PyArrayDescr>>,
    /// Called with the arguments, where one is not a plain array.
    convert: Py<PyAny>,
}

/// The base of a result.
#[pyclass(frozen)]
struct Owner(#[allow(dead_code)] Tensor);

fn raised(py: Python, error: kiln_launch::Error) -> PyErr {
    let made = py
        .import("kiln._errors")
        .and_then(|errors| errors.call_method1("call_failure", (error.fault.name(), error.message)));
    made.map_or_else(|error| error, PyErr::from_value)
}

/// The type, the element and the name of the dtype.
fn described(parameters: &[runtime::Parameter]) -> Vec<(String, String, String)> {
    parameters.iter().map(|own| (own.ty.clone(), own.element.clone(), own.dtypes[0].to_string())).collect()
}

#[pymethods]
impl Program {
    #[new]
    fn new(
        py: Python,
        bytes: &[u8],
        threads: Option<NonZero<usize>>,
        device: Option<String>,
    ) -> PyResult<Program> {
        let mut options = Options::default();
        (options.threads, options.device) = (threads, device);
        py.detach(|| runtime::Program::read(bytes, &options)).map(Program).map_err(|error| raised(py, error))
    }

    /// The name, the arguments and the results of each function.
    #[allow(clippy::type_complexity)]
    fn signatures(&self) -> Vec<(String, [Vec<(String, String, String)>; 2])> {
        self.0
            .functions()
            .map(|own| (own.name().into(), [own.arguments(), own.results()].map(described)))
            .collect()
    }

    fn function(
        &self,
        py: Python,
        name: &str,
        dtypes: Vec<Py<PyArrayDescr>>,
        convert: Py<PyAny>,
    ) -> PyResult<Function> {
        let function = self.0.function(name).map_err(|error| raised(py, error))?;
        let fits = |(own, dtype): (&runtime::Parameter, &Py<PyArrayDescr>)| {
            own.dtypes[0].size == dtype.bind(py).itemsize()
        };
        assert!(function.results().len() == dtypes.len() && function.results().iter().zip(&dtypes).all(fits));
        Ok(Function { function, dtypes, convert })
    }
}

#[pymethods]
impl Function {
    #[pyo3(signature = (*arguments))]
    fn __call__<'py>(
        slf: &Bound<'py, Function>,
        arguments: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, Function { function, dtypes, convert }) = (slf.py(), slf.get());
        function.check_count(arguments.len()).map_err(|error| raised(py, error))?;
        let Some(arrays) = arguments.iter().map(|argument| Plain::of(&argument)).collect::<Option<Vec<_>>>()
        else {
            return convert.bind(py).call1((slf, arguments));
        };
        let results = py
            .detach(|| function.call(&Vec::from_iter(arrays.iter().map(Plain::input))))
            .map_err(|error| raised(py, error))?;
        let mut results =
            results.into_iter().zip(dtypes).map(|(tensor, dtype)| to_array(tensor, dtype.bind(py)));
        match dtypes.len() {
            0 => Ok(py.None().into_bound(py)),
            1 => results.next().expect("there is one"),
            _ => Ok(PyTuple::new(py, results.collect::<PyResult<Vec<_>>>()?)?.into_any()),
        }
    }
}

/// An array of numbers in row-major order, whose tuple of arguments keeps it alive.
struct Plain {
    dtype: Dtype,
    shape: Vec<usize>,
    address: usize,
    is_writable: bool,
}

#[allow(unsafe_code)]
impl Plain {
    fn of(argument: &Bound<PyAny>) -> Option<Plain> {
        let array = argument.cast::<PyUntypedArray>().ok().filter(|array| array.is_c_contiguous())?;
        // Only `convert` can tell the dtypes of other packages apart.
        let is_numpys = |dtype: &Bound<PyArrayDescr>| dtype.num() < NPY_TYPES::NPY_USERDEF as i32;
        let dtype = Some(array.dtype()).filter(|dtype| {
            is_numpys(dtype) && dtype.is_native_byteorder() != Some(false) && !dtype.has_object()
        })?;
        let class = Class::of_letter(dtype.kind().into())?;
        // SAFETY: it is an array.
        let fields = unsafe { &*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr()) };
        let (address, is_writable) = (fields.data as usize, fields.flags & NPY_ARRAY_WRITEABLE != 0);
        Some(Plain {
            dtype: Dtype { class, size: dtype.itemsize() },
            shape: array.shape().into(),
            address,
            is_writable,
        })
    }

    fn input(&self) -> Input<'_> {
        // SAFETY: NumPy does not resize an array that something else refers to.
        unsafe { Input::from_raw(self.dtype, self.address as *const u8, &self.shape, self.is_writable) }
    }
}

#[allow(unsafe_code)]
fn to_array<'py>(mut tensor: Tensor, dtype: &Bound<'py, PyArrayDescr>) -> PyResult<Bound<'py, PyAny>> {
    let (py, rank, shape, data) =
        (dtype.py(), tensor.shape().len() as i32, tensor.shape().as_ptr(), tensor.as_mut_ptr());
    let owner = Bound::new(py, Owner(tensor))?;
    // SAFETY: the data has this shape and size of elements, and lives as long as its owner. Both calls take a reference.
    unsafe {
        let (class, dtype) =
            (npyffi::get_type_object(py, NpyTypes::PyArray_Type), dtype.clone().into_dtype_ptr());
        let (shape, strides) = (shape.cast_mut().cast(), ptr::null_mut());
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            class,
            dtype,
            rank,
            shape,
            strides,
            data.cast(),
            NPY_ARRAY_WRITEABLE,
            ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr());
        Ok(array)
    }
}

#[pymodule]
fn kiln_python(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Program>()
}
