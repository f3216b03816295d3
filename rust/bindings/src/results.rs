//! Converts the core's results to NumPy arrays, always in ordinary memory.

use numpy::PyArray1;
use pykmeans_core::{Buffer, Centers, Clustering, StopReason};
use pyo3::prelude::*;

use crate::errors::convert_error;

pub type Float64Array<'py> = Bound<'py, PyArray1<f64>>;
pub type LabelArray<'py> = Bound<'py, PyArray1<i32>>;
/// The centers, labels and inertia, the iteration count, whether the fit converged, and the number
/// of empty clusters.
pub type FitResult<'py> = (Float64Array<'py>, LabelArray<'py>, f64, usize, bool, usize);

/// Moves `labels` into a NumPy int32 array, without a copy.
pub fn convert_labels(py: Python<'_>, labels: Vec<u32>) -> LabelArray<'_> {
    PyArray1::from_vec(py, bytemuck::cast_vec(labels))
}

/// Converts `labels` to a NumPy int32 array in ordinary memory, even if a scratch file holds them.
pub fn convert_label_buffer(py: Python<'_>, labels: Buffer<u32>) -> PyResult<LabelArray<'_>> {
    Ok(convert_labels(py, labels.into_vec().map_err(convert_error)?))
}

/// Copies the coordinates of `centers` into one flat, row-major NumPy array.
pub fn convert_centers<'py>(py: Python<'py>, centers: &Centers) -> PyResult<Float64Array<'py>> {
    Ok(PyArray1::from_vec(py, centers.to_vec().map_err(convert_error)?))
}

/// Converts `clustering` to the tuple that Python receives: (centers, labels, inertia, iteration
/// count, whether it converged, empty cluster count).
pub fn convert_clustering(py: Python<'_>, clustering: Clustering) -> PyResult<FitResult<'_>> {
    let centers = convert_centers(py, &clustering.centers)?;
    let inertia = clustering.inertia();
    let has_converged = clustering.stop_reason != StopReason::MaxIter;
    let labels = convert_label_buffer(py, clustering.labels)?;
    Ok((centers, labels, inertia, clustering.n_iter, has_converged, clustering.empty_cluster_count))
}
