//! The runtime of every job: SIMD dispatch, memory, parallel tasks and interruption.

pub mod buffer;
pub mod engine;
pub mod heap;
pub mod memory_budget;
pub mod prefetch;
pub mod ranges;
pub mod simd;
pub mod system_memory;
