//! The error type of the core, and the macro that validates input.

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("X contains NaN or infinity")]
    NotFinite,
    #[error("{0}")]
    InvalidInput(String),
    #[error(
        "X or sample_weight changed during the fit. If another thread or process writes to it, \
         pass a copy."
    )]
    InputChanged,
    #[error(
        "No labeling was found that keeps the size limits, as the weights are too coarse for them. \
         Raise size_max or lower size_min."
    )]
    LabelingNotFound,
    #[error("could not allocate {0} bytes")]
    OutOfMemory(usize),
    #[error("only {0} bytes remain under the memory limit of this process (ulimit -d or -v)")]
    MemoryLimitReached(usize),
    #[error("a worker was lost")]
    WorkerLost,
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Returns `Error::InvalidInput` with the formatted `$message` unless `$condition` holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let condition: bool = $condition;
        if !condition {
            return Err($crate::error::Error::InvalidInput(format!($($message)+)));
        }
    };
}
pub(crate) use require;
