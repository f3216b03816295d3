//! The fits that minimize the sum of squares.

use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pykmeans_core::{
    self as core, BisectionOptions, Perturbation, SplitInit, StoppingCriteria, SwapOptions,
    TransferAlgorithm,
};
use pyo3::prelude::*;

use crate::arguments::{
    InitArgument, WeightsArgument, borrow_data, borrow_draws, convert_starts, parse_choice,
};
use crate::arrays::{DenseArray, RowsArgument};
use crate::engine::Engine;
use crate::results::{FitResult, Float64Array, LabelArray, convert_clustering, convert_labels};

/// The algorithm called `name`, which is `None` for Lloyd's.
pub fn parse_algorithm(name: &str) -> PyResult<Option<TransferAlgorithm>> {
    let algorithms = [
        ("lloyd", None),
        ("elkan", None),
        ("macqueen", Some(TransferAlgorithm::MacQueen)),
        ("macqueen-warm-start", Some(TransferAlgorithm::MacQueenWarmStart)),
        ("hartigan-wong", Some(TransferAlgorithm::HartiganWong)),
        ("hartigan-wong-best", Some(TransferAlgorithm::HartiganWongBest)),
    ];
    parse_choice("algorithm", name, &algorithms)
}

/// Runs the k-means `algorithm` (Lloyd, MacQueen or Hartigan-Wong) from each of `starts`, and
/// returns the clustering with the lowest inertia.
#[pyfunction]
#[expect(clippy::too_many_arguments)]
pub fn fit_kmeans<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: RowsArgument,
    weights: WeightsArgument,
    k: usize,
    starts: Vec<InitArgument>,
    max_iter: Option<usize>,
    tol: f64,
    observer: Option<Py<PyAny>>,
    algorithm: &str,
) -> PyResult<FitResult<'py>> {
    let algorithm = parse_algorithm(algorithm)?;
    let data = borrow_data(&rows, &weights)?;
    let starts = convert_starts(&starts)?;
    let clustering = engine.run_observed_job(py, data.rows.d, observer, |core, observer| {
        let stopping = StoppingCriteria::new(max_iter, tol)?;
        core::fit_kmeans(core, data, k, starts, algorithm, stopping, observer)
    })?;
    convert_clustering(py, clustering)
}

/// Runs a random swap search for each (seeding, random key) in `chains`, and returns the clustering
/// with the lowest inertia.
#[pyfunction]
#[expect(clippy::too_many_arguments)]
pub fn run_random_swap<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: DenseArray,
    weights: WeightsArgument,
    k: usize,
    chains: Vec<(InitArgument, u64)>,
    perturbation: &str,
    trial_count: usize,
    max_passes: usize,
    timeout_seconds: f64,
) -> PyResult<FitResult<'py>> {
    let perturbations = [
        ("swap", Perturbation::Swap),
        ("vns", Perturbation::Vns),
        ("incremental", Perturbation::Incremental),
    ];
    let perturbation = parse_choice("perturbation", perturbation, &perturbations)?;
    let options = SwapOptions { perturbation, trial_count, max_passes, timeout_seconds };
    let data = borrow_data(&rows, &weights)?;
    let chains = chains.iter().map(|(start, key)| Ok((start.to_init()?, *key)));
    let chains = chains.collect::<PyResult<_>>()?;
    let clustering = engine
        .run_job(py, data.rows.d, |core| core::run_random_swap(core, data, k, chains, options))?;
    convert_clustering(py, clustering)
}

/// The indices of the rows that greedy k-means++ selects as seeds, given the random draws
/// `uniforms` and `trial_count` trials per seed.
#[pyfunction]
pub fn select_plusplus_rows(
    py: Python<'_>,
    engine: &Engine,
    rows: RowsArgument,
    weights: WeightsArgument,
    uniforms: PyReadonlyArray1<f64>,
    trial_count: usize,
) -> PyResult<Vec<usize>> {
    let data = borrow_data(&rows, &weights)?;
    let draws = borrow_draws(&uniforms, trial_count)?;
    engine.run_job(py, data.rows.d, |core| core::select_plusplus_rows(core, data, draws))
}

/// How each split starts: a seeding's name, or a function from row indices to two centers.
#[derive(FromPyObject)]
pub enum SplitInitArgument {
    Named(String),
    Custom(#[pyo3(from_py_with = share_object)] Arc<Py<PyAny>>),
}

/// Wraps a Python object in an `Arc`, so that threads can share it without the GIL.
#[expect(clippy::unnecessary_wraps, reason = "the signature that `from_py_with` requires")]
fn share_object(object: &Bound<PyAny>) -> PyResult<Arc<Py<PyAny>>> {
    Ok(Arc::new(object.clone().unbind()))
}

/// The node that each split divided, each node's center, size and inertia, and each row's leaf.
type BisectionResult<'py> = (Vec<usize>, Float64Array<'py>, Vec<usize>, Vec<f64>, LabelArray<'py>);

/// Runs bisecting k-means, which splits one cluster in two until there are `k`. Returns the tree of
/// splits, and each row's leaf.
#[pyfunction]
pub fn fit_bisecting<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: RowsArgument,
    weights: WeightsArgument,
    job: (usize, bool, SplitInitArgument, usize, Option<usize>, f64, u64),
) -> PyResult<BisectionResult<'py>> {
    let (k, splits_largest, init, n_init, max_iter, tol, key) = job;
    let data = borrow_data(&rows, &weights)?;
    let init = match &init {
        SplitInitArgument::Named(name) => SplitInit::Named(name),
        SplitInitArgument::Custom(function) => SplitInit::Custom(&move |row_indices: &[u32]| {
            let row_indices = core::allocate_copy(row_indices)?;
            engine.call_python(function, |function| {
                let centers = function.call1((convert_labels(function.py(), row_indices),))?;
                centers.extract::<DenseArray>()?.to_centers()
            })
        }),
    };
    let tree = engine.run_job(py, data.rows.d, |core| {
        let stopping = StoppingCriteria::new(max_iter, tol)?;
        core::fit_bisecting(
            core,
            data,
            BisectionOptions { k, splits_largest, init, n_init, stopping, key },
        )
    })?;
    let centers = PyArray1::from_vec(py, tree.centers);
    Ok((tree.parents, centers, tree.row_counts, tree.inertias, convert_labels(py, tree.row_leaves)))
}
