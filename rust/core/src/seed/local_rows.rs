//! Implements `SeedRows` for a block of rows in this process.

use crate::assign::strategy::AssignmentIndex;
use crate::data::centers::Centers;
use crate::data::owned_rows::OwnedRows;
use crate::data::rows::Shape;
use crate::error::Result;
use crate::exact::sums::{ClusterSums, Move};
use crate::kernel::distance::{F64_ROUNDOFF, F64_UNDERFLOW_ERROR};
use crate::numeric::dyadic::Dyadic;
use crate::numeric::exact_dot::sum_slice_exactly;
use crate::numeric::interval::Interval;
use crate::runtime::engine::Engine;
use crate::runtime::heap::{allocate_copy, collect_vec};
use crate::runtime::memory_budget::require_memory;
use crate::seed::block::LocalSeedRows;
use crate::seed::candidate_pool::LocalCandidatePool;
use crate::seed::potential::brute_force::BruteForcePruner;
use crate::seed::potential::kdtree::KdTreePruner;
use crate::seed::potential::local::LocalPotential;
use crate::seed::potential::quantized::QuantizedPruner;
use crate::seed::potential::sampler::{ExactMassSampler, MassSampler};
use crate::seed::random::draw_random_label;
use crate::seed::seed_rows::{BlockTarget, CandidatePool, Potential, SeedRows};

impl SeedRows for LocalSeedRows<'_> {
    /// The engine that provides threads, counters and interrupt checks for these rows.
    fn engine(&self) -> &Engine {
        self.engine
    }

    /// The row count, column count and precision of this block of rows.
    fn shape(&self) -> Shape {
        self.data.rows.shape()
    }

    /// Copies the given rows and their weights. `rows` holds indices into the whole data set.
    fn gather_rows(&self, rows: &[usize]) -> Result<OwnedRows> {
        let local_rows: Vec<u32> = rows.iter().map(|row| (row - self.first_row) as u32).collect();
        OwnedRows::gather(self.engine, &self.data, &local_rows)
    }

    /// Copies the given rows as centers. `rows` holds indices into the whole data set.
    fn gather_centers(&self, rows: &[usize]) -> Result<Centers> {
        Centers::from_rows(&self.data.rows, rows.iter().map(|row| row - self.first_row))
    }

    /// Returns one entry, for this block: its exact total weight, and its count of positive-weight
    /// rows.
    fn sum_block_weights(&self) -> Result<Vec<(Dyadic, usize)>> {
        let n = self.data.rows.n;
        let Some(weights) = self.data.weights else { return Ok(vec![(Dyadic::new(n, 0), n)]) };
        let partial_sums = self
            .engine
            .map_ranges(n, 4, |rows| Ok(sum_slice_exactly(self.engine.isa, &weights[rows])))?;
        Ok(vec![(partial_sums.into_iter().sum(), self.data.positive_weight_rows().count())])
    }

    /// Returns the index of the first row at which the cumulative weight exceeds `target`. Exact
    /// sums decide if float64 ones cannot.
    fn find_row_by_weight(&self, (_, target): BlockTarget<Dyadic>) -> Result<usize> {
        let data = &self.data;
        let rounded = target.to_f64();
        if data.weights.is_none() {
            let is_rounded_up = Dyadic::from(rounded.floor()) > target;
            return Ok(self.first_row + rounded as usize - usize::from(is_rounded_up));
        }
        let mut sampler = MassSampler::new(data);
        let get_weight = |row| data.weight(row);
        sampler.recompute_sums(self.engine, get_weight)?;
        let target_bounds = Interval::around(rounded, rounded * F64_ROUNDOFF + F64_UNDERFLOW_ERROR);
        if let Some(row) = sampler.locate_row(target_bounds, get_weight) {
            return Ok(self.first_row + row);
        }
        let get_weight = |row| data.weight(row).into();
        let exact_sampler = ExactMassSampler::new(self.engine, data, get_weight)?;
        Ok(self.first_row
            + exact_sampler.locate_row(get_weight, |cumulative_weight| *cumulative_weight > target))
    }

    /// Returns, for each target rank r, the index of the r-th row of positive weight.
    fn find_rows_by_rank(&self, targets: &[BlockTarget<usize>]) -> Result<Vec<usize>> {
        let rows =
            self.data.weights.map(|_| collect_vec(self.data.positive_weight_rows())).transpose()?;
        let find_row = |rank: usize| rows.as_ref().map_or(rank, |rows| rows[rank]);
        Ok(targets.iter().map(|&(_, rank)| self.first_row + find_row(rank)).collect())
    }

    /// Returns each column's `(min, max)` over the rows of positive weight, including implicit
    /// zeros.
    fn compute_bounding_box(&self) -> Result<Vec<(f64, f64)>> {
        let data = &self.data;
        require_memory(24 * data.rows.d)?;
        let mut ranges = vec![(f64::INFINITY, f64::NEG_INFINITY); data.rows.d];
        if let Some(sparse) = data.rows.as_sparse() {
            let mut implicit_zero_counts = vec![data.positive_weight_rows().count(); data.rows.d];
            for (column, value) in data.positive_weight_rows().flat_map(|row| sparse.row(row)) {
                extend_range(&mut ranges[column], (value, value));
                implicit_zero_counts[column] -= 1;
            }
            let with_zeros =
                ranges.iter_mut().zip(implicit_zero_counts).filter(|&(_, count)| count > 0);
            with_zeros.for_each(|(range, _)| extend_range(range, (0.0, 0.0)));
            return Ok(ranges);
        }
        let boxes = self.engine.map_ranges(data.rows.n, 2 * data.rows.d, |rows| {
            let mut ranges = allocate_copy(&ranges)?;
            for row in rows.filter(|&row| data.weight(row) > 0.0) {
                let columns = ranges.iter_mut().zip(data.rows.row(row));
                columns.for_each(|(range, value)| extend_range(range, (value, value)));
            }
            Ok(ranges)
        })?;
        Ok(merge_bounding_boxes(boxes))
    }

    /// Adds each row to the cluster of `sums` that the random `key` and its row index determine.
    fn draw_random_partition(&self, k: usize, key: u64, sums: &ClusterSums) -> Result<()> {
        let draw_move =
            |row| Move::single(row, k as u32, draw_random_label(k, key, self.first_row + row));
        let add_rows = |rows: std::ops::Range<usize>| {
            sums.apply_moves(&self.data, &rows.map(draw_move).collect::<Vec<_>>())
        };
        self.engine
            .map_ranges(self.data.rows.n, 20 + self.data.rows.entries_per_row(), add_rows)
            .map(drop)
    }

    /// Starts tracking each row's squared distance to its nearest k-means++ seed, from
    /// `first_seed`, with the pruning that the assignment index supports.
    fn create_potential(&self, k: usize, first_seed: &Centers) -> Result<Box<dyn Potential + '_>> {
        let Self { engine, data, index, .. } = *self;
        Ok(match index {
            AssignmentIndex::None => {
                let pruner = BruteForcePruner::new(engine, data)?;
                Box::new(LocalPotential::new(*self, pruner, k, first_seed)?)
            }
            AssignmentIndex::Quantized(quantized) => {
                let pruner = QuantizedPruner::new(quantized, None, data, k)?;
                Box::new(LocalPotential::new(*self, pruner, k, first_seed)?)
            }
            AssignmentIndex::Tiles(tiles) => {
                let pruner = QuantizedPruner::new(&tiles.source, Some(tiles), data, k)?;
                Box::new(LocalPotential::new(*self, pruner, k, first_seed)?)
            }
            AssignmentIndex::Forest(forest) => {
                let pruner = KdTreePruner { engine, data, forest };
                Box::new(LocalPotential::new(*self, pruner, k, first_seed)?)
            }
        })
    }

    /// Returns an empty set of k-means|| candidates for these rows.
    fn create_candidate_pool(&self) -> Result<Box<dyn CandidatePool + '_>> {
        Ok(Box::new(LocalCandidatePool::new(*self)?))
    }
}

/// Extends the range `(min, max)` to include `lower..=upper`.
fn extend_range((min, max): &mut (f64, f64), (lower, upper): (f64, f64)) {
    *min = min.min(lower);
    *max = max.max(upper);
}

/// The smallest box that contains all `boxes`. A box holds `(min, max)` for each column.
pub fn merge_bounding_boxes(boxes: Vec<Vec<(f64, f64)>>) -> Vec<(f64, f64)> {
    let merge_pair = |mut ranges: Vec<_>, other: Vec<_>| {
        ranges.iter_mut().zip(other).for_each(|(range, other)| extend_range(range, other));
        ranges
    };
    boxes.into_iter().reduce(merge_pair).unwrap_or_default()
}
