//! Chooses the rows to relocate to empty clusters: those farthest from their centers.

use std::cmp::Ordering;

use crate::assign::resolver::{ComputedDistance, compare_distances};
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::error::Result;
use crate::exact::sums::{ClusterSums, Move};
use crate::kernel::distance::compute_distance;
use crate::runtime::engine::Engine;
use crate::runtime::heap::reserve_capacity;
use crate::runtime::simd::with_simd;

/// Returns the clusters of zero weight, except the first `fixed_count`, whose centers are fixed.
pub fn find_empty_free_clusters(sums: &mut ClusterSums, fixed_count: usize) -> Vec<u32> {
    let mut clusters = sums.find_empty_clusters();
    clusters.retain(|&cluster| cluster as usize >= fixed_count);
    clusters
}

/// Returns a move into each of `empty_clusters` in turn, for the remaining row farthest from its
/// center, while one is eligible. An eligible row has positive weight, is not at distance zero, and
/// is not its cluster's last row of positive weight.
pub fn find_relocations(
    engine: &Engine,
    data: &Data,
    labels: &[u32],
    centers: &Centers,
    empty_clusters: &[u32],
) -> Result<Vec<Move>> {
    Ok(FarthestRows::from_centers(engine, data, labels, centers)?
        .into_relocations(empty_clusters, 0))
}

/// Returns moves of the farthest eligible rows into `empty_clusters`, under a custom distance.
/// `measure_distance` gives a row's distance to its center, or `None` if that is zero, and
/// `compare` orders two distances.
pub fn find_relocations_by<Distance: Send>(
    engine: &Engine,
    data: &Data,
    labels: &[u32],
    k: usize,
    empty_clusters: &[u32],
    measure_distance: impl Fn(usize) -> Option<Distance> + Sync,
    compare: impl Fn(&Distance, &Distance) -> Ordering + Sync,
) -> Result<Vec<Move>> {
    Ok(FarthestRows::from_distances(engine, data, labels, k, measure_distance, compare)?
        .into_relocations(empty_clusters, 0))
}

/// The candidates for relocation to empty clusters.
pub struct FarthestRows {
    /// Up to k (row, label) pairs, by decreasing distance to the center. k is enough, because each
    /// cluster either receives one row or withholds at most one, its last.
    pub rows: Vec<(usize, u32)>,
    /// By cluster: its number of rows of positive weight.
    pub cluster_sizes: Vec<u32>,
}

impl FarthestRows {
    /// Finds the k rows farthest from the centers that `labels` assigns them, by exact squared
    /// distance, as candidates to fill empty clusters.
    pub fn from_centers(
        engine: &Engine,
        data: &Data,
        labels: &[u32],
        centers: &Centers,
    ) -> Result<Self> {
        let rows = &data.rows;
        let measure_distance = |row: usize| {
            let center = centers.center(labels[row] as usize);
            let distance = with_simd!(engine.isa, |simd| compute_distance(simd, rows, row, center));
            // A computed distance of zero may be an underflow, so the values are compared too.
            let is_nonzero = distance > 0.0
                || rows.row(row).zip(center.lines().as_flattened()).any(|(a, &b)| a != b);
            is_nonzero.then_some(ComputedDistance { row, center, distance })
        };
        Self::from_distances(engine, data, labels, centers.k, measure_distance, |a, b| {
            compare_distances(engine, rows, *a, *b)
        })
    }

    /// Finds the `k` rows farthest from their centers by `measure_distance`, which is `None` for a
    /// row at distance zero, in the order of `compare`. The lowest row index wins a tie.
    pub fn from_distances<Distance: Send>(
        engine: &Engine,
        data: &Data,
        labels: &[u32],
        k: usize,
        measure_distance: impl Fn(usize) -> Option<Distance> + Sync,
        compare: impl Fn(&Distance, &Distance) -> Ordering + Sync,
    ) -> Result<Self> {
        let rows = &data.rows;
        let farthest_first = |(left_row, left): &(usize, Distance),
                              (right_row, right): &(usize, Distance)| {
            compare(right, left).then(left_row.cmp(right_row))
        };
        let keep_farthest = |candidates: &mut Vec<(usize, Distance)>| {
            if candidates.len() > k {
                candidates.select_nth_unstable_by(k, farthest_first);
                candidates.truncate(k);
            }
        };
        let task_results = engine.map_ranges(rows.n, 30 + rows.entries_per_row(), |row_range| {
            let mut candidates = Vec::new();
            let mut cluster_sizes = vec![0u32; k];
            engine.counters.float64_distances.add(row_range.len());
            for row in row_range.filter(|&row| data.weight(row) > 0.0) {
                cluster_sizes[labels[row] as usize] += 1;
                candidates.extend(measure_distance(row).map(|distance| (row, distance)));
            }
            keep_farthest(&mut candidates);
            candidates.shrink_to_fit();
            Ok((candidates, cluster_sizes))
        })?;
        let mut candidates = Vec::new();
        let mut cluster_sizes = vec![0u32; k];
        reserve_capacity(
            &mut candidates,
            task_results.iter().map(|(candidates, _)| candidates.len()).sum(),
        )?;
        for (task_candidates, task_sizes) in task_results {
            candidates.extend(task_candidates);
            cluster_sizes.iter_mut().zip(task_sizes).for_each(|(size, count)| *size += count);
        }
        keep_farthest(&mut candidates);
        candidates.sort_unstable_by(farthest_first);
        Ok(Self {
            rows: candidates.into_iter().map(|(row, _)| (row, labels[row])).collect(),
            cluster_sizes,
        })
    }

    /// Returns the moves of the farthest rows, in order, into `empty_clusters`, one each. A row
    /// that is the last of its cluster is skipped, except in the first `fixed_count` clusters.
    pub fn into_relocations(mut self, empty_clusters: &[u32], fixed_count: usize) -> Vec<Move> {
        let eligible = self.rows.into_iter().filter(|&(_, label)| {
            self.cluster_sizes[label as usize] -= 1;
            self.cluster_sizes[label as usize] > 0 || (label as usize) < fixed_count
        });
        empty_clusters
            .iter()
            .zip(eligible)
            .map(|(&to, (row, from))| Move::single(row, from, to))
            .collect()
    }
}
