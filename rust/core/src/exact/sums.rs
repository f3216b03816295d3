//! The exact sums of all clusters, updated only for the rows that change cluster.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use serde::{Deserialize, Serialize};

use crate::data::centers::Centers;
use crate::data::column_map::ColumnMap;
use crate::data::dataset::Data;
use crate::data::rows::Shape;
use crate::error::{Error, Result};
use crate::exact::cluster_sum::{ClusterSum, DigitGrid, WeightedRow};
use crate::exact::row_adder::RowAdder;
use crate::numeric::dyadic::Dyadic;
use crate::numeric::exact_dot::ExactDot;
use crate::numeric::precision::Precision;
use crate::runtime::engine::Engine;
use crate::runtime::simd::Line;

/// A row that moves between clusters. `from` is k for a row that had no cluster.
#[derive(Clone, Copy, Debug)]
pub struct Move {
    pub row: u32,
    pub from: u32,
    pub to: u32,
    /// The number of identical rows that move, including `row`. It exceeds 1 only for dense,
    /// unweighted data.
    pub multiplicity: u32,
}

impl Move {
    /// The move of one `row`, without duplicates, from cluster `from` to cluster `to`.
    #[inline(always)]
    pub fn single(row: usize, from: u32, to: u32) -> Self {
        Self { row: row as u32, from, to, multiplicity: 1 }
    }

    /// Exchanges `from` and `to`, so that the move undoes the original one.
    pub fn reverse(&mut self) {
        std::mem::swap(&mut self.from, &mut self.to);
    }
}

/// One cluster's sum, aligned to a cache line to avoid false sharing.
#[derive(Clone, Default)]
#[repr(align(64))]
pub(crate) struct SumEntry {
    pub sum: ClusterSum,
    /// Whether rows were added or removed since the mean was last written.
    pub is_stale: bool,
}

/// (Cluster, sum) pairs that a worker sends, to be merged into the sums of the whole data set.
#[derive(Serialize, Deserialize)]
pub struct SumChanges(Vec<(usize, ClusterSum)>);

/// The sums of k clusters, shared by all threads, with one lock per cluster.
pub struct ClusterSums<'a> {
    engine: &'a Engine,
    shape: Shape,
    pub(crate) grid: DigitGrid,
    pub(crate) entries: Vec<Mutex<SumEntry>>,
    /// Whether sums of sparse rows store only their mapped columns. `new` sets it for k > 2,
    /// because each of two clusters has most columns anyway.
    pub(crate) packs_sparse_columns: bool,
}

impl<'a> ClusterSums<'a> {
    /// Zero sums for `k` clusters, with digits sized for the row count of `shape`.
    pub fn new(engine: &'a Engine, shape: Shape, k: usize) -> Self {
        let entries = (0..k).map(|_| Mutex::default()).collect();
        Self {
            engine,
            shape,
            grid: DigitGrid::for_rows(shape.n),
            entries,
            packs_sparse_columns: k > 2,
        }
    }

    /// Locks the sum of `cluster` and its `is_stale` flag, and returns the guard.
    fn lock_entry(&self, cluster: usize) -> MutexGuard<'_, SumEntry> {
        self.entries[cluster].lock().expect("a panic that poisons the lock also ends the fit")
    }

    /// Adds every row of `data` to the cluster that `labels` gives it.
    pub fn add_all_rows(&self, data: &Data, labels: &[u32]) -> Result<()> {
        let no_cluster = self.entries.len() as u32;
        let add_rows = |rows: Range<usize>| {
            self.apply_moves(
                data,
                &rows.map(|row| Move::single(row, no_cluster, labels[row])).collect::<Vec<_>>(),
            )
        };
        self.engine.map_ranges(labels.len(), 20 + data.rows.entries_per_row(), add_rows).map(drop)
    }

    /// Applies `moves` of rows of `data` to the sums, split into parallel tasks.
    pub fn apply_moves_in_parallel(&self, data: &Data, moves: &[Move]) -> Result<()> {
        let apply_range = |range: Range<usize>| self.apply_moves(data, &moves[range]);
        self.engine.map_ranges(moves.len(), 40 + 2 * self.shape.d, apply_range).map(drop)
    }

    /// Moves rows of `data` between clusters. Many threads may call this at once, because exact
    /// sums do not depend on the order of their terms.
    pub fn apply_moves(&self, data: &Data, moves: &[Move]) -> Result<()> {
        if moves.is_empty() {
            return Ok(());
        }
        let (terms, ends) = self.group_by_cluster(data, moves);
        let mut adder = RowAdder::new(self.engine.isa, *data, self.grid);
        let mut local_sum = ClusterSum::default();
        let is_packed = self.packs_sparse_columns && data.rows.as_sparse().is_some();
        let mut start = 0;
        for (cluster, &end) in ends.iter().enumerate().take(self.entries.len()) {
            let terms = &terms[start..];
            let count = end as usize - start;
            start += count;
            if count == 0 {
                continue;
            }
            // Adding rows may allocate planes unchecked, so let the monitor check the memory first.
            self.engine.check_interrupt()?;
            // Long runs are summed outside the lock, so that threads do not contend when k is
            // small.
            let is_long_run =
                count >= self.engine.select_size(32, 3) && data.rows.as_sparse().is_none();
            if is_long_run {
                adder.add_rows(&mut local_sum, terms, count);
            }
            let mut entry = self.lock_entry(cluster);
            entry.is_stale = true;
            if is_long_run {
                entry.sum.merge(&mut local_sum);
            } else {
                let ClusterSum { planes, overflow, column_map, .. } = &mut entry.sum;
                if is_packed && column_map.is_none() && planes.is_empty() && overflow.is_empty() {
                    *column_map = Some(ColumnMap::new(data.rows.d)?);
                }
                adder.add_rows(&mut entry.sum, terms, count);
            }
        }
        Ok(())
    }

    /// Resets all sums to zero, and returns those of the clusters that gained or lost rows.
    pub fn take_changes(&self) -> SumChanges {
        let take_if_stale = |cluster| {
            let SumEntry { sum, is_stale } = std::mem::take(&mut *self.lock_entry(cluster));
            is_stale.then_some((cluster, sum))
        };
        SumChanges((0..self.entries.len()).filter_map(take_if_stale).collect())
    }

    /// Resets the weight and the column sums of every cluster to zero.
    pub fn clear(&self) {
        (0..self.entries.len()).for_each(|cluster| *self.lock_entry(cluster) = SumEntry::default());
    }

    /// Adds each sum in `changes`, from `take_changes`, to the sum of its cluster.
    pub fn merge_changes(&self, changes: SumChanges) {
        let SumChanges(changed_sums) = changes;
        for (cluster, mut sum) in changed_sums {
            let mut entry = self.lock_entry(cluster);
            entry.is_stale = true;
            entry.sum.merge(&mut sum);
        }
    }

    /// Converts `moves` to terms, with a positive weight for `to` and a negative one for `from`.
    /// Returns the terms sorted by cluster, and the end offset of each cluster's terms.
    fn group_by_cluster(&self, data: &Data, moves: &[Move]) -> (Vec<WeightedRow>, Vec<u32>) {
        let no_cluster = self.entries.len() as u32;
        let mut offsets = vec![0u32; self.entries.len() + 1];
        for &Move { from, to, .. } in moves {
            offsets[to as usize] += 1;
            if from != no_cluster {
                offsets[from as usize] += 1;
            }
        }
        let mut total = 0;
        for count in &mut offsets {
            total += std::mem::replace(count, total);
        }
        let mut terms = vec![WeightedRow::default(); total as usize];
        for &Move { row, from, to, multiplicity } in moves {
            let mut push_term = |cluster: u32, weight| {
                terms[offsets[cluster as usize] as usize] = WeightedRow { row, weight };
                offsets[cluster as usize] += 1;
            };
            let weight = data.weight(row as usize) * f64::from(multiplicity);
            push_term(to, weight);
            if from != no_cluster {
                push_term(from, -weight);
            }
        }
        (terms, offsets)
    }

    /// The exact total weight of `cluster`.
    pub fn weight(&self, cluster: usize) -> Dyadic {
        self.lock_entry(cluster).sum.weight.clone()
    }

    /// The exact weighted sum of each column of `cluster`.
    pub fn column_sums(&self, cluster: usize) -> Vec<Dyadic> {
        let entry = self.lock_entry(cluster);
        (0..self.shape.d).map(|column| entry.sum.column_sum(column)).collect()
    }

    /// Writes the mean of `cluster`, whose weight must be positive, rounded once to `precision`.
    pub fn write_mean(&self, cluster: usize, precision: Precision, mean: &mut [Line]) {
        self.lock_entry(cluster).sum.write_mean(self.engine.isa, precision, mean);
    }

    /// Returns the indices of the clusters whose weight is zero.
    pub fn find_empty_clusters(&mut self) -> Vec<u32> {
        let entries = self.entries.iter_mut().map(|entry| entry.get_mut());
        let is_empty = entries.map(|entry| entry.is_ok_and(|entry| entry.sum.weight.is_zero()));
        (0..).zip(is_empty).filter_map(|(cluster, is_empty)| is_empty.then_some(cluster)).collect()
    }

    /// Returns whether `cluster` has gained or lost rows since the last call.
    pub fn take_stale_flag(&self, cluster: usize) -> bool {
        std::mem::take(&mut self.lock_entry(cluster).is_stale)
    }

    /// Fails unless `inertia` has decreased since the call that set `last_progress`, or else the
    /// weighted sum of the labels has. That is why Lloyd's algorithm terminates, and it holds
    /// unless the rows or weights are modified during the run.
    pub fn require_progress(
        &self,
        inertia: Dyadic,
        last_progress: &mut Option<(Dyadic, Dyadic)>,
    ) -> Result<()> {
        let label_sum =
            (0..self.entries.len()).map(|cluster| self.weight(cluster) * cluster as f64).sum();
        let progress = (inertia, label_sum);
        let is_valid = progress.0 >= Dyadic::default()
            && last_progress.as_ref().is_none_or(|last_progress| progress < *last_progress);
        *last_progress = Some(progress);
        is_valid.ok_or(Error::InputChanged)
    }

    /// Writes the mean of `cluster` to `mean` and returns true, if the cluster has positive weight
    /// and has gained or lost rows since the last call.
    pub fn write_mean_if_stale(&self, cluster: usize, mean: &mut [Line]) -> bool {
        let mut entry = self.lock_entry(cluster);
        let is_written = std::mem::take(&mut entry.is_stale) && !entry.sum.weight.is_zero();
        if is_written {
            entry.sum.write_mean(self.engine.isa, self.shape.precision, mean);
        }
        is_written
    }

    /// Sets each center to its cluster's mean, if the cluster has positive weight and has gained or
    /// lost rows since its mean was last written.
    pub fn write_stale_means(&self, centers: &mut Centers) -> Result<()> {
        let line_count = centers.lines_per_center();
        let mut means: Vec<_> = centers.lines_mut().chunks_mut(line_count).collect();
        self.engine.map_chunks(&mut means, 300 + 40 * line_count, |first_cluster, means| {
            (first_cluster..)
                .zip(means)
                .for_each(|(cluster, mean)| _ = self.write_mean_if_stale(cluster, mean));
            Ok(())
        })?;
        Ok(())
    }

    /// Returns the exact inertia Σ w‖x − c‖² for `centers`, given `sum_of_squares` = Σ w‖x‖².
    pub fn compute_inertia(&self, sum_of_squares: &Dyadic, centers: &Centers) -> Result<Dyadic> {
        Ok(self.compute_reduced_inertias(centers)?.into_iter().sum::<Dyadic>()
            + sum_of_squares.clone())
    }

    /// Returns Σ w‖x − c‖² − Σ w‖x‖² for each cluster, exactly, where c is its row of `centers`.
    pub fn compute_reduced_inertias(&self, centers: &Centers) -> Result<Vec<Dyadic>> {
        let isa = self.engine.isa;
        let partials = self.engine.map_ranges(centers.k, 2000 + 20 * centers.d, |clusters| {
            let mut dot = ExactDot::new(isa);
            let compute_for_cluster = |cluster| {
                let entry = self.lock_entry(cluster);
                entry.sum.compute_reduced_inertia(isa, centers.get(cluster), &mut dot)
            };
            Ok(clusters.map(compute_for_cluster).collect::<Vec<_>>())
        })?;
        Ok(partials.into_iter().flatten().collect())
    }
}
