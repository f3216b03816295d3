//! Lower bounds in float32 on the gaps of one cluster's rows, with one destination per lane.
//!
//! With r = x − c for the cluster's center c, and v = c' − c for another center, the gap is
//! ‖v‖² − 2r·v plus the difference of the prices. Both vectors are local to the cluster, so the
//! bounds are as tight for rows far from the origin as for any others.

use fearless_simd::{f32x16, f64x8, prelude::*};

use crate::balanced::costs::Costs;
use crate::balanced::distances::Distances;
use crate::error::Result;
use crate::kernel::quantized::error_bound::F32_ROUNDOFF;
use crate::numeric::dyadic::power_of_two;
use crate::runtime::heap::allocate_zeroed;
use crate::runtime::simd::{Line, build_array, load_f64x8, load_line, reduce_sum_each};

/// The number of rows that `GapFilter::bound_gaps` takes.
pub const BATCH_SIZE: usize = 8;
/// Covers the underflow in one bound: each of up to 2^30 terms can lose 2^-149 × 2^43.
const UNDERFLOW_ERROR: f64 = power_of_two(-74);

/// The scaled centers in panels of 16, by column. The padding is zero.
pub fn transpose_centers(distances: &Distances) -> Result<Vec<[f64; 16]>> {
    let (k, d) = (distances.centers.k, distances.centers.d);
    let mut panels: Vec<[f64; 16]> = allocate_zeroed(k.div_ceil(16) * d)?;
    for cluster in 0..k {
        let center = distances.scaled_centers.get(cluster).as_flattened();
        for (column, &value) in panels[cluster / 16 * d..][..d].iter_mut().zip(center) {
            column[cluster % 16] = value;
        }
    }
    Ok(panels)
}

/// The filter for the rows of one cluster.
pub struct GapFilter<'a> {
    distances: &'a Distances<'a>,
    center: &'a [Line],
    /// By panel: the bound for a row at the center. It is infinite for the cluster itself.
    offsets: Vec<[f32; 16]>,
    /// By panel and column: −2v.
    directions: Vec<[f32; 16]>,
    /// The error of a gap is at most this times ‖r‖² + ‖v‖² + |price difference|.
    relative_error: f64,
    row: Vec<Line>,
    /// r for each row of the batch.
    residuals: Vec<[f32; 8]>,
    /// By panel and row of the batch: the bounds.
    bounds: Vec<[[f32; 16]; BATCH_SIZE]>,
    /// By panel: the least bound of all rows so far.
    pub min_bounds: Vec<[f32; 16]>,
    /// ‖r‖ for each row of the batch.
    pub radii: [f32; BATCH_SIZE],
}

impl<'a> GapFilter<'a> {
    /// Prepares the filter for `cluster`. `panels` comes from `transpose_centers`.
    #[inline(always)]
    pub fn new<S: Simd>(
        simd: S,
        costs: &Costs<'a>,
        panels: &[[f64; 16]],
        cluster: usize,
    ) -> Result<Self> {
        let distances = costs.distances;
        let (k, d) = (distances.centers.k, distances.centers.d);
        let center = distances.scaled_centers.get(cluster);
        let relative_error = (2.0 * (d + 8) as f64 * f64::from(F32_ROUNDOFF)).exp_m1().min(1e6);
        let mut directions: Vec<[f32; 16]> = allocate_zeroed(panels.len())?;
        let mut offsets = vec![[f32::INFINITY; 16]; k.div_ceil(16)];
        for (panel, (columns, directions)) in
            panels.chunks(d).zip(directions.chunks_mut(d)).enumerate()
        {
            let mut sums = [f64x8::splat(simd, 0.0); 2];
            for ((column, direction), origin) in
                columns.iter().zip(directions).zip(center.as_flattened())
            {
                let (low, high) =
                    (load_f64x8(simd, column, 0) - *origin, load_f64x8(simd, column, 8) - *origin);
                *direction = *(low.narrow(high) * -2.0);
                sums = [low.mul_add(low, sums[0]), high.mul_add(high, sums[1])];
            }
            let squared_norms: [f64; 16] = bytemuck::cast([*sums[0], *sums[1]]);
            for (lane, other) in (16 * panel..k).take(16).enumerate() {
                let price_difference = costs.subtract_prices(cluster, other);
                let error = relative_error * (squared_norms[lane] + price_difference.abs())
                    + (costs.price_error + UNDERFLOW_ERROR);
                offsets[panel][lane] = (squared_norms[lane] + price_difference - error) as f32;
            }
        }
        offsets.as_flattened_mut()[cluster] = f32::INFINITY;
        Ok(Self {
            distances,
            center,
            directions,
            relative_error,
            row: distances.allocate_row(),
            residuals: allocate_zeroed(BATCH_SIZE * center.len())?,
            bounds: allocate_zeroed(offsets.len())?,
            min_bounds: vec![[f32::INFINITY; 16]; offsets.len()],
            offsets,
            radii: [0.0; BATCH_SIZE],
        })
    }

    /// Bounds the gaps of `rows`, and returns each row's least bound.
    #[inline(always)]
    pub fn bound_gaps<S: Simd>(&mut self, simd: S, rows: [u32; BATCH_SIZE]) -> [f32; BATCH_SIZE] {
        let mut sums = [f64x8::splat(simd, 0.0); BATCH_SIZE];
        for (index, residual) in self.residuals.chunks_exact_mut(self.center.len()).enumerate() {
            self.distances.load_row(simd, rows[index] as usize, &mut self.row);
            let mut sum = f64x8::splat(simd, 0.0);
            for ((line, center), residual) in self.row.iter().zip(self.center).zip(residual) {
                let difference = load_line(simd, line) - load_line(simd, center);
                sum = difference.mul_add(difference, sum);
                *residual = *difference.narrow(difference).split().0;
            }
            sums[index] = sum;
        }
        let squared_norms = reduce_sum_each(&sums);
        self.radii = *squared_norms.narrow(squared_norms).split().0.sqrt();
        let errors = squared_norms * self.relative_error;
        let errors = build_array(|index| errors[index] as f32);
        if S::f32s::LEN == 16 {
            self.multiply_rows::<S, BATCH_SIZE>(simd, 0, &errors);
        } else {
            self.multiply_rows::<S, 4>(simd, 0, &errors);
            self.multiply_rows::<S, 4>(simd, 4, &errors);
        }
        let mut margins = [0.0; BATCH_SIZE];
        for (index, margin) in margins.iter_mut().enumerate() {
            let mut minima = f32x16::splat(simd, f32::INFINITY);
            for bounds in &self.bounds {
                minima = minima.min(f32x16::load_array_ref(simd, &bounds[index]));
            }
            *margin = minima.reduce_min();
        }
        margins
    }

    /// Computes the bounds of the `N` rows of the batch from index `first` on.
    #[inline(always)]
    fn multiply_rows<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        first: usize,
        errors: &[f32; BATCH_SIZE],
    ) {
        let (d, line_count) = (self.distances.rows.d, self.center.len());
        let residuals: [&[f32]; N] =
            build_array(|i| &self.residuals[(first + i) * line_count..].as_flattened()[..d]);
        let panels = self.directions.chunks_exact(d).zip(&self.offsets);
        for ((directions, offsets), (bounds, min_bounds)) in
            panels.zip(self.bounds.iter_mut().zip(&mut self.min_bounds))
        {
            let mut sums = [f32x16::load_array_ref(simd, offsets); N];
            for i in 0..N {
                sums[i] -= errors[first + i];
            }
            for column in 0..d {
                let direction = f32x16::load_array_ref(simd, &directions[column]);
                for i in 0..N {
                    sums[i] = direction.mul_add(residuals[i][column], sums[i]);
                }
            }
            let mut minima = f32x16::load_array_ref(simd, min_bounds);
            for i in 0..N {
                bounds[first + i] = *sums[i];
                minima = minima.min(sums[i]);
            }
            *min_bounds = *minima;
        }
    }

    /// By panel: the bounds of the row at `index` in the last batch.
    #[inline(always)]
    pub fn iter_bounds(&self, index: usize) -> impl Iterator<Item = &[f32; 16]> {
        self.bounds.iter().map(move |bounds| &bounds[index])
    }
}
