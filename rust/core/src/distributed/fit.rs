//! Lloyd's algorithm with restarts on distributed rows.

use crate::algorithms::fit::fit_sample;
use crate::algorithms::lloyd::{Clustering, LloydState, MEAN_RULE, Observer, StoppingCriteria};
use crate::algorithms::restarts::run_restarts;
use crate::data::rows::{Matrix, Shape};
use crate::distributed::driver::{Broadcast, Driver};
use crate::distributed::lloyd::DistributedLloydRows;
use crate::distributed::messages::Request;
use crate::error::{Result, require};
use crate::numeric::dyadic::Dyadic;
use crate::runtime::engine::Engine;
use crate::seed::init::{Init, seed_centers};

/// Runs Lloyd's algorithm from each of `inits` on the workers' rows, which together have `shape`,
/// and returns the clustering with the lowest inertia. It has no labels: they stay on the workers.
pub fn fit_distributed(
    engine: &Engine,
    broadcast: Broadcast,
    shape: Shape,
    k: usize,
    inits: &[Init],
    stopping: StoppingCriteria,
    observer: Option<Observer>,
) -> Result<Clustering> {
    require!(
        shape.n <= Matrix::MAX_ROWS,
        "X may have at most 2,147,483,647 rows, but has {}",
        shape.n
    );
    require!(k > 0, "n_clusters must be at least 1, got {k}");
    let mut driver = Driver { engine, broadcast, shape, blocks: Vec::new() };
    driver.blocks =
        driver.retry_on_worker_loss(|_| driver.send_request(&Request::SummarizeBlocks))?;
    let sum_of_squares: Dyadic =
        driver.blocks.iter().map(|block| block.sum_of_squares.clone()).sum();
    run_restarts(engine, inits, 1, |init| {
        let initial =
            driver.retry_on_worker_loss(|_| seed_centers(&driver, k, init, &fit_sample, None))?;
        let state =
            LloydState::new(engine, shape, &sum_of_squares, initial.centers, initial.fixed_count)?;
        state.run_iterations(
            &mut DistributedLloydRows::new(&driver)?,
            stopping,
            observer,
            MEAN_RULE,
        )
    })
}
