//! The clusters to which the search in `rounding.rs` may move each row.

use crate::error::Result;
use crate::runtime::engine::Engine;

/// The number of rows that may enter each cluster as one of two simultaneous moves.
const PAIRED_COUNT: usize = 24;
/// A price increase below this is rounding error, for distances of at most 1.
const PRICE_TOLERANCE: f64 = 1e-14;

/// The assignment of `row` to `cluster`, which costs weight × distance.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub(crate) row: usize,
    pub(crate) cluster: usize,
    pub(crate) cost: f64,
    /// Whether the search also tries this placement together with a second one.
    pub(crate) is_paired: bool,
}

/// The placements that the search considers.
pub(crate) struct Neighborhood {
    /// For each row: its initial placement, then the others by increasing reduced cost.
    pub(crate) by_row: Vec<Vec<Placement>>,
    /// The same placements for each cluster, in row order.
    pub(crate) by_cluster: Vec<Vec<Placement>>,
    /// The mean absolute reduced distance from a row to its best other cluster.
    pub(crate) mean_margin: f64,
}

/// Returns the least nonnegative prices at which each row's label minimizes distance + price, or
/// zeros if there are none. Unlike the relaxation's duals they are unique. This is Bellman-Ford.
pub(crate) fn compute_prices(
    engine: &Engine,
    distances: &[f64],
    labels: &[u32],
) -> Result<Vec<f64>> {
    let k = distances.len() / labels.len();
    // The most that a row of one cluster gains in distance by a move to each other cluster.
    let mut gains = vec![Vec::new(); k];
    for (row, &label) in distances.chunks(k).zip(labels) {
        let (gains, own_distance) = (&mut gains[label as usize], row[label as usize]);
        gains.resize(k, f64::NEG_INFINITY);
        for (gain, distance) in gains.iter_mut().zip(row) {
            *gain = gain.max(own_distance - distance);
        }
    }
    let (mut prices, mut is_pending) = (vec![0.0; k], vec![true; k]);
    for _ in 0..k {
        engine.check_interrupt()?;
        let previous = prices.clone();
        for source in 0..k {
            if std::mem::take(&mut is_pending[source]) {
                let source_price = prices[source];
                for (target, gain) in gains[source].iter().enumerate() {
                    if source_price + gain > prices[target] + PRICE_TOLERANCE {
                        (prices[target], is_pending[target]) = (source_price + gain, true);
                    }
                }
            }
        }
        if prices == previous {
            return Ok(prices);
        }
    }
    Ok(vec![0.0; k])
}

/// Lists for each row its label and the `target_count` other clusters of least distance + price.
pub(crate) fn build_neighborhood(
    engine: &Engine,
    distances: &[f64],
    weights: &[f64],
    prices: &[f64],
    labels: &[u32],
    target_count: usize,
) -> Result<Neighborhood> {
    let k = prices.len();
    let mut by_row = Vec::with_capacity(labels.len());
    let mut ranked = vec![Vec::new(); k];
    let mut margin_sum = 0.0;
    let mut targets: Vec<(f64, usize)> = Vec::new();
    for (row, distances) in distances.chunks(k).enumerate() {
        if row % 256 == 0 {
            engine.check_interrupt()?;
        }
        let label = labels[row] as usize;
        let own_distance = distances[label] + prices[label];
        targets.clear();
        // In cyclic order, so that ties do not send all rows to the same few clusters.
        for cluster in (label + 1..k).chain(0..label) {
            let margin = distances[cluster] + prices[cluster] - own_distance;
            if targets.len() < target_count || margin < targets[target_count - 1].0 {
                targets.truncate(target_count - 1);
                let position = targets.iter().filter(|target| target.0 <= margin).count();
                targets.insert(position, (margin, cluster));
            }
        }
        margin_sum += targets.first().map_or(0.0, |target| target.0.abs());
        let build_placement = |cluster: usize| {
            let cost = weights[row] * distances[cluster];
            Placement { row, cluster, cost, is_paired: cluster == label }
        };
        let mut placements = Vec::with_capacity(targets.len() + 1);
        placements.push(build_placement(label));
        for &(margin, cluster) in &targets {
            // The root gives a mix of light rows, which fill gaps, and of rows near a boundary.
            ranked[cluster].push((margin * weights[row].sqrt(), row, placements.len()));
            placements.push(build_placement(cluster));
        }
        by_row.push(placements);
    }
    for entries in &mut ranked {
        if entries.len() > PAIRED_COUNT {
            entries.select_nth_unstable_by(PAIRED_COUNT, |left, right| {
                left.partial_cmp(right).expect("distances are finite")
            });
        }
        for &(_, row, position) in entries.iter().take(PAIRED_COUNT) {
            by_row[row][position].is_paired = true;
        }
    }
    let mut by_cluster = vec![Vec::new(); k];
    for &placement in by_row.iter().flatten() {
        by_cluster[placement.cluster].push(placement);
    }
    Ok(Neighborhood { by_row, by_cluster, mean_margin: margin_sum / labels.len() as f64 })
}
