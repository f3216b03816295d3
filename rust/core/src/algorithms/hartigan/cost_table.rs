//! The sweep for small problems under Hartigan's rule. It stores float32 bounds on the cost of
//! every row in every cluster, and recomputes only those of modified clusters.

use fearless_simd::{f32x16, prelude::*, u32x16};

use crate::algorithms::hartigan::partition::Partition;
use crate::algorithms::hartigan::sweep::Sweep;
use crate::error::Result;
use crate::kernel::quantized::error_bound::F32_ROUNDOFF;
use crate::kernel::quantized::frame::Frame;
use crate::numeric::dyadic::power_of_two;
use crate::runtime::heap::AlignedVec;
use crate::runtime::simd::{iter_set_bits, load_padded, with_simd};

/// One value for each of the 16 rows of a block.
type BlockColumn = [f32; 16];

/// The fraction of a cost that is reserved for the errors of the row and the mean. Three times as
/// much again covers the float32 roundings, for up to `MAX_COLUMNS` columns.
const MARGIN_FRACTION: f32 = power_of_two(-13) as f32;
const MAX_COLUMNS: usize = 1024;
/// The limit on a row's norm in the frame and on the ratio of two weights, which keeps both far
/// from float32 overflow and underflow.
const MAX_MAGNITUDE: f64 = power_of_two(30);

/// A cluster's state in float32, in the units of the frame.
#[derive(Clone, Copy, Default)]
struct ClusterSummary {
    /// The cluster's weight divided by the maximum row weight.
    weight: f32,
    /// An upper bound on what the error of the mean adds to a squared distance.
    error_margin: f32,
    modified_at: u64,
}

/// Values of the partition's clock for one block of rows.
#[derive(Clone, Copy, Default)]
struct BlockTimestamps {
    /// When the block's bounds were last updated.
    updated_at: u64,
    /// When the block's last sweep started.
    swept_at: u64,
}

pub struct CostTable {
    frame: Frame,
    max_weight: f64,
    /// For each block of 16 rows, d + 3 + k columns: the d coordinates, the weights, the error
    /// margins, upper bounds on the costs in the current clusters, and for each cluster lower
    /// bounds on the costs of joining it (infinite for its members).
    blocks: AlignedVec<BlockColumn>,
    block_timestamps: Vec<BlockTimestamps>,
    summaries: Vec<ClusterSummary>,
    /// The k × d means, in the frame.
    means: Vec<f32>,
    /// The cluster indices, most recently modified first.
    clusters_by_recency: Vec<u32>,
    other_clusters: Vec<u32>,
}

impl CostTable {
    /// Allocates the table of float32 bounds on each row's cost in each cluster, and copies the
    /// rows into it. Returns `None` if the data exceeds `MAX_COLUMNS` or the range of such bounds.
    pub fn new(partition: &Partition) -> Result<Option<Self>> {
        let data = &partition.data;
        let rows = &partition.data.rows;
        let k = partition.means.k;
        let frame = Frame::from_rows(rows);
        let d = rows.d;
        let max_weight = data.max_weight();
        let mut blocks = AlignedVec::<BlockColumn>::zeroed(rows.n.div_ceil(16) * (d + 3 + k))?;
        let mut is_in_range = d <= MAX_COLUMNS && max_weight < power_of_two(900);
        for row in data.positive_weight_rows() {
            let block = &mut blocks[row / 16 * (d + 3 + k)..];
            let lane = row % 16;
            let mut squared_norm = 0.0;
            for (column, value) in rows.row(row).enumerate() {
                let value = (value - frame.origin[column]) * frame.scale;
                (block[column][lane], squared_norm) = (value as f32, squared_norm + value * value);
            }
            let weight = data.weight(row) / max_weight;
            (block[d][lane], block[d + 1][lane]) =
                (weight as f32, compute_error_margin(squared_norm, 0.0));
            is_in_range &=
                squared_norm < MAX_MAGNITUDE * MAX_MAGNITUDE && weight > 1.0 / MAX_MAGNITUDE;
        }

        Ok(is_in_range.then_some(Self {
            frame,
            max_weight,
            blocks,
            block_timestamps: vec![BlockTimestamps::default(); rows.n.div_ceil(16)],
            summaries: vec![ClusterSummary::default(); k],
            means: vec![0.0; k * d],
            clusters_by_recency: (0..k as u32).collect(),
            other_clusters: vec![0; k],
        }))
    }

    /// Refreshes the table's float32 copy of the mean, weight and error margin of `cluster`.
    #[inline(always)]
    fn update_summary(&mut self, partition: &Partition, cluster: usize) {
        let state = &partition.clusters[cluster];
        let d = partition.means.d;
        let mut squared_norm = 0.0;
        let mean = partition.means.get(cluster).as_flattened().iter().zip(&self.frame.origin);
        // Joining an empty cluster costs nothing, and its mean may be out of range, so it is
        // zeroed.
        for (out, (value, origin)) in self.means[cluster * d..][..d].iter_mut().zip(mean) {
            let value =
                if state.row_count == 0 { 0.0 } else { (value - origin) * self.frame.scale };
            (*out, squared_norm) = (value as f32, squared_norm + value * value);
        }
        let error_margin = compute_error_margin(squared_norm, state.mean_error * self.frame.scale);
        self.summaries[cluster] = ClusterSummary {
            weight: (state.weight / self.max_weight) as f32,
            error_margin,
            modified_at: state.modified_at,
        };
    }

    /// Updates the cost bounds of the 16 rows of `block` for the clusters modified since its last
    /// update. Returns a bit mask of the rows whose move may decrease the inertia.
    #[inline(always)]
    fn update_bounds<S: Simd>(&mut self, simd: S, partition: &Partition, block: usize) -> u64 {
        let (d, k) = (partition.means.d, partition.means.k);
        let (columns, rest) = self.blocks[block * (d + 3 + k)..][..d + 3 + k].split_at_mut(d);
        let ([weights, row_margins, stored_upper], lower_bounds) =
            rest.split_first_chunk_mut().expect("a block has 3 + k columns after its coordinates");
        let weights = f32x16::load_array_ref(simd, weights);
        let row_margins = f32x16::load_array_ref(simd, row_margins);
        let labels = u32x16::load_array(simd, load_padded(&partition.labels[16 * block..]));
        let infinity = f32x16::splat(simd, f32::INFINITY);
        let mut upper = f32x16::load_array_ref(simd, stored_upper);
        let updated_at =
            std::mem::replace(&mut self.block_timestamps[block].updated_at, partition.clock);
        for &cluster in &self.clusters_by_recency {
            let ClusterSummary { weight, error_margin, modified_at } =
                self.summaries[cluster as usize];
            if modified_at <= updated_at {
                break;
            }
            let mut squared_distance = f32x16::splat(simd, 0.0);
            for (column, &mean) in columns.iter().zip(&self.means[cluster as usize * d..][..d]) {
                let difference = f32x16::load_array_ref(simd, column) - mean;
                squared_distance = difference.mul_add(difference, squared_distance);
            }
            let is_member = labels.simd_eq(cluster);
            let margin =
                squared_distance.mul_add(4.0 * MARGIN_FRACTION, row_margins + error_margin);
            let factor =
                f32x16::splat(simd, weight) / (is_member.select(-weights, weights) + weight);
            // If a row has over 3/4 of its cluster's weight, the denominator of `factor` is
            // imprecise by cancellation, so the upper bound is infinite.
            let member_upper = weights
                .simd_le(0.75 * weight)
                .select((squared_distance + margin) * factor, infinity);
            upper = is_member.select(member_upper, upper);
            lower_bounds[cluster as usize] =
                *is_member.select(infinity, (squared_distance - margin) * factor);
        }
        *stored_upper = *upper;
        let mut min_lower = [infinity; 2];
        let (pairs, remainder) = lower_bounds.as_chunks::<2>();
        for pair in pairs {
            min_lower[0] = min_lower[0].min(f32x16::load_array_ref(simd, &pair[0]));
            min_lower[1] = min_lower[1].min(f32x16::load_array_ref(simd, &pair[1]));
        }
        if let [last] = remainder {
            min_lower[0] = min_lower[0].min(f32x16::load_array_ref(simd, last));
        }
        (min_lower[0].min(min_lower[1]).simd_le(upper) & weights.simd_gt(0.0)).to_bitmask()
    }

    /// Moves each of the 16 rows of `block`, in order, to the cluster where it costs least.
    #[inline(always)]
    fn sweep_block<S: Simd>(
        &mut self,
        simd: S,
        partition: &mut Partition,
        block: usize,
    ) -> Result<()> {
        let (d, k) = (partition.means.d, partition.means.k);
        let mut movable_mask = self.update_bounds(simd, partition, block);
        while let Some(lane) = iter_set_bits(movable_mask).next() {
            let row = 16 * block + lane;
            let later_lanes = u64::MAX << (lane + 1);
            let current_label = partition.labels[row];
            movable_mask &= later_lanes;
            if partition.clusters[current_label as usize].row_count == 1 {
                continue;
            }
            let bounds = &self.blocks[block * (d + 3 + k) + d + 2..][..1 + k];
            let mut candidate_count = 0;
            let upper = bounds[0][lane % 16].min(f32::MAX);
            for (cluster, lower) in (0..).zip(&bounds[1..]) {
                self.other_clusters[candidate_count] = cluster;
                candidate_count += usize::from(lower[lane % 16] <= upper);
            }
            if let Some(transfer) =
                partition.choose_transfer(simd, row, &self.other_clusters[..candidate_count])?
            {
                partition.apply_transfer(simd, transfer)?;
                for cluster in [current_label, transfer.to.cluster] {
                    self.update_summary(partition, cluster as usize);
                    // Move `cluster` to the front of `clusters_by_recency`.
                    let mut displaced = cluster;
                    for entry in &mut self.clusters_by_recency {
                        displaced = std::mem::replace(entry, displaced);
                        if displaced == cluster {
                            break;
                        }
                    }
                }
                movable_mask = self.update_bounds(simd, partition, block) & later_lanes;
            }
        }
        Ok(())
    }
}

/// Returns one vector's share of the absolute error bound on a float32 squared distance between a
/// row and a mean. The two shares bound e²(1 + 1/t), where e is the error in the distance and t is
/// `MARGIN_FRACTION`. The vector's error is `error` plus that of rounding a vector of
/// `squared_norm` to float32.
#[inline(always)]
fn compute_error_margin(squared_norm: f64, error: f64) -> f32 {
    let squared_error = squared_norm * f64::from(F32_ROUNDOFF * F32_ROUNDOFF) + error * error;
    (squared_error * f64::from(8.0 / MARGIN_FRACTION)).clamp(power_of_two(-80), power_of_two(100))
        as f32
}

impl Sweep for CostTable {
    /// Moves each row, in order, to the cluster where it costs least, and skips the moves that the
    /// stored float32 cost bounds exclude.
    fn run_pass(&mut self, partition: &mut Partition) -> Result<()> {
        let mut is_sorted = true;
        for cluster in 0..partition.means.k {
            if self.summaries[cluster].modified_at != partition.clusters[cluster].modified_at {
                self.update_summary(partition, cluster);
                is_sorted = false;
            }
        }
        if !is_sorted {
            self.clusters_by_recency.sort_by_key(|&cluster| {
                std::cmp::Reverse(self.summaries[cluster as usize].modified_at)
            });
        }
        with_simd!(partition.engine.isa, |simd| {
            for block in 0..self.block_timestamps.len() {
                // A block is skipped if no row has moved since its last sweep started.
                if std::mem::replace(&mut self.block_timestamps[block].swept_at, partition.clock)
                    != partition.clock
                {
                    partition.engine.check_interrupt()?;
                    self.sweep_block(simd, partition, block)?;
                }
            }
            Ok(())
        })
    }
}
