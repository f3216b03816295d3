//! Carries errors between the core and Python, in both directions.

use std::sync::{Arc, Mutex, PoisonError};

use pykmeans_core::Error;
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(_native, NotFiniteError, PyValueError);
pyo3::import_exception!(pykmeans.reference.balanced, LabelingNotFoundError);

/// Converts an error of the core to the matching Python exception, with the same message.
pub fn convert_error(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::NotFinite => NotFiniteError::new_err(message),
        Error::LabelingNotFound => LabelingNotFoundError::new_err(message),
        Error::InvalidInput(_) | Error::InputChanged | Error::WorkerLost => {
            PyValueError::new_err(message)
        }
        Error::OutOfMemory(_) | Error::MemoryLimitReached(_) => PyMemoryError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(message),
    }
}

/// Holds the first exception that Python code raised during a job, while the core unwinds.
#[derive(Clone, Default)]
pub struct PythonErrorSlot(Arc<Mutex<Option<PyErr>>>);

impl PythonErrorSlot {
    /// Stores the exception in `result` unless one is already stored, and returns
    /// `Error::Interrupted` instead. Passes an `Ok` through.
    pub fn capture<T>(&self, result: PyResult<T>) -> Result<T, Error> {
        result.map_err(|error| {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
            Error::Interrupted
        })
    }

    /// Removes and returns the stored Python exception, if any.
    pub fn take(&self) -> Option<PyErr> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
