//! Borrows NumPy arrays as slices and matrices, without a copy.

use bytemuck::cast_slice;
use numpy::ndarray::Dimension;
use numpy::{
    Element, PyReadonlyArray, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray,
    PyReadwriteArray2, PyUntypedArrayMethods,
};
use pykmeans_core::{Centers, Csr, Matrix, SparseValues, Values};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::convert_error;

/// Raises `ValueError` unless `array` is C-contiguous. NumPy's `as_slice` checks alignment, but
/// would also accept Fortran order.
fn require_c_order<T: Element, D: Dimension>(array: &PyReadonlyArray<T, D>) -> PyResult<()> {
    match array.is_c_contiguous() {
        true => Ok(()),
        false => Err(PyValueError::new_err(format!(
            "the array of shape {:?} must be C-contiguous",
            array.shape()
        ))),
    }
}

/// Borrows the values of a NumPy array as a flat slice, or fails if it is not C-contiguous.
pub fn borrow_slice<'a, T: Element, D: Dimension>(
    array: &'a PyReadonlyArray<T, D>,
) -> PyResult<&'a [T]> {
    require_c_order(array)?;
    Ok(array.as_slice()?)
}

/// Borrows the values of a NumPy array as a flat mutable slice, or fails if it is not C-contiguous.
pub fn borrow_slice_mut<'a, T: Element, D: Dimension>(
    array: &'a mut PyReadwriteArray<T, D>,
) -> PyResult<&'a mut [T]> {
    require_c_order(array)?;
    Ok(array.as_slice_mut()?)
}

/// An argument that holds rows.
pub trait MatrixArgument {
    /// Borrows the Python array or arrays as the core's `Matrix`, without a copy.
    fn borrow_matrix(&self) -> PyResult<Matrix<'_>>;
}

pub enum DenseArray<'py> {
    F64(PyReadonlyArray2<'py, f64>),
    F32(PyReadonlyArray2<'py, f32>),
    U8(PyReadonlyArray2<'py, u8>),
    I8(PyReadonlyArray2<'py, i8>),
}

// The derived implementation builds an error message for each type that it tries, which is slow.
impl<'py> FromPyObject<'_, 'py> for DenseArray<'py> {
    type Error = PyErr;

    /// Borrows a 2-D NumPy array of float64, float32, uint8 or int8, and fails for any other object.
    fn extract(array: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let float = array.extract().map(Self::F64).or_else(|_| array.extract().map(Self::F32));
        float.or_else(|_| array.extract().map(Self::U8)).or_else(|_| array.extract().map(Self::I8))
    }
}

impl MatrixArgument for DenseArray<'_> {
    /// Borrows the NumPy array as a dense `Matrix` of the same element type.
    fn borrow_matrix(&self) -> PyResult<Matrix<'_>> {
        let (values, shape) = match self {
            Self::F64(array) => (Values::F64(borrow_slice(array)?), array.shape()),
            Self::F32(array) => (Values::F32(borrow_slice(array)?), array.shape()),
            Self::U8(array) => (Values::U8(borrow_slice(array)?), array.shape()),
            Self::I8(array) => (Values::I8(borrow_slice(array)?), array.shape()),
        };
        Matrix::new(values, shape[1]).map_err(convert_error)
    }
}

impl DenseArray<'_> {
    /// Copies the array into float64 `Centers`, one center per row.
    pub fn to_centers(&self) -> PyResult<Centers> {
        Centers::new(&self.borrow_matrix()?).map_err(convert_error)
    }
}

#[derive(FromPyObject)]
enum SparseValuesArray<'py> {
    F64(PyReadonlyArray1<'py, f64>),
    F32(PyReadonlyArray1<'py, f32>),
}

/// The attributes of Python's `SparseRows`, which is in compressed sparse row format.
#[derive(FromPyObject)]
pub struct SparseArrays<'py> {
    row_offsets: PyReadonlyArray1<'py, i64>,
    columns: PyReadonlyArray1<'py, i32>,
    data: SparseValuesArray<'py>,
    shape: (usize, usize),
}

impl SparseArrays<'_> {
    /// Borrows the arrays as a `Csr` without a pass over them, so the indices are not validated.
    pub fn borrow_unvalidated(&self) -> PyResult<Csr<'_>> {
        let values = match &self.data {
            SparseValuesArray::F64(values) => SparseValues::F64(borrow_slice(values)?),
            SparseValuesArray::F32(values) => SparseValues::F32(borrow_slice(values)?),
        };
        let row_offsets = cast_slice(borrow_slice(&self.row_offsets)?);
        let columns = cast_slice(borrow_slice(&self.columns)?);
        Ok(Csr { row_offsets, columns, values, column_count: self.shape.1 })
    }
}

/// Dense or sparse rows.
#[derive(FromPyObject)]
pub enum RowsArgument<'py> {
    Dense(DenseArray<'py>),
    Sparse(SparseArrays<'py>),
}

impl MatrixArgument for RowsArgument<'_> {
    /// Borrows the rows as a dense or sparse `Matrix`, and validates the indices of a sparse one.
    fn borrow_matrix(&self) -> PyResult<Matrix<'_>> {
        match self {
            Self::Dense(array) => array.borrow_matrix(),
            Self::Sparse(arrays) => {
                Matrix::from_sparse(arrays.borrow_unvalidated()?).map_err(convert_error)
            }
        }
    }
}

/// An array to write results into.
pub enum OutputArray<'py> {
    F64(PyReadwriteArray2<'py, f64>),
    F32(PyReadwriteArray2<'py, f32>),
}

// As for `DenseArray`, the derived implementation would be slow.
impl<'py> FromPyObject<'_, 'py> for OutputArray<'py> {
    type Error = PyErr;

    /// Borrows a writable 2-D NumPy array of float64 or float32, and fails for any other object.
    fn extract(array: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        array.extract().map(Self::F64).or_else(|_| array.extract().map(Self::F32))
    }
}

/// Compiles `$body` once for each element type of an `OutputArray`, with `$slice` as its values.
macro_rules! with_output_slice {
    ($array:expr, |$slice:ident| $body:expr) => {{
        use $crate::arrays::{OutputArray, borrow_slice_mut};
        match $array {
            OutputArray::F64(array) => borrow_slice_mut(array).and_then(|$slice| $body),
            OutputArray::F32(array) => borrow_slice_mut(array).and_then(|$slice| $body),
        }
    }};
}
pub(crate) use with_output_slice;
