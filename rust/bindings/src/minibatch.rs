//! Mini-batch k-means: the running sums that a model keeps, and the centers during a fit.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pykmeans_core::{self as core, Buffer, Data, OwnedRows, Precision, SavedCluster};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::PyType;

use crate::arguments::{IndexArray, WeightsArgument, borrow_data, borrow_indices};
use crate::arrays::{DenseArray, RowsArgument};
use crate::engine::Engine;
use crate::errors::convert_error;
use crate::results::{Float64Array, LabelArray, convert_centers, convert_label_buffer};

/// A Python integer, and its share of the lists that hold it.
const PYTHON_BYTES_PER_DIGIT: usize = 64;

/// The arguments of `RunningSums.__new__`. Saved models store them, so their order is fixed.
type PickleArguments = (usize, usize, bool, Vec<SavedCluster>);

/// The exact sum and weight of all rows that each cluster has received.
#[pyclass(frozen, module = "pykmeans._native")]
pub struct RunningSums(Mutex<core::RunningSums>);

impl RunningSums {
    /// Locks the mutex around the per-cluster sums, even if a panic has poisoned it.
    fn lock(&self) -> MutexGuard<'_, core::RunningSums> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Like `lock`, but detaches from Python while it waits. A job that holds the mutex attaches to
    /// check for signals, which a waiter would block by holding the GIL or delaying a collection.
    fn lock_attached(&self, py: Python<'_>) -> MutexGuard<'_, core::RunningSums> {
        self.0.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl RunningSums {
    /// Creates the sums of `k` clusters and `d` columns: zero, or restored from a pickle's `saved`.
    #[new]
    #[pyo3(signature = (k, d, is_float32, saved=Vec::new()))]
    fn new(k: usize, d: usize, is_float32: bool, saved: Vec<SavedCluster>) -> PyResult<Self> {
        let precision = if is_float32 { Precision::Single } else { Precision::Double };
        let mut sums = core::RunningSums::new(k, d, precision);
        sums.import_state(saved).map_err(convert_error)?;
        Ok(Self(Mutex::new(sums)))
    }

    /// Each cluster's weight, rounded to float64.
    fn get_weights(&self, py: Python<'_>) -> Vec<f64> {
        self.lock_attached(py).weights()
    }

    /// Returns an independent copy of the sums, for `copy.copy`.
    fn __copy__(&self, py: Python<'_>) -> PyResult<Self> {
        Ok(Self(Mutex::new(self.lock_attached(py).try_clone().map_err(convert_error)?)))
    }

    /// Returns the class and the constructor arguments from which `pickle` restores the sums.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, PickleArguments)> {
        let (d, precision, saved) = self.lock_attached(py).export_state().map_err(convert_error)?;
        // PyO3 panics if Python cannot allocate an object.
        let plane_count: usize = saved.iter().map(|(_, planes, _)| planes.len()).sum();
        core::require_memory(plane_count * d * PYTHON_BYTES_PER_DIGIT).map_err(convert_error)?;
        Ok((py.get_type::<Self>(), (saved.len(), d, precision == Precision::Single, saved)))
    }
}

/// Adds each row to the sum of its nearest center. With `reset_labels`, those clusters are reset
/// and take the rows instead. Returns the new centers, and the rows' inertia against the old ones.
#[pyfunction]
pub fn accumulate_batch<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: RowsArgument,
    weights: WeightsArgument,
    centers: DenseArray,
    sums: &RunningSums,
    reset_labels: Option<IndexArray>,
) -> PyResult<(Float64Array<'py>, f64)> {
    let data = borrow_data(&rows, &weights)?;
    let mut centers = centers.to_centers()?;
    let reset_labels = reset_labels.as_ref().map(borrow_indices).transpose()?;
    let inertia = engine.run_job(py, data.rows.d, |core| {
        let labels = match reset_labels {
            Some(labels) => Buffer::from_slice(labels)?,
            None => core::predict_labels(core, data.rows, &centers)?,
        };
        let inertia = core::compute_inertia(core, data, &centers, &labels)?;
        let mut sums = sums.lock();
        for &cluster in reset_labels.unwrap_or_default() {
            sums.reset_cluster(cluster as usize);
        }
        sums.add_and_write_means(core, data, &labels, &mut centers)?;
        Ok(inertia)
    })?;
    Ok((convert_centers(py, &centers)?, inertia))
}

/// Returns the result of `job` on all the rows or, with `row_indices`, on those rows only, which
/// must be sparse and unweighted. The other rows are not read.
fn run_on_batch<T: Send>(
    py: Python<'_>,
    engine: &Engine,
    rows: &RowsArgument,
    row_indices: &Option<IndexArray>,
    weights: &WeightsArgument,
    job: impl FnOnce(&core::Engine, Data) -> core::Result<T> + Send,
) -> PyResult<T> {
    match (rows, row_indices.as_ref().map(borrow_indices).transpose()?, weights) {
        (_, None, _) => {
            let data = borrow_data(rows, weights)?;
            engine.run_job(py, data.rows.d, |core| job(core, data))
        }
        (RowsArgument::Sparse(arrays), Some(row_indices @ [_, ..]), None) => {
            let sparse = arrays.borrow_unvalidated()?;
            engine.run_job(py, sparse.column_count, |core| {
                job(core, OwnedRows::gather_sparse(&sparse, row_indices)?.as_data())
            })
        }
        _ => Err(PyValueError::new_err(
            "row_indices must be nonempty, and the rows sparse and unweighted",
        )),
    }
}

/// The centers of a mini-batch fit between its steps. It updates `sums` in place.
#[pyclass(module = "pykmeans._native")]
pub struct MiniBatchUpdater {
    updater: core::MiniBatchUpdater,
    sums: Py<RunningSums>,
}

#[pymethods]
impl MiniBatchUpdater {
    /// Starts a mini-batch fit from a copy of `centers`. Each step updates `sums` in place.
    #[new]
    fn new(centers: DenseArray, sums: Py<RunningSums>) -> PyResult<Self> {
        Ok(Self { updater: core::MiniBatchUpdater::new(centers.to_centers()?), sums })
    }

    /// A copy of the current centers, as one flat row-major array.
    fn get_centers<'py>(&self, py: Python<'py>) -> PyResult<Float64Array<'py>> {
        convert_centers(py, &self.updater.centers)
    }

    /// Adds each row of a batch to its nearest cluster, and updates the centers. Returns the
    /// batch's inertia against the old centers.
    fn run_step(
        &mut self,
        py: Python<'_>,
        engine: &Engine,
        rows: RowsArgument,
        row_indices: Option<IndexArray>,
        weights: WeightsArgument,
    ) -> PyResult<f64> {
        let (updater, sums) = (&mut self.updater, self.sums.get());
        run_on_batch(py, engine, &rows, &row_indices, &weights, |core, data| {
            updater.run_step(core, data, &mut sums.lock())
        })
    }

    /// Returns the index of each row's nearest center, and the batch's inertia. No center moves.
    fn evaluate_batch<'py>(
        &mut self,
        py: Python<'py>,
        engine: &Engine,
        rows: RowsArgument,
        weights: WeightsArgument,
    ) -> PyResult<(LabelArray<'py>, f64)> {
        let (labels, inertia) = run_on_batch(py, engine, &rows, &None, &weights, |core, data| {
            self.updater.evaluate_batch(core, data)
        })?;
        Ok((convert_label_buffer(py, labels)?, inertia))
    }

    /// The `low_weight_clusters` whose weight times squared distance to the nearest other center is
    /// below `max_cost`.
    fn find_reassignable_clusters(
        &mut self,
        py: Python<'_>,
        engine: &Engine,
        low_weight_clusters: Vec<u32>,
        weights: Vec<f64>,
        max_cost: f64,
    ) -> PyResult<Vec<u32>> {
        let column_count = self.updater.centers.d;
        engine.run_job(py, column_count, |core| {
            self.updater.find_reassignable_clusters(core, &low_weight_clusters, &weights, max_cost)
        })
    }

    /// Resets clusters, each to the weighted mean of one row and that row's nearest high-weight
    /// center. `plan` holds the low-weight clusters, those of them to reset, and the two weights.
    fn reassign_clusters(
        &mut self,
        py: Python<'_>,
        engine: &Engine,
        rows: RowsArgument,
        row_indices: Option<IndexArray>,
        plan: (Vec<u32>, Vec<u32>, [f64; 2]),
    ) -> PyResult<()> {
        let (updater, sums) = (&mut self.updater, self.sums.get());
        let (low_weight_clusters, reassigned_clusters, weights) = plan;
        run_on_batch(py, engine, &rows, &row_indices, &None, |core, data| {
            let clusters = (&low_weight_clusters[..], &reassigned_clusters[..]);
            updater.reassign_clusters(core, data, clusters, weights, &mut sums.lock())
        })
    }
}
