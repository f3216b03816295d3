//! The filter for sparse rows and two centers: tests on which side of the bisecting hyperplane each
//! row lies.

use fearless_simd::{f32x4, f32x8, f32x16, f64x8, mask32x16, prelude::*};

use crate::data::centers::Centers;
use crate::data::element::Element;
use crate::data::sparse::Csr;
use crate::error::Result;
use crate::kernel::quantized::error_bound::{F32_ROUNDOFF, ROUND_UP};
use crate::kernel::sparse::packed_rows::{
    F32_UNDERFLOW_ERROR, PackedRows, choose_sparse_scale, compute_norm_upper_bound,
};
use crate::numeric::dyadic::power_of_two;
use crate::runtime::heap::allocate_zeroed;
use crate::runtime::simd::{Isa, RowSelection, load_f32x16, load_line, with_simd};

/// A scaled row x is nearer to center 0 than to center 1 if x · `normal` > `threshold`.
pub struct Hyperplane {
    /// The power of two by which rows and centers are multiplied.
    pub scale: f64,
    normal: Vec<[f32; 8]>,
    normal_norm: f32,
    threshold: f32,
    /// Upper bound on the error of `threshold`.
    threshold_error: f32,
    /// Upper bound on the movement of `normal` in the last update, including rounding.
    drift: f32,
    /// Whether `normal` is zero only in columns where the centers are equal, never by underflow.
    has_exact_zeros: bool,
}

/// The projections of a `PackedRows` onto the normal. Each field is padded to a multiple of 16
/// rows.
pub struct ProjectionCache {
    /// Each row's dot product with the normal at the time when it was last computed.
    dots: Vec<f32>,
    /// Upper bounds on the differences between `dots` and the dot products with the current normal.
    dot_errors: Vec<f32>,
    /// 1 for center 0, −1 for center 1, and 0 if the filter could not decide.
    signs: Vec<f32>,
    /// The error bound of a newly computed dot product, per unit of the normal's norm.
    unit_errors: Vec<f32>,
}

impl ProjectionCache {
    /// A cache for the dot products of `rows` with the hyperplane's normal, with every row's side
    /// undecided.
    pub fn new(rows: &PackedRows) -> Self {
        let zeros = || vec![0.0; rows.norms.len()];
        let mut unit_errors = zeros();
        for (packed_index, error) in unit_errors[..rows.row_indices.len()].iter_mut().enumerate() {
            let (columns, _) = rows.row(packed_index);
            *error = (2 * columns.len() + 12) as f32 * F32_ROUNDOFF * rows.norms[packed_index];
        }
        Self { dots: zeros(), dot_errors: zeros(), signs: zeros(), unit_errors }
    }
}

impl Hyperplane {
    /// Allocates a hyperplane in `d` columns, with a scale chosen for `rows`.
    pub fn new(d: usize, rows: &Csr) -> Result<Self> {
        Ok(Self {
            scale: choose_sparse_scale(rows),
            normal: allocate_zeroed(d.div_ceil(8))?,
            normal_norm: 0.0,
            threshold: 0.0,
            threshold_error: 0.0,
            drift: 0.0,
            has_exact_zeros: false,
        })
    }

    /// Recomputes the hyperplane that bisects the two `centers`, its error bound and its drift.
    pub fn update_centers(&mut self, isa: Isa, centers: &Centers) {
        let scale = self.scale;
        let line_pairs = centers.get(0).iter().zip(centers.get(1));
        let ([normal_squares, sum_squares, normal_dot_sum, squared_shift], has_exact_zeros) =
            with_simd!(isa, |simd| {
                let zero = f64x8::splat(simd, 0.0);
                let [mut normal_squares, mut sum_squares, mut normal_dot_sum, mut squared_shift] =
                    [zero; 4];
                let mut underflow_mask = zero.simd_gt(zero);
                for ((first, second), stored) in line_pairs.zip(&mut self.normal) {
                    let (first, second) = (load_line(simd, first), load_line(simd, second));
                    let normal = (first - second) * scale;
                    let sum = (first + second) * scale;
                    let movement = normal - f32::widen_line(simd, stored);
                    (normal_squares, sum_squares) =
                        (normal.mul_add(normal, normal_squares), sum.mul_add(sum, sum_squares));
                    (normal_dot_sum, squared_shift) = (
                        normal.mul_add(sum, normal_dot_sum),
                        movement.mul_add(movement, squared_shift),
                    );
                    underflow_mask |=
                        normal.abs().simd_lt(power_of_two(-140)) & !first.simd_eq(second);
                    let narrowed: f32x8<_> = normal.narrow(normal).split().0;
                    *stored = *narrowed;
                }
                let sums = [
                    normal_squares.reduce_sum(),
                    sum_squares.reduce_sum(),
                    normal_dot_sum.reduce_sum(),
                    squared_shift.reduce_sum(),
                ];
                (sums, !underflow_mask.any_true())
            });
        (self.normal_norm, self.threshold) =
            (compute_norm_upper_bound(normal_squares), (normal_dot_sum / 2.0) as f32);
        self.threshold_error =
            8.0 * F32_ROUNDOFF * self.normal_norm * compute_norm_upper_bound(sum_squares)
                + F32_UNDERFLOW_ERROR
                    * (1.0 + self.normal_norm + compute_norm_upper_bound(sum_squares));
        self.drift = compute_norm_upper_bound(squared_shift) * ROUND_UP * ROUND_UP
            + 4.0 * F32_ROUNDOFF * self.normal_norm
            + F32_UNDERFLOW_ERROR;
        self.has_exact_zeros = has_exact_zeros;
    }

    /// Sets `selection` to the rows that may have crossed the hyperplane between the two centers.
    /// It first recomputes the `projections` onto the normal that no longer prove a row's side
    /// after the last drift. Returns the number of dot products computed.
    #[inline(always)]
    pub fn select_unresolved_rows<S: Simd>(
        &self,
        simd: S,
        rows: &PackedRows,
        projections: &mut ProjectionCache,
        selection: &mut RowSelection,
    ) -> usize {
        let n = rows.row_indices.len();
        selection.reset(n);
        for offset in (0..n).step_by(16) {
            let norms = load_f32x16(simd, &rows.norms, offset);
            let grown_errors = norms
                .mul_add(self.drift, load_f32x16(simd, &projections.dot_errors, offset))
                * ROUND_UP;
            let reset_errors = load_f32x16(simd, &projections.unit_errors, offset)
                .mul_add(self.normal_norm, norms * F32_UNDERFLOW_ERROR);
            let unchanged_mask = self.is_side_unchanged(simd, projections, offset, grown_errors);
            unchanged_mask
                .select(grown_errors, reset_errors)
                .store_slice(&mut projections.dot_errors[offset..offset + 16]);
            selection.push_masked(simd, offset, !unchanged_mask);
        }
        let normal = self.normal.as_flattened();
        let dots = &mut projections.dots[..];
        let dot_count = selection.rows().len();
        for &packed_index in selection.rows() {
            let (columns, values) = rows.row(packed_index as usize);
            let mut sum = f32x4::splat(simd, 0.0);
            for (&[a, b, c, d], values) in columns.iter().zip(values) {
                let normal_values = [
                    normal[a as usize],
                    normal[b as usize],
                    normal[c as usize],
                    normal[d as usize],
                ];
                sum = f32x4::load_array(simd, normal_values)
                    .mul_add(f32x4::load_array_ref(simd, values), sum);
            }
            dots[packed_index as usize] = sum.reduce_sum();
        }
        selection.reset(n);
        for offset in (0..n).step_by(16) {
            let unchanged_mask = self.is_side_unchanged(
                simd,
                projections,
                offset,
                load_f32x16(simd, &projections.dot_errors, offset),
            );
            if unchanged_mask.any_false() {
                selection.push_masked(simd, offset, !unchanged_mask);
            }
        }
        dot_count
    }

    /// A mask of the 16 rows from `offset` on that are proven to be on the same side of the
    /// hyperplane as before, given the error bounds `dot_errors` of their projections.
    #[inline(always)]
    fn is_side_unchanged<S: Simd>(
        &self,
        simd: S,
        projections: &ProjectionCache,
        offset: usize,
        dot_errors: f32x16<S>,
    ) -> mask32x16<S> {
        let margins = (load_f32x16(simd, &projections.dots, offset) - self.threshold)
            * load_f32x16(simd, &projections.signs, offset);
        margins.simd_gt((dot_errors + self.threshold_error) * ROUND_UP)
    }

    /// Records in `projections` on which side of the hyperplane row `packed_index` lies. Returns
    /// its nearer center, 0 or 1, or `None` if the filter cannot decide.
    #[inline(always)]
    pub fn resolve_side(
        &self,
        packed_index: usize,
        projections: &mut ProjectionCache,
    ) -> Option<u32> {
        let margin = projections.dots[packed_index] - self.threshold;
        let is_decided =
            margin.abs() > (projections.dot_errors[packed_index] + self.threshold_error) * ROUND_UP;
        projections.signs[packed_index] = if is_decided { 1f32.copysign(margin) } else { 0.0 };
        is_decided.then_some(u32::from(margin < 0.0))
    }

    /// Whether the centers are known to be equal in all `columns`. For a row with only those
    /// columns, the centers' norms then decide the label.
    pub fn is_zero_in_columns(&self, columns: &[u32]) -> bool {
        let normal = self.normal.as_flattened();
        self.has_exact_zeros && columns.iter().all(|&column| normal[column as usize] == 0.0)
    }
}
