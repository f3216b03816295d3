//! The origin and scale of the coordinates in which rows and centers are quantized.

use crate::data::element::Element;
use crate::data::rows::{Matrix, with_dense_values};
use crate::kernel::distance::DistanceError;
use crate::numeric::dyadic::{extract_exponent, power_of_two};

/// The mapping y = (x − `origin`) × `scale`. Any frame gives correct results. The filter is most
/// precise if typical rows have coordinates of magnitude about 1.
pub struct Frame {
    /// Padded with zeros to a multiple of 16 columns. Exact in float32 unless the data's offset or
    /// scale is extreme.
    pub origin: Vec<f64>,
    /// `origin` in float32, if both it and `scale` are exact in that type.
    pub origin_f32: Option<Vec<f32>>,
    /// A power of two.
    pub scale: f64,
    distance_error: DistanceError,
}

impl Frame {
    /// Estimates a frame from a sample of `rows`, ignoring outliers.
    pub fn from_rows(rows: &Matrix) -> Self {
        let (mut origin, extent) =
            with_dense_values!(rows, |values| estimate_origin_and_extent(values, rows));
        // The scale is at least 2^-980, so a difference that overflows is truly out of range.
        let scale = if extent > 0.0 {
            power_of_two(-extract_exponent(extent).clamp(-1000, 980))
        } else {
            1.0
        };
        let origin_f32: Vec<f32> = origin.iter().map(|&value| value as f32).collect();
        let is_close =
            |(&value, &rounded): (&f64, &f32)| (value - f64::from(rounded)).abs() <= extent;
        let fits_f32 = (scale as f32).is_normal() && origin.iter().zip(&origin_f32).all(is_close);
        if fits_f32 {
            origin = origin_f32.iter().map(|&value| value.into()).collect();
        }
        Self {
            origin,
            origin_f32: fits_f32.then_some(origin_f32),
            scale,
            distance_error: DistanceError::new(rows.d),
        }
    }

    /// An upper bound, in frame units, on the distance whose square was computed in float64 as
    /// `squared_distance`.
    #[inline(always)]
    pub fn distance_upper_bound(&self, squared_distance: f64) -> f32 {
        ((self.distance_error.upper_bound(squared_distance).sqrt() * self.scale) as f32).next_up()
    }

    /// A finite lower bound, in frame units, on the distance whose square was computed in float64
    /// as `squared_distance`.
    #[inline(always)]
    pub fn distance_lower_bound(&self, squared_distance: f64) -> f32 {
        ((self.distance_error.lower_bound(squared_distance).sqrt() * self.scale) as f32).next_down()
    }

    /// For each center's squared shift, as computed in float64: an upper bound on the distance that
    /// it moved, in frame units.
    pub fn iter_drifts(&self, shifts: &[Option<f64>]) -> impl Iterator<Item = f32> + Clone {
        shifts.iter().map(|shift| shift.map_or(0.0, |shift| self.distance_upper_bound(shift)))
    }

    /// A finite lower bound, in squared frame units, on the true value of the float64
    /// `squared_distance`.
    #[inline(always)]
    pub fn squared_distance_lower_bound(&self, squared_distance: f64) -> f32 {
        ((self.distance_error.lower_bound(squared_distance) * self.scale * self.scale) as f32)
            .next_down()
    }

    /// An upper bound, in squared frame units, on the true value of the float64 `squared_distance`.
    #[inline(always)]
    pub fn squared_distance_upper_bound(&self, squared_distance: f64) -> f32 {
        ((self.distance_error.upper_bound(squared_distance) * self.scale * self.scale) as f32)
            .next_up()
    }
}

/// Returns the mean of a sample of `rows` without its outliers, and the median Chebyshev distance
/// of the sampled rows from that mean. `values` is the storage of `rows`.
fn estimate_origin_and_extent<T: Element>(values: &[T], rows: &Matrix) -> (Vec<f64>, f64) {
    let sample_size = rows.n.min((rows.n / 16).clamp(32, 256));
    let get_row = |index: usize| &values[index * rows.n / sample_size * rows.stride..][..rows.d];
    let mut origin = vec![0.0; rows.d.next_multiple_of(16)];
    let compute_extents = |origin: &[f64]| -> Vec<f64> {
        // Non-negative floats are ordered like their bits, and integer maxima vectorize.
        let compute_difference_bits =
            |(value, origin): (&T, &f64)| (value.to_f64() - origin).abs().to_bits();
        let compute_extent_bits = |index| {
            get_row(index).iter().zip(origin).map(compute_difference_bits).fold(0, u64::max)
        };
        (0..sample_size).map(|index| f64::from_bits(compute_extent_bits(index))).collect()
    };
    // Outliers are measured from a robust point, because an offset would hide them from zero.
    let median_of_three = |[a, b, c]: [f64; 3]| a.min(b).max(a.max(b).min(c));
    let pilot_rows =
        [0, 3, 6].map(|first| [0, 1, 2].map(|index| get_row((first + index) * sample_size / 9)));
    let compute_pilot = |column: usize| {
        median_of_three(
            pilot_rows.map(|rows| median_of_three(rows.map(|row| row[column].to_f64()))),
        )
    };
    let deviations = compute_extents(&(0..rows.d).map(compute_pilot).collect::<Vec<_>>());
    let outlier_threshold = 64.0 * compute_positive_median(&deviations);
    let inliers: Vec<usize> =
        (0..sample_size).filter(|&index| deviations[index] <= outlier_threshold).collect();
    let weight = 1.0 / inliers.len() as f64;
    for &index in &inliers {
        for (sum, value) in origin.iter_mut().zip(get_row(index)) {
            *sum += value.to_f64() * weight;
        }
    }
    origin.iter_mut().for_each(|value| *value = value.clamp(f64::MIN, f64::MAX));
    let extent = compute_positive_median(&compute_extents(&origin));
    (origin, extent)
}

/// The lower median of the positive `values`, or zero if there are none.
pub fn compute_positive_median(values: &[f64]) -> f64 {
    let mut values: Vec<f64> = values.iter().copied().filter(|&value| value > 0.0).collect();
    match values.len() {
        0 => 0.0,
        len => *values.select_nth_unstable_by((len - 1) / 2, f64::total_cmp).1,
    }
}
