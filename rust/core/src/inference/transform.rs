//! Euclidean distances from every row to every center, with a relative error of at most 1e-10
//! before the final rounding.
//!
//! They are computed from dot products of centered points, because a matrix product is fastest.
//! Where that form could have canceled, overflowed or underflowed, squared differences are summed
//! instead.

use fearless_simd::{f64x8, prelude::*};

use crate::data::centers::{Center, Centers};
use crate::data::rows::Matrix;
use crate::error::{Result, require};
use crate::kernel::distance::{F64_ROUNDOFF, compute_distance};
use crate::kernel::quantized::frame::Frame;
use crate::numeric::dyadic::{extract_exponent, power_of_two};
use crate::numeric::precision::Float;
use crate::runtime::engine::Engine;
use crate::runtime::heap::{AlignedVec, allocate_zeroed};
use crate::runtime::simd::{Line, iter_set_bits, load_f64x8, load_line, with_simd};

const RELATIVE_ERROR: f64 = 1e-10;
/// A squared distance below this may have lost terms to underflow.
pub(crate) const MIN_SAFE_SQUARED_DISTANCE: f64 = power_of_two(-900);
/// The number of rows that share one pass over the centers.
const ROWS_PER_BLOCK: usize = 40;

/// Writes the Euclidean distance from each row to each center into `out`, in row-major order.
pub fn write_center_distances<T: Float>(
    engine: &Engine,
    rows: Matrix,
    centers: &Centers,
    out: &mut [T],
) -> Result<()> {
    require!(
        rows.d == centers.d,
        "the rows have {} columns, but the centers have {}",
        rows.d,
        centers.d
    );
    require!(
        out.len() == rows.n * centers.k,
        "`out` has length {}, expected {} rows × {} centers",
        out.len(),
        rows.n,
        centers.k
    );
    // Building the panels costs as much as computing a few rows directly. The choice depends only
    // on the shape and layout of `rows`, and rows are independent, so the thread count does not
    // change the result.
    let panels = if rows.n >= 8 && rows.as_sparse().is_none() {
        Some(CenterPanels::new(centers)?)
    } else {
        None
    };
    let task_size = engine
        .compute_task_size(rows.n, centers.k * (16 + rows.entries_per_row()) / 8)
        .next_multiple_of(ROWS_PER_BLOCK);
    engine.map_tasks(out.chunks_mut(task_size * centers.k).enumerate(), |(task, out)| {
        let rows = rows.slice(task * task_size..task * task_size + out.len() / centers.k);
        let Some(panels) = &panels else {
            for center in 0..centers.k {
                engine.check_interrupt()?;
                for (row, out) in out.chunks_mut(centers.k).enumerate() {
                    let distance =
                        compute_distance_directly(engine, &rows, row, centers.center(center))?;
                    out[center] = T::narrow(distance);
                }
            }
            return Ok(());
        };
        panels.write_distances(engine, &rows, out)
    })?;
    Ok(())
}

/// Centers minus a common `origin`, laid out for a matrix product.
pub(crate) struct CenterPanels<'a> {
    centers: &'a Centers,
    origin: Vec<f64>,
    /// For each panel of eight centers, one line per column.
    panels: AlignedVec<Line>,
    /// By center: its squared distance to `origin`.
    squared_norms: Vec<f64>,
}

impl<'a> CenterPanels<'a> {
    /// Subtracts a common origin from `centers`, interleaves them in panels of eight for a matrix
    /// product, and computes their squared norms.
    pub fn new(centers: &'a Centers) -> Result<Self> {
        let origin = Frame::from_rows(&centers.as_matrix()).origin;
        let d = centers.d;
        let mut squared_norms = vec![0.0; centers.k.next_multiple_of(16)];
        let mut panels = AlignedVec::<Line>::zeroed(squared_norms.len() / 8 * d)?;
        for center in 0..centers.k {
            let panel = &mut panels[center / 8 * d..][..d];
            for ((lanes, value), origin) in
                panel.iter_mut().zip(centers.get(center).as_flattened()).zip(&origin)
            {
                lanes[center % 8] = value - origin;
            }
        }
        for (squared_norms, panel) in squared_norms.chunks_mut(8).zip(panels.chunks(d)) {
            for lanes in panel {
                squared_norms.iter_mut().zip(lanes).for_each(|(sum, value)| *sum += value * value);
            }
        }
        Ok(Self { centers, origin, panels, squared_norms })
    }

    /// Writes the Euclidean distance from each of the dense `rows` to each center into `out`, in
    /// row-major order, on the calling thread.
    pub fn write_distances<T: Float>(
        &self,
        engine: &Engine,
        rows: &Matrix,
        out: &mut [T],
    ) -> Result<()> {
        let centers = self.centers;
        let mut centered =
            allocate_zeroed::<[f64; 8]>((ROWS_PER_BLOCK + 1) * rows.lines_per_row())?;
        for (block, out) in out.chunks_mut(ROWS_PER_BLOCK * centers.k).enumerate() {
            let rows =
                rows.slice(block * ROWS_PER_BLOCK..block * ROWS_PER_BLOCK + out.len() / centers.k);
            // The block shape has as many accumulators as the instruction set has registers for.
            with_simd!(
                engine.isa,
                |simd| match engine.isa.f32_lane_count() == 16 && centers.k > 8 {
                    true => self.write_block_distances::<_, T, 8, 2>(
                        simd,
                        engine,
                        &rows,
                        &mut centered,
                        out
                    ),
                    false => self.write_block_distances::<_, T, 5, 1>(
                        simd,
                        engine,
                        &rows,
                        &mut centered,
                        out
                    ),
                }
            )?;
        }
        Ok(())
    }

    /// Writes the Euclidean distance from each of up to `ROWS_PER_BLOCK` rows to each center into
    /// `out`, from dot products of `ROWS` rows with `PANELS` panels at a time. `centered` is
    /// scratch space for the rows minus `origin`.
    #[inline(always)]
    fn write_block_distances<S: Simd, T: Float, const ROWS: usize, const PANELS: usize>(
        &self,
        simd: S,
        engine: &Engine,
        rows: &Matrix,
        centered: &mut [Line],
        out: &mut [T],
    ) -> Result<()> {
        let k = self.centers.k;
        let d = rows.d;
        let line_count = rows.lines_per_row();
        let zero = f64x8::splat(simd, 0.0);
        let mut squared_norms = [0.0; ROWS_PER_BLOCK];
        // The lines of the `ROWS` rows that are multiplied together are interleaved.
        let (lines, centered) = centered.split_at_mut(line_count);
        let centered = centered.as_chunks_mut::<ROWS>().0;
        for row in 0..rows.n {
            rows.widen_row(simd, row, lines);
            let row_group = &mut centered[row / ROWS * line_count..][..line_count];
            let mut sum = zero;
            for line in 0..line_count {
                let difference =
                    load_line(simd, &lines[line]) - load_f64x8(simd, &self.origin, 8 * line);
                (row_group[line][row % ROWS], sum) =
                    (*difference, difference.mul_add(difference, sum));
            }
            squared_norms[row] = sum.reduce_sum();
        }
        let cancellation_threshold = (2 * d + 12) as f64 * F64_ROUNDOFF / RELATIVE_ERROR;
        for first_center in (0..k).step_by(8 * PANELS) {
            for first_row in (0..rows.n).step_by(ROWS) {
                let panels = &self.panels[first_center / 8 * d..];
                let dots = compute_dot_block::<S, ROWS, PANELS>(
                    simd,
                    &centered[first_row / ROWS * line_count..],
                    panels,
                    d,
                );
                for (row, dots) in (first_row..rows.n).zip(&dots) {
                    for (center, dot) in (first_center..k).step_by(8).zip(dots) {
                        let norm_sum =
                            load_f64x8(simd, &self.squared_norms, center) + squared_norms[row];
                        let squared_distance = load_line(simd, dot).mul_add(-2.0, norm_sum);
                        let is_accurate = squared_distance.simd_gt(
                            norm_sum.mul_add(cancellation_threshold, MIN_SAFE_SQUARED_DISTANCE),
                        ) & squared_distance.is_finite();
                        let mut distances = *squared_distance.sqrt();
                        let lane_count = (k - center).min(8);
                        for lane in
                            iter_set_bits(!is_accurate.to_bitmask() & ((1 << lane_count) - 1))
                        {
                            distances[lane] = compute_distance_directly(
                                engine,
                                rows,
                                row,
                                self.centers.center(center + lane),
                            )?;
                        }
                        let out = &mut out[row * k + center..][..lane_count];
                        match out.first_chunk_mut::<8>() {
                            Some(full_line) => {
                                (0..8).for_each(|lane| full_line[lane] = T::narrow(distances[lane]))
                            }
                            None => out
                                .iter_mut()
                                .zip(distances)
                                .for_each(|(out, value)| *out = T::narrow(value)),
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// The dot products over `d` columns of `ROWS` interleaved rows with the centers of the first
/// `PANELS` panels, indexed by row, panel and lane.
#[inline(always)]
fn compute_dot_block<S: Simd, const ROWS: usize, const PANELS: usize>(
    simd: S,
    rows: &[[Line; ROWS]],
    panels: &[Line],
    d: usize,
) -> [[Line; PANELS]; ROWS] {
    let mut sums = [[f64x8::splat(simd, 0.0); PANELS]; ROWS];
    // `PANELS` is 1 or 2, so these are all the panels.
    let first_panel = &panels[..d];
    let last_panel = &panels[(PANELS - 1) * d..][..d];
    macro_rules! add_columns {
        ($lines:expr, $first:expr, $last:expr) => {
            for column in 0..$first.len().min($last.len()).min(8) {
                let lanes = [load_line(simd, &$first[column]), load_line(simd, &$last[column])];
                for row in 0..ROWS {
                    for panel in 0..PANELS {
                        sums[row][panel] =
                            lanes[panel].mul_add($lines[row][column], sums[row][panel]);
                    }
                }
            }
        };
    }
    let (first_chunks, first_tail) = first_panel.as_chunks::<8>();
    let (last_chunks, last_tail) = last_panel.as_chunks::<8>();
    let row_tails = &rows[(d - 1) / 8];
    for line in 0..rows.len().min(first_chunks.len()).min(last_chunks.len()) {
        add_columns!(rows[line], first_chunks[line], last_chunks[line]);
    }
    add_columns!(row_tails, first_tail, last_tail);
    // The caller indexes the result dynamically, which would keep `sums` itself out of registers.
    let mut dots = [[[0.0; 8]; PANELS]; ROWS];
    for row in 0..ROWS {
        for panel in 0..PANELS {
            dots[row][panel] = *sums[row][panel];
        }
    }
    dots
}

/// The Euclidean distance from `row` to `center` as a sum of squared differences, rescaled if the
/// sum overflows or may have underflowed. Fails if the row is not finite.
#[inline(never)]
pub(crate) fn compute_distance_directly(
    engine: &Engine,
    rows: &Matrix,
    row: usize,
    center: Center,
) -> Result<f64> {
    let squared_distance = with_simd!(engine.isa, |simd| compute_distance(simd, rows, row, center));
    if (MIN_SAFE_SQUARED_DISTANCE..f64::INFINITY).contains(&squared_distance) {
        return Ok(squared_distance.sqrt());
    }
    rows.slice(row..row + 1).require_finite()?;
    let differences = rows.row(row).zip(center.lines().as_flattened()).map(|(a, b)| (a - b).abs());
    let scale =
        power_of_two(extract_exponent(differences.clone().fold(0.0, f64::max)).clamp(-1000, 1000));
    Ok(differences.map(|difference| (difference / scale).powi(2)).sum::<f64>().sqrt() * scale)
}
