//! Sparse rows laid out for the filters: scaled, in float32, and padded to quads of four entries.

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};

use crate::data::element::widen_partial_line;
use crate::data::rows::Matrix;
use crate::data::sparse::{Csr, with_sparse_values};
use crate::kernel::quantized::error_bound::ROUND_UP;
use crate::kernel::quantized::frame::compute_positive_median;
use crate::numeric::dyadic::{extract_exponent, power_of_two};
use crate::runtime::simd::{Isa, load_padded, with_simd};

/// Upper bound on the error that float32 underflow causes, per unit of norm.
pub const F32_UNDERFLOW_ERROR: f32 = power_of_two(-90) as f32;
/// Points with this norm or more get no bounds, so that no product overflows.
const MAX_NORM: f32 = power_of_two(50) as f32;
/// Rows with this many entries or more get no bounds, because their rounding errors would compound.
const MAX_ENTRIES: usize = 1 << 20;

/// The power of two that scales the median magnitude of a sample of the entries of `rows` to about
/// 1.
pub fn choose_sparse_scale(rows: &Csr) -> f64 {
    let entries = Matrix::from_stored_values(rows);
    let sample =
        (0..entries.n).step_by(1 + entries.n / 31).map(|index| entries.get(index, 0).abs());
    power_of_two(
        -extract_exponent(compute_positive_median(&sample.collect::<Vec<_>>())).clamp(-500, 500),
    )
}

/// An upper bound on the square root of `squared_norm`, or NaN if that reaches `MAX_NORM`.
#[inline(always)]
pub fn compute_norm_upper_bound(squared_norm: f64) -> f32 {
    let norm = squared_norm.sqrt() as f32 * ROUND_UP;
    if norm < MAX_NORM { norm } else { f32::NAN }
}

/// A block of rows, sorted by entry count so that the branch at the end of each row is predictable.
/// A row's position in this order is its packed index.
pub struct PackedRows {
    /// By packed index: the row's index within the block.
    pub row_indices: Vec<u32>,
    /// By packed index: the scaled row's squared norm, or NaN from `MAX_ENTRIES` entries on.
    pub squared_norms: Vec<f64>,
    /// By packed index: the result of `compute_norm_upper_bound`. Padded with zeros to a multiple
    /// of 16 rows.
    pub norms: Vec<f32>,
    /// Where each row starts in `columns` and `values`, in quads, followed by the total.
    row_offsets: Vec<usize>,
    columns: Vec<[u32; 4]>,
    values: Vec<[f32; 4]>,
}

impl PackedRows {
    /// Copies the range `rows` of `sparse` to float32, with all values multiplied by `scale` and
    /// the rows sorted by entry count.
    pub fn new(isa: Isa, sparse: &Csr, rows: Range<usize>, scale: f64) -> Self {
        const LENGTH_BUCKETS: usize = 64;
        let get_entry_range =
            |row: usize| sparse.entry_range(rows.start + row..rows.start + row + 1);
        let count_quads = |row: usize| get_entry_range(row).len().div_ceil(4);
        // Counting sort by the number of quads.
        let mut next_indices = [0; LENGTH_BUCKETS + 1];
        let mut total_quads = 0;
        let n = rows.len();
        for row in 0..n {
            next_indices[count_quads(row).min(LENGTH_BUCKETS - 1) + 1] += 1;
            total_quads += count_quads(row);
        }
        (1..LENGTH_BUCKETS).for_each(|bucket| next_indices[bucket] += next_indices[bucket - 1]);
        let mut row_indices = vec![0; n];
        for row in 0..n {
            let packed_index = &mut next_indices[count_quads(row).min(LENGTH_BUCKETS - 1)];
            (row_indices[*packed_index], *packed_index) = (row as u32, *packed_index + 1);
        }

        // Eight entries are written at a time, and the next row overwrites the excess.
        let mut columns = vec![[0; 4]; total_quads + 2];
        let mut values = vec![[0.0; 4]; total_quads + 2];
        let mut row_offsets = vec![0; n + 1];
        let mut squared_norms = vec![0.0; n];
        let out_columns = columns.as_flattened_mut();
        let out_values = values.as_flattened_mut();
        with_simd!(isa, |simd| with_sparse_values!(
            sparse,
            |entry_values| for packed_index in 0..n {
                let entry_range = get_entry_range(row_indices[packed_index] as usize);
                let start = 4 * row_offsets[packed_index];
                let mut squared_norm = f64x8::splat(simd, 0.0);
                for offset in (0..entry_range.len()).step_by(8) {
                    let line = widen_partial_line(
                        simd,
                        &entry_values[entry_range.start + offset..],
                        entry_range.len() - offset,
                    ) * scale;
                    squared_norm = line.mul_add(line, squared_norm);
                    out_values[start + offset..][..8].copy_from_slice(&(*line.narrow(line))[..8]);
                    out_columns[start + offset..][..8].copy_from_slice(&load_padded::<_, 8>(
                        &sparse.columns[entry_range.start + offset..],
                    ));
                }
                out_columns[start + entry_range.len()..][..4].fill(0);
                row_offsets[packed_index + 1] =
                    row_offsets[packed_index] + entry_range.len().div_ceil(4);
                squared_norms[packed_index] = if entry_range.len() < MAX_ENTRIES {
                    squared_norm.reduce_sum()
                } else {
                    f64::NAN
                };
            }
        ));
        // The added 2^-120 covers the underflow of a row's values in float32.
        let mut norms: Vec<f32> = squared_norms
            .iter()
            .map(|squared_norm| compute_norm_upper_bound(squared_norm + power_of_two(-120)))
            .collect();
        norms.resize(n.next_multiple_of(16), 0.0);
        Self { row_indices, squared_norms, norms, row_offsets, columns, values }
    }

    /// The columns and values of row `packed_index`. Padding entries have column 0 and value 0.
    #[inline(always)]
    pub fn row(&self, packed_index: usize) -> (&[[u32; 4]], &[[f32; 4]]) {
        let quad_range = self.row_offsets[packed_index]..self.row_offsets[packed_index + 1];
        (&self.columns[quad_range.clone()], &self.values[quad_range])
    }
}
