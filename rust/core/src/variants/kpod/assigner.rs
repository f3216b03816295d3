//! Labels incomplete rows exactly, with Hamerly's bound.
//!
//! The distance over a row's observed cells is a seminorm that the Euclidean norm bounds. So when a
//! center moves by δ, its distance to any row still changes by at most δ.

use crate::error::Result;
use crate::exact::sums::Move;
use crate::kernel::distance::DistanceError;
use crate::kernel::row_tile::TILE_ROWS;
use crate::runtime::buffer::Buffer;
use crate::variants::kpod::distance::ObservedDistances;

pub struct Assigner {
    /// By row: its cluster, or k before the first assignment.
    pub labels: Buffer<u32>,
    /// By row: a lower bound on its distance to any other center, minus an upper bound on that to
    /// its own. The label is certain while this is positive.
    bound_gaps: Buffer<f64>,
}

impl Assigner {
    /// Creates the state of `row_count` rows that belong to none of the `k` clusters yet.
    pub fn new(row_count: usize, k: usize) -> Result<Self> {
        let labels = Buffer::filled(k as u32, row_count)?;
        Ok(Self { labels, bound_gaps: Buffer::zeroed(row_count)? })
    }

    /// Labels each row with its nearest center, and passes the changes to `apply_moves`. `drifts`
    /// bounds each center's movement since the previous call, and is empty in the first.
    pub fn assign_rows(
        &mut self,
        distances: &ObservedDistances,
        drifts: &[f64],
        apply_moves: impl Fn(&[Move]) -> Result<()> + Sync,
    ) -> Result<()> {
        let ObservedDistances { engine, rows, centers, .. } = *distances;
        let distance_error = DistanceError::new(rows.d);
        let max_drift = drifts.iter().copied().fold(0.0, f64::max);
        let gap_decreases: Vec<_> =
            drifts.iter().map(|drift| (drift + max_drift).next_up()).collect();
        let cycles_per_row = (centers.k + 4) * (rows.d + 4) / 16;
        let task_size =
            engine.compute_task_size(rows.n, cycles_per_row).next_multiple_of(TILE_ROWS);
        let tasks = self.labels.chunks_mut(task_size).zip(self.bound_gaps.chunks_mut(task_size));
        engine.map_tasks(tasks.enumerate(), |(task, (labels, gaps))| {
            let first_row = task * task_size;
            let mut uncertain_offsets = Vec::new();
            for (offset, (&label, gap)) in labels.iter().zip(&mut *gaps).enumerate() {
                // The factor undoes any upward rounding of a positive difference.
                let decrease = gap_decreases.get(label as usize).unwrap_or(&f64::INFINITY);
                *gap = (*gap - decrease) * (1.0 - f64::EPSILON);
                if *gap <= 0.0 {
                    uncertain_offsets.push(offset);
                }
            }
            let mut tile = distances.create_tile()?;
            let mut moves = Vec::new();
            for offsets in uncertain_offsets.chunks(TILE_ROWS) {
                engine.check_interrupt()?;
                distances.write_scores(&mut tile, offsets.iter().map(|offset| first_row + offset));
                let second_scores = tile.assign_labels();
                for (lane, &offset) in offsets.iter().enumerate() {
                    let (row, mut label) = (first_row + offset, tile.labels[lane]);
                    let tie_threshold = distance_error.tie_threshold(tile.costs[lane]);
                    if second_scores[lane] > tie_threshold {
                        // The surplus in `DistanceError` covers the roundings of this difference.
                        gaps[offset] = distance_error.lower_bound(second_scores[lane]).sqrt()
                            - distance_error.upper_bound(tile.costs[lane]).sqrt();
                    } else {
                        engine.check_interrupt()?;
                        let nearest = (0..centers.k)
                            .filter(|&cluster| tile.scores[cluster][lane] <= tie_threshold)
                            .map(|cluster| (cluster as u32, distances.compute_exact(row, cluster)))
                            .min_by(|(_, a), (_, b)| a.compare(b));
                        label = nearest.expect("the minimum score is within the threshold").0;
                    }
                    if label != labels[offset] {
                        moves.push(Move::single(row, labels[offset], label));
                        labels[offset] = label;
                    }
                }
            }
            apply_moves(&moves)
        })?;
        Ok(())
    }
}
