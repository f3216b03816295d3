//! Runs a job on a thread pool of its own, while the calling thread runs all Python code.

use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pykmeans_core::Engine;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::monitor::SIGNAL_POLL_INTERVAL;
use crate::panics::catch_panic;

/// How many pools are kept for later jobs. The least recently used one is evicted.
const MAX_IDLE_POOLS: usize = 4;

/// A pool that runs one job at a time. In a shared pool a job would queue behind earlier ones,
/// where it could not be interrupted, and would deadlock if one of their callbacks started it.
struct CachedPool {
    pool: ThreadPool,
    process_id: u32,
    /// Threads inherit the affinity of the thread that spawned them.
    affinity: CpuAffinity,
}

cfg_select! {
    target_os = "linux" => {
        type CpuAffinity = Option<rustix::thread::CpuSet>;

        /// The set of CPUs on which the calling thread may run, or `None` if the query fails.
        fn read_cpu_affinity() -> CpuAffinity {
            rustix::thread::sched_getaffinity(None).ok()
        }
    }
    _ => {
        type CpuAffinity = Option<()>;

        /// Returns `None`: CPU affinity is read only on Linux.
        fn read_cpu_affinity() -> CpuAffinity {
            None
        }
    }
}

/// Locks and returns the process-wide list of idle thread pools. The lock is held only while
/// attached to Python, so a fork never happens under it.
fn lock_idle_pools(_attached: Python<'_>) -> MutexGuard<'static, Vec<CachedPool>> {
    static IDLE_POOLS: Mutex<Vec<CachedPool>> = Mutex::new(Vec::new());
    IDLE_POOLS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes an idle pool of `thread_count` threads with the caller's CPU affinity, or starts one.
fn acquire_pool(py: Python<'_>, thread_count: usize) -> PyResult<CachedPool> {
    let mut idle_pools = lock_idle_pools(py);
    let (process_id, affinity) = (std::process::id(), read_cpu_affinity());
    // A forked child has none of its parent's threads, and must not touch their locks.
    idle_pools.extract_if(.., |cached| cached.process_id != process_id).for_each(std::mem::forget);
    let is_match = |cached: &CachedPool| {
        cached.pool.current_num_threads() == thread_count && cached.affinity == affinity
    };
    if let Some(index) = idle_pools.iter().rposition(is_match) {
        return Ok(idle_pools.remove(index));
    }
    let builder =
        ThreadPoolBuilder::new().num_threads(thread_count).thread_name(|_| "pykmeans".into());
    let pool = builder.build().map_err(|error| {
        PyOSError::new_err(format!(
            "Could not start {thread_count} threads: {error}. Lower n_threads."
        ))
    })?;
    Ok(CachedPool { pool, process_id, affinity })
}

/// Caches the idle thread `pool` for a later job. A full cache evicts its least recently used pool.
fn release_pool(py: Python<'_>, pool: CachedPool) {
    let mut idle_pools = lock_idle_pools(py);
    if idle_pools.len() == MAX_IDLE_POOLS {
        idle_pools.remove(0);
    }
    idle_pools.push(pool);
}

/// What a job sends to the thread that started it.
pub enum JobEvent {
    /// Python code to run. A pool thread must never attach to Python itself: if a daemon thread's
    /// job does so while the interpreter shuts down, the process crashes.
    Callback(Box<dyn FnOnce(Python<'_>) + Send>),
    Finished,
}

/// Runs `job` on `thread_count` threads and returns its result. Meanwhile the calling thread runs
/// the callbacks from `channel` and Python's signal handlers, and otherwise releases the GIL. If a
/// signal handler raises an exception, this interrupts `engine`, waits for the job to end, and
/// returns the exception.
pub fn run_in_pool<T: Send>(
    py: Python<'_>,
    engine: &Engine,
    thread_count: usize,
    channel: (Sender<JobEvent>, Receiver<JobEvent>),
    job: impl FnOnce() -> T + Send,
) -> PyResult<T> {
    let cached = acquire_pool(py, thread_count)?;
    let (mut job_result, mut signal_result) = (None, Ok(()));
    cached.pool.in_place_scope(|scope| {
        let ((sender, mut receiver), job_result) = (channel, &mut job_result);
        scope.spawn(move |_| {
            *job_result = Some(catch_panic(job));
            sender.send(JobEvent::Finished).ok();
        });
        loop {
            let receiver = &mut receiver;
            match py.detach(move || receiver.recv_timeout(SIGNAL_POLL_INTERVAL)) {
                Ok(JobEvent::Finished) => break,
                Ok(JobEvent::Callback(callback)) => callback(py),
                Err(_) => {}
            }
            if signal_result.is_ok() {
                signal_result = py.check_signals().inspect_err(|_| engine.interrupt());
            }
        }
    });
    release_pool(py, cached);
    signal_result?;
    job_result.expect("the scope waits for the job")
}
