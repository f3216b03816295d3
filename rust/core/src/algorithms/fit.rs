//! A complete fit of local rows: precomputation, then seeding and optimization from each start.

use std::borrow::Borrow;

use crate::algorithms::empty_columns::fit_without_empty_columns;
use crate::algorithms::hartigan::fit::{
    LazyQuantizedRows, TransferAlgorithm, is_small_problem, run_transfer_algorithm,
};
use crate::algorithms::lbg::seed_lbg;
use crate::algorithms::lloyd::{
    Clustering, MEAN_RULE, Observer, Problem, StoppingCriteria, run_lloyd,
};
use crate::algorithms::restarts::run_restarts;
use crate::algorithms::unit_scale::fit_at_unit_scale;
use crate::assign::strategy::AssignmentIndex;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::rescale::RescaledRows;
use crate::data::sparsify::with_sparse_copy;
use crate::error::{Result, require};
use crate::exact::sum_of_squares::compute_sum_of_squares;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::runtime::memory_budget::require_memory;
use crate::seed::block::LocalSeedRows;
use crate::seed::init::{Init, InitialState, seed_centers, select_plusplus_rows};
use crate::seed::random::draw_random_label;

/// Runs `algorithm` from each seeding in `starts`, and returns the clustering with the lowest
/// inertia. `None` is Lloyd's algorithm.
pub fn fit_kmeans(
    engine: &Engine,
    data: Data,
    k: usize,
    starts: Vec<Init>,
    algorithm: Option<TransferAlgorithm>,
    stopping: StoppingCriteria,
    observer: Option<Observer>,
) -> Result<Clustering> {
    require!(
        algorithm.is_none() || data.rows.as_sparse().is_none(),
        "sparse X requires algorithm='lloyd'"
    );
    let lazy_quantized = LazyQuantizedRows::new(engine, data.rows);
    let run_start = |problem: &Problem, init: Init| {
        let Some(algorithm) = algorithm else {
            return run_lloyd(
                problem,
                seed_problem(problem, k, init)?,
                stopping,
                observer,
                MEAN_RULE,
            );
        };
        let mut random_labels = None;
        if let Init::RandomPartition(key) = init {
            let labels = random_labels.insert(Buffer::zeroed(data.rows.n)?);
            (0..)
                .zip(labels.iter_mut())
                .for_each(|(row, label)| *label = draw_random_label(k, key, row));
        }
        let InitialState { centers, labels, fixed_count } = seed_problem(problem, k, init)?;
        require!(fixed_count == 0, "fixed_centers requires algorithm='lloyd'");
        run_transfer_algorithm(
            problem,
            &lazy_quantized,
            algorithm,
            centers,
            random_labels.or(labels),
            stopping.max_iter,
            observer,
        )
    };
    let solve = |data: Data, starts| {
        fit_without_empty_columns(data, starts, |data, starts| {
            solve_problem(engine, data, k, starts, observer.is_none(), run_start)
        })
    };
    if algorithm.is_some() {
        return solve(data, starts);
    }
    let solve_sparsified = |data: Data, starts| {
        with_sparse_copy(engine, data.rows, |rows| solve(Data { rows, ..data }, starts))
    };
    match observer {
        None => fit_at_unit_scale(engine, data, starts, solve_sparsified),
        // An observer receives each inertia, which rescaling would change.
        Some(_) => solve_sparsified(data, starts),
    }
}

/// Precomputes what all restarts share (the `Problem`), calls `run` on each of `starts`, and
/// returns the run with the lowest inertia. With `allows_concurrency`, runs too small to be
/// split between threads execute concurrently.
pub(crate) fn solve_problem<Start: Send, Run: Borrow<Clustering> + Send>(
    engine: &Engine,
    data: Data,
    k: usize,
    starts: Vec<Start>,
    allows_concurrency: bool,
    run: impl Fn(&Problem, Start) -> Result<Run> + Sync,
) -> Result<Run> {
    let n = data.rows.n;
    require!((1..=n).contains(&k), "n_clusters must be from 1 to the {n} rows of X, but is {k}");
    // The returned labels cannot be in a scratch file, so fail now rather than after the fit.
    require_memory(n * size_of::<u32>())?;
    let sum_of_squares = compute_sum_of_squares(engine, &data)?;
    let problem =
        Problem { engine, data, index: &AssignmentIndex::new(engine, &data, k)?, sum_of_squares };
    let concurrency = if allows_concurrency && is_small_problem(&problem, k) {
        8 * engine.thread_count()
    } else {
        1
    };
    run_restarts(engine, starts, concurrency, |start| run(&problem, start))
}

/// Computes the `k` initial centers for one run on `problem`. It consumes `init`, so that explicit
/// centers are freed before the run.
pub(crate) fn seed_problem(problem: &Problem, k: usize, init: Init) -> Result<InitialState> {
    let Problem { engine, data, index, ref sum_of_squares } = *problem;
    if let Init::PlusPlus(draws) = init
        && draws.k() == k
        && RescaledRows::is_needed_for_seeding(&data, sum_of_squares)
    {
        let rows = select_plusplus_rows(engine, data, draws)?;
        return Ok(InitialState {
            centers: Centers::from_rows(&data.rows, rows.into_iter())?,
            labels: None,
            fixed_count: 0,
        });
    }
    let seed_rows = LocalSeedRows::new(engine, data, index);
    seed_centers(&seed_rows, k, &init, &fit_sample, Some(&|| seed_lbg(problem, k)))
}

/// Runs Lloyd's algorithm on `sample` to a fixed point from each of `starts`, and returns the
/// centers with the lowest inertia.
pub(crate) fn fit_sample(engine: &Engine, sample: Data, starts: Vec<Centers>) -> Result<Centers> {
    let k = starts[0].k;
    let starts = starts.into_iter().map(Init::Centers).collect();
    let stopping = StoppingCriteria::new(None, 0.0)?;
    Ok(fit_kmeans(engine, sample, k, starts, None, stopping, None)?.centers)
}
