//! The solvers that prove their answer.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1, PyReadwriteArray2};
use pykmeans_core::{self as core, SearchBudget};
use pyo3::prelude::*;

use crate::arguments::{WeightsArgument, borrow_data};
use crate::arrays::{DenseArray, MatrixArgument, borrow_slice, borrow_slice_mut};
use crate::engine::Engine;
use crate::errors::convert_error;
use crate::panics::catch_panic;
use crate::results::{LabelArray, convert_labels};

/// The end index of each class in the optimal partition of one sorted `column` into `k` classes.
#[pyfunction]
pub fn solve_1d_partition(
    py: Python<'_>,
    engine: &Engine,
    column: DenseArray,
    weights: WeightsArgument,
    k: usize,
) -> PyResult<Vec<usize>> {
    let data = borrow_data(&column, &weights)?;
    engine.run_job(py, 1, |core| core::solve_1d_partition(core, data, k))
}

/// Searches for the partition into `k` clusters with the minimum inertia. Returns its labels, or
/// `None` if `max_work` or the timeout is reached first, and a lower bound on the inertia.
#[pyfunction]
pub fn run_branch_and_bound<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: DenseArray,
    weights: WeightsArgument,
    k: usize,
    max_work: u64,
    timeout_seconds: f64,
) -> PyResult<(Option<LabelArray<'py>>, f64)> {
    let data = borrow_data(&rows, &weights)?;
    let budget = SearchBudget { max_work, timeout_seconds };
    let result = engine
        .run_job(py, data.rows.d, |core| core::run_branch_and_bound(core, data, k, budget))?;
    Ok((result.labels.map(|labels| convert_labels(py, labels)), result.lower_bound))
}

/// Returns the row indices `order`, permuted so that each half, recursively to `depth`, resembles
/// the whole in its `labels` and `residuals` (weight × (row − center)).
#[pyfunction]
pub fn stratify_rows<'py>(
    py: Python<'py>,
    engine: &Engine,
    residuals: DenseArray,
    labels: PyReadonlyArray1<u32>,
    order: PyReadonlyArray1<u32>,
    depth: usize,
) -> PyResult<Bound<'py, PyArray1<u32>>> {
    let residuals = residuals.borrow_matrix()?;
    let (labels, order) = (borrow_slice(&labels)?, borrow_slice(&order)?);
    let order = engine.run_job(py, residuals.d, |core| {
        core::stratify_rows(core, residuals, labels, core::allocate_copy(order)?, depth)
    })?;
    Ok(PyArray1::from_vec(py, order))
}

/// Returns up to `max_count` inequalities (cuts) that `solution`, a matrix of the semidefinite
/// relaxation, violates most. The array is flat, with three row indices per cut.
#[pyfunction]
pub fn separate_cuts<'py>(
    py: Python<'py>,
    engine: &Engine,
    solution: PyReadonlyArray2<f64>,
    weight_roots: PyReadonlyArray1<f64>,
    min_violation: f64,
    max_count: usize,
) -> PyResult<Bound<'py, PyArray1<u32>>> {
    let (solution, weight_roots) = (borrow_slice(&solution)?, borrow_slice(&weight_roots)?);
    let cuts = engine.run_job(py, weight_roots.len(), |core| {
        core::separate_cuts(core, solution, weight_roots, min_violation, max_count)
    })?;
    Ok(PyArray1::from_vec(py, cuts.into_flattened()))
}

/// The symmetric matrices that have no negative entry and satisfy a set of cuts.
#[pyclass(frozen, module = "pykmeans._native")]
pub struct Polyhedron(core::Polyhedron);

#[pymethods]
impl Polyhedron {
    /// Creates the set of nonnegative symmetric matrices that satisfy the inequalities `cuts`, each
    /// three row indices. `weight_roots` holds the square root of each row's weight.
    #[new]
    fn new(weight_roots: PyReadonlyArray1<f64>, cuts: PyReadonlyArray2<u32>) -> PyResult<Self> {
        let (cuts, _) = borrow_slice(&cuts)?.as_chunks();
        core::Polyhedron::new(borrow_slice(&weight_roots)?, cuts).map(Self).map_err(convert_error)
    }

    /// Adds the coefficients of each inequality (cut), times its Lagrange multiplier, to the upper
    /// triangle of `matrix`.
    fn add_cuts(
        &self,
        mut matrix: PyReadwriteArray2<f64>,
        multipliers: PyReadonlyArray1<f64>,
    ) -> PyResult<()> {
        self.0
            .add_cuts(borrow_slice_mut(&mut matrix)?, borrow_slice(&multipliers)?)
            .map_err(convert_error)
    }

    /// Runs one operator splitting step of the semidefinite solver, without the GIL: projects onto
    /// the polyhedron, and updates the iterate `state` and the cuts' `multipliers` in place.
    #[expect(clippy::too_many_arguments)]
    fn run_projection_step(
        &self,
        py: Python<'_>,
        spectral: PyReadonlyArray2<f64>,
        costs: PyReadonlyArray2<f64>,
        mut state: PyReadwriteArray2<f64>,
        mut workspace: PyReadwriteArray2<f64>,
        mut multipliers: PyReadwriteArray1<f64>,
        sweep_count: usize,
        step_size: f64,
    ) -> PyResult<()> {
        let inputs = [borrow_slice(&spectral)?, borrow_slice(&costs)?];
        let outputs = [
            borrow_slice_mut(&mut state)?,
            borrow_slice_mut(&mut workspace)?,
            borrow_slice_mut(&mut multipliers)?,
        ];
        let run_step = || self.0.run_projection_step(inputs, outputs, sweep_count, step_size);
        py.detach(|| catch_panic(run_step))?.map_err(convert_error)
    }
}
