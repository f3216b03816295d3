//! Objectives other than the sum of squares.

use numpy::{PyArray1, PyReadonlyArray2, PyReadwriteArray2, PyUntypedArrayMethods};
use pykmeans_core::{
    self as core, Covariance, FuzzyObjective, Grid, MapJob, Mixture, Objective, StoppingCriteria,
    VariantJob,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::{
    IndexArray, InitArgument, WeightsArgument, borrow_data, borrow_indices, convert_starts,
    parse_choice,
};
use crate::arrays::{
    DenseArray, MatrixArgument, OutputArray, RowsArgument, borrow_slice, borrow_slice_mut,
    with_output_slice,
};
use crate::engine::Engine;
use crate::lapack::Lapack;
use crate::results::{FitResult, Float64Array, LabelArray, convert_clustering, convert_labels};

/// A variant's parameters, one row for each cluster.
type StateArray<'py> = PyReadonlyArray2<'py, f64>;
/// An objective's name and its hyperparameters.
type VariantSpec = (String, Vec<f64>);

/// Creates a Gaussian mixture objective from a covariance type's name and `[regularization]`.
fn build_mixture((name, parameters): &VariantSpec) -> PyResult<Mixture> {
    let covariances = [
        ("spherical", Covariance::Spherical),
        ("diag", Covariance::Diagonal),
        ("tied", Covariance::Tied),
        ("full", Covariance::Full),
    ];
    let covariance = parse_choice("covariance_type", name, &covariances)?;
    match parameters[..] {
        [regularization] => Ok(Mixture::new(covariance, regularization)),
        _ => {
            Err(PyValueError::new_err(format!("a mixture takes one parameter, not {parameters:?}")))
        }
    }
}

/// Creates the objective that `variant` names, with its hyperparameters: medians, modes, Minkowski,
/// flats, fuzzy, harmonic or a Gaussian mixture. The shape of `state` gives the cluster count.
fn build_objective(variant: &VariantSpec, state: &StateArray) -> PyResult<Box<dyn Objective>> {
    let (name, parameters) = variant;
    Ok(match (name.as_str(), &parameters[..]) {
        ("medians", []) => Box::new(core::build_medians_objective()),
        ("modes", &[numeric_column_count, gamma]) => {
            Box::new(core::build_modes_objective(numeric_column_count as usize, gamma))
        }
        ("minkowski", &[p, dispersion_offset]) => {
            Box::new(core::build_minkowski_objective(p, dispersion_offset))
        }
        ("flats", &[dimension]) => {
            Box::new(core::FlatsObjective::new(dimension as usize, Lapack::load(state.py())?))
        }
        ("fuzzy", &[m]) => Box::new(FuzzyObjective::c_means(m)),
        ("harmonic", &[p]) => Box::new(FuzzyObjective::harmonic(p, state.shape()[0])),
        _ => Box::new(build_mixture(variant)?),
    })
}

/// Runs `function` as a job on the weighted rows and on `state`, the flattened parameters of the k
/// clusters, and returns its result.
fn run_variant_job<T: Send>(
    engine: &Engine,
    rows: &DenseArray,
    weights: &WeightsArgument,
    state: &StateArray,
    function: impl FnOnce(&VariantJob, &[f64]) -> core::Result<T> + Send,
) -> PyResult<T> {
    let data = borrow_data(rows, weights)?;
    let (k, values) = (state.shape()[0], borrow_slice(state)?);
    engine.run_job(state.py(), data.rows.d, |engine| {
        function(&VariantJob { engine, data, k }, values)
    })
}

/// Fits the k-means `variant` from the cluster parameters `state`. Returns the final parameters,
/// their labels and cost, the cost before each iteration, the iteration count, and whether the run
/// converged.
#[pyfunction]
pub fn minimize_objective<'py>(
    engine: &Engine,
    rows: DenseArray,
    weights: WeightsArgument,
    variant: VariantSpec,
    state: StateArray<'py>,
    max_iter: usize,
    tol: f64,
) -> PyResult<(Float64Array<'py>, LabelArray<'py>, f64, Vec<f64>, usize, bool)> {
    let mut objective = build_objective(&variant, &state)?;
    let fit = run_variant_job(engine, &rows, &weights, &state, |job, state| {
        core::minimize_objective(job, &mut *objective, state, max_iter, tol)
    })?;
    let labels = convert_labels(state.py(), fit.evaluation.labels);
    let state = PyArray1::from_vec(state.py(), fit.state);
    Ok((state, labels, fit.evaluation.total_cost, fit.cost_history, fit.n_iter, fit.converged))
}

/// Each row's label and cost under the cluster parameters `state`, and the total cost.
#[pyfunction]
pub fn evaluate_objective<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: DenseArray,
    weights: WeightsArgument,
    variant: VariantSpec,
    state: StateArray,
) -> PyResult<(LabelArray<'py>, Float64Array<'py>, f64)> {
    let mut objective = build_objective(&variant, &state)?;
    let evaluation = run_variant_job(engine, &rows, &weights, &state, |job, state| {
        core::evaluate_objective(job, &mut *objective, state)
    })?;
    let row_costs = PyArray1::from_vec(py, evaluation.row_costs);
    Ok((convert_labels(py, evaluation.labels), row_costs, evaluation.total_cost))
}

/// Each row's label under the cluster parameters `state`.
#[pyfunction]
pub fn assign_by_objective<'py>(
    engine: &Engine,
    rows: DenseArray,
    variant: VariantSpec,
    state: StateArray<'py>,
) -> PyResult<LabelArray<'py>> {
    let mut objective = build_objective(&variant, &state)?;
    let labels = run_variant_job(engine, &rows, &None, &state, |job, state| {
        core::assign_by_objective(job, &mut *objective, state)
    })?;
    Ok(convert_labels(state.py(), labels))
}

/// Writes each row's distance to each cluster, or its membership in it, into `out`.
#[pyfunction]
pub fn compute_scores(
    engine: &Engine,
    rows: DenseArray,
    variant: VariantSpec,
    state: StateArray,
    mut out: PyReadwriteArray2<f64>,
) -> PyResult<()> {
    let mut objective = build_objective(&variant, &state)?;
    let out = borrow_slice_mut(&mut out)?;
    run_variant_job(engine, &rows, &None, &state, |job, state| {
        core::compute_scores(job, &mut *objective, state, out)
    })
}

/// Returns the Gaussian mixture parameters with each component estimated from the rows that have
/// its label. A component without rows keeps its parameters from `state`.
#[pyfunction]
pub fn estimate_mixture_from_labels<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: DenseArray,
    weights: WeightsArgument,
    variant: VariantSpec,
    state: StateArray,
    labels: IndexArray,
) -> PyResult<Float64Array<'py>> {
    let mixture = build_mixture(&variant)?;
    let labels = borrow_indices(&labels)?;
    let estimate = run_variant_job(engine, &rows, &weights, &state, |job, state| {
        mixture.estimate_from_labels(job, state, labels)
    })?;
    Ok(PyArray1::from_vec(py, estimate))
}

/// Runs spherical k-means on unit rows from each of `starts`, and returns the best result.
#[pyfunction]
#[expect(clippy::too_many_arguments)]
pub fn fit_spherical<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: RowsArgument,
    weights: WeightsArgument,
    k: usize,
    starts: Vec<InitArgument>,
    max_iter: Option<usize>,
    tol: f64,
    observer: Option<Py<PyAny>>,
) -> PyResult<FitResult<'py>> {
    let data = borrow_data(&rows, &weights)?;
    let starts = convert_starts(&starts)?;
    let clustering = engine.run_observed_job(py, data.rows.d, observer, |core, observer| {
        core::fit_spherical(core, data, k, starts, StoppingCriteria::new(max_iter, tol)?, observer)
    })?;
    convert_clustering(py, clustering)
}

/// The fields of Python's `MapJob`.
type MapArguments<'py> = (DenseArray<'py>, (usize, usize), Vec<f64>, f64, bool, usize, f64);

/// Trains a self-organizing map.
#[pyfunction]
pub fn fit_map<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: DenseArray,
    weights: WeightsArgument,
    job: MapArguments,
) -> PyResult<FitResult<'py>> {
    let (centers, (height, width), ref ordering_radii, final_radius, has_transfers, max_iter, tol) =
        job;
    let (data, centers) = (borrow_data(&rows, &weights)?, centers.to_centers()?);
    let clustering = engine.run_job(py, data.rows.d, |core| {
        let (grid, stopping) =
            (Grid { height, width }, StoppingCriteria::new(Some(max_iter), tol)?);
        let job = MapJob { grid, ordering_radii, final_radius, has_transfers, stopping };
        core::fit_map(core, data, centers, job)
    })?;
    convert_clustering(py, clustering)
}

/// Whether every row has unit length, up to rounding.
#[pyfunction]
pub fn has_unit_rows(py: Python<'_>, engine: &Engine, rows: DenseArray) -> PyResult<bool> {
    let rows = rows.borrow_matrix()?;
    engine.run_job(py, rows.d, |core| core::has_unit_rows(core, rows))
}

/// Writes the rows, scaled to unit length, into `out`. Returns the indices of the zero rows.
#[pyfunction]
pub fn normalize_rows(
    py: Python<'_>,
    engine: &Engine,
    rows: RowsArgument,
    mut out: OutputArray,
) -> PyResult<Vec<usize>> {
    let rows = rows.borrow_matrix()?;
    with_output_slice!(&mut out, |out| {
        engine.run_job(py, rows.d, |core| core::normalize_rows(core, rows, out))
    })
}

/// The `k` medoids of PAM's greedy start, `fixed_medoids` first, as row indices of `distances`.
#[pyfunction]
pub fn build_medoids(
    py: Python<'_>,
    engine: &Engine,
    distances: DenseArray,
    weights: WeightsArgument,
    k: usize,
    fixed_medoids: Vec<usize>,
) -> PyResult<Vec<usize>> {
    let data = borrow_data(&distances, &weights)?;
    engine.run_job(py, data.rows.d, |core| core::build_medoids(core, data, k, fixed_medoids))
}

/// Improves `medoids`, except the first `fixed_count`, by FasterPAM. Returns them, the number of
/// passes, and whether it converged.
#[pyfunction]
pub fn swap_medoids(
    py: Python<'_>,
    engine: &Engine,
    distances: DenseArray,
    weights: WeightsArgument,
    medoids: Vec<usize>,
    max_iter: usize,
    fixed_count: usize,
) -> PyResult<(Vec<usize>, usize, bool)> {
    let data = borrow_data(&distances, &weights)?;
    engine.run_job(py, data.rows.d, |core| {
        core::swap_medoids(core, data, medoids, max_iter, fixed_count)
    })
}
