//! Orders rows like the leaves of a k-d tree on their leading principal axes.

use crate::data::rows::Matrix;
use crate::error::Result;
use crate::kernel::quantized::frame::Frame;
use crate::runtime::engine::Engine;
use crate::runtime::heap::{allocate_zeroed, collect_vec};
use crate::runtime::simd::with_simd;
use crate::tiles::axes::{AXIS_COUNT, PrincipalAxes, ProjectedRow};

/// A part of at most this many rows is not split.
const LEAF_SIZE: usize = 16;
/// Unbalanced splits stop at this depth, which keeps the time linear.
const MAX_DEPTH: usize = 48;

/// Returns a permutation of the row indices in which consecutive rows are near each other. The last
/// index is repeated up to a multiple of 16.
pub fn order_rows(engine: &Engine, rows: Matrix, frame: &Frame) -> Result<Vec<u32>> {
    let axes = PrincipalAxes::new(engine.isa, rows, frame)?;
    let mut projected = allocate_zeroed::<ProjectedRow>(rows.n)?;
    engine.map_chunks(&mut projected, 20 + 2 * rows.d, |first_row, out| {
        axes.project_rows(first_row, out);
        Ok(())
    })?;
    let task_size = engine.compute_task_size(rows.n, 50);
    let mut parts = vec![(&mut projected[..], 0)];
    while !parts.is_empty() {
        // Each task returns the halves of a large part, and finishes a small part itself.
        let halves = engine.map_tasks(parts, |part| {
            let is_large = part.0.len() > task_size;
            let mut stack = vec![part];
            with_simd!(engine.isa, |_simd| while let Some((part, depth)) = stack.pop() {
                if depth < MAX_DEPTH
                    && let Some(halves) = split_part(part)
                {
                    stack.extend(halves.map(|half| (half, depth + 1)));
                }
                if is_large {
                    break;
                }
            });
            Ok(stack)
        })?;
        parts = halves.into_iter().flatten().collect();
    }
    let points = 0..rows.n.next_multiple_of(16);
    collect_vec(points.map(|point| projected[point.min(rows.n - 1)].row))
}

/// Splits `part` at the mean of the axis along which a sample of it varies most. Returns `None` for
/// a leaf, or if the sampled rows are all equal.
#[inline(always)]
fn split_part(part: &mut [ProjectedRow]) -> Option<[&mut [ProjectedRow]; 2]> {
    if part.len() <= LEAF_SIZE {
        return None;
    }
    let sample_size = (part.len() / 8).clamp(8, 128);
    let origin: [i16; 16] = bytemuck::cast(part[0]);
    let mut sums = [0.0f32; 16];
    let mut squares = [0.0f32; 16];
    for &row in part.iter().step_by(part.len() / sample_size).take(sample_size) {
        // The row index fills the last two lanes, which are ignored.
        let lanes: [i16; 16] = bytemuck::cast(row);
        for lane in 0..16 {
            let difference = (i32::from(lanes[lane]) - i32::from(origin[lane])) as f32;
            sums[lane] += difference;
            squares[lane] += difference * difference;
        }
    }
    let weight = 1.0 / sample_size as f32;
    // Non-negative floats are ordered like their bits, so the axis fits in the low bits of a key.
    let compute_key = |axis: usize| {
        (squares[axis] - sums[axis] * sums[axis] * weight).abs().to_bits() & !15 | axis as u32
    };
    let axis = (0..AXIS_COUNT).map(compute_key).fold(0, u32::max) as usize % 16;
    let threshold = i32::from(origin[axis]) + (sums[axis] * weight).floor() as i32;
    let mut low_count = 0;
    for index in 0..part.len() {
        let is_low = i32::from(part[index].coordinates[axis]) <= threshold;
        part.swap(low_count, index);
        low_count += usize::from(is_low);
    }
    (1..part.len()).contains(&low_count).then(|| part.split_at_mut(low_count).into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::rows::Values;
    use crate::numeric::random::draw_uniform;
    use crate::runtime::engine::Overrides;
    use crate::runtime::simd::Isa;

    #[test]
    fn interleaved_groups_become_a_few_long_runs() {
        let (n, d, group_count) = (1001, 20, 4);
        let compute_value = |index: usize| {
            let is_group_column = index % d == index / d % group_count;
            draw_uniform(1, 0, index) + if is_group_column { 1000.0 } else { 0.0 }
        };
        let values: Vec<f64> = (0..n * d).map(compute_value).collect();
        let rows = Matrix::new(Values::F64(&values), d).unwrap();
        for isa in Isa::detect_available() {
            let engine = Engine::new(isa, Overrides::default());
            let mut order = order_rows(&engine, rows, &Frame::from_rows(&rows)).unwrap();
            assert_eq!(order.split_off(n), [order[n - 1]; 7]);
            let runs = order.chunk_by(|a, b| a % group_count as u32 == b % group_count as u32);
            // A split at the mean may cut through a group.
            assert!(runs.count() <= 2 * group_count);
            order.sort_unstable();
            assert!(order.into_iter().eq(0..n as u32));
        }
    }
}
