//! Squared distances in float64 that have the same bits on every CPU, and never overflow.
//!
//! These distances decide which of several optimal assignments is found, so they use no fused
//! multiply-add, and sum in a fixed order.

use fearless_simd::{f64x8, prelude::*};

use crate::balanced::scale::Scale;
use crate::data::centers::Centers;
use crate::data::rows::Matrix;
use crate::error::Result;
use crate::exact::distance::compute_exact_distance;
use crate::numeric::dyadic::{Dyadic, power_of_two};
use crate::runtime::engine::Engine;
use crate::runtime::simd::{Line, build_array, load_line, reduce_sum_each};

/// The distances from `rows` to `centers` at a `scale`.
pub struct Distances<'a> {
    pub engine: &'a Engine,
    pub rows: Matrix<'a>,
    pub centers: &'a Centers,
    pub scaled_centers: Centers,
    pub scale: Scale,
}

impl<'a> Distances<'a> {
    /// Prepares the distances at `scale`.
    pub fn new(
        engine: &'a Engine,
        rows: Matrix<'a>,
        centers: &'a Centers,
        scale: Scale,
    ) -> Result<Self> {
        let mut scaled_centers = Centers::zeroed(centers.k, centers.d)?;
        let outputs = scaled_centers.lines_mut().as_flattened_mut();
        for (output, value) in outputs.iter_mut().zip(centers.lines().as_flattened()) {
            *output = value * power_of_two(scale.exponent);
        }
        Ok(Self { engine, rows, centers, scaled_centers, scale })
    }

    /// Returns a buffer for `load_row`.
    pub fn allocate_row(&self) -> Vec<Line> {
        vec![[0.0; 8]; self.rows.lines_per_row()]
    }

    /// Writes the scaled coordinates of row number `row` to `lines`.
    #[inline(always)]
    pub fn load_row<S: Simd>(&self, simd: S, row: usize, lines: &mut [Line]) {
        self.rows.widen_row(simd, row, lines);
        if self.scale.exponent != 0 {
            let factor = power_of_two(self.scale.exponent);
            for line in lines {
                *line = *(load_line(simd, line) * factor);
            }
        }
    }

    /// Returns the distances from the row in `lines` to the two `clusters`.
    #[inline(always)]
    pub fn compute_pair<S: Simd>(&self, simd: S, lines: &[Line], clusters: [usize; 2]) -> [f64; 2] {
        // The order of `reduce_sum_each`, so that a distance equals that from `write_distances`.
        let [a, b] = self.sum_squares(simd, lines, clusters);
        build_array(|index| {
            let sums = [*a, *b][index];
            ((sums[0] + sums[4]) + (sums[2] + sums[6]))
                + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
        })
    }

    /// Writes the distances from the row in `lines` to all centers. The padding repeats the last.
    #[inline(always)]
    pub fn write_distances<S: Simd>(&self, simd: S, lines: &[Line], out: &mut [Line]) {
        let last_cluster = self.centers.k - 1;
        for (group, out) in out.iter_mut().enumerate() {
            let list_clusters = |first: usize| build_array(|i| (first + i).min(last_cluster));
            let [a, b, c, d] = self.sum_squares(simd, lines, list_clusters(8 * group));
            let [e, f, g, h] = self.sum_squares(simd, lines, list_clusters(8 * group + 4));
            *out = *reduce_sum_each(&[a, b, c, d, e, f, g, h]);
        }
    }

    /// For each of `clusters`: the squared differences from `lines`, summed in each lane.
    #[inline(always)]
    fn sum_squares<S: Simd, const N: usize>(
        &self,
        simd: S,
        lines: &[Line],
        clusters: [usize; N],
    ) -> [f64x8<S>; N] {
        let all_lines = self.scaled_centers.lines();
        let centers: [_; N] =
            build_array(|i| &all_lines[clusters[i] * lines.len()..][..lines.len()]);
        let mut sums = [f64x8::splat(simd, 0.0); N];
        for line in 0..lines.len() {
            for i in 0..N {
                let difference = load_line(simd, &lines[line]) - load_line(simd, &centers[i][line]);
                sums[i] += difference * difference;
            }
        }
        sums
    }

    /// Returns the scaled distance from row number `row` to the center of `cluster`, exactly.
    pub fn compute_exact(&self, row: usize, cluster: usize) -> Dyadic {
        compute_exact_distance(self.engine, &self.rows, row, self.centers.center(cluster))
            .into_dyadic()
            * &Dyadic::new(1, 2 * self.scale.exponent)
    }

    /// Returns the scaled distance from the origin to the center of `cluster`, exactly.
    pub fn compute_exact_norm(&self, cluster: usize) -> Dyadic {
        Dyadic::new(1, 2 * self.scale.exponent) * self.centers.center(cluster).exact_squared_norm()
    }
}
