//! Approximate principal axes, and the rows' coordinates along them. They determine only the order
//! in which rows are visited, so they need no error bounds.

use fearless_simd::{f32x16, prelude::*};

use crate::data::element::Element;
use crate::data::rows::{Matrix, with_dense_values};
use crate::error::Result;
use crate::kernel::quantized::frame::{Frame, compute_positive_median};
use crate::runtime::heap::allocate_zeroed;
use crate::runtime::prefetch::prefetch;
use crate::runtime::simd::{Isa, build_array, with_simd};

/// The number of axes. With its row index, a projected row takes 32 bytes.
pub const AXIS_COUNT: usize = 14;
/// Rows that are projected together, so that their chains of additions overlap.
const BATCH_SIZE: usize = 4;
/// The norm to which a typical row is scaled. Coordinates saturate at 16 times this.
const TYPICAL_NORM: f32 = 2048.0;

/// A row's coordinates along the axes.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct ProjectedRow {
    pub coordinates: [i16; AXIS_COUNT],
    pub row: u32,
}

pub struct PrincipalAxes<'a> {
    isa: Isa,
    rows: Matrix<'a>,
    frame: &'a Frame,
    /// By column, then by axis. The lanes after `AXIS_COUNT` are zero.
    components: Vec<[f32; 16]>,
}

impl<'a> PrincipalAxes<'a> {
    /// Estimates the axes by subspace iteration on a sample of `rows`.
    pub fn new(isa: Isa, rows: Matrix<'a>, frame: &'a Frame) -> Result<Self> {
        const ITERATION_COUNT: usize = 3;
        let d = rows.d;
        let sample_size = (rows.n / 64).clamp(16, 512).next_multiple_of(BATCH_SIZE);
        let mut axes = Self { isa, rows, frame, components: allocate_zeroed(d)? };
        let mut sample = allocate_zeroed::<f32>(sample_size * d)?;
        let mut norms = Vec::new();
        with_simd!(isa, |simd| {
            for (index, point) in sample.chunks_mut(d).enumerate() {
                axes.center_row(index * rows.n / sample_size, point);
                // Unit norms keep outliers from determining the axes.
                let norm = point.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
                let factor = Some(norm.recip() as f32).filter(|factor| factor.is_normal());
                point.iter_mut().for_each(|x| *x = factor.map_or(0.0, |factor| *x * factor));
                norms.push(norm);
            }
            for (column, components) in axes.components.iter_mut().enumerate() {
                for axis in 0..AXIS_COUNT.min(d) {
                    components[axis] = sample[axis * sample_size / AXIS_COUNT * d + column];
                }
            }
            for _ in 0..ITERATION_COUNT {
                axes.components = axes.multiply_by_covariance(simd, &sample);
                orthonormalize_axes(simd, &mut axes.components);
            }
        });
        let scale = TYPICAL_NORM / compute_positive_median(&norms).max(1e-9) as f32;
        axes.components.as_flattened_mut().iter_mut().for_each(|component| *component *= scale);
        Ok(axes)
    }

    /// Projects the rows from `first_row` on into `out`.
    pub fn project_rows(&self, first_row: usize, out: &mut [ProjectedRow]) {
        let d = self.rows.d;
        let mut points = vec![0.0; BATCH_SIZE * d];
        let limit = f32::from(i16::MAX);
        with_simd!(self.isa, |simd| for (first_row, out) in
            (first_row..).step_by(BATCH_SIZE).zip(out.chunks_mut(BATCH_SIZE))
        {
            for (row, point) in (first_row..first_row + out.len()).zip(points.chunks_mut(d)) {
                self.center_row(row, point);
            }
            let projections = self.project_batch(simd, &points);
            for (index, out) in out.iter_mut().enumerate() {
                // The low 16 bits of this sum are the nearest integer.
                let rounded = projections[index].max(-limit).min(limit) + 1.5 * (1 << 23) as f32;
                let (low, high) = rounded.to_bits().split();
                *out = bytemuck::cast(*low.narrow(high));
                out.row = (first_row + index) as u32;
            }
        });
    }

    /// Writes `row` to `point` in frame coordinates.
    #[inline(always)]
    fn center_row(&self, row: usize, point: &mut [f32]) {
        let Frame { origin, scale, .. } = self.frame;
        with_dense_values!(self.rows, |values| {
            let values = &values[row * self.rows.stride..];
            let later_values = values.get(2048 / size_of_val(&values[0])..).unwrap_or(values);
            prefetch(later_values.get(..point.len()).unwrap_or_default());
            for ((out, value), origin) in point.iter_mut().zip(values).zip(origin) {
                *out = ((value.to_f64() - origin) * scale) as f32;
            }
        });
    }

    /// The coordinates along the axes of `BATCH_SIZE` consecutive `points`.
    #[inline(always)]
    fn project_batch<S: Simd>(&self, simd: S, points: &[f32]) -> [f32x16<S>; BATCH_SIZE] {
        let d = self.components.len();
        let points: [_; BATCH_SIZE] = build_array(|index| &points[index * d..][..d]);
        let mut sums = [f32x16::splat(simd, 0.0); BATCH_SIZE];
        for column in 0..d {
            let components = f32x16::load_array_ref(simd, &self.components[column]);
            for index in 0..BATCH_SIZE {
                sums[index] = components.mul_add(points[index][column], sums[index]);
            }
        }
        sums
    }

    /// Returns SᵀS times the axes, where S is the row-major `sample`.
    #[inline(always)]
    fn multiply_by_covariance<S: Simd>(&self, simd: S, sample: &[f32]) -> Vec<[f32; 16]> {
        let d = self.components.len();
        let mut products = vec![[0.0; 16]; d];
        for points in sample.chunks(BATCH_SIZE * d) {
            let projections = self.project_batch(simd, points);
            for (point, projection) in points.chunks(d).zip(projections) {
                for (product, &x) in products.iter_mut().zip(point) {
                    *product = *projection.mul_add(x, f32x16::load_array_ref(simd, product));
                }
            }
        }
        products
    }
}

/// Makes the axes in the lanes of `components` orthonormal by Gram-Schmidt. An axis that depends
/// on the earlier ones becomes zero, or an arbitrary direction.
#[inline(always)]
fn orthonormalize_axes<S: Simd>(simd: S, components: &mut [[f32; 16]]) {
    for axis in 0..AXIS_COUNT {
        let mut dots = f32x16::splat(simd, 0.0);
        for lanes in &*components {
            dots = f32x16::load_array_ref(simd, lanes).mul_add(lanes[axis], dots);
        }
        let inverse_norm = if dots[axis] > 1e-20 { dots[axis].sqrt().recip() } else { 0.0 };
        let mut factors = *(dots * -(inverse_norm * inverse_norm));
        factors[..axis].fill(0.0);
        let factors = f32x16::load_array(simd, factors);
        for lanes in &mut *components {
            let component = lanes[axis];
            *lanes = *factors.mul_add(component, f32x16::load_array_ref(simd, lanes));
            lanes[axis] = component * inverse_norm;
        }
    }
}
