//! From the relaxation of a weighted assignment to labels that keep the limits.
//!
//! A local search repairs the labels of all rows or, if there are many, of those nearest to a
//! boundary. Those could not make room for a heavy row, so heavy rows are then pinned first, and
//! the relaxation is solved again for the others.

use crate::balanced::distances::Distances;
use crate::balanced::limits::SizeLimits;
use crate::balanced::packing::pack_rows;
use crate::balanced::relaxation::Relaxation;
use crate::balanced::rounding::{RoundingProblem, STEP_EFFORT, repair_labels};
use crate::error::Result;
use crate::runtime::heap::{allocate_copy, allocate_zeroed, collect_vec};
use crate::runtime::simd::with_simd;

/// The local search takes about this many rows, or this many for each cluster if that is more.
const SEARCH_ROWS: usize = 4096;
const MIN_SEARCH_ROWS_PER_CLUSTER: usize = 16;
/// The search ends at these multiples of the relaxation's cost: with `STEP_EFFORT`, and with more.
const TARGET_RATIOS: [f64; 2] = [1.001, 1.005];

/// The rows among which the local search repairs the labels of a solved relaxation.
pub enum SearchRows {
    /// All counted rows.
    All(Vec<u32>),
    /// Those nearest to a boundary, because there are too many.
    Boundary(Vec<u32>),
}

/// Returns the number of boundary rows that the search takes from each of `k` clusters.
fn count_boundary_rows(k: usize) -> usize {
    (SEARCH_ROWS / k).max(MIN_SEARCH_ROWS_PER_CLUSTER)
}

/// Solves the weighted `relaxation` for `distances`, and returns the rows for `round_relaxation`.
pub fn solve_for_rounding(
    relaxation: &mut Relaxation,
    distances: &Distances,
) -> Result<SearchRows> {
    let k = distances.centers.k;
    let max_rows = distances.engine.select_size(SEARCH_ROWS.max(k * count_boundary_rows(k)), 40);
    let counted_rows = relaxation.membership.limits.list_counted_rows(distances.rows.n)?;
    if counted_rows.len() > max_rows {
        return relaxation.solve(distances, count_boundary_rows(k)).map(SearchRows::Boundary);
    }
    relaxation.solve(distances, 0)?;
    Ok(SearchRows::All(counted_rows))
}

/// Returns labels near the solution of `relaxation` that keep the limits, if a search of this
/// `effort` among `rows` finds any. Heavy rows keep `heavy_labels`, if those are given.
pub fn round_relaxation(
    relaxation: &Relaxation,
    distances: &Distances,
    rows: &SearchRows,
    effort: usize,
    heavy_labels: Option<&[u32]>,
) -> Result<Option<Vec<u32>>> {
    let limits = relaxation.membership.limits;
    let rows_per_cluster = count_boundary_rows(distances.centers.k);
    let max_light_amount = (relaxation.mean_amount * (rows_per_cluster / 4) as f64) as i128;
    if let SearchRows::Boundary(_) = rows
        && let Some((labels, light_limits)) =
            pin_heavy_rows(relaxation, max_light_amount, heavy_labels)?
    {
        let mut light_relaxation = relaxation.restrict(&light_limits, &labels)?;
        let rows = light_relaxation.solve(distances, rows_per_cluster)?;
        if let Some(labels) = repair_rows(&light_relaxation, limits, distances, rows, effort)? {
            return Ok(Some(labels));
        }
    }
    let (SearchRows::All(rows) | SearchRows::Boundary(rows)) = rows;
    repair_rows(relaxation, limits, distances, allocate_copy(rows)?, effort)
}

/// Returns labels that keep `limits`, found without regard to `distances`, and then improved if
/// there are few rows. It is the last resort after `round_relaxation`.
pub fn pack_and_improve(
    limits: &SizeLimits,
    distances: &Distances,
    effort: usize,
) -> Result<Option<Vec<u32>>> {
    let rows = limits.list_counted_rows(distances.rows.n)?;
    let amounts = collect_vec(rows.iter().map(|&row| limits.amount(row as usize)))?;
    let Some(packed_labels) =
        pack_rows(distances.engine, &amounts, &limits.min_loads, &limits.max_loads)?
    else {
        return Ok(None);
    };
    let mut labels = allocate_zeroed(distances.rows.n)?;
    rows.iter().zip(packed_labels).for_each(|(&row, label)| labels[row as usize] = label);
    let rows = &rows[..rows.len().min(SEARCH_ROWS)];
    search_rows(limits, distances, (&labels, rows), &compute_table(distances, rows)?, 0.0, effort)
}

/// Pins each row above `max_light_amount` to its entry of `heavy_labels` or else, if any is split,
/// to a cluster that holds part of it. Returns the labels, and the limits that remain for the other
/// rows if they can keep them.
fn pin_heavy_rows<'a>(
    relaxation: &Relaxation<'a>,
    max_light_amount: i128,
    heavy_labels: Option<&[u32]>,
) -> Result<Option<(Vec<u32>, SizeLimits<'a>)>> {
    let limits = relaxation.membership.limits;
    let is_heavy = |row: usize| limits.amount(row) > max_light_amount;
    let mut split_rows: Vec<_> = relaxation.split_pieces.chunk_by(|a, b| a.row == b.row).collect();
    split_rows.retain(|pieces| heavy_labels.is_none() && is_heavy(pieces[0].row as usize));
    if split_rows.is_empty() && heavy_labels.is_none() {
        return Ok(None);
    }
    let mut labels = allocate_copy(heavy_labels.unwrap_or(relaxation.membership.labels()))?;
    let mut light_limits = limits.clone();
    for (row, &label) in labels.iter().enumerate().filter(|&(row, _)| is_heavy(row)) {
        if split_rows.binary_search_by_key(&(row as u32), |pieces| pieces[0].row).is_err() {
            light_limits.pin_row(row, label as usize);
        }
    }
    for pieces in split_rows {
        let row = pieces[0].row as usize;
        let has_capacity =
            |&cluster: &u32| light_limits.max_loads[cluster as usize] >= limits.amount(row);
        if let Some(cluster) = pieces.iter().map(|piece| piece.cluster).find(has_capacity) {
            labels[row] = cluster;
            light_limits.pin_row(row, cluster as usize);
        }
    }
    let light_load: i128 = light_limits.compute_loads(&labels).iter().sum();
    let is_feasible = light_load >= light_limits.min_loads.iter().sum::<i128>().max(1);
    Ok(is_feasible.then_some((labels, light_limits)))
}

/// Returns the labels of the solved `relaxation` after a search among `rows` and the split rows has
/// made them keep `limits`.
fn repair_rows(
    relaxation: &Relaxation,
    limits: &SizeLimits,
    distances: &Distances,
    mut rows: Vec<u32>,
    effort: usize,
) -> Result<Option<Vec<u32>>> {
    let (labels, split_pieces) = (relaxation.membership.labels(), &relaxation.split_pieces);
    rows.extend(split_pieces.iter().map(|piece| piece.row));
    rows.sort_unstable();
    rows.dedup();
    let (k, table) = (distances.centers.k, compute_table(distances, &rows)?);
    let get_distance = |row: u32, cluster: u32| {
        table[rows.partition_point(|&other| other < row) * k + cluster as usize]
    };
    let (mut relaxed_cost, mut total_amount) = (0.0, 0.0);
    for &row in &rows {
        let amount = limits.float_amount(row as usize);
        relaxed_cost += amount * get_distance(row, labels[row as usize]);
        total_amount += amount;
    }
    for piece in split_pieces {
        let gap = get_distance(piece.row, piece.cluster)
            - get_distance(piece.row, labels[piece.row as usize]);
        relaxed_cost += piece.amount as f64 * gap;
    }
    let target_cost =
        TARGET_RATIOS[usize::from(effort > STEP_EFFORT)] * relaxed_cost / total_amount;
    search_rows(limits, distances, (labels, &rows), &table, target_cost, effort)
}

/// Returns `labels` after `repair_labels` has changed those of `rows`, whose distances are in
/// `table`.
fn search_rows(
    limits: &SizeLimits,
    distances: &Distances,
    (labels, rows): (&[u32], &[u32]),
    table: &[f64],
    target_cost: f64,
    effort: usize,
) -> Result<Option<Vec<u32>>> {
    let amounts = collect_vec(rows.iter().map(|&row| limits.amount(row as usize)))?;
    let initial_labels = collect_vec(rows.iter().map(|&row| labels[row as usize]))?;
    let mut other_loads = limits.compute_loads(labels);
    for (&label, amount) in initial_labels.iter().zip(&amounts) {
        other_loads[label as usize] -= amount;
    }
    let [min_loads, max_loads] = [&limits.min_loads, &limits.max_loads].map(|loads| {
        Vec::from_iter(loads.iter().zip(&other_loads).map(|(load, other)| load - other))
    });
    let problem = RoundingProblem {
        distances: table,
        amounts: &amounts,
        min_loads: &min_loads,
        max_loads: &max_loads,
    };
    let Some(new_labels) =
        repair_labels(distances.engine, &problem, &initial_labels, target_cost, effort)?
    else {
        return Ok(None);
    };
    let mut labels = allocate_copy(labels)?;
    rows.iter().zip(new_labels).for_each(|(&row, label)| labels[row as usize] = label);
    Ok(Some(labels))
}

/// Returns the distances from each of `rows` to all centers, in row-major order.
fn compute_table(distances: &Distances, rows: &[u32]) -> Result<Vec<f64>> {
    let (engine, k) = (distances.engine, distances.centers.k);
    let mut table = allocate_zeroed(rows.len() * k)?;
    let task_size = engine.compute_task_size(rows.len(), k * (8 + distances.rows.d));
    engine.map_tasks(
        rows.chunks(task_size).zip(table.chunks_mut(task_size * k)),
        |(rows, table)| {
            let (mut lines, mut padded) = (distances.allocate_row(), vec![[0.0; 8]; k.div_ceil(8)]);
            with_simd!(
                engine.isa,
                |simd| for (&row, out) in rows.iter().zip(table.chunks_mut(k)) {
                    distances.load_row(simd, row as usize, &mut lines);
                    distances.write_distances(simd, &lines, &mut padded);
                    out.copy_from_slice(&padded.as_flattened()[..k]);
                }
            );
            Ok(())
        },
    )?;
    Ok(table)
}
