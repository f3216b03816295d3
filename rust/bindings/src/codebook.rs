//! The parts of codebook training.

use numpy::{PyArray1, PyReadonlyArray2};
use pykmeans_core::{self as core, BatchAlgorithm, BatchJob, NeighborJob, StoppingCriteria};
use pyo3::prelude::*;

use crate::algorithms::parse_algorithm;
use crate::arguments::{
    IndexArray, InitArgument, WeightsArgument, borrow_data, borrow_indices, convert_starts,
};
use crate::arrays::{DenseArray, borrow_slice};
use crate::engine::Engine;
use crate::results::{
    Float64Array, LabelArray, convert_centers, convert_label_buffer, convert_labels,
};

/// The fields of Python's `BatchJob`.
type BatchArguments<'py> = (
    Option<IndexArray<'py>>,
    PyReadonlyArray2<'py, u32>,
    Vec<Vec<InitArgument<'py>>>,
    Option<usize>,
    f64,
    String,
);

/// Fits each problem of `job`. Returns their centers, labels and inertias, concatenated.
#[pyfunction]
pub fn fit_batch<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: DenseArray,
    weights: WeightsArgument,
    job: BatchArguments,
) -> PyResult<(Float64Array<'py>, LabelArray<'py>, Float64Array<'py>)> {
    let (row_indices, sizes, starts, max_iter, tol, algorithm) = &job;
    let algorithm = match algorithm.as_str() {
        "spherical" => BatchAlgorithm::Spherical,
        "optimal" => BatchAlgorithm::Optimal,
        name => BatchAlgorithm::KMeans(parse_algorithm(name)?),
    };
    let data = borrow_data(&rows, &weights)?;
    let row_indices = row_indices.as_ref().map(borrow_indices).transpose()?;
    let sizes = borrow_slice(sizes)?.as_chunks().0;
    let starts = starts.iter().map(|starts| convert_starts(starts)).collect::<PyResult<_>>()?;
    let result = engine.run_job(py, data.rows.d, |core| {
        let stopping = StoppingCriteria::new(*max_iter, *tol)?;
        core::fit_batch(core, data, BatchJob { row_indices, sizes, starts, algorithm, stopping })
    })?;
    let centers = PyArray1::from_vec(py, result.centers);
    Ok((centers, convert_labels(py, result.labels), PyArray1::from_vec(py, result.inertias)))
}

/// Runs steps of Lloyd's algorithm among neighboring centers. Returns the centers and the labels.
#[pyfunction]
pub fn run_neighbor_steps<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: DenseArray,
    weights: WeightsArgument,
    job: (DenseArray, IndexArray, PyReadonlyArray2<i32>, usize, bool),
) -> PyResult<(Float64Array<'py>, LabelArray<'py>)> {
    let (centers, labels, neighbors, step_count, is_spherical) = job;
    let (data, mut centers) = (borrow_data(&rows, &weights)?, centers.to_centers()?);
    let neighbors = bytemuck::cast_slice(borrow_slice(&neighbors)?);
    let job = NeighborJob { labels: borrow_indices(&labels)?, neighbors, step_count, is_spherical };
    let labels = engine
        .run_job(py, data.rows.d, |core| core::run_neighbor_steps(core, data, &mut centers, job))?;
    Ok((convert_centers(py, &centers)?, convert_label_buffer(py, labels)?))
}
