//! Labels dense rows once with the float32 filter.

use fearless_simd::prelude::*;

use crate::assign::resolver::LabelResolver;
use crate::data::centers::Centers;
use crate::data::element::Element;
use crate::data::rows::Matrix;
use crate::error::Result;
use crate::kernel::float_filter::{FloatCenters, FloatLabels, load_float_tile, repeat_quads};
use crate::kernel::quantized::centering::{Centering, with_centering};
use crate::kernel::quantized::frame::Frame;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::runtime::heap::{AlignedVec, allocate_zeroed};
use crate::runtime::simd::{iter_set_bits, with_simd};

/// Whether the float32 filter labels `rows` by `k` centers faster than the integer filter, whose
/// products are cheaper but need quantized rows, and faster than bounding boxes.
pub fn is_float_filter_faster(engine: &Engine, rows: &Matrix, k: usize) -> bool {
    let (short_d, max_k) = if engine.isa.f32_lane_count() == 16 { (20, 36) } else { (40, 60) };
    match rows.d {
        _ if rows.as_sparse().is_some() || rows.n < 16 => false,
        ..=4 => k <= 12 || (k <= 128 << rows.d.saturating_sub(3) && !is_spatially_ordered(rows)),
        d => d <= FloatCenters::MAX_COLUMNS && k * d.saturating_sub(short_d) <= max_k * d,
    }
}

/// Whether rows with nearby indices are much nearer to each other than other rows are, judging by a
/// sample of the dense `rows`. Bounding boxes of consecutive rows then exclude most centers.
fn is_spatially_ordered(rows: &Matrix) -> bool {
    const SAMPLE_SIZE: usize = 16;
    let sum_distances = |index_gap: usize| -> f64 {
        let first_rows = (0..SAMPLE_SIZE).map(|index| index * rows.n / SAMPLE_SIZE);
        let pairs =
            first_rows.flat_map(|row| rows.row(row).zip(rows.row((row + index_gap) % rows.n)));
        pairs.map(|(a, b)| (a - b).abs()).sum()
    };
    8.0 * sum_distances(32) < sum_distances(rows.n / 3)
}

/// The nearest of `centers` for each of the dense `rows`, or `None` if a center is out of the
/// filter's range. Fails on NaN and infinity.
pub fn try_label_in_float32(
    engine: &Engine,
    rows: Matrix,
    centers: &Centers,
) -> Result<Option<Buffer<u32>>> {
    let frame = Frame::from_rows(&centers.as_matrix());
    let Some(float_centers) = FloatCenters::new(engine.isa, &frame, centers)? else {
        return Ok(None);
    };
    let origin = repeat_quads(&frame.origin);
    let origin_f32 = frame.origin_f32.as_deref().map(repeat_quads);
    let mut labels = Buffer::zeroed(rows.n)?;
    let cycles_per_tile = (8 + centers.k) * (4 + rows.d);
    let task_size = 16 * engine.compute_task_size(rows.n.div_ceil(16), cycles_per_tile);
    engine.map_tasks(labels.chunks_mut(task_size).enumerate(), |(task, labels)| {
        let resolver = LabelResolver::new(engine, rows, centers);
        let mut labeler =
            TaskLabeler { engine, rows, k: centers.k, centers: &float_centers, resolver };
        with_centering!(rows, (&origin, origin_f32.as_deref()), frame.scale, |centering, values| {
            labeler.label_rows(centering, values, task * task_size, labels)
        })
    })?;
    engine.counters.filtered_pairs.add(rows.n * centers.k);
    Ok(Some(labels))
}

struct TaskLabeler<'a> {
    engine: &'a Engine,
    rows: Matrix<'a>,
    k: usize,
    centers: &'a FloatCenters,
    resolver: LabelResolver<'a>,
}

impl TaskLabeler<'_> {
    /// Writes the `labels` of the rows from `first_row` on. `values` is the storage of all rows.
    fn label_rows<T: Element>(
        &mut self,
        centering: impl Centering<T>,
        values: &[T],
        first_row: usize,
        labels: &mut [u32],
    ) -> Result<()> {
        let Matrix { d, stride, .. } = self.rows;
        let mut tile = AlignedVec::zeroed(d.next_multiple_of(4))?;
        let mut scores = AlignedVec::zeroed(self.centers.score_count())?;
        let read_len = 15 * stride + d.next_multiple_of(4);
        let prefetch_distance = (16 * stride).max(2048 / size_of::<T>());
        with_simd!(self.engine.isa, |simd| {
            for (first_row, labels) in (first_row..).step_by(16).zip(labels.chunks_mut(16)) {
                let mut values = &values[first_row * stride..];
                let later_values = values.get(prefetch_distance..prefetch_distance + 16 * stride);
                let mut padded_values;
                if values.len() < read_len {
                    padded_values = allocate_zeroed(read_len)?;
                    padded_values[..values.len()].copy_from_slice(values);
                    values = &padded_values;
                }
                let squared_norms =
                    load_float_tile(simd, centering, (values, stride, d), &mut tile);
                let later_bytes = bytemuck::cast_slice(later_values.unwrap_or(&values[..0]));
                let FloatLabels { labels: nearest, threshold, undecided_mask } =
                    self.centers.label_tile((&tile, squared_norms), later_bytes, &mut scores);
                match labels.first_chunk_mut() {
                    Some(labels) => *labels = *nearest,
                    None => labels.copy_from_slice(&nearest.as_slice()[..labels.len()]),
                }
                for lane in iter_set_bits(undecided_mask & ((1 << labels.len()) - 1)) {
                    labels[lane] =
                        self.resolve_label(first_row + lane, (&scores, lane), threshold[lane])?;
                }
            }
            Ok(())
        })
    }

    /// The nearest center to `row`, among those whose score in `lane` does not exceed `threshold`.
    fn resolve_label(
        &mut self,
        row: usize,
        (scores, lane): (&[[f32; 16]], usize),
        threshold: f32,
    ) -> Result<u32> {
        let candidates = &mut self.resolver.candidates;
        candidates.resize(self.k, 0);
        let mut count = 0;
        for (center, scores) in (0..).zip(&scores[..self.k]) {
            candidates[count] = center;
            count += usize::from(!(scores[lane] > threshold));
        }
        candidates.truncate(count);
        let nearest = self.resolver.find_nearest_candidate(row)?;
        Ok(self.resolver.candidates[nearest])
    }
}
