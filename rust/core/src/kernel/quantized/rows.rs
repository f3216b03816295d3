//! Quantized rows in blocks, cached as far as the memory budget allows.

use std::ops::Range;

use crate::data::rows::Matrix;
use crate::error::Result;
use crate::kernel::quantized::dot::Quad;
use crate::kernel::quantized::encode::{PointRole, Quantizer};
use crate::kernel::quantized::frame::Frame;
use crate::runtime::engine::{Engine, QuantizationWidth};
use crate::runtime::heap::AlignedVec;

/// The cache takes at most this many bytes, plus half the size of the input and 32 bytes per row.
const BASE_BUDGET_BYTES: usize = 64 << 20;

/// A dense matrix whose blocks of rows can be loaded in quantized form.
pub struct QuantizedRows<'a> {
    pub rows: Matrix<'a>,
    pub frame: Frame,
    pub engine: &'a Engine,
    pub width: QuantizationWidth,
    /// Rows in a block: a multiple of 16. A quantized block fits in the L1 cache if blocks are
    /// quantized on demand, and in the L2 cache if they are stored.
    pub block_size: usize,
    /// The leading blocks. The other blocks are quantized each time they are loaded.
    cache: AlignedVec<Quad>,
}

impl<'a> QuantizedRows<'a> {
    /// Wraps `rows` without a cache, so that each block is quantized whenever it is loaded: for
    /// rows that are read only once. `width` is ignored if the CPU has only the int16 filter.
    pub fn uncached(
        engine: &'a Engine,
        rows: Matrix<'a>,
        frame: Frame,
        width: QuantizationWidth,
    ) -> Result<Self> {
        let width = if engine.isa.has_int8_filter() { width } else { QuantizationWidth::Int16 };
        let mut quantized =
            Self { rows, frame, engine, width, block_size: 0, cache: AlignedVec::zeroed(0)? };
        quantized.block_size = quantized.compute_block_size(1024);
        Ok(quantized)
    }

    /// The number of rows per block for which a quantized block takes about `quad_count` quads.
    fn compute_block_size(&self, quad_count: usize) -> usize {
        let balanced_size = self.rows.n.div_ceil(4 * self.engine.thread_count()).max(256);
        let row_count = (quad_count / self.quantizer().stride()).min(balanced_size).clamp(16, 1024);
        self.engine.select_size(row_count.next_multiple_of(16), 32)
    }

    /// The size in bytes beyond which quantized rows are not kept, even if memory is ample.
    pub fn max_cache_bytes(&self) -> usize {
        self.rows.byte_count() / 2 + 32 * self.rows.n + BASE_BUDGET_BYTES
    }

    /// Quantizes and caches as many blocks as the memory budget allows.
    pub fn into_cached(self) -> Result<Self> {
        self.into_cached_with_reserve(0)
    }

    /// Caches blocks like `into_cached`, but leaves `reserved_bytes` for an assigner's bounds, up
    /// to half of the memory budget.
    pub fn into_cached_with_reserve(mut self, reserved_bytes: usize) -> Result<Self> {
        self.block_size = self.compute_block_size(16_384);
        let engine = self.engine;
        let rows = self.rows;
        let quantizer = self.quantizer();
        let block_quads = self.block_size * quantizer.stride();
        let total_bytes = rows.n.div_ceil(self.block_size) * block_quads * size_of::<Quad>();
        let requested_bytes = total_bytes.min(self.max_cache_bytes());
        let budget_bytes =
            engine.compute_memory_budget(rows.n, requested_bytes + reserved_bytes, 0);
        let cache_quads = requested_bytes.min(budget_bytes - reserved_bytes.min(budget_bytes / 2))
            / size_of::<Quad>();
        let block_count = (cache_quads / block_quads).min(engine.select_size(usize::MAX, 2));
        let mut cache =
            AlignedVec::zeroed((block_count * block_quads).min(rows.n * quantizer.stride()))?;
        let task_size = self.compute_task_size(50 + rows.d);
        engine.map_tasks(
            cache.chunks_mut(task_size * quantizer.stride()).enumerate(),
            |(task, out)| {
                let row_range = task * task_size..task * task_size + out.len() / quantizer.stride();
                quantizer.quantize_range(&rows, row_range, PointRole::Row, out)
            },
        )?;
        self.cache = cache;
        Ok(self)
    }

    /// A quantizer with the frame and integer width of these rows, for rows and centers alike.
    pub fn quantizer(&self) -> Quantizer<'_> {
        Quantizer { isa: self.engine.isa, width: self.width, frame: &self.frame, d: self.rows.d }
    }

    /// The number of rows per parallel task, a multiple of `block_size`, given the estimated
    /// `cycles_per_row`.
    pub fn compute_task_size(&self, cycles_per_row: usize) -> usize {
        let task_size = self
            .engine
            .compute_task_size(self.rows.n, cycles_per_row)
            .next_multiple_of(self.block_size);
        self.engine.select_size(task_size, 2 * self.block_size)
    }

    /// The size in bytes of the quantized rows that are kept in memory.
    pub fn cached_bytes(&self) -> usize {
        size_of_val(&*self.cache)
    }

    /// Whether all of `rows` are kept in quantized form, so that loading them quantizes nothing.
    pub fn is_cached(&self, rows: &Range<usize>) -> bool {
        rows.end * self.quantizer().stride() <= self.cache.len()
    }

    /// The quantized `rows` of one block: from the cache, or else quantized into `buffer`.
    pub fn load_block<'s>(
        &'s self,
        rows: Range<usize>,
        buffer: &'s mut Vec<Quad>,
    ) -> Result<&'s [Quad]> {
        let quantizer = self.quantizer();
        let quad_range = rows.start * quantizer.stride()..rows.end * quantizer.stride();
        if self.is_cached(&rows) {
            return Ok(&self.cache[quad_range]);
        }
        buffer.resize(quad_range.len(), [0; 4]);
        quantizer.quantize_range(&self.rows, rows, PointRole::Row, buffer)?;
        Ok(buffer)
    }

    /// Loads the block `rows` like `load_block`, but only `selected_rows` (ascending indices within
    /// the block) are valid in the result. The other rows may stay unread, which saves I/O for data
    /// on disk. The rows must be finite.
    pub fn load_selected<'s>(
        &'s self,
        rows: Range<usize>,
        selected_rows: &[u32],
        buffer: &'s mut Vec<Quad>,
    ) -> Result<&'s [Quad]> {
        // Gathering a row costs about a third as much as quantizing it.
        if self.is_cached(&rows) || 4 * selected_rows.len() > 3 * rows.len() {
            return self.load_block(rows, buffer);
        }
        let quantizer = self.quantizer();
        let stride = self.quantizer().stride();
        buffer.resize(rows.len() * stride, [0; 4]);
        quantizer.quantize_selected(
            &self.rows.slice(rows),
            selected_rows,
            PointRole::Row,
            &mut buffer[..selected_rows.len() * stride],
        )?;
        for (index, &row) in selected_rows.iter().enumerate().rev() {
            buffer.copy_within(index * stride..(index + 1) * stride, row as usize * stride);
        }
        Ok(buffer)
    }
}

/// Compiles `$body` once per instruction set and quantization width, and runs the version for the
/// `QuantizedRows` `$quantized`. `$is_int8` names a `bool` constant.
macro_rules! with_quantized_kernel {
    ($quantized:expr, |$simd:ident, $is_int8:ident| $body:expr) => {
        match $quantized.width {
            $crate::runtime::engine::QuantizationWidth::Int8 => {
                const $is_int8: bool = true;
                $crate::runtime::simd::with_simd!($quantized.engine.isa, |$simd| $body)
            }
            $crate::runtime::engine::QuantizationWidth::Int16 => {
                const $is_int8: bool = false;
                $crate::runtime::simd::with_simd!($quantized.engine.isa, |$simd| $body)
            }
        }
    };
}
pub(crate) use with_quantized_kernel;
