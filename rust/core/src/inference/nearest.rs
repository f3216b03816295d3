//! The m nearest centers of each row, in exact order, without a matrix of all distances.

use crate::assign::strategy::choose_quantization_width;
use crate::data::centers::Centers;
use crate::data::rows::Matrix;
use crate::error::{Error, Result, require};
use crate::inference::few_rows::{Candidates, find_dense_candidates};
use crate::inference::ranking::CenterRanker;
use crate::inference::shortlist::{Candidate, TileShortlist};
use crate::kernel::quantized::centers::QuantizedCenters;
use crate::kernel::quantized::dot::Quad;
use crate::kernel::quantized::encode::{PointRole, Quantizer};
use crate::kernel::quantized::frame::Frame;
use crate::kernel::quantized::row_lanes::{BOUNDS_PADDING, compute_tile_bounds};
use crate::kernel::quantized::rows::QuantizedRows;
use crate::kernel::quantized::tile::gather_tile;
use crate::numeric::precision::Float;
use crate::runtime::engine::{Engine, QuantizationWidth, Strategy};
use crate::runtime::heap::{AlignedVec, allocate_zeroed, collect_vec};
use crate::runtime::simd::{build_array, with_simd};

/// This many tiles share one pass over the centers, which may be too many for the CPU's cache.
const TILES_PER_BLOCK: usize = 8;
/// The size of the quantized centers that all tiles of a block read before the next ones.
const CENTER_CHUNK_BYTES: usize = 128 << 10;
/// With fewer centers than this for each neighbor, int8 leaves too many candidates.
const MIN_CENTERS_PER_INT8_NEIGHBOR: usize = 32;

/// The outputs of consecutive rows, with `neighbor_count` entries for each.
pub struct Neighbors<'a, T> {
    pub distances: &'a mut [T],
    pub indices: &'a mut [u32],
    pub neighbor_count: usize,
}

impl<T> Neighbors<'_, T> {
    /// Splits the outputs into parts of `row_count` rows, each with the index of its first row.
    fn split(&mut self, row_count: usize) -> impl Iterator<Item = (usize, Neighbors<'_, T>)> {
        let neighbor_count = self.neighbor_count;
        let len = row_count * neighbor_count;
        let parts = self.distances.chunks_mut(len).zip(self.indices.chunks_mut(len));
        (0..).step_by(row_count).zip(parts.map(move |(distances, indices)| Neighbors {
            distances,
            indices,
            neighbor_count,
        }))
    }
}

/// Writes each row's nearest rows of the dense `centers` to `out`, with their Euclidean distances,
/// nearest first. The lowest index wins a tie.
pub fn write_nearest_centers<T: Float>(
    engine: &Engine,
    rows: Matrix,
    centers: Matrix,
    mut out: Neighbors<T>,
) -> Result<()> {
    let (k, m) = (centers.n, out.neighbor_count);
    require!(
        rows.d == centers.d,
        "the rows have {} columns, but the centers have {}",
        rows.d,
        centers.d
    );
    require!((1..=k).contains(&m), "m must be from 1 to the {k} centers, but is {m}");
    require!(
        out.distances.len() == rows.n * m && out.indices.len() == rows.n * m,
        "the outputs must have {} rows × {m} entries",
        rows.n
    );
    let is_dense = rows.as_sparse().is_none();
    let result = match find_dense_candidates(engine, &rows, &centers, m)? {
        None if is_dense
            && rows.d <= Quantizer::MAX_COLUMNS
            && 2 * m <= k
            && engine.overrides.strategy != Some(Strategy::BruteForce) =>
        {
            rank_filtered_centers(engine, rows, centers, &mut out)
        }
        candidates => rank_listed_centers(engine, rows, centers, candidates, &mut out),
    };
    if result == Err(Error::NotFinite) {
        // Fails with a message about the centers, if they are the cause.
        Centers::new(&centers)?;
    }
    result
}

/// Writes the nearest of each row's `candidates` to `out`, or without those of all `centers`.
fn rank_listed_centers<T: Float>(
    engine: &Engine,
    rows: Matrix,
    centers: Matrix,
    candidates: Option<Candidates>,
    out: &mut Neighbors<T>,
) -> Result<()> {
    let all_centers = collect_vec(0..if candidates.is_some() { 0 } else { centers.n as u32 })?;
    let centers_with_norms = rows.as_sparse().map(|_| Centers::new(&centers)).transpose()?;
    let cycles_per_row = all_centers.len().max(out.neighbor_count) * (30 + rows.entries_per_row());
    let tasks = out.split(engine.compute_task_size(rows.n, cycles_per_row));
    engine.map_tasks(tasks, |(first_row, mut out)| {
        let mut ranker = CenterRanker::new(engine, rows, centers, centers_with_norms.as_ref())?;
        out.split(1).try_for_each(|(offset, out)| {
            let row = first_row + offset;
            ranker.start_row(row);
            ranker.add_candidates(candidates.as_ref().map_or(&all_centers, |lists| &lists[row]))?;
            ranker.write_nearest(out.distances, out.indices)
        })
    })?;
    Ok(())
}

/// Writes the nearest `centers` of the dense `rows` to `out`, with the integer filter.
fn rank_filtered_centers<T: Float>(
    engine: &Engine,
    rows: Matrix,
    centers: Matrix,
    out: &mut Neighbors<T>,
) -> Result<()> {
    let (k, m) = (centers.n, out.neighbor_count);
    let width = match engine.overrides.quantization_width {
        None if k < MIN_CENTERS_PER_INT8_NEIGHBOR * m => QuantizationWidth::Int16,
        _ => choose_quantization_width(engine, &rows, k)?,
    };
    let quantized = QuantizedRows::uncached(engine, rows, Frame::from_rows(&centers), width)?;
    let quantizer = quantized.quantizer();
    let stride = quantizer.stride();
    let mut quantized_centers = QuantizedCenters::new(&quantizer, k)?;
    quantized_centers.update(engine, &quantizer, &centers, |_| true)?;
    let center_indices = collect_vec(0..k as u32)?;
    let chunk_size = (CENTER_CHUNK_BYTES / (stride * size_of::<Quad>())).clamp(8, 512) / 8 * 8;
    let chunk_size = engine.select_size(chunk_size, 5);
    let tile_count = rows.n.div_ceil(16);
    let tiles_per_block = (tile_count / (2 * engine.thread_count())).clamp(1, TILES_PER_BLOCK);
    let block_size = 16 * engine.select_size(tiles_per_block, 2);
    let task_size = engine.compute_task_size(rows.n, (k / 32 + m) * (16 + rows.d));
    engine.map_tasks(
        out.split(task_size.next_multiple_of(block_size)),
        |(task_row, mut out)| {
            let mut ranker = CenterRanker::new(engine, rows, centers, None)?;
            let mut quads = allocate_zeroed::<Quad>(block_size * stride)?;
            let mut tiles = AlignedVec::zeroed(block_size / 16 * stride)?;
            let mut bounds = AlignedVec::zeroed(chunk_size + BOUNDS_PADDING)?;
            let (mut open_entries, mut indices) = (vec![0; chunk_size], Vec::new());
            let shortlists = (0..block_size / 16).map(|_| TileShortlist::new(m, k));
            let mut shortlists = shortlists.collect::<Result<Vec<_>>>()?;
            for (offset, mut out) in out.split(block_size) {
                let (first_row, row_count) = (task_row + offset, out.indices.len() / m);
                let quads = &mut quads[..row_count * stride];
                quantizer.quantize_range(
                    &rows,
                    first_row..first_row + row_count,
                    PointRole::Row,
                    quads,
                )?;
                let shortlists = &mut shortlists[..row_count.div_ceil(16)];
                shortlists.iter_mut().for_each(TileShortlist::reset);
                with_simd!(engine.isa, |simd| {
                    for (first, tile) in (0..row_count).step_by(16).zip(tiles.chunks_mut(stride)) {
                        let lanes: [_; 16] =
                            build_array(|lane| (first + lane).min(row_count - 1) as u32);
                        gather_tile(simd, quads, &lanes, false, tile);
                    }
                    for chunk in center_indices.chunks(chunk_size) {
                        engine.check_interrupt()?;
                        for (shortlist, tile) in shortlists.iter_mut().zip(tiles.chunks(stride)) {
                            compute_tile_bounds(
                                &quantized,
                                [tile, &[]],
                                &quantized_centers,
                                chunk,
                                &mut bounds,
                            );
                            let centers = (&quantized_centers, chunk);
                            shortlist.add_centers(
                                simd,
                                (tile, rows.d),
                                centers,
                                &bounds,
                                &mut open_entries,
                            )?;
                        }
                    }
                    for shortlist in &mut *shortlists {
                        shortlist.lower_threshold(simd);
                    }
                    Ok::<_, Error>(())
                })?;
                for (row, out) in out.split(1) {
                    ranker.start_row(first_row + row);
                    let candidates = shortlists[row / 16].prune_candidates(row % 16);
                    add_shortlist(&mut ranker, candidates, m, &quantized.frame, &mut indices)?;
                    ranker.write_nearest(out.distances, out.indices)?;
                }
            }
            Ok(())
        },
    )?;
    engine.counters.filtered_pairs.add(rows.n * k);
    Ok(())
}

/// Adds to `ranker` the `m` `candidates` of the lowest bounds, and then the others that their
/// distances do not exclude. `indices` is a workspace.
fn add_shortlist(
    ranker: &mut CenterRanker,
    candidates: &mut [Candidate],
    m: usize,
    frame: &Frame,
    indices: &mut Vec<u32>,
) -> Result<()> {
    candidates.select_nth_unstable_by(m - 1, |a, b| a.0.total_cmp(&b.0));
    indices.clear();
    indices.extend(candidates[..m].iter().map(|&(_, center)| center));
    let threshold = frame.squared_distance_upper_bound(ranker.add_candidates(indices)?);
    indices.clear();
    let open_candidates = candidates[m..].iter().filter(|&&(lower, _)| lower <= threshold);
    indices.extend(open_candidates.map(|&(_, center)| center));
    ranker.add_candidates(indices).map(drop)
}
