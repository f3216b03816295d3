//! Chooses the destination cluster of a row: by cost bounds, and exactly where those overlap.

use std::cmp::Ordering;

use fearless_simd::prelude::*;

use crate::algorithms::empty_clusters::find_relocations_by;
use crate::algorithms::hartigan::partition::{CostBounds, CostRule, Partition, Transfer};
use crate::error::Result;
use crate::runtime::simd::with_simd;

impl Partition<'_> {
    /// Orders two rows by their exact costs, each in the cluster of its `CostBounds`. If the bounds
    /// overlap, `sync_exact_sums` must have been called.
    pub fn compare_costs(
        &self,
        (left_row, left): (usize, CostBounds),
        (right_row, right): (usize, CostBounds),
    ) -> Ordering {
        if left.upper < right.lower {
            Ordering::Less
        } else if right.upper < left.lower {
            Ordering::Greater
        } else {
            self.compute_exact_cost(left_row, left.cluster)
                .cmp(&self.compute_exact_cost(right_row, right.cluster))
        }
    }

    /// Returns the move of `row` to the cluster among `candidates` where it costs least, without
    /// applying it, or `None` if it stays. `row` must have positive weight, and `candidates` must
    /// exclude its current cluster.
    #[inline(always)]
    pub fn choose_transfer<S: Simd>(
        &mut self,
        simd: S,
        row: usize,
        candidates: &[u32],
    ) -> Result<Option<Transfer>> {
        let current_cost = self.bound_current_cost(simd, row);
        let can_stay = self.labels[row] != self.k();
        if candidates.is_empty() || (self.rule == CostRule::Hartigan && current_cost.upper == 0.0) {
            return Ok(None);
        }
        let transfer =
            self.find_cheapest_transfer(simd, row, current_cost, can_stay, candidates)?;
        Ok((transfer.to.cluster != current_cost.cluster).then_some(transfer))
    }

    /// Returns lower and upper bounds on the cost of `row` in its current cluster. An unassigned
    /// row has cost zero.
    #[inline(always)]
    pub fn bound_current_cost<S: Simd>(&self, simd: S, row: usize) -> CostBounds {
        match self.labels[row] {
            unassigned if unassigned == self.k() => {
                CostBounds { cluster: unassigned, squared_distance: 0.0, lower: 0.0, upper: 0.0 }
            }
            label => self.bound_cost(simd, row, label),
        }
    }

    /// Returns the move of `row` to the cluster among `candidates` where it costs least, even if
    /// staying costs less. The move is not applied.
    #[inline(always)]
    pub fn choose_forced_transfer<S: Simd>(
        &mut self,
        simd: S,
        row: usize,
        candidates: &[u32],
    ) -> Result<Transfer> {
        self.find_cheapest_transfer(
            simd,
            row,
            self.bound_current_cost(simd, row),
            false,
            candidates,
        )
    }

    /// Returns the move of `row`, whose current cost is `from`, to the cluster among `candidates`
    /// where it costs least. With `can_stay`, its current cluster is a candidate too.
    #[inline(always)]
    fn find_cheapest_transfer<S: Simd>(
        &mut self,
        simd: S,
        row: usize,
        from: CostBounds,
        can_stay: bool,
        candidates: &[u32],
    ) -> Result<Transfer> {
        let infinite_cost = CostBounds { lower: f64::INFINITY, upper: f64::INFINITY, ..from };
        let mut to = if can_stay { from } else { infinite_cost };
        let mut second_lower = f64::INFINITY;
        for &candidate in candidates {
            let cost = self.bound_cost(simd, row, candidate);
            let (cheaper, costlier) = if cost.upper < to.upper { (cost, to) } else { (to, cost) };
            (to, second_lower) = (
                cheaper,
                if costlier.lower < second_lower { costlier.lower } else { second_lower },
            );
        }
        if to.upper < second_lower {
            Ok(Transfer { row, from, to })
        } else {
            self.find_cheapest_exactly(row, can_stay, candidates)
        }
    }

    /// Returns the move of `row` to the cluster among `candidates` (and its current one, with
    /// `can_stay`) where its exact cost is lowest. The lowest cluster index wins a tie, except that
    /// under `CostRule::Hartigan` the current cluster does.
    #[cold]
    fn find_cheapest_exactly(
        &mut self,
        row: usize,
        can_stay: bool,
        candidates: &[u32],
    ) -> Result<Transfer> {
        self.engine.check_interrupt()?;
        self.sync_exact_sums()?;
        let from = with_simd!(self.engine.isa, |simd| self.bound_current_cost(simd, row));
        let bound_candidate =
            |&candidate| with_simd!(self.engine.isa, |simd| self.bound_cost(simd, row, candidate));
        let mut overlapping: Vec<CostBounds> =
            candidates.iter().map(bound_candidate).chain(can_stay.then_some(from)).collect();
        let min_upper = overlapping.iter().map(|cost| cost.upper).fold(f64::INFINITY, f64::min);
        overlapping.retain(|cost| cost.lower <= min_upper);
        let prefers_current = self.rule == CostRule::Hartigan;
        overlapping
            .sort_by_key(|cost| (!(prefers_current && cost.cluster == from.cluster), cost.cluster));
        let exact_costs =
            overlapping.iter().map(|cost| (self.compute_exact_cost(row, cost.cluster), *cost));
        let (_, to) = exact_costs
            .min_by(|(left, _), (right, _)| left.cmp(right))
            .expect("the candidate with the lowest upper bound is retained");
        Ok(Transfer { row, from, to })
    }

    /// Replaces the contents of `out` with the index of every cluster except that of `row`.
    #[inline(always)]
    pub fn list_other_clusters(&self, row: usize, out: &mut Vec<u32>) {
        out.clear();
        out.extend((0..self.labels[row]).chain(self.labels[row] + 1..self.k()));
    }

    /// Moves the eligible rows farthest from their means into the empty clusters. `self.rule` must
    /// be `CostRule::Nearest`, so that a cost is a squared distance.
    pub fn fill_empty_clusters(&mut self) -> Result<()> {
        let empty_clusters = self.find_empty_clusters();
        if empty_clusters.is_empty() {
            return Ok(());
        }
        self.sync_exact_sums()?;
        let measure_cost = |row| {
            let cost = with_simd!(self.engine.isa, |simd| self.bound_current_cost(simd, row));
            let is_nonzero =
                cost.lower > 0.0 || !self.compute_exact_cost(row, cost.cluster).numerator.is_zero();
            is_nonzero.then_some((row, cost))
        };
        let compare = |&(left_row, left): &(usize, CostBounds),
                       &(right_row, right): &(usize, CostBounds)| {
            let is_duplicate =
                left.cluster == right.cluster && self.data.rows.has_equal_rows(left_row, right_row);
            if is_duplicate {
                Ordering::Equal
            } else {
                self.compare_costs((left_row, left), (right_row, right))
            }
        };
        let labels = &self.labels;
        let k = self.means.k;
        let moves = find_relocations_by(
            self.engine,
            &self.data,
            labels,
            k,
            &empty_clusters,
            measure_cost,
            compare,
        )?;
        moves
            .iter()
            .try_for_each(|relocation| self.move_row(relocation.row as usize, relocation.to))
    }
}
