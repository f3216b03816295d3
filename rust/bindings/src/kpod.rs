//! k-means on dense rows in which NaN marks a missing cell.

use pykmeans_core::{self as core, StoppingCriteria};
use pyo3::prelude::*;

use crate::arguments::{WeightsArgument, borrow_data};
use crate::arrays::{DenseArray, MatrixArgument, OutputArray, with_output_slice};
use crate::engine::Engine;
use crate::results::{FitResult, LabelArray, convert_clustering, convert_label_buffer};

/// Runs Lloyd's algorithm on the observed cells from each array of centers in `starts`, and returns
/// the clustering with the lowest inertia. The first `fixed_count` centers never move.
#[pyfunction]
#[expect(clippy::too_many_arguments)]
pub fn fit_kpod<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: DenseArray,
    weights: WeightsArgument,
    starts: Vec<DenseArray>,
    fixed_count: usize,
    max_iter: Option<usize>,
    tol: f64,
    observer: Option<Py<PyAny>>,
) -> PyResult<FitResult<'py>> {
    let data = borrow_data(&rows, &weights)?;
    let starts = starts.iter().map(DenseArray::to_centers).collect::<PyResult<_>>()?;
    let clustering = engine.run_observed_job(py, data.rows.d, observer, |core, observer| {
        core::fit_kpod(
            core,
            data,
            starts,
            fixed_count,
            StoppingCriteria::new(max_iter, tol)?,
            observer,
        )
    })?;
    convert_clustering(py, clustering)
}

/// The index of the center nearest to each row's observed cells.
#[pyfunction]
pub fn predict_kpod_labels<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: DenseArray,
    centers: DenseArray,
) -> PyResult<LabelArray<'py>> {
    let (rows, centers) = (rows.borrow_matrix()?, centers.to_centers()?);
    let labels =
        engine.run_job(py, rows.d, |core| core::predict_kpod_labels(core, rows, &centers))?;
    convert_label_buffer(py, labels)
}

/// The weighted sum of squared differences from the observed cells to the nearest centers.
#[pyfunction]
pub fn compute_kpod_inertia(
    py: Python<'_>,
    engine: &Engine,
    rows: DenseArray,
    weights: WeightsArgument,
    centers: DenseArray,
) -> PyResult<f64> {
    let (data, centers) = (borrow_data(&rows, &weights)?, centers.to_centers()?);
    engine.run_job(py, data.rows.d, |core| core::compute_kpod_inertia(core, data, &centers))
}

/// Writes the Euclidean distance from each row's observed cells to each center into `out`.
#[pyfunction]
pub fn write_kpod_distances(
    py: Python<'_>,
    engine: &Engine,
    rows: DenseArray,
    centers: DenseArray,
    mut out: OutputArray,
) -> PyResult<()> {
    let (rows, centers) = (rows.borrow_matrix()?, centers.to_centers()?);
    with_output_slice!(&mut out, |out| {
        engine.run_job(py, rows.d, |core| core::write_kpod_distances(core, rows, &centers, out))
    })
}
