//! Tracks how far each mean has drifted from its anchor, the earlier position to which the
//! screening bounds refer, and detects when that invalidates a screening.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::algorithms::hartigan::partition::{CostRule, Partition, Transfer};
use crate::assign::yinyang::screen::{
    DriftLimit, MovableRow, MovableRows, MoveScreen, compute_weight_fraction,
};
use crate::data::centers::Centers;
use crate::error::Result;
use crate::kernel::distance::compute_dense_distance;
use crate::kernel::quantized::error_bound::ROUND_UP;
use crate::kernel::quantized::rows::QuantizedRows;
use crate::runtime::simd::with_simd;

pub struct DriftMonitor<'a> {
    pub quantized: &'a QuantizedRows<'a>,
    screen: MoveScreen<'a>,
    anchors: Centers,
    max_weight: f64,
    /// By cluster: bounds on its current distance from its anchor and on its inverse weight.
    pub current_drifts: Vec<DriftLimit>,
    /// By cluster: the maximum values of `current_drifts` for which the last screening is valid.
    pub drift_limits: Vec<DriftLimit>,
}

impl<'a> DriftMonitor<'a> {
    /// Starts tracking how far each mean of `partition` drifts from its current position, its
    /// anchor. The caller must call `move_anchors` before the first `find_movable_rows`.
    pub fn new(quantized: &'a QuantizedRows<'a>, partition: &Partition) -> Result<Self> {
        let means = &partition.means;
        let screen = MoveScreen::new(quantized, means)?;
        let anchors = Centers::from_rows(&means.as_matrix(), 0..means.k)?;
        let max_weight = partition.data.max_weight();
        let current_drifts = vec![DriftLimit::default(); means.k];
        Ok(Self {
            quantized,
            screen,
            anchors,
            max_weight,
            drift_limits: current_drifts.clone(),
            current_drifts,
        })
    }

    /// Moves each anchor to its cluster's current mean, and loosens the rows' distance bounds by
    /// that shift.
    pub fn move_anchors(&mut self, partition: &Partition) -> Result<()> {
        let means = &partition.means;
        let mut squared_shifts = vec![None; self.anchors.k];
        with_simd!(partition.engine.isa, |simd| for cluster in 0..means.k {
            if self.anchors.get(cluster) != means.get(cluster) {
                squared_shifts[cluster] = Some(compute_dense_distance(
                    simd,
                    &means.as_matrix(),
                    cluster,
                    self.anchors.get(cluster),
                ));
                self.anchors.get_mut(cluster).copy_from_slice(means.get(cluster));
            }
            self.current_drifts[cluster] = self.build_drift_limit(partition, cluster, 0.0);
        });
        self.screen.move_anchors(&self.anchors, &squared_shifts)
    }

    /// Returns upper bounds on the distance from the exact mean of `cluster` to its anchor and on
    /// its inverse weight, given that its float64 mean is within `drift` of the anchor, in frame
    /// units.
    #[inline(always)]
    fn build_drift_limit(&self, partition: &Partition, cluster: usize, drift: f32) -> DriftLimit {
        let state = &partition.clusters[cluster];
        let mean_error = (state.mean_error * self.quantized.frame.scale) as f32;
        let inverse_weight = match partition.rule {
            CostRule::Nearest => 0.0,
            CostRule::Hartigan => {
                compute_weight_fraction(self.max_weight, state.weight.min(f64::MAX)) * ROUND_UP
            }
        };
        DriftLimit { radius: (drift + mean_error) * ROUND_UP + f32::MIN_POSITIVE, inverse_weight }
    }

    /// Returns the rows of `blocks` that may change cluster while each mean drifts up to
    /// `extra_drift(cluster)` further and each cluster loses up to a fifth of its weight. Stores
    /// those limits in `drift_limits`.
    pub fn find_movable_rows(
        &mut self,
        partition: &Partition,
        blocks: Range<usize>,
        extra_drift: impl Fn(usize) -> f32,
    ) -> Result<Vec<MovableRows>> {
        for (cluster, (limit, current)) in
            self.drift_limits.iter_mut().zip(&self.current_drifts).enumerate()
        {
            // `max` also turns NaN into zero.
            *limit = DriftLimit {
                radius: current.radius + extra_drift(cluster).max(0.0),
                inverse_weight: current.inverse_weight * 1.25,
            };
        }
        self.screen.find_movable_rows(
            blocks,
            (&partition.data, self.max_weight),
            &partition.labels,
            &self.drift_limits,
        )
    }

    /// Updates the drifts of the two clusters of `transfer`, a row move that was just applied.
    /// Returns whether both are within their limits, so that the last `find_movable_rows` still
    /// holds.
    #[inline(always)]
    pub fn record_transfer<S: Simd>(
        &mut self,
        simd: S,
        partition: &Partition,
        transfer: &Transfer,
    ) -> bool {
        let mut is_valid = true;
        for cluster in [transfer.from.cluster as usize, transfer.to.cluster as usize] {
            if cluster < self.anchors.k {
                let squared_drift = compute_dense_distance(
                    simd,
                    &partition.means.as_matrix(),
                    cluster,
                    self.anchors.get(cluster),
                );
                let current = self.build_drift_limit(
                    partition,
                    cluster,
                    self.quantized.frame.distance_upper_bound(squared_drift),
                );
                let limit = self.drift_limits[cluster];
                is_valid &= current.radius <= limit.radius
                    && current.inverse_weight <= limit.inverse_weight;
                self.current_drifts[cluster] = current;
            }
        }
        is_valid
    }

    /// Returns the clusters among `candidates` in which `movable_row` may cost less than in
    /// `current_label`, at the current drifts. Each candidate is a cluster and a lower bound on the
    /// distance to its anchor. The row must not have moved since `find_movable_rows`.
    #[inline(always)]
    pub fn filter_candidates(
        &self,
        current_label: u32,
        movable_row: &MovableRow,
        candidates: &[(u32, f32)],
    ) -> impl Iterator<Item = u32> {
        let current_drift = self.current_drifts.get(current_label as usize);
        let weight_fraction = movable_row.weight_fraction;
        let root_cost_upper = current_drift.map_or(f32::INFINITY, |drift| {
            drift.compute_root_cost_upper_bound(movable_row.upper_bound, weight_fraction)
        });
        let may_be_cheaper = move |&&(cluster, lower): &&(u32, f32)| {
            !(lower
                > self.current_drifts[cluster as usize]
                    .compute_distance_threshold(root_cost_upper, weight_fraction))
        };
        candidates.iter().filter(may_be_cheaper).map(|&(cluster, _)| cluster)
    }
}
