//! The filter's error bounds: from an integer dot product to an interval for a squared distance.
//! `docs/numerics.md` derives each constant.

use std::ops::{Add, Mul};

use fearless_simd::{f32x16, i32x16, prelude::*};

use crate::kernel::quantized::dot::{Quad, transpose_quads};
use crate::numeric::dyadic::power_of_two;

/// The unit roundoff of float32.
pub const F32_ROUNDOFF: f32 = power_of_two(-24) as f32;
/// Multiplying a positive result by this makes it a lower bound despite a few float32 roundings.
pub const ROUND_DOWN: f32 = 1.0 - 4.0 * F32_ROUNDOFF;
/// Multiplying a positive result by this makes it an upper bound despite a few float32 roundings.
pub const ROUND_UP: f32 = 1.0 + 4.0 * F32_ROUNDOFF;

/// The scale, norm and error of a point y, in frame units, that is quantized to the integers q.
#[derive(Clone, Copy)]
pub struct QuantizationStats<T> {
    /// y ≈ `scale` · q.
    pub scale: T,
    /// A lower bound on ‖y‖², with a margin for this point's part of the rounding error of
    /// `compute_lower_bound`.
    pub squared_norm_lower: T,
    /// An upper bound on both ‖y‖ and ‖`scale` · q‖. Zero marks a point that is out of range.
    pub norm: T,
    /// An upper bound on ‖y − `scale` · q‖.
    pub error: T,
}

impl QuantizationStats<f32> {
    /// A row with a greater squared norm is out of range: the filter gives no bounds for it.
    pub const MAX_ROW_SQUARED_NORM: f32 = power_of_two(72) as f32;
    pub const OUT_OF_RANGE_ROW: Self = Self::from_squared_norm_lower(-power_of_two(100) as f32);
    /// A center with a greater squared norm is out of range: the filter gives only a large lower
    /// bound on its distance to the rows that are in range.
    pub const MAX_CENTER_SQUARED_NORM: f32 = power_of_two(80) as f32;
    pub const OUT_OF_RANGE_CENTER: Self = Self::from_squared_norm_lower(power_of_two(78) as f32);
    /// A point with a smaller squared norm is quantized as the origin, with its norm as the error.
    pub const MIN_SQUARED_NORM: f32 = power_of_two(-60) as f32;
    pub const NEAR_ORIGIN: Self = {
        let norm = power_of_two(-29) as f32;
        Self { scale: 0.0, squared_norm_lower: -norm * norm, norm, error: norm }
    };
    /// The stats of a panel lane that holds no center. Its lower bounds are infinite.
    pub const EMPTY_LANE: Self = Self::from_squared_norm_lower(f32::INFINITY);

    /// Stats with the given lower bound on the squared norm, and zero scale, norm and error.
    const fn from_squared_norm_lower(squared_norm_lower: f32) -> Self {
        Self { scale: 0.0, squared_norm_lower, norm: 0.0, error: 0.0 }
    }

    /// Decodes the scale, norm bounds and error from the first quad of a quantized row or center.
    #[inline(always)]
    pub fn from_quad(quad: Quad) -> Self {
        let [scale, squared_norm_lower, norm, error] = bytemuck::cast(quad);
        Self { scale, squared_norm_lower, norm, error }
    }

    /// Whether the row or center was too large to quantize, or not finite, which a zero `norm`
    /// marks.
    #[inline(always)]
    pub fn is_out_of_range(&self) -> bool {
        self.norm == 0.0
    }

    /// These stats in the form used for centers: multiplied by the factor −2 of the cross term.
    #[inline(always)]
    pub fn for_center(self) -> Self {
        Self { scale: -2.0 * self.scale, norm: -2.0 * self.norm, error: -2.0 * self.error, ..self }
    }

    /// Broadcasts the scale, norm bounds and error of one row or center to all 16 lanes.
    #[inline(always)]
    pub fn splat<S: Simd>(&self, simd: S) -> QuantizationStats<f32x16<S>> {
        QuantizationStats {
            scale: f32x16::splat(simd, self.scale),
            squared_norm_lower: f32x16::splat(simd, self.squared_norm_lower),
            norm: f32x16::splat(simd, self.norm),
            error: f32x16::splat(simd, self.error),
        }
    }
}

impl<S: Simd> QuantizationStats<f32x16<S>> {
    /// Decodes the scales, norm bounds and errors of 16 rows or centers from their first `quads`,
    /// one per lane.
    #[inline(always)]
    pub fn from_quads(simd: S, quads: [&Quad; 16]) -> Self {
        let [scale, squared_norm_lower, norm, error] = transpose_quads(simd, quads);
        Self {
            scale: scale.bitcast(),
            squared_norm_lower: squared_norm_lower.bitcast(),
            norm: norm.bitcast(),
            error: error.bitcast(),
        }
    }
}

/// An upper bound on the square of each lane of `values`, even if it underflows.
#[inline(always)]
pub fn square_rounded_up<S: Simd>(values: f32x16<S>) -> f32x16<S> {
    (values * values).mul_add(ROUND_UP, f32::MIN_POSITIVE)
}

/// For each lane, a lower bound on the squared distance from a row to a center, given their integer
/// dot product `dot`. `center` must come from `QuantizationStats::for_center`.
#[inline(always)]
pub fn compute_lower_bound<S: Simd>(
    dot: i32x16<S>,
    row: &QuantizationStats<f32x16<S>>,
    center: &QuantizationStats<f32x16<S>>,
) -> f32x16<S> {
    let margins =
        row.error.mul_add(center.norm, row.norm.mul_add(center.error, center.squared_norm_lower));
    (dot.to_float::<f32x16<S>>() * center.scale).mul_add(row.scale, margins)
        + row.squared_norm_lower
}

/// The relative error bound of a float32 sum of `d` squares in 16 lanes, including centering.
pub fn compute_norm_error(d: usize) -> f32 {
    (d / 8 + 16) as f32 * F32_ROUNDOFF
}

/// The rounding error bound of `compute_lower_bound`, per unit of `norm`².
pub const BOUND_ERROR: f32 = 48.0 * F32_ROUNDOFF;

/// Computes by how much a squared distance between in-range points can exceed its lower bound.
#[derive(Clone, Copy)]
pub struct BoundWidth {
    per_squared_norm: f32,
}

impl BoundWidth {
    /// Precomputes the rounding term of the gap between the filter's upper and lower bounds on a
    /// squared distance over `d` columns.
    pub fn new(d: usize) -> Self {
        Self { per_squared_norm: 2.0 * compute_norm_error(d) + 3.0 * BOUND_ERROR }
    }

    /// For each lane, the minimum of `known_upper` and the filter's upper bound on the squared
    /// distance from `row` to `center`, whose lower bound is `lower`. A point that is out of range
    /// has no such bound. `center` must come from `QuantizationStats::for_center`.
    #[inline(always)]
    pub fn cap_upper_bounds<S: Simd>(
        self,
        known_upper: f32x16<S>,
        lower: f32x16<S>,
        row: &QuantizationStats<f32x16<S>>,
        center: &QuantizationStats<f32x16<S>>,
    ) -> f32x16<S> {
        let width =
            self.compute_width((row.norm, row.error), (center.norm * -0.5, center.error * -0.5));
        let is_in_range = row.norm.simd_ne(0.0) & center.norm.simd_ne(0.0);
        is_in_range.select((lower + width).min(known_upper), known_upper)
    }

    /// The filter's upper bound on a squared distance minus its lower bound, given the norm and the
    /// quantization error of `row` and of `center`.
    #[inline(always)]
    pub fn compute_width<T>(self, row: (T, T), center: (T, T)) -> T
    where
        T: Copy + Add<Output = T> + Mul<Output = T> + Mul<f32, Output = T> + Add<f32, Output = T>,
    {
        let (row_norm, row_error) = row;
        let (center_norm, center_error) = center;
        let margins = row_error * center_norm + row_norm * center_error;
        let squared_norms = row_norm * row_norm + center_norm * center_norm;
        margins * (4.0 * ROUND_UP * ROUND_UP)
            + squared_norms * self.per_squared_norm
            + 8.0 * -QuantizationStats::NEAR_ORIGIN.squared_norm_lower
    }
}
