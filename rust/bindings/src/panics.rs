//! Turns a panic into a `RuntimeError`. No input is known to cause one, except an array that
//! changes after it was validated.

use std::panic::{AssertUnwindSafe, catch_unwind, set_hook};
use std::sync::Mutex;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// The location and message of the last panic. Only `try_lock` is used on it, because a fork may
/// have left it locked.
static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

/// Records panics instead of printing them. Other extensions link their own `std`, so they keep
/// their hooks.
pub fn install_panic_hook() {
    set_hook(Box::new(|panic| {
        if let Ok(mut last_panic) = LAST_PANIC.try_lock() {
            *last_panic = panic.to_string().replace("panicked at ", "").replace('\n', " ");
        }
    }));
}

/// Runs `job` and returns its result, or a `RuntimeError` with the panic message if it panics.
pub fn catch_panic<T>(job: impl FnOnce() -> T) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(job)).map_err(|_| {
        let cause = LAST_PANIC.try_lock().map(|last_panic| last_panic.clone()).unwrap_or_default();
        PyRuntimeError::new_err(format!(
            "An internal check failed ({cause}). If another thread or process wrote to an input \
             during this call, pass a copy. Otherwise this is a bug in pykmeans."
        ))
    })
}
