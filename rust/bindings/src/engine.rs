//! Runs one job of the core on behalf of Python.

use std::collections::HashMap;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};

use pykmeans_core::{
    self as core, Isa, Observer, Overrides, QuantizationWidth, StopReason, Strategy,
};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::arguments::parse_choice;
use crate::errors::{PythonErrorSlot, convert_error};
use crate::float_mode::run_in_default_float_mode;
use crate::monitor::{create_memory_monitor, create_signal_monitor};
use crate::panics::catch_panic;
use crate::thread_pool::{JobEvent, run_in_pool};

/// The settings of one native call, and afterwards its counters.
#[pyclass(frozen, module = "pykmeans._native")]
pub struct Engine {
    /// Boxed, because its counters need 64-byte alignment.
    core: Box<core::Engine>,
    /// `None` runs the job on the calling thread.
    thread_count: Option<usize>,
    python_error: PythonErrorSlot,
    /// Set once a job runs on a pool.
    event_sender: OnceLock<Sender<JobEvent>>,
}

impl Engine {
    /// Releases the GIL, runs `job` on the calling thread or a thread pool, and returns its result.
    /// Its tasks may allocate buffers as long as a row of `column_count` columns. An exception from
    /// `call_python` takes precedence over the result.
    pub fn run_job<T: Send>(
        &self,
        py: Python<'_>,
        column_count: usize,
        job: impl FnOnce(&core::Engine) -> core::Result<T> + Send,
    ) -> PyResult<T> {
        let _reservation =
            core::reserve_workspace(self.thread_count, column_count).map_err(convert_error)?;
        let job = || job(&self.core);
        // New threads inherit the floating-point mode, so a pool must start inside this call.
        let result = run_in_default_float_mode(|| match self.thread_count {
            Some(thread_count) => {
                let (sender, receiver) = channel();
                self.event_sender
                    .set(sender.clone())
                    .map_err(|_| PyRuntimeError::new_err("An Engine runs only one job."))?;
                run_in_pool(py, &self.core, thread_count, (sender, receiver), job)
            }
            None => py.detach(|| catch_panic(job)),
        });
        self.python_error.take().map_or_else(|| result?.map_err(convert_error), Err)
    }

    /// Runs `call` on the Python callable `function` from inside a job, on the thread that started
    /// the job, and returns its result. An exception ends the job, and `run_job` raises it.
    pub fn call_python<T: Send + 'static>(
        &self,
        function: &Arc<Py<PyAny>>,
        call: impl FnOnce(&Bound<PyAny>) -> PyResult<T> + Send + 'static,
    ) -> core::Result<T> {
        let function = Arc::clone(function);
        // The callable may change the floating-point mode, for example by an import.
        let callback = move |py: Python<'_>| run_in_default_float_mode(|| call(function.bind(py)));
        let result = match self.event_sender.get() {
            None => Python::try_attach(callback),
            Some(event_sender) => {
                let (sender, receiver) = channel();
                let event = JobEvent::Callback(Box::new(move |py| drop(sender.send(callback(py)))));
                event_sender.send(event).ok().and_then(|()| receiver.recv().ok())
            }
        };
        let result = result.ok_or(core::Error::Interrupted)?;
        self.python_error.capture(result).inspect_err(|_| self.core.interrupt())
    }

    /// Runs `job` without the GIL, as `run_job` does, and passes it a function that reports each
    /// iteration's number, inertia and stop reason to the Python callable `observer`.
    pub fn run_observed_job<T: Send>(
        &self,
        py: Python<'_>,
        column_count: usize,
        observer: Option<Py<PyAny>>,
        job: impl FnOnce(&core::Engine, Option<Observer>) -> core::Result<T> + Send,
    ) -> PyResult<T> {
        let observer = observer.map(Arc::new);
        let report_iteration = observer.as_ref().map(|observer| {
            |iteration: usize, inertia: f64, stop_reason: Option<StopReason>| {
                let stop_reason = stop_reason.map(|reason| match reason {
                    StopReason::FixedPoint => "fixed point",
                    StopReason::Tolerance => "tolerance",
                    StopReason::MaxIter => "max_iter",
                });
                self.call_python(observer, move |observer| {
                    observer.call1((iteration, inertia, stop_reason)).map(drop)
                })
            }
        });
        let observer = report_iteration.as_ref().map(|function| function as Observer);
        self.run_job(py, column_count, |core| job(core, observer))
    }
}

#[pymethods]
impl Engine {
    #[new]
    #[pyo3(signature = (
        thread_count, isa=None, strategy=None, quantization_width=None, small_blocks=false,
        budget_per_row=None,
    ))]
    /// Creates the engine for one job on `thread_count` threads, or on the calling thread if it is
    /// `None`. The other arguments force a code path, for tests and measurements, and change no
    /// result.
    fn new(
        thread_count: Option<usize>,
        isa: Option<&str>,
        strategy: Option<&str>,
        quantization_width: Option<&str>,
        small_blocks: bool,
        budget_per_row: Option<usize>,
    ) -> PyResult<Self> {
        let isas: Vec<_> =
            Isa::detect_available().into_iter().map(|isa| (isa.name(), isa)).collect();
        let strategies = [
            ("brute_force", Strategy::BruteForce),
            ("kdtree", Strategy::KdTree),
            ("elkan", Strategy::Elkan),
            ("hamerly", Strategy::Hamerly),
            ("yinyang", Strategy::Yinyang),
        ];
        let widths = [("int8", QuantizationWidth::Int8), ("int16", QuantizationWidth::Int16)];
        let isa = parse_choice("isa", isa.unwrap_or(isas[0].0), &isas)?;
        let strategy =
            strategy.map(|name| parse_choice("strategy", name, &strategies)).transpose()?;
        let quantization_width = quantization_width
            .map(|name| parse_choice("quantization_width", name, &widths))
            .transpose()?;
        let overrides = Overrides { strategy, quantization_width, small_blocks, budget_per_row };

        let mut core = Box::new(core::Engine::new(isa, overrides));
        let python_error = PythonErrorSlot::default();
        core::reset_memory_estimate();
        if thread_count.is_none() {
            core.set_monitor(create_signal_monitor(python_error.clone()));
        } else if core::has_resource_limit() {
            core.set_monitor(create_memory_monitor());
        }
        Ok(Self { core, thread_count, python_error, event_sender: OnceLock::new() })
    }

    /// Makes the running job fail at its next interrupt check. Any thread may call this.
    fn interrupt(&self) {
        self.core.interrupt();
    }

    /// A dict of the job's distance evaluation counts by stage (filter, float64, exact), and its
    /// nanoseconds in parallel regions.
    fn get_counters(&self) -> HashMap<&'static str, u64> {
        let counters = &self.core.counters;
        HashMap::from([
            ("filtered", counters.filtered_pairs.get()),
            ("float64", counters.float64_distances.get()),
            ("exact", counters.exact_distances.get()),
            ("parallel_nanoseconds", counters.parallel_nanoseconds.get()),
        ])
    }
}
