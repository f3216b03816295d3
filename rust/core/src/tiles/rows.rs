//! `TiledRows`, which holds all rows as tiles. A point is a row's position among the tiles' lanes.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::error::Result;
use crate::kernel::quantized::dot::Quad;
use crate::kernel::quantized::encode::PointRole;
use crate::kernel::quantized::rows::QuantizedRows;
use crate::kernel::quantized::tile::{TileQuad, gather_tile};
use crate::runtime::buffer::Buffer;
use crate::runtime::heap::AlignedVec;
use crate::runtime::simd::{build_array, with_simd};
use crate::tiles::order::order_rows;

pub struct TiledRows<'a> {
    /// The rows in their own order, without a cache.
    pub source: QuantizedRows<'a>,
    /// By point: its row. `new` repeats the last row to fill the last tile.
    pub point_rows: Vec<u32>,
    tiles: AlignedVec<TileQuad>,
    stride: usize,
}

impl<'a> TiledRows<'a> {
    /// Whether the memory budget allows tiles for all rows of `source`. Rows that are read out of
    /// order must fit in memory too, in case they are in a mapped file.
    pub fn fits_in_memory(source: &QuantizedRows) -> bool {
        let QuantizedRows { engine, rows, .. } = source;
        let tile_bytes = rows.n * source.quantizer().stride() * size_of::<Quad>();
        let total_bytes = tile_bytes + rows.byte_count();
        tile_bytes <= source.max_cache_bytes()
            && engine.compute_memory_budget(rows.n, total_bytes, 0) == total_bytes
    }

    /// Reorders and quantizes the rows of `source`, which must be finite.
    pub fn new(source: QuantizedRows<'a>) -> Result<Self> {
        let point_rows = order_rows(source.engine, source.rows, &source.frame)?;
        Self::from_order(source, point_rows)
    }

    /// Quantizes the rows `point_rows` of `source`, whose number must be a multiple of 16.
    pub fn from_order(source: QuantizedRows<'a>, point_rows: Vec<u32>) -> Result<Self> {
        let QuantizedRows { engine, rows, .. } = source;
        let quantizer = source.quantizer();
        let stride = quantizer.stride();
        let tile_count = point_rows.len() / 16;
        let mut tiles = AlignedVec::zeroed(tile_count * stride)?;
        let task_size = engine.compute_task_size(tile_count, 16 * (50 + rows.d));
        // A batch fits in the L2 cache.
        let batch_size = (1024 / stride).clamp(1, 64).min(task_size);
        let tasks = tiles.chunks_mut(task_size * stride).zip(point_rows.chunks(16 * task_size));
        engine.map_tasks(tasks, |(tiles, point_rows)| {
            let mut quads = vec![[0; 4]; 16 * batch_size * stride];
            let lanes: [u32; 16] = build_array(|lane| lane as u32);
            let batches = tiles.chunks_mut(batch_size * stride);
            for (tiles, point_rows) in batches.zip(point_rows.chunks(16 * batch_size)) {
                quantizer.quantize_selected(&rows, point_rows, PointRole::Row, &mut quads)?;
                with_simd!(engine.isa, |simd| for (tile, quads) in
                    tiles.chunks_mut(stride).zip(quads.chunks(16 * stride))
                {
                    gather_tile(simd, quads, &lanes, false, tile);
                });
            }
            Ok(())
        })?;
        Ok(Self { source, point_rows, tiles, stride })
    }

    /// The number of tiles.
    pub fn tile_count(&self) -> usize {
        self.point_rows.len() / 16
    }

    /// Tile number `index`, or the last tile if `index` is larger.
    #[inline(always)]
    pub fn tile(&self, index: usize) -> &[TileQuad] {
        &self.tiles[index.min(self.tile_count() - 1) * self.stride..][..self.stride]
    }

    /// Returns `get_value(point)` for each row's point, in row order.
    pub fn collect_by_row(&self, get_value: impl Fn(usize) -> u32 + Sync) -> Result<Buffer<u32>> {
        let mut values = Buffer::zeroed(self.source.rows.n)?;
        let shared_values = AtomicU32::from_mut_slice(&mut values);
        self.source.engine.map_ranges(shared_values.len(), 4, |points| {
            for point in points {
                shared_values[self.point_rows[point] as usize].store(get_value(point), Relaxed);
            }
            Ok(())
        })?;
        Ok(values)
    }

    /// Returns the entry of `row_values` for each point's row, in point order.
    pub fn collect_by_point(&self, row_values: &[u32]) -> Result<Buffer<u32>> {
        let mut values = Buffer::zeroed(self.point_rows.len())?;
        self.source.engine.map_chunks(&mut values, 4, |first_point, values| {
            for (value, &row) in values.iter_mut().zip(&self.point_rows[first_point..]) {
                *value = row_values[row as usize];
            }
            Ok(())
        })?;
        Ok(values)
    }
}
