//! The filter's bounds on the distance from each active row to its assigned center.

use fearless_simd::{prelude::*, u32x16};

use crate::assign::bounded::BoundedBlock;
use crate::assign::yinyang::state::{NO_SLOT, YinyangAssigner, YinyangWorkspace};
use crate::kernel::quantized::error_bound::{BoundWidth, ROUND_UP, square_rounded_up};
use crate::kernel::quantized::pairs::{PaddedQuantizedRows, compute_pair_bounds};
use crate::runtime::prefetch::prefetch;
use crate::runtime::simd::{gather_f32x16, load_padded};

impl YinyangAssigner<'_> {
    /// Tightens the upper bound of each active row of `block` by running the filter on its assigned
    /// center. Fills `assigned_centers` and `squared_upper_bounds` in `workspace`.
    #[inline(always)]
    pub(crate) fn tighten_upper_bounds<S: Simd, const IS_INT8: bool>(
        &self,
        simd: S,
        block: &mut BoundedBlock,
        workspace: &mut YinyangWorkspace,
    ) {
        let stride = self.quantized.quantizer().stride();
        let active_rows = workspace.active_rows.rows();
        let bound_width = BoundWidth::new(self.quantized.rows.d);
        let padded_rows = PaddedQuantizedRows::new(block.quantized, stride);
        for (chunk, rows) in active_rows.chunks(16).enumerate() {
            let mut labels = [0; 16];
            let mut slots = [NO_SLOT; 16];
            for (i, &row) in rows.iter().enumerate() {
                if let Some(&later_row) = active_rows.get(16 * chunk + i + 16) {
                    prefetch(&block.quantized[later_row as usize * stride..][..stride]);
                }
                labels[i] = block.labels[row as usize];
                slots[i] = self.slots[labels[i] as usize];
            }
            let previous_upper = gather_f32x16(simd, block.bounds, &load_padded(rows));
            let known_upper = square_rounded_up(previous_upper);
            let (mut lower, mut upper) = (known_upper, known_upper);
            let has_center = u32x16::load_array(simd, slots).simd_ne(NO_SLOT);
            if has_center.any_true() {
                let labels = u32x16::load_array(simd, labels);
                let labels = *has_center.select(labels, u32x16::splat(simd, 0));
                (lower, upper) = compute_pair_bounds::<S, IS_INT8>(
                    &padded_rows,
                    (&load_padded(rows), rows.len()),
                    (&self.centers, &labels),
                    bound_width,
                    known_upper,
                );
                upper = has_center.select(upper, known_upper);
            }
            let lower = *lower;
            let upper_root = *(upper.sqrt() * ROUND_UP);
            let upper = *upper;
            for (i, &row) in rows.iter().enumerate() {
                let row = row as usize;
                (
                    workspace.assigned_centers[row],
                    workspace.squared_upper_bounds[row],
                    block.bounds[row],
                ) = ((slots[i], lower[i]), upper[i], upper_root[i]);
            }
        }
    }
}
