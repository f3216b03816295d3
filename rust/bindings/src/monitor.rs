//! Checks that run while a job does, at the points where it can be interrupted.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use pykmeans_core::{Monitor, require_margin};
use pyo3::prelude::*;

use crate::errors::PythonErrorSlot;
use crate::float_mode::run_in_default_float_mode;

pub const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Short enough that threads which fill fresh memory cannot use up the margin in between.
const MEMORY_INTERVAL: Duration = Duration::from_micros(250);
/// Reading the clock on every call would slow down small fits.
const CALLS_PER_CLOCK_READING: u64 = 32;

/// Lets an action run at most once per interval.
struct RateLimiter {
    created: Instant,
    interval_nanoseconds: u64,
    next_nanoseconds: AtomicU64,
}

impl RateLimiter {
    /// Creates a limiter that allows one action per `interval`, the first after one `interval`.
    fn new(interval: Duration) -> Self {
        let interval_nanoseconds = interval.as_nanos() as u64;
        Self {
            created: Instant::now(),
            interval_nanoseconds,
            next_nanoseconds: interval_nanoseconds.into(),
        }
    }

    /// Returns whether the current time interval has elapsed, and if so starts the next one.
    fn try_acquire(&self) -> bool {
        let now = self.created.elapsed().as_nanos() as u64;
        let has_elapsed = now >= self.next_nanoseconds.load(Relaxed);
        if has_elapsed {
            self.next_nanoseconds.store(now + self.interval_nanoseconds, Relaxed);
        }
        has_elapsed
    }
}

/// Runs Python's signal handlers, and returns any exception that they raise. Does nothing while the
/// interpreter shuts down, when a daemon thread cannot attach.
fn check_signals() -> PyResult<()> {
    Python::try_attach(|py| run_in_default_float_mode(|| py.check_signals())).unwrap_or(Ok(()))
}

/// Returns a callback that periodically runs Python's signal handlers and stores their exception in
/// `python_error`. A job on the calling thread needs it, as no other thread watches for Ctrl-C.
pub fn create_signal_monitor(python_error: PythonErrorSlot) -> Monitor {
    let (limiter, call_count) = (RateLimiter::new(SIGNAL_POLL_INTERVAL), AtomicU64::new(0));
    Box::new(move || {
        // Only one thread calls this, so the increment needs no lock prefix.
        let count = call_count.load(Relaxed) + 1;
        call_count.store(count, Relaxed);
        if count.is_multiple_of(CALLS_PER_CLOCK_READING) && limiter.try_acquire() {
            python_error.capture(check_signals())?;
        }
        Ok(())
    })
}

/// Returns a callback that periodically checks the memory left under a resource limit. It ends the
/// job before its many small allocations can fail, which would abort the process.
pub fn create_memory_monitor() -> Monitor {
    let limiter = RateLimiter::new(MEMORY_INTERVAL);
    Box::new(move || if limiter.try_acquire() { require_margin() } else { Ok(()) })
}
