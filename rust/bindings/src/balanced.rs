//! k-means with size limits.

use numpy::PyReadonlyArray1;
use pykmeans_core::{self as core, Matrix, SizeLimits, StoppingCriteria};
use pyo3::prelude::*;

use crate::arguments::{InitArgument, WeightsArgument, borrow_data, convert_starts};
use crate::arrays::DenseArray;
use crate::engine::Engine;
use crate::errors::convert_error;
use crate::results::{FitResult, LabelArray, convert_clustering, convert_labels};

/// Each row's amount, the exponent of its unit, and each cluster's minimum and maximum load.
#[derive(FromPyObject)]
pub struct LimitsArgument<'py>(Option<PyReadonlyArray1<'py, f64>>, i32, Vec<i128>, Vec<i128>);

impl LimitsArgument<'_> {
    /// The limits for `rows`.
    fn to_limits(&self, rows: &Matrix) -> PyResult<SizeLimits<'_>> {
        let amounts = self.0.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
        SizeLimits::new(rows, amounts, self.1, self.2.clone(), self.3.clone())
            .map_err(convert_error)
    }
}

/// Runs Lloyd's algorithm within `limits` from each of `starts`, and returns the clustering with
/// the lowest inertia, its `lower_bound` and its `has_final_search`.
#[pyfunction]
#[expect(clippy::too_many_arguments)]
pub fn fit_balanced<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: DenseArray,
    weights: WeightsArgument,
    limits: LimitsArgument,
    is_spherical: bool,
    starts: Vec<InitArgument>,
    max_iter: Option<usize>,
    tol: f64,
    observer: Option<Py<PyAny>>,
) -> PyResult<(FitResult<'py>, f64, bool)> {
    let data = borrow_data(&rows, &weights)?;
    let limits = limits.to_limits(&data.rows)?;
    let starts = convert_starts(&starts)?;
    let run = engine.run_observed_job(py, data.rows.d, observer, |core, observer| {
        let stopping = StoppingCriteria::new(max_iter, tol)?;
        core::fit_balanced(core, data, starts, &limits, is_spherical, stopping, observer)
    })?;
    Ok((convert_clustering(py, run.clustering)?, run.lower_bound, run.has_final_search))
}

/// Returns labels for `centers` that keep `limits`.
#[pyfunction]
pub fn assign_within_limits<'py>(
    py: Python<'py>,
    engine: &Engine,
    rows: DenseArray,
    weights: WeightsArgument,
    limits: LimitsArgument,
    centers: DenseArray,
) -> PyResult<LabelArray<'py>> {
    let (data, centers) = (borrow_data(&rows, &weights)?, centers.to_centers()?);
    let limits = limits.to_limits(&data.rows)?;
    let labels = engine.run_job(py, data.rows.d, |core| {
        core::assign_within_limits(core, data, &centers, &limits)
    })?;
    Ok(convert_labels(py, labels))
}
