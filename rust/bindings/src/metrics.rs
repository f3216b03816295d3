//! Pairwise distances, and measures of a finished clustering.

use numpy::{PyArray1, PyReadwriteArray2};
use pykmeans_core::{self as core, Metric};
use pyo3::prelude::*;

use crate::arguments::{IndexArray, WeightsArgument, borrow_data, borrow_indices, parse_choice};
use crate::arrays::{DenseArray, MatrixArgument, RowsArgument, borrow_slice_mut};
use crate::engine::Engine;
use crate::results::{Float64Array, LabelArray, convert_labels};

/// The distance metric with the scikit-learn name `name`, or a `ValueError` that lists the choices.
fn parse_metric(name: &str) -> PyResult<Metric> {
    let metrics = [
        ("euclidean", Metric::Euclidean),
        ("sqeuclidean", Metric::SquaredEuclidean),
        ("cosine", Metric::Cosine),
        // The caller has centered the rows.
        ("correlation", Metric::Cosine),
        ("manhattan", Metric::Manhattan),
        ("chebyshev", Metric::Chebyshev),
        ("hamming", Metric::Hamming),
        ("jaccard", Metric::Jaccard),
        // The caller has converted the rows to unit vectors.
        ("haversine", Metric::Haversine),
    ];
    parse_choice("metric", name, &metrics)
}

/// Writes the `metric` distance from each row of `rows` to each row of `points` into `out`.
#[pyfunction]
pub fn write_pairwise_distances(
    py: Python<'_>,
    engine: &Engine,
    rows: RowsArgument,
    points: RowsArgument,
    metric: &str,
    mut out: PyReadwriteArray2<f64>,
) -> PyResult<()> {
    let (rows, points) = (rows.borrow_matrix()?, points.borrow_matrix()?);
    let metric = parse_metric(metric)?;
    let out = borrow_slice_mut(&mut out)?;
    engine
        .run_job(py, rows.d, |core| core::write_pairwise_distances(core, rows, points, metric, out))
}

/// The index of the nearest of `points` to each of `rows` under `metric`, and its distance.
#[pyfunction]
pub fn find_nearest_points<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: RowsArgument,
    points: RowsArgument,
    metric: &str,
) -> PyResult<(LabelArray<'py>, Float64Array<'py>)> {
    let (rows, points) = (rows.borrow_matrix()?, points.borrow_matrix()?);
    let metric = parse_metric(metric)?;
    let (labels, distances) =
        engine.run_job(py, rows.d, |core| core::find_nearest_points(core, rows, points, metric))?;
    Ok((convert_labels(py, labels), PyArray1::from_vec(py, distances)))
}

/// Raises `ValueError`, naming the position, unless `matrix` is a square matrix of distances.
#[pyfunction]
pub fn require_distance_matrix(
    py: Python<'_>,
    engine: &Engine,
    matrix: DenseArray,
    requires_symmetry: bool,
) -> PyResult<()> {
    let matrix = matrix.borrow_matrix()?;
    engine.run_job(py, 0, |core| core::require_distance_matrix(core, matrix, requires_symmetry))
}

/// Each row's silhouette. With the metric "precomputed", `rows` is a matrix of distances.
#[pyfunction]
pub fn compute_silhouettes<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: RowsArgument,
    labels: IndexArray,
    metric: &str,
) -> PyResult<Float64Array<'py>> {
    let (rows, labels) = (rows.borrow_matrix()?, borrow_indices(&labels)?);
    let metric = (metric != "precomputed").then(|| parse_metric(metric)).transpose()?;
    let silhouettes =
        engine.run_job(py, rows.d, |core| core::compute_silhouettes(core, rows, labels, metric))?;
    Ok(PyArray1::from_vec(py, silhouettes))
}

/// The within, between and total sums of squares of each cluster and column, flattened.
#[pyfunction]
pub fn decompose_variance<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: DenseArray,
    weights: WeightsArgument,
    labels: IndexArray,
    k: usize,
) -> PyResult<Float64Array<'py>> {
    let (data, labels) = (borrow_data(&rows, &weights)?, borrow_indices(&labels)?);
    let sums =
        engine.run_job(py, data.rows.d, |core| core::decompose_variance(core, data, labels, k))?;
    Ok(PyArray1::from_vec(py, sums.into_flattened()))
}
