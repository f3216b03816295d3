//! Labels, inertia and distances of rows against fitted centers.

use numpy::{PyReadwriteArray2, PyUntypedArrayMethods};
use pykmeans_core::{self as core, Neighbors};
use pyo3::prelude::*;

use crate::arguments::{IndexArray, WeightsArgument, borrow_data, borrow_indices};
use crate::arrays::{
    DenseArray, MatrixArgument, OutputArray, RowsArgument, borrow_slice_mut, with_output_slice,
};
use crate::engine::Engine;
use crate::results::{LabelArray, convert_label_buffer, convert_labels};

/// The index of each row's nearest center.
#[pyfunction]
pub fn predict_labels<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: RowsArgument,
    centers: DenseArray,
) -> PyResult<LabelArray<'py>> {
    let (rows, centers) = (rows.borrow_matrix()?, centers.borrow_matrix()?);
    let labels =
        engine.run_job(py, rows.d, |core| core::predict_labels_from_matrix(core, rows, centers))?;
    convert_label_buffer(py, labels)
}

/// The leaf of a bisection tree that each row reaches by descending to the nearer child.
#[pyfunction]
pub fn predict_by_tree<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: RowsArgument,
    centers: DenseArray,
    parents: Vec<usize>,
) -> PyResult<LabelArray<'py>> {
    let (rows, centers) = (rows.borrow_matrix()?, centers.to_centers()?);
    let leaves =
        engine.run_job(py, rows.d, |core| core::predict_by_tree(core, rows, &centers, &parents))?;
    Ok(convert_labels(py, leaves))
}

/// The weighted sum of squared distances to the centers in `labels`, or else to the nearest ones.
#[pyfunction]
pub fn compute_inertia(
    py: Python<'_>,
    engine: &Engine,
    rows: RowsArgument,
    weights: WeightsArgument,
    centers: DenseArray,
    labels: Option<IndexArray>,
) -> PyResult<f64> {
    let (data, centers) = (borrow_data(&rows, &weights)?, &centers.to_centers()?);
    let labels = labels.as_ref().map(borrow_indices).transpose()?;
    engine.run_job(py, data.rows.d, |core| match labels {
        Some(labels) => core::compute_inertia(core, data, centers, labels),
        None => core::compute_inertia(
            core,
            data,
            centers,
            &core::predict_labels(core, data.rows, centers)?,
        ),
    })
}

/// Writes the Euclidean distance from each row to each center into `out`.
#[pyfunction]
pub fn write_center_distances(
    py: Python<'_>,
    engine: &Engine,
    rows: RowsArgument,
    centers: DenseArray,
    mut out: OutputArray,
) -> PyResult<()> {
    let (rows, centers) = (rows.borrow_matrix()?, centers.to_centers()?);
    with_output_slice!(&mut out, |out| {
        engine.run_job(py, rows.d, |core| core::write_center_distances(core, rows, &centers, out))
    })
}

/// Writes the indices of each row's nearest centers to `indices`, and their distances to
/// `distances`, nearest first.
#[pyfunction]
pub fn write_nearest_centers(
    py: Python<'_>,
    engine: &Engine,
    rows: RowsArgument,
    centers: DenseArray,
    mut distances: OutputArray,
    mut indices: PyReadwriteArray2<i32>,
) -> PyResult<()> {
    let (rows, centers) = (rows.borrow_matrix()?, centers.borrow_matrix()?);
    let neighbor_count = indices.shape()[1];
    let indices = bytemuck::cast_slice_mut(borrow_slice_mut(&mut indices)?);
    with_output_slice!(&mut distances, |distances| {
        let out = Neighbors { distances, indices, neighbor_count };
        engine.run_job(py, rows.d, |core| core::write_nearest_centers(core, rows, centers, out))
    })
}
