//! The `Objective` trait, the iteration loop that minimizes it, and the two parallel passes over
//! the rows that objectives share: `label_rows` and `reduce_tiles`.

use crate::data::dataset::Data;
use crate::error::{Result, require};
use crate::kernel::row_tile::{RowTile, TILE_ROWS, transpose_from_tile};
use crate::runtime::engine::Engine;
use crate::runtime::heap::{allocate_copy, allocate_zeroed};
use crate::runtime::ranges::split_range;

/// The input of a fit or prediction. The rows must be finite, and small enough that the objective
/// does not overflow.
#[derive(Clone, Copy)]
pub struct VariantJob<'a> {
    pub engine: &'a Engine,
    pub data: Data<'a>,
    pub k: usize,
}

/// A clustering objective and its update step. Its parameters are a state: a row-major matrix with
/// one row per cluster, which holds the center and any other parameters.
pub trait Objective: Send + Sync {
    /// The number of parameters per cluster, for rows of `d` columns.
    fn state_width(&self, d: usize) -> usize {
        d
    }

    /// The number of scratch columns, of one value per row of a tile, that this objective needs.
    fn workspace_columns(&self, _job: &VariantJob) -> usize {
        0
    }

    /// Stores the clusters' parameters, one row of `state` each, in the layout that the other
    /// methods read.
    fn set_state(&mut self, job: &VariantJob, state: &[f64]) -> Result<()>;

    /// Writes, for each row of `tile`, its label, its cost, and its distance to or membership in
    /// each cluster, under the parameters last given to `set_state`.
    fn evaluate_tile(&self, job: &VariantJob, tile: &mut RowTile);

    /// Runs one iteration from the cluster parameters `state`, which `set_state` must have
    /// received. Returns the next parameters and, if `tol` applies to this objective, the cost of
    /// `state`.
    fn compute_next_state(
        &mut self,
        job: &VariantJob,
        state: &[f64],
    ) -> Result<(Vec<f64>, Option<f64>)>;

    /// Returns the objective's total cost under the current cluster parameters, given each row's
    /// label and cost under them.
    fn compute_cost(&self, job: &VariantJob, _labels: &[u32], costs: &[f64]) -> Result<f64> {
        Ok(sum_weighted_costs(job, costs))
    }

    /// Whether the change from `previous_cost` to `cost` is within `tol`, which ends the run.
    fn has_converged(&self, previous_cost: f64, cost: f64, tol: f64) -> bool {
        (previous_cost - cost).abs() < tol * cost
    }
}

/// The labels and costs of the rows under one state.
pub struct Evaluation {
    pub labels: Vec<u32>,
    /// By row: its cost, not multiplied by its weight.
    pub row_costs: Vec<f64>,
    pub total_cost: f64,
}

pub struct VariantFit {
    pub state: Vec<f64>,
    pub evaluation: Evaluation,
    /// The cost before each iteration. Empty if `compute_next_state` returns no cost.
    pub cost_history: Vec<f64>,
    pub n_iter: usize,
    pub converged: bool,
}

/// Iterates `objective` from the cluster parameters `initial_state` until they are unchanged, the
/// change in cost is within `tol`, or `max_iter` is reached. Returns the final parameters with
/// their labels and costs.
pub fn minimize_objective(
    job: &VariantJob,
    objective: &mut dyn Objective,
    initial_state: &[f64],
    max_iter: usize,
    tol: f64,
) -> Result<VariantFit> {
    let mut state = allocate_copy(initial_state)?;
    let mut cost_history = Vec::new();
    let mut n_iter = 0;
    let mut converged = false;
    while !converged && n_iter < max_iter {
        validate_and_set_state(job, objective, &state)?;
        let (next_state, cost) = objective.compute_next_state(job, &state)?;
        cost_history.extend(cost);
        converged = next_state == state
            || cost_history.last_chunk().is_some_and(|&[previous, current]| {
                objective.has_converged(previous, current, tol)
            });
        (state, n_iter) = (next_state, n_iter + 1);
    }
    let evaluation = evaluate_objective(job, objective, &state)?;
    Ok(VariantFit { state, evaluation, cost_history, n_iter, converged })
}

/// Returns the rows' labels, their costs and the total cost under the cluster parameters `state`.
pub fn evaluate_objective(
    job: &VariantJob,
    objective: &mut dyn Objective,
    state: &[f64],
) -> Result<Evaluation> {
    validate_and_set_state(job, objective, state)?;
    let (labels, row_costs) = label_rows(job, objective, None)?;
    Ok(Evaluation {
        total_cost: objective.compute_cost(job, &labels, &row_costs)?,
        labels,
        row_costs,
    })
}

/// Returns the rows' labels under the cluster parameters `state`.
pub fn assign_by_objective(
    job: &VariantJob,
    objective: &mut dyn Objective,
    state: &[f64],
) -> Result<Vec<u32>> {
    validate_and_set_state(job, objective, state)?;
    Ok(label_rows(job, objective, None)?.0)
}

/// Fills `out`, a row-major n × k matrix, with each row's distance to or membership in each
/// cluster, depending on the objective, under the cluster parameters `state`.
pub fn compute_scores(
    job: &VariantJob,
    objective: &mut dyn Objective,
    state: &[f64],
    out: &mut [f64],
) -> Result<()> {
    validate_and_set_state(job, objective, state)?;
    label_rows(job, objective, Some(out)).map(drop)
}

/// Fails unless the parameter matrix `state` has one row for each of the `job.k` clusters, at least
/// one, of the width that `objective` expects.
pub(super) fn require_state_shape(
    job: &VariantJob,
    objective: &dyn Objective,
    state: &[f64],
) -> Result<()> {
    let (k, d) = (job.k, job.data.rows.d);
    require!(k > 0, "n_clusters must be at least 1, but is 0");
    let expected = k * objective.state_width(d);
    require!(
        state.len() == expected,
        "the model has {} parameters, expected {expected} for {k} clusters and {d} columns",
        state.len()
    );
    Ok(())
}

/// Loads the cluster parameters `state` into `objective`. Fails if they have the wrong shape or are
/// not finite.
fn validate_and_set_state(
    job: &VariantJob,
    objective: &mut dyn Objective,
    state: &[f64],
) -> Result<()> {
    require_state_shape(job, objective, state)?;
    require!(state.iter().all(|value| value.is_finite()), "the model contains NaN or infinity");
    objective.set_state(job, state)
}

/// Returns Σ weight × cost over all rows, summed in blocks of 1,024 to limit the rounding error.
pub fn sum_weighted_costs(job: &VariantJob, costs: &[f64]) -> f64 {
    let weight_costs =
        |rows: std::ops::Range<usize>| rows.map(|row| job.data.weight(row) * costs[row]);
    split_range(0..costs.len(), 1024).map(|rows| weight_costs(rows).sum::<f64>()).sum()
}

/// Returns each row's label and cost under the current cluster parameters of `objective`. It also
/// fills `scores`, if given, with the row-major n × k distances or memberships.
pub fn label_rows(
    job: &VariantJob,
    objective: &dyn Objective,
    scores: Option<&mut [f64]>,
) -> Result<(Vec<u32>, Vec<f64>)> {
    let VariantJob { engine, data, k } = *job;
    let n = job.data.rows.n;
    let d = job.data.rows.d;
    if let Some(scores) = &scores {
        require!(
            scores.len() == n * k,
            "out has length {}, expected {} ({n} rows × {k} clusters)",
            scores.len(),
            n * k
        );
    }
    let mut labels = allocate_zeroed(n)?;
    let mut costs = allocate_zeroed(n)?;
    let task_size = engine.compute_task_size(n, (k + 4) * (d + 4) / 4).next_multiple_of(TILE_ROWS);
    let mut score_chunks = scores.into_iter().flat_map(|scores| scores.chunks_mut(task_size * k));
    let output_chunks = labels.chunks_mut(task_size).zip(costs.chunks_mut(task_size));
    let tasks =
        split_range(0..n, task_size).zip(output_chunks).map(|task| (task, score_chunks.next()));
    engine.map_tasks(tasks, |((rows, (labels, costs)), mut scores)| {
        let mut tile = RowTile::new(engine.isa, d, k, objective.workspace_columns(job))?;
        for range in split_range(0..rows.len(), TILE_ROWS) {
            engine.check_interrupt()?;
            tile.load_rows(&data, rows.start + range.start..rows.start + range.end);
            objective.evaluate_tile(job, &mut tile);
            labels[range.clone()].copy_from_slice(&tile.labels[..range.len()]);
            costs[range.clone()].copy_from_slice(&tile.costs[..range.len()]);
            if let Some(scores) = &mut scores {
                transpose_from_tile(
                    &tile.scores,
                    &mut scores[range.start * k..range.end * k],
                    k,
                    0,
                );
            }
        }
        Ok(())
    })?;
    Ok((labels, costs))
}

/// Calls `accumulate` on every tile of rows to add to `sum_count` sums. Returns those sums, and the
/// weighted total of the `tile.costs` that it leaves. Block boundaries depend only on the shape,
/// and blocks are merged in order, so the result is independent of the thread count.
pub fn reduce_tiles(
    job: &VariantJob,
    workspace_columns: usize,
    sum_count: usize,
    accumulate: impl Fn(&mut RowTile, &mut [f64]) + Sync,
) -> Result<(Vec<f64>, f64)> {
    const MAX_PARTIAL_SUM_VALUES: usize = 1 << 24;
    let VariantJob { engine, data, k } = *job;
    let n = job.data.rows.n;
    let d = job.data.rows.d;
    let block_count = (MAX_PARTIAL_SUM_VALUES / sum_count).clamp(4, 128);
    let block_size = engine
        .select_size(n.div_ceil(block_count).max(4 * TILE_ROWS).next_multiple_of(TILE_ROWS), 7);
    let block_results = engine.map_tasks(split_range(0..n, block_size), |block| {
        let mut tile = RowTile::new(engine.isa, d, k, workspace_columns)?;
        let mut sums = allocate_zeroed::<f64>(sum_count)?;
        let mut costs = [0.0; TILE_ROWS];
        for rows in split_range(block, TILE_ROWS) {
            engine.check_interrupt()?;
            tile.load_rows(&data, rows);
            accumulate(&mut tile, &mut sums);
            (0..TILE_ROWS).for_each(|lane| costs[lane] += tile.weights[lane] * tile.costs[lane]);
        }
        Ok((sums, costs.iter().sum::<f64>()))
    })?;
    let merged = block_results.into_iter().reduce(|(mut sums, cost), (block_sums, block_cost)| {
        sums.iter_mut().zip(block_sums).for_each(|(sum, block_sum)| *sum += block_sum);
        (sums, cost + block_cost)
    });
    Ok(merged.expect("the data has at least one row"))
}
