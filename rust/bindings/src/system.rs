//! What the machine offers to this process.

use pykmeans_core::{self as core, Isa};
use pyo3::prelude::*;

/// threadpoolctl identifies this library by this symbol.
// SAFETY: no other library exports the name, so it cannot clash at link time.
#[expect(unsafe_code)]
#[unsafe(no_mangle)]
pub static PYKMEANS_EXTENSION: u8 = 0;

/// The names of this CPU's instruction sets, fastest first.
#[pyfunction]
pub fn detect_instruction_sets() -> Vec<&'static str> {
    Isa::detect_available().into_iter().map(Isa::name).collect()
}

/// The number of cores that CPU affinity and container quotas leave to this process.
#[pyfunction]
pub fn count_usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How many more bytes this process may allocate.
#[pyfunction]
pub fn read_available_memory() -> usize {
    core::read_available_memory()
}
