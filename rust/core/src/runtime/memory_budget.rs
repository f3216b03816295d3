//! Decides whether an allocation fits in memory.
//!
//! Rust aborts the process when an ordinary `Vec` cannot grow. So every allocation that scales with
//! the input is checked here first, and must leave a margin for the small, unchecked allocations.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::runtime::system_memory::{
    has_resource_limit, read_available_memory, read_available_memory_with_swap,
    read_remaining_rlimit_bytes,
};

/// Smaller allocations are not checked; the margin covers them.
const MIN_CHECKED_BYTES: usize = 32 << 10;
/// Without a resource limit a job assumes this much memory, so small jobs never query the system.
const ASSUMED_AVAILABLE_BYTES: usize = 96 << 20;
/// What one thread may allocate between two checks for each column: widened rows, digit planes and
/// exact column sums.
const WORKSPACE_BYTES_PER_COLUMN: usize = 192;
/// The stack size of a Rust thread.
const STACK_BYTES: usize = 2 << 20;

/// The available memory at the last query, minus all that was claimed since. Freed memory is not
/// added back: when the estimate is too low for a request, the system is queried again.
static ESTIMATED_AVAILABLE_BYTES: AtomicUsize = AtomicUsize::new(0);
/// Whether a job has started since the estimate was last used.
static IS_ESTIMATE_STALE: AtomicBool = AtomicBool::new(true);

/// The part of the margin that the running jobs need for buffers as long as a row.
static RESERVED_WORKSPACE_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Discards the estimate of available memory when a job starts, because the process may have grown
/// since the last one. It is renewed on first use: a system call would add a fifth to the time of a
/// one-row prediction.
pub fn reset_memory_estimate() {
    IS_ESTIMATE_STALE.store(true, Relaxed);
}

/// A job's part of `RESERVED_WORKSPACE_BYTES`, which is returned when this is dropped.
pub struct WorkspaceReservation(usize);

impl Drop for WorkspaceReservation {
    /// Releases the bytes that the job reserved for its workspaces.
    fn drop(&mut self) {
        RESERVED_WORKSPACE_BYTES.fetch_sub(self.0, Relaxed);
    }
}

/// Under a `ulimit`, reserves memory for the per-thread buffers of a job on rows of `column_count`
/// columns until the result is dropped, and fails if too little is left to start. `thread_count` is
/// `None` for a job on the calling thread.
pub fn reserve_workspace(
    thread_count: Option<usize>,
    column_count: usize,
) -> Result<WorkspaceReservation> {
    let workspace_bytes = thread_count.unwrap_or(1) * column_count * WORKSPACE_BYTES_PER_COLUMN;
    let is_negligible = thread_count.is_none() && workspace_bytes < MIN_CHECKED_BYTES;
    if is_negligible || !has_resource_limit() {
        return Ok(WorkspaceReservation(0));
    }
    RESERVED_WORKSPACE_BYTES.fetch_add(workspace_bytes, Relaxed);
    let reservation = WorkspaceReservation(workspace_bytes);
    // A tiny job must still run in a process that has just caught a `MemoryError`.
    let required_bytes =
        thread_count.map_or(workspace_bytes, |count| count * STACK_BYTES + compute_margin());
    if read_remaining_rlimit_bytes() < required_bytes {
        return Err(Error::OutOfMemory(required_bytes));
    }
    Ok(reservation)
}

/// Returns the bytes kept free for unchecked allocations, which are mostly task workspaces.
pub fn compute_margin() -> usize {
    let thread_count = rayon::current_thread_index().map_or(1, |_| rayon::current_num_threads());
    ((16 + 4 * thread_count) << 20) + RESERVED_WORKSPACE_BYTES.load(Relaxed)
}

/// Returns the estimated available bytes, and first queries the system if the estimate is below
/// `required_bytes`.
fn estimate_available_memory(required_bytes: usize) -> usize {
    if IS_ESTIMATE_STALE.load(Relaxed) {
        let assumed_bytes = if has_resource_limit() { 0 } else { ASSUMED_AVAILABLE_BYTES };
        ESTIMATED_AVAILABLE_BYTES.store(assumed_bytes, Relaxed);
        IS_ESTIMATE_STALE.store(false, Relaxed);
    }
    let mut available_bytes = ESTIMATED_AVAILABLE_BYTES.load(Relaxed);
    if available_bytes < required_bytes {
        available_bytes = read_available_memory();
        ESTIMATED_AVAILABLE_BYTES.store(available_bytes, Relaxed);
    }
    available_bytes
}

/// Subtracts `bytes` from the estimate of available memory and returns true, if at least
/// `reserve_bytes` then remain.
fn try_claim(bytes: usize, reserve_bytes: usize) -> bool {
    let required_bytes = bytes.saturating_add(reserve_bytes);
    let fits = estimate_available_memory(required_bytes) >= required_bytes;
    if fits {
        ESTIMATED_AVAILABLE_BYTES
            .update(Relaxed, Relaxed, |available| available.saturating_sub(bytes));
    }
    fits
}

/// Returns `Error::OutOfMemory` unless `bytes` can be allocated in addition to the margin that is
/// kept free for unchecked allocations.
pub fn require_memory(bytes: usize) -> Result<()> {
    let fits = bytes < MIN_CHECKED_BYTES
        || try_claim(bytes, compute_margin())
        || bytes.saturating_add(compute_margin()) <= read_available_memory_with_swap();
    if fits { Ok(()) } else { Err(Error::OutOfMemory(bytes)) }
}

/// Claims `bytes` for an array that could also go to a scratch file, and returns whether it should
/// stay on the heap. It is one of `part_count` such arrays, and must leave twice their total size
/// available for the arrays that need the heap.
pub fn try_claim_surplus(bytes: usize, part_count: usize) -> bool {
    let total_bytes = bytes.saturating_mul(part_count);
    bytes < MIN_CHECKED_BYTES
        || try_claim(bytes, total_bytes.saturating_add(compute_margin()).saturating_mul(2))
}

/// Returns how many of `requested_bytes` an optional structure, which only saves time, may
/// allocate: at most three fifths of the available memory beyond the margin.
pub fn compute_optional_bytes(requested_bytes: usize) -> usize {
    let required_bytes = (requested_bytes.div_ceil(3) * 5).saturating_add(compute_margin());
    let surplus_bytes = estimate_available_memory(required_bytes).saturating_sub(compute_margin());
    requested_bytes.min(surplus_bytes / 5 * 3)
}

/// Under a `ulimit`, fails if less than three quarters of the memory margin, which is kept free for
/// unchecked allocations, remains.
pub fn require_margin() -> Result<()> {
    let remaining_bytes = read_remaining_rlimit_bytes();
    ESTIMATED_AVAILABLE_BYTES.fetch_min(remaining_bytes, Relaxed);
    if remaining_bytes >= compute_margin() / 4 * 3 {
        Ok(())
    } else {
        Err(Error::MemoryLimitReached(remaining_bytes))
    }
}
