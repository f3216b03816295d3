//! The restart loop: runs a fit from each start and keeps the best result.

use std::borrow::Borrow;

use crate::algorithms::lloyd::Clustering;
use crate::error::{Error, Result};
use crate::runtime::engine::Engine;

/// Calls `run` on each of `starts`, `concurrency` at a time, and returns the result with the lowest
/// exact inertia. The earlier start wins a tie.
pub fn run_restarts<Start: Send, Run: Borrow<Clustering> + Send>(
    engine: &Engine,
    starts: impl IntoIterator<Item = Start>,
    concurrency: usize,
    run: impl Fn(Start) -> Result<Run> + Sync,
) -> Result<Run> {
    let mut starts = starts.into_iter().peekable();
    let mut best = None::<Run>;
    while starts.peek().is_some() {
        let results = engine.map_tasks(starts.by_ref().take(concurrency), &run)?;
        best = best
            .into_iter()
            .chain(results)
            .min_by(|a, b| a.borrow().inertia.cmp(&b.borrow().inertia));
    }
    best.ok_or_else(|| Error::InvalidInput("n_init must be at least 1, but is 0".into()))
}
