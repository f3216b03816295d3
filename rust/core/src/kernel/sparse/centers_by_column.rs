//! The filter for sparse rows: float32 centers stored by column, so that one entry of a row is
//! multiplied with all centers by reading a few cache lines.

use fearless_simd::{f32x16, prelude::*};

use crate::data::centers::Centers;
use crate::data::sparse::Csr;
use crate::error::Result;
use crate::kernel::quantized::error_bound::F32_ROUNDOFF;
use crate::kernel::sparse::packed_rows::{
    F32_UNDERFLOW_ERROR, PackedRows, choose_sparse_scale, compute_norm_upper_bound,
};
use crate::runtime::engine::Engine;
use crate::runtime::heap::{AlignedVec, allocate_zeroed};
use crate::runtime::simd::{iter_set_bits, load_f32x16, load_line, with_simd};

/// Scaled float32 copies of the centers in column-major order, with their norms.
pub struct CentersByColumn {
    /// The power of two by which rows and centers are multiplied.
    pub scale: f64,
    k: usize,
    panel_count: usize,
    /// For each column, `panel_count` panels of 16 centers.
    values: AlignedVec<[f32; 16]>,
    /// By band of 64 lines, then by center: a bit for each line whose `values` may be nonzero.
    nonzero_masks: Vec<u64>,
    /// By center: its norm, or NaN if that is out of range.
    norms: Vec<f32>,
    /// By center: the square of its norm. Infinite for disabled centers and unused lanes.
    squared_norms: Vec<f32>,
    /// By center: the factor that converts its `values` to −2 times the scaled center.
    factors: Vec<f32>,
    /// By panel: a bit for each enabled center.
    enabled_masks: Vec<u16>,
}

/// By panel and lane, for one row: a lower bound on its squared distance to that center minus its
/// own squared norm, or NaN.
pub type LowerBounds = Vec<[f32; 16]>;

/// The columns in a band, which share one word of `nonzero_masks`.
const COLUMNS_PER_BAND: usize = 64 * 8;

impl CentersByColumn {
    /// Allocates `k` disabled centers of `d` columns, with a scale chosen for `rows`.
    pub fn new(k: usize, d: usize, rows: &Csr) -> Result<Self> {
        let panel_count = k.div_ceil(16);
        Ok(Self {
            scale: choose_sparse_scale(rows),
            k,
            panel_count,
            values: AlignedVec::zeroed(d.next_multiple_of(8) * panel_count)?,
            nonzero_masks: allocate_zeroed(d.div_ceil(COLUMNS_PER_BAND) * k)?,
            norms: vec![0.0; 16 * panel_count],
            squared_norms: vec![f32::INFINITY; 16 * panel_count],
            factors: vec![-2.0; 16 * panel_count],
            enabled_masks: vec![0; panel_count],
        })
    }

    /// Copies the `centers` whose indices are in `changed`, and enables them.
    pub fn update_centers(
        &mut self,
        engine: &Engine,
        centers: &Centers,
        changed: &[usize],
    ) -> Result<()> {
        let k = self.k;
        let lane_count = 16 * self.panel_count;
        let scale = self.scale;
        let bands_per_task = engine.compute_task_size(
            centers.d.div_ceil(COLUMNS_PER_BAND),
            COLUMNS_PER_BAND * changed.len(),
        );
        let stored = self
            .values
            .as_flattened_mut()
            .chunks_mut(bands_per_task * COLUMNS_PER_BAND * lane_count);
        let tasks = stored.zip(self.nonzero_masks.chunks_mut(bands_per_task * k)).enumerate();
        let partial_sums = engine.map_tasks(tasks, |(task, (stored, nonzero_masks))| {
            let mut squared_norms = vec![0.0; changed.len()];
            let bands = (task * bands_per_task..).zip(
                stored.chunks_mut(COLUMNS_PER_BAND * lane_count).zip(nonzero_masks.chunks_mut(k)),
            );
            with_simd!(engine.isa, |simd| for (band, (stored, nonzero_masks)) in bands {
                for (&center, squared_norm) in changed.iter().zip(&mut squared_norms) {
                    let lines = &centers.get(center)[64 * band..];
                    let mut nonzero_mask = 0;
                    for (line, values) in lines[..lines.len().min(64)].iter().enumerate() {
                        nonzero_mask |=
                            u64::from(load_line(simd, values).simd_eq(0.0).any_false()) << line;
                    }
                    let mut sum = load_line(simd, &[0.0; 8]);
                    for line in iter_set_bits(
                        nonzero_mask | std::mem::replace(&mut nonzero_masks[center], nonzero_mask),
                    ) {
                        let values = load_line(simd, &lines[line]) * scale;
                        sum = values.mul_add(values, sum);
                        let values = *values.narrow(values);
                        let stored = &mut stored[8 * line * lane_count + center..];
                        for column in 0..8 {
                            stored[column * lane_count] = values[column];
                        }
                    }
                    *squared_norm += sum.reduce_sum();
                }
            });
            Ok(squared_norms)
        })?;
        for (index, &center) in changed.iter().enumerate() {
            self.set_norm(
                center,
                partial_sums.iter().map(|squared_norms| squared_norms[index]).sum(),
                1.0,
            );
        }
        Ok(())
    }

    /// Records the scaled `squared_norm` of `center`, and that its stored values are `multiplier`
    /// times the scaled center. Enables the center.
    pub fn set_norm(&mut self, center: usize, squared_norm: f64, multiplier: f64) {
        (self.norms[center], self.factors[center]) =
            (compute_norm_upper_bound(squared_norm), (-2.0 / multiplier) as f32);
        self.set_enabled(center, true);
    }

    /// Stores `multiplier` times the scaled values of `center`, in the given `columns` only.
    #[inline]
    pub fn update_columns(
        &mut self,
        centers: &Centers,
        center: usize,
        columns: &[u32],
        multiplier: f64,
    ) {
        let values = centers.get(center).as_flattened();
        let stored = self.values.as_flattened_mut();
        let lane_count = 16 * self.panel_count;
        let factor = self.scale * multiplier;
        for column in columns.iter().map(|&column| column as usize) {
            stored[column * lane_count + center] = (values[column] * factor) as f32;
            self.nonzero_masks[column / COLUMNS_PER_BAND * self.k + center] |=
                1 << (column / 8 % 64);
        }
    }

    /// Enables or disables `center`. A disabled center is never a candidate.
    pub fn set_enabled(&mut self, center: usize, is_enabled: bool) {
        let norm = self.norms[center];
        let enabled_mask = &mut self.enabled_masks[center / 16];
        self.squared_norms[center] = if is_enabled { norm * norm } else { f32::INFINITY };
        *enabled_mask =
            *enabled_mask & !(1 << (center % 16)) | u16::from(is_enabled) << (center % 16);
    }

    /// Sets `candidates` to the enabled centers that may be nearest to row `packed_index` of
    /// `rows`. Overwrites `lower_bounds` with that row's bound for each center.
    #[inline(always)]
    pub fn find_candidates<S: Simd>(
        &self,
        simd: S,
        (rows, packed_index): (&PackedRows, usize),
        lower_bounds: &mut LowerBounds,
        candidates: &mut Vec<u32>,
    ) {
        let min_upper_bound =
            self.compute_bounds(simd, rows, packed_index, lower_bounds).reduce_min();
        candidates.clear();
        for (panel, (lower_bounds, &enabled_mask)) in
            lower_bounds.iter().zip(&self.enabled_masks).enumerate()
        {
            let candidate_mask =
                !f32x16::load_array_ref(simd, lower_bounds).simd_gt(min_upper_bound).to_bitmask();
            for lane in iter_set_bits(candidate_mask & u64::from(enabled_mask)) {
                candidates.push((16 * panel + lane) as u32);
            }
        }
    }

    /// Fills `lower_bounds` with a bound for each center on its squared distance to row
    /// `packed_index` of `rows`, minus the row's squared norm. The minimum lane of the result is an
    /// upper bound on that quantity for the nearest center.
    #[inline(always)]
    pub fn compute_bounds<S: Simd>(
        &self,
        simd: S,
        rows: &PackedRows,
        packed_index: usize,
        lower_bounds: &mut LowerBounds,
    ) -> f32x16<S> {
        if lower_bounds.len() != self.panel_count {
            lower_bounds.resize(self.panel_count, [0.0; 16]);
        }
        let row = rows.row(packed_index);
        let row_norm = rows.norms[packed_index];
        let mut first_panel = 0;
        let mut min_upper_bound = f32x16::splat(simd, f32::INFINITY);
        while first_panel < self.panel_count {
            let lower_bounds = &mut lower_bounds[first_panel..];
            first_panel += match self.panel_count - first_panel {
                1 => self.compute_panel_bounds::<S, 1>(
                    row,
                    row_norm,
                    first_panel,
                    lower_bounds,
                    &mut min_upper_bound,
                ),
                2 | 5 => self.compute_panel_bounds::<S, 2>(
                    row,
                    row_norm,
                    first_panel,
                    lower_bounds,
                    &mut min_upper_bound,
                ),
                3 | 6 => self.compute_panel_bounds::<S, 3>(
                    row,
                    row_norm,
                    first_panel,
                    lower_bounds,
                    &mut min_upper_bound,
                ),
                _ => self.compute_panel_bounds::<S, 4>(
                    row,
                    row_norm,
                    first_panel,
                    lower_bounds,
                    &mut min_upper_bound,
                ),
            };
        }
        min_upper_bound
    }

    /// For one sparse row and the centers of `PANELS` panels from `first_panel` on, bounds the
    /// squared distance minus the row's squared norm. Writes the `lower_bounds`, lowers
    /// `min_upper_bound` to the upper bounds, and returns `PANELS`.
    #[inline(always)]
    fn compute_panel_bounds<S: Simd, const PANELS: usize>(
        &self,
        (columns, values): (&[[u32; 4]], &[[f32; 4]]),
        row_norm: f32,
        first_panel: usize,
        lower_bounds: &mut [[f32; 16]],
        min_upper_bound: &mut f32x16<S>,
    ) -> usize {
        let simd = min_upper_bound.token();
        let stored = &self.values[first_panel..];
        // With one or two panels, two accumulators each are needed to hide the multiply-add
        // latency.
        let mut dots = [[f32x16::splat(simd, 0.0); PANELS]; 2];
        for (columns, values) in columns.iter().zip(values) {
            for entry in 0..4 {
                let stored = &stored[columns[entry] as usize * self.panel_count..][..PANELS];
                let dots = &mut dots[if PANELS <= 2 { entry % 2 } else { 0 }];
                for panel in 0..PANELS {
                    dots[panel] = f32x16::load_array_ref(simd, &stored[panel])
                        .mul_add(values[entry], dots[panel]);
                }
            }
        }
        let cross_term_error =
            row_norm * (12 * columns.len() + 32) as i32 as f32 * F32_ROUNDOFF + F32_UNDERFLOW_ERROR;
        for panel in 0..PANELS {
            let offset = 16 * (first_panel + panel);
            let dot = if PANELS <= 2 { dots[0][panel] + dots[1][panel] } else { dots[0][panel] };
            let norm = load_f32x16(simd, &self.norms, offset);
            let score = dot.mul_add(
                load_f32x16(simd, &self.factors, offset),
                load_f32x16(simd, &self.squared_norms, offset),
            );
            let margin = norm.mul_add(
                norm.mul_add(32.0 * F32_ROUNDOFF, cross_term_error),
                F32_UNDERFLOW_ERROR * (1.0 + row_norm),
            );
            lower_bounds[panel] = *(score - margin);
            *min_upper_bound =
                (score + margin).simd_lt(*min_upper_bound).select(score + margin, *min_upper_bound);
        }
        PANELS
    }
}
