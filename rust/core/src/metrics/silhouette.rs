//! Silhouette coefficients. Rousseeuw, "Silhouettes" (1987), doi:10.1016/0377-0427(87)90125-7.
//!
//! Rows are sorted by cluster, and the distance of each pair is computed once. Each row receives
//! its distances in that order, so it needs only one running sum, for any number of clusters.

use std::ops::Range;

use crate::data::centers::Centers;
use crate::data::element::Element;
use crate::data::owned_rows::OwnedRows;
use crate::data::rows::{Matrix, with_dense_values};
use crate::error::{Result, require};
use crate::kernel::row_tile::{TILE_ROWS, TileColumn, sum_values};
use crate::metrics::metric::Metric;
use crate::metrics::pairwise::{POINTS_PER_BATCH, PairwiseDistances};
use crate::runtime::engine::Engine;
use crate::runtime::heap::{AlignedVec, allocate_zeroed, collect_vec};
use crate::runtime::memory_budget::require_memory;
use crate::runtime::ranges::split_range;
use crate::runtime::simd::with_simd;

/// Each row's silhouette coefficient. `labels` must number the clusters from 0 without gaps. If
/// `metric` is `None`, `rows` is a dense square matrix of distances.
pub fn compute_silhouettes(
    engine: &Engine,
    rows: Matrix,
    labels: &[u32],
    metric: Option<Metric>,
) -> Result<Vec<f64>> {
    require!(labels.len() == rows.n, "labels has length {}, expected {}", labels.len(), rows.n);
    for (row, &label) in labels.iter().enumerate() {
        require!((label as usize) < rows.n, "row {row} has label {label}, expected < {}", rows.n);
    }
    // The order, its sort buffer, and one accumulator for each row.
    require_memory(40 * rows.n)?;
    let mut order: Vec<usize> = (0..rows.n).collect();
    order.sort_by_key(|&row| labels[row]);
    let mut clusters: Vec<Range<usize>> = Vec::new();
    for members in order.chunk_by(|&a, &b| labels[a] == labels[b]) {
        let start = clusters.last().map_or(0, |last| last.end);
        clusters.push(start..start + members.len());
    }
    let max_label = labels[order[rows.n - 1]] as usize;
    require!(
        max_label + 1 == clusters.len() && clusters.len() > 1,
        "labels must number two or more clusters from 0 without gaps, got {} distinct labels \
         up to {max_label}",
        clusters.len()
    );
    let mut accumulators = vec![
        SilhouetteAccumulator {
            distance_sum: 0.0,
            own_cluster_mean: 0.0,
            nearest_cluster_mean: f64::INFINITY
        };
        rows.n
    ];
    match (metric, rows.as_sparse()) {
        (Some(metric), Some(sparse)) => {
            let order = collect_vec(order.iter().map(|&row| row as u32))?;
            let sorted = OwnedRows::gather_sparse(sparse, &order)?;
            accumulate_pairwise(
                engine,
                sorted.as_data().rows,
                metric,
                &clusters,
                &mut accumulators,
            )?;
        }
        (Some(metric), None) => {
            let sorted = Centers::from_rows(&rows, order.iter().copied())?;
            accumulate_pairwise(engine, sorted.as_matrix(), metric, &clusters, &mut accumulators)?;
        }
        (None, _) => {
            accumulate_precomputed(engine, rows, labels, &order, &clusters, &mut accumulators)?
        }
    }
    let mut silhouettes = allocate_zeroed(rows.n)?;
    for (&row, accumulator) in order.iter().zip(accumulators) {
        let SilhouetteAccumulator { own_cluster_mean, nearest_cluster_mean, .. } = accumulator;
        if clusters[labels[row] as usize].len() > 1 && own_cluster_mean != nearest_cluster_mean {
            silhouettes[row] = (nearest_cluster_mean - own_cluster_mean)
                / own_cluster_mean.max(nearest_cluster_mean);
        }
    }
    Ok(silhouettes)
}

/// One row's mean distance to its own cluster, and its minimum mean distance to any other cluster
/// completed so far. `distance_sum` is the running sum for the current cluster.
#[derive(Clone)]
struct SilhouetteAccumulator {
    distance_sum: f64,
    own_cluster_mean: f64,
    nearest_cluster_mean: f64,
}

/// A subrange `rows` of the range `cluster`. Both are positions in the order sorted by cluster.
#[derive(Clone)]
struct ClusterRange<'a> {
    rows: Range<usize>,
    cluster: &'a Range<usize>,
}

impl SilhouetteAccumulator {
    /// Adds `range_sum`, the sum of one row's distances to part of a cluster, to that row's mean
    /// distances. `row` is its position in the order sorted by cluster. The parts must arrive in
    /// order; the last one of a cluster completes its mean.
    #[inline(always)]
    fn add_distances(
        &mut self,
        row: usize,
        ClusterRange { rows, cluster }: &ClusterRange,
        range_sum: f64,
    ) {
        self.distance_sum += range_sum;
        if rows.end == cluster.end {
            let total = std::mem::take(&mut self.distance_sum);
            if cluster.contains(&row) {
                self.own_cluster_mean = total / (cluster.len() - 1).max(1) as f64;
            } else {
                self.nearest_cluster_mean =
                    self.nearest_cluster_mean.min(total / cluster.len() as f64);
            }
        }
    }
}

/// Splits `rows`, a range of rows sorted by cluster, at the boundaries of `clusters`. Returns each
/// part with the range of its cluster.
fn split_by_cluster(clusters: &[Range<usize>], rows: Range<usize>) -> Vec<ClusterRange<'_>> {
    let remaining = &clusters[clusters.partition_point(|cluster| cluster.end <= rows.start)..];
    let overlapping = remaining.iter().take_while(|cluster| cluster.start < rows.end);
    overlapping
        .map(|cluster| ClusterRange {
            rows: cluster.start.max(rows.start)..cluster.end.min(rows.end),
            cluster,
        })
        .collect()
}

/// Computes all pairwise distances of `rows`, which are sorted by cluster, and leaves in
/// `accumulators` each row's mean distance to its own and to the nearest other cluster. Each tile
/// is compared with its own and all later rows, and a distance counts for both of its rows.
fn accumulate_pairwise(
    engine: &Engine,
    rows: Matrix,
    metric: Metric,
    clusters: &[Range<usize>],
    accumulators: &mut [SilhouetteAccumulator],
) -> Result<()> {
    let pairwise = PairwiseDistances::new(engine, rows, metric, rows.as_sparse().is_some())?;
    let block_size = POINTS_PER_BATCH
        * engine
            .select_size((rows.n / POINTS_PER_BATCH / 128).max(16 / (1 + rows.d / 16)).max(2), 1);
    for tile in split_range(0..rows.n, TILE_ROWS) {
        let tile_ranges = split_by_cluster(clusters, tile.clone());
        let tasks = split_range(tile.start..rows.n, block_size)
            .zip(accumulators[tile.start..].chunks_mut(block_size));
        let block_results = pairwise.with_tile(&rows.slice(tile.clone()), |write_distances| {
            engine.map_tasks(tasks, |(block, accumulators)| {
                let mut distances = AlignedVec::<TileColumn>::zeroed(POINTS_PER_BATCH)?;
                let mut range_index = 0;
                let block_ranges = split_by_cluster(clusters, block.clone());
                let mut sums: Vec<TileColumn> = allocate_zeroed(block_ranges.len())?;
                for batch in split_range(block.clone(), POINTS_PER_BATCH) {
                    write_distances(batch.start, &mut distances[..batch.len()])?;
                    with_simd!(
                        engine.isa,
                        |simd| for (row, lanes) in batch.zip(distances.iter()) {
                            range_index += usize::from(row == block_ranges[range_index].rows.end);
                            for (sum, distance) in sums[range_index].iter_mut().zip(lanes) {
                                *sum += distance;
                            }
                            for range in tile_ranges.iter().filter(|_| row >= tile.end) {
                                let lane_range =
                                    range.rows.start - tile.start..range.rows.end - tile.start;
                                accumulators[row - block.start].add_distances(
                                    row,
                                    range,
                                    sum_values(simd, &lanes[lane_range]),
                                );
                            }
                        }
                    );
                }
                Ok((block_ranges, sums))
            })
        })?;
        for (range, sums) in block_results.iter().flat_map(|(ranges, sums)| ranges.iter().zip(sums))
        {
            tile.clone()
                .zip(sums)
                .for_each(|(row, &sum)| accumulators[row].add_distances(row, range, sum));
        }
    }
    Ok(())
}

/// Leaves in `accumulators` each row's mean distance to its own and to the nearest other cluster,
/// from the distance `matrix`. `order` gives the row of `matrix` for each accumulator.
fn accumulate_precomputed(
    engine: &Engine,
    matrix: Matrix,
    labels: &[u32],
    order: &[usize],
    clusters: &[Range<usize>],
    accumulators: &mut [SilhouetteAccumulator],
) -> Result<()> {
    require!(matrix.as_sparse().is_none(), "a distance matrix must be dense, got a sparse one");
    require!(
        matrix.n == matrix.d,
        "a distance matrix must be square, got shape {:?}",
        (matrix.n, matrix.d)
    );
    let cluster_ranges = split_by_cluster(clusters, 0..matrix.n);
    engine.map_chunks(accumulators, 2 * matrix.n, |first_position, accumulators| {
        for (position, accumulator) in (first_position..).zip(accumulators) {
            // Four sums per cluster shorten the dependency chain in a run of equal labels.
            let mut sums = vec![[0.0; 4]; clusters.len()];
            with_dense_values!(matrix, |values| {
                let distances = values[order[position] * matrix.n..].iter().zip(labels).enumerate();
                distances.for_each(|(j, (distance, &label))| {
                    sums[label as usize][j % 4] += distance.to_f64()
                });
            });
            cluster_ranges.iter().zip(sums).for_each(|(range, sums)| {
                accumulator.add_distances(position, range, sums.iter().sum())
            });
        }
        Ok(())
    })?;
    Ok(())
}
