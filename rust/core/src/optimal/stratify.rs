//! Splits clustered rows into halves, quarters and so on, each representative of all the rows.

use crate::data::rows::Matrix;
use crate::error::{Result, require};
use crate::runtime::engine::Engine;
use crate::runtime::heap::reserve_capacity;

/// Returns the row indices `order`, permuted by halving them recursively, `depth` times, so that
/// each part resembles the whole. Each half gets one row of every adjacent pair, such that the
/// halves have about equal sums of `offsets` (weighted residuals) within each cluster of `labels`.
/// If the row count is odd, the second half gets the extra row.
pub fn stratify_rows(
    engine: &Engine,
    offsets: Matrix,
    labels: &[u32],
    mut order: Vec<u32>,
    depth: usize,
) -> Result<Vec<u32>> {
    let row_count = offsets.n;
    for &row in &order {
        require!((row as usize) < row_count, "`order` has row {row}, expected < {row_count}");
    }
    require!(labels.len() == row_count, "labels has length {}, expected {row_count}", labels.len());
    require!(depth < 32, "depth must be below 32, got {depth}");
    let mut subsets = vec![&mut order[..]];
    for _ in 0..depth {
        let halves = engine.map_tasks(subsets, |subset| {
            split_into_balanced_halves(engine, &offsets, labels, subset)
        })?;
        subsets = halves.into_flattened();
    }
    Ok(order)
}

/// Reorders the row indices `subset` and returns its two halves. Each adjacent pair of rows is
/// divided in the way that keeps the halves' sums of `offsets` in the current cluster closer.
fn split_into_balanced_halves<'a>(
    engine: &Engine,
    offsets: &Matrix,
    labels: &[u32],
    subset: &'a mut [u32],
) -> Result<[&'a mut [u32]; 2]> {
    let mut imbalance = vec![0.0; offsets.d];
    let mut cluster = 0;
    let pair_count = subset.len() / 2;
    let mut second_half = Vec::new();
    reserve_capacity(&mut second_half, pair_count)?;
    for pair in 0..pair_count {
        engine.check_interrupt()?;
        let left = subset[2 * pair];
        let right = subset[2 * pair + 1];
        if std::mem::replace(&mut cluster, labels[right as usize]) != cluster {
            imbalance.fill(0.0);
        }
        let difference = offsets
            .row(left as usize)
            .zip(offsets.row(right as usize))
            .map(|(left, right)| left - right);
        let is_swapped = difference.clone().zip(&imbalance).map(|(x, y)| x * y).sum::<f64>() > 0.0;
        imbalance
            .iter_mut()
            .zip(difference)
            .for_each(|(sum, x)| *sum += if is_swapped { -x } else { x });
        subset[pair] = if is_swapped { right } else { left };
        second_half.push(if is_swapped { left } else { right });
    }
    let (first_half, remainder) = subset.split_at_mut(pair_count);
    remainder[..pair_count].copy_from_slice(&second_half);
    Ok([first_half, remainder])
}
