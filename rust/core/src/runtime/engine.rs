//! `Engine`, the context of a job: its instruction set, threads, interrupt flag and counters.

use std::cell::Cell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::runtime::memory_budget::compute_optional_bytes;
use crate::runtime::ranges::split_range;
use crate::runtime::simd::Isa;

/// The approximate memory per row that every fit needs for seeding, labels and two bounds.
const REQUIRED_BYTES_PER_ROW: usize = 32;

thread_local!(static IS_SEQUENTIAL: Cell<bool> = const { Cell::new(false) });

/// An algorithm for the assignment step. All strategies give the same labels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strategy {
    /// Computes every distance in float64, without pruning. The others are tested against it.
    BruteForce,
    KdTree,
    Elkan,
    Hamerly,
    Yinyang,
}

/// The integer type to which the filter quantizes rows and centers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QuantizationWidth {
    Int8,
    Int16,
}

/// Overrides of the automatic tuning choices, none of which can change a result. Tests set them to
/// cover every code path.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    pub strategy: Option<Strategy>,
    pub quantization_width: Option<QuantizationWidth>,
    /// Shrinks every block, task and budget, so that small inputs cross all their boundaries.
    pub small_blocks: bool,
    /// The maximum bytes per row for optional structures: cached quantized rows, bounds beyond the
    /// first two, and a k-d forest.
    pub budget_per_row: Option<usize>,
}

/// The work that a job has done, by stage.
#[derive(Debug, Default)]
pub struct Counters {
    /// (Row, center) pairs evaluated by the integer filter.
    pub filtered_pairs: Counter,
    /// Distances evaluated in float64.
    pub float64_distances: Counter,
    /// Distances evaluated exactly.
    pub exact_distances: Counter,
    /// Wall time spent in regions split into several tasks; the rest of a call is serial.
    pub parallel_nanoseconds: Counter,
}

/// An atomic counter on a cache line of its own, which avoids false sharing.
#[derive(Debug, Default)]
#[repr(align(64))]
pub struct Counter(AtomicU64);

impl Counter {
    /// Increases the counter by `count`, atomically.
    pub(crate) fn add(&self, count: usize) {
        if count > 0 {
            self.0.fetch_add(count as u64, Relaxed);
        }
    }

    /// The total that all threads have added so far.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A check that the caller runs during a job, from any of its threads. An error ends the job.
pub type Monitor = Box<dyn Fn() -> Result<()> + Send + Sync>;

/// The context of one job. Inside a rayon pool it runs tasks on that pool; elsewhere it runs them
/// on the calling thread.
pub struct Engine {
    pub(crate) isa: Isa,
    pub(crate) overrides: Overrides,
    is_interrupted: AtomicBool,
    is_in_parallel_region: AtomicBool,
    monitor: Option<Monitor>,
    pub counters: Counters,
}

impl Engine {
    /// The context for one job on the instruction set `isa`, with zero counters and no monitor.
    pub fn new(isa: Isa, overrides: Overrides) -> Self {
        Self {
            isa,
            overrides,
            is_interrupted: AtomicBool::new(false),
            is_in_parallel_region: AtomicBool::new(false),
            monitor: None,
            counters: Counters::default(),
        }
    }

    /// Sets the callback that every `check_interrupt` runs. An error from `monitor` ends the job.
    pub fn set_monitor(&mut self, monitor: Monitor) {
        self.monitor = Some(monitor);
    }

    /// Makes the running job return `Error::Interrupted` at its next `check_interrupt`.
    pub fn interrupt(&self) {
        self.is_interrupted.store(true, Relaxed);
    }

    /// Fails if the job was interrupted, or if the monitor fails.
    pub fn check_interrupt(&self) -> Result<()> {
        if let Some(monitor) = &self.monitor {
            monitor()?;
        }
        if self.is_interrupted.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// The number of threads in the current rayon pool. It is 1 outside a pool, and inside
    /// `run_on_this_thread`.
    pub(crate) fn thread_count(&self) -> usize {
        let pool_thread = rayon::current_thread_index().filter(|_| !IS_SEQUENTIAL.get());
        pool_thread.map_or(1, |_| rayon::current_num_threads())
    }

    /// Calls `run` without parallel tasks, which only cost time if the other threads are busy.
    pub(crate) fn run_on_this_thread<R>(&self, run: impl FnOnce() -> R) -> R {
        let previous = IS_SEQUENTIAL.replace(true);
        // A pool outlives a job that panics.
        let result = catch_unwind(AssertUnwindSafe(run));
        IS_SEQUENTIAL.set(previous);
        result.unwrap_or_else(|payload| resume_unwind(payload))
    }

    /// Returns `default_size`, or `small_size` if `Overrides::small_blocks` is set.
    pub(crate) fn select_size<T>(&self, default_size: T, small_size: T) -> T {
        if self.overrides.small_blocks { small_size } else { default_size }
    }

    /// Returns how many of `requested_bytes` an optional structure over `row_count` rows may
    /// allocate. `held_bytes` is what other optional structures already hold for those rows.
    pub(crate) fn compute_memory_budget(
        &self,
        row_count: usize,
        requested_bytes: usize,
        held_bytes: usize,
    ) -> usize {
        let budget_per_row = self.overrides.budget_per_row.unwrap_or(usize::MAX);
        let allowed_bytes = requested_bytes
            .min(budget_per_row.saturating_mul(row_count).saturating_sub(held_bytes));
        let required_bytes = REQUIRED_BYTES_PER_ROW * row_count;
        compute_optional_bytes(allowed_bytes + required_bytes).saturating_sub(required_bytes)
    }

    /// Returns the number of items per task, for `item_count` items of about `cycles_per_item` CPU
    /// cycles each: few enough to balance the threads, and enough to amortize scheduling.
    pub(crate) fn compute_task_size(&self, item_count: usize, cycles_per_item: usize) -> usize {
        let balanced_size =
            item_count.div_ceil(if self.thread_count() == 1 { 1 } else { 8 * self.thread_count() });
        let cycles_per_item = cycles_per_item.max(1);
        self.select_size(
            balanced_size
                .max(20_000 / cycles_per_item)
                .min(20_000_000 / cycles_per_item)
                .clamp(1, 1 << 15),
            7,
        )
    }

    /// Calls `run_task` on each of `tasks`, in parallel if there are threads, and returns the
    /// results in task order. Checks for an interrupt before each task.
    pub(crate) fn map_tasks<T: Send, R: Send>(
        &self,
        tasks: impl IntoIterator<Item = T>,
        run_task: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let tasks: Vec<T> = tasks.into_iter().collect();
        let is_outermost = tasks.len() > 1 && !self.is_in_parallel_region.swap(true, Relaxed);
        let start_time = is_outermost.then(Instant::now);
        let run_task = |task| self.check_interrupt().and_then(|()| run_task(task));
        let run_task: &(dyn Fn(T) -> Result<R> + Sync) = &run_task;
        let results = if tasks.len() > 1 && self.thread_count() > 1 {
            tasks.into_par_iter().with_max_len(1).map(run_task).collect()
        } else {
            tasks.into_iter().map(run_task).collect()
        };
        if let Some(start_time) = start_time {
            self.counters.parallel_nanoseconds.add(start_time.elapsed().as_nanos() as usize);
            self.is_in_parallel_region.store(false, Relaxed);
        }
        results
    }

    /// Calls `run_task` in parallel on consecutive ranges that cover `0..item_count`, and returns
    /// the results in order. `cycles_per_item` determines the length of a range.
    pub(crate) fn map_ranges<R: Send>(
        &self,
        item_count: usize,
        cycles_per_item: usize,
        run_task: impl Fn(Range<usize>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.map_tasks(
            split_range(0..item_count, self.compute_task_size(item_count, cycles_per_item)),
            run_task,
        )
    }

    /// Calls `run_task(first_index, chunk)` in parallel on consecutive chunks of `items`, and
    /// returns the results in order. `cycles_per_item` determines the length of a chunk.
    pub(crate) fn map_chunks<T: Send, R: Send>(
        &self,
        items: &mut [T],
        cycles_per_item: usize,
        run_task: impl Fn(usize, &mut [T]) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let task_size = self.compute_task_size(items.len(), cycles_per_item);
        self.map_tasks(items.chunks_mut(task_size).enumerate(), |(task_index, chunk)| {
            run_task(task_index * task_size, chunk)
        })
    }
}
