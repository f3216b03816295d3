//! Checks and conversions of input rows.

use numpy::{Element, PyReadonlyArray2, PyReadwriteArray2};
use pykmeans_core as core;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{MatrixArgument, OutputArray, RowsArgument, borrow_slice, borrow_slice_mut};
use crate::engine::Engine;

/// Whether some sparse row stores a column twice.
#[pyfunction]
pub fn has_duplicate_entries(
    py: Python<'_>,
    engine: &Engine,
    rows: RowsArgument,
) -> PyResult<bool> {
    let rows = rows.borrow_matrix()?;
    engine.run_job(py, 0, |core| core::has_duplicate_entries(core, rows))
}

/// Copies `rows`, whose columns must be contiguous, to the row-major `out` of the same type.
#[pyfunction]
pub fn transpose_columns(engine: &Engine, rows: &Bound<PyAny>, out: OutputArray) -> PyResult<()> {
    match out {
        OutputArray::F64(out) => transpose_into(engine, &rows.extract()?, out),
        OutputArray::F32(out) => transpose_into(engine, &rows.extract()?, out),
    }
}

/// `transpose_columns` for the element type `T`.
fn transpose_into<T: Element + Copy + Send + Sync>(
    engine: &Engine,
    rows: &PyReadonlyArray2<T>,
    mut out: PyReadwriteArray2<T>,
) -> PyResult<()> {
    let view = rows.as_array();
    let columns: Option<Vec<_>> = view.columns().into_iter().map(|view| view.to_slice()).collect();
    let columns = columns.ok_or_else(|| PyValueError::new_err("a column is not contiguous"))?;
    let out = borrow_slice_mut(&mut out)?;
    engine.run_job(rows.py(), 0, |core| core::transpose_columns(core, &columns, out))
}

/// Writes the 16-bit floats whose bits are in `rows` to `out`.
#[pyfunction]
pub fn widen_half_floats(
    py: Python<'_>,
    engine: &Engine,
    rows: PyReadonlyArray2<u16>,
    is_bfloat: bool,
    mut out: PyReadwriteArray2<f32>,
) -> PyResult<()> {
    let (bits, out) = (borrow_slice(&rows)?, borrow_slice_mut(&mut out)?);
    engine.run_job(py, 0, |core| core::widen_half_floats(core, bits, is_bfloat, out))
}
