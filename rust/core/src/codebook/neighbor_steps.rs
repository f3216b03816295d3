//! Steps of Lloyd's algorithm in which a row chooses only among the neighbors of the center that it
//! started with. The time for a row then does not depend on k.

use fearless_simd::{f32x16, prelude::*};

use crate::assign::resolver::LabelResolver;
use crate::assign::strategy::choose_quantization_width;
use crate::assign::tile_search::TileSearch;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::error::{Result, require};
use crate::exact::sums::{ClusterSums, Move};
use crate::kernel::quantized::centers::QuantizedCenters;
use crate::kernel::quantized::encode::Quantizer;
use crate::kernel::quantized::frame::Frame;
use crate::kernel::quantized::row_lanes::{BOUNDS_PADDING, compute_tile_bounds};
use crate::kernel::quantized::rows::QuantizedRows;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::runtime::heap::{AlignedVec, allocate_zeroed};
use crate::runtime::simd::{iter_set_bits, with_simd};
use crate::tiles::rows::TiledRows;
use crate::variants::spherical::normalize_center;

#[derive(Clone, Copy)]
pub struct NeighborJob<'a> {
    /// By row: the center that it starts with.
    pub labels: &'a [u32],
    /// By center: the same number of distinct center indices each.
    pub neighbors: &'a [u32],
    pub step_count: usize,
    /// Whether each mean is scaled to unit length.
    pub is_spherical: bool,
}

/// The rows that a tile holds: `row_count` of those that start with `center`.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct TileContent {
    center: u32,
    row_count: u32,
}

/// Runs the steps of `job` on the dense `data`, and moves `centers`. A center without rows stays.
/// Returns the labels from which the last step computed its means.
pub fn run_neighbor_steps(
    engine: &Engine,
    data: Data,
    centers: &mut Centers,
    job: NeighborJob,
) -> Result<Buffer<u32>> {
    let (rows, k) = (data.rows, centers.k);
    data.require_labels(job.labels, centers)?;
    let neighbor_count = job.neighbors.len() / k;
    require!(
        neighbor_count > 0
            && job.neighbors.len() == k * neighbor_count
            && job.neighbors.iter().all(|&center| (center as usize) < k),
        "each of the {k} centers needs the same number of neighbors, with indices below {k}"
    );
    require!(job.step_count > 0, "at least one step is needed");
    require!(
        rows.d <= Quantizer::MAX_COLUMNS,
        "the rows have {} columns, expected at most {}",
        rows.d,
        Quantizer::MAX_COLUMNS
    );
    let (point_rows, contents) = group_rows(job.labels, k)?;
    // Quantization errors matter as much as in a search among far fewer centers than k.
    let width = choose_quantization_width(engine, &rows, k.min(neighbor_count))?;
    let source = QuantizedRows::uncached(engine, rows, Frame::from_rows(&rows), width)?;
    let tiles = TiledRows::from_order(source, point_rows)?;
    let quantizer = tiles.source.quantizer();
    let mut quantized_centers = QuantizedCenters::new(&quantizer, k)?;
    let mut point_labels = Buffer::filled(k as u32, tiles.point_rows.len())?;
    let sums = ClusterSums::new(engine, rows.shape(), k);
    for _ in 0..job.step_count {
        quantized_centers.update(engine, &quantizer, &centers.as_matrix(), |_| true)?;
        let cycles_per_tile = 200 + neighbor_count * (16 + rows.d) / 2;
        engine.map_chunks(
            point_labels.as_chunks_mut::<16>().0,
            cycles_per_tile,
            |first_tile, labels| {
                let mut resolver = LabelResolver::new(engine, rows, centers).into();
                let mut bounds = AlignedVec::zeroed(neighbor_count + BOUNDS_PADDING)?;
                let mut moves = Vec::new();
                with_simd!(engine.isa, |simd| {
                    for (index, labels) in (first_tile..).zip(labels) {
                        let TileContent { center, row_count } = contents[index];
                        let candidates =
                            &job.neighbors[center as usize * neighbor_count..][..neighbor_count];
                        let tile_pair = [tiles.tile(index), tiles.tile(index + 1)];
                        compute_tile_bounds(
                            &tiles.source,
                            tile_pair,
                            &quantized_centers,
                            candidates,
                            &mut bounds,
                        );
                        let mut search = TileSearch::new(f32x16::splat(simd, f32::INFINITY));
                        search.add_centers(candidates, &bounds);
                        search.tighten_upper_bounds(tile_pair[0], &quantized_centers, rows.d);
                        let get_row = |lane: usize| tiles.point_rows[16 * index + lane] as usize;
                        let lanes = (row_count as usize, get_row);
                        search.resolve_labels(
                            &tiles.source,
                            lanes,
                            (candidates, &mut bounds),
                            &mut resolver,
                        )?;
                        let moved_mask =
                            search.labels.simd_ne(*labels).to_bitmask() & ((1 << row_count) - 1);
                        for lane in iter_set_bits(moved_mask) {
                            moves.push(Move::single(
                                get_row(lane),
                                labels[lane],
                                search.labels[lane],
                            ));
                        }
                        *labels = *search.labels;
                    }
                    sums.apply_moves(&data, &moves)
                })
            },
        )?;
        let line_count = centers.lines_per_center();
        let mut center_lines: Vec<_> = centers.lines_mut().chunks_mut(line_count).collect();
        engine.map_chunks(&mut center_lines, 300 + 40 * line_count, |first_cluster, centers| {
            let mut mean = allocate_zeroed(line_count)?;
            for (cluster, center) in (first_cluster..).zip(centers) {
                if sums.write_mean_if_stale(cluster, &mut mean)
                    && (!job.is_spherical || normalize_center(engine, rows.precision(), &mut mean))
                {
                    center.copy_from_slice(&mean);
                }
            }
            Ok(())
        })?;
    }
    let mut labels = Buffer::zeroed(rows.n)?;
    for (tile, content) in contents.iter().enumerate() {
        for point in 16 * tile..16 * tile + content.row_count as usize {
            labels[tiles.point_rows[point] as usize] = point_labels[point];
        }
    }
    Ok(labels)
}

/// Puts the rows of each of the `k` `labels` in tiles of their own. Returns the row in each lane,
/// which is row 0 in an unused lane, and the content of each tile.
fn group_rows(labels: &[u32], k: usize) -> Result<(Vec<u32>, Vec<TileContent>)> {
    let mut row_counts = allocate_zeroed::<usize>(k)?;
    labels.iter().for_each(|&label| row_counts[label as usize] += 1);
    let mut contents = allocate_zeroed(row_counts.iter().map(|count| count.div_ceil(16)).sum())?;
    let mut next_points = allocate_zeroed::<usize>(k)?;
    let mut tile = 0;
    for (center, (&row_count, next_point)) in (0..).zip(row_counts.iter().zip(&mut next_points)) {
        *next_point = 16 * tile;
        for first in (0..row_count).step_by(16) {
            contents[tile] = TileContent { center, row_count: (row_count - first).min(16) as u32 };
            tile += 1;
        }
    }
    let mut point_rows = allocate_zeroed(16 * tile)?;
    for (row, &label) in (0..).zip(labels) {
        point_rows[next_points[label as usize]] = row;
        next_points[label as usize] += 1;
    }
    Ok((point_rows, contents))
}
