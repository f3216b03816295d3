//! Adds weighted rows, dense or sparse, to a `ClusterSum`.

use fearless_simd::{f64x8, prelude::*};

use crate::data::dataset::Data;
use crate::data::element::{Element, widen_partial_line};
use crate::data::rows::with_dense_values;
use crate::data::sparse::{Csr, with_sparse_values};
use crate::exact::cluster_sum::{ClusterSum, DigitGrid, MAX_FAST_PATH_EXPONENT, WeightedRow};
use crate::exact::unit_weights::{DigitSpan, ROWS_PER_BATCH, RowBatch};
use crate::numeric::digits::{MagnitudeRange, is_in_range, two_product};
use crate::numeric::dyadic::Dyadic;
use crate::numeric::exact_dot::sum_slice_exactly;
use crate::runtime::prefetch::{prefetch, prefetch_cache_line};
use crate::runtime::ranges::split_range;
use crate::runtime::simd::{Isa, Line, load_line, load_padded, with_simd};

/// The number of lines split into digits at once. They fit in the L1 cache.
const LINES_PER_BATCH: usize = 256;

/// A workspace that adds weighted rows of `data` to a `ClusterSum`.
pub struct RowAdder<'a> {
    isa: Isa,
    data: Data<'a>,
    grid: DigitGrid,
    digit_span: DigitSpan,
    /// The number of weighted dense rows split into digits at once.
    rows_per_batch: usize,
    /// The rounded products weight × value of the current batch.
    high: Vec<Line>,
    /// The rounding errors of those products.
    low: Vec<Line>,
    /// For sparse rows: the index in the planes of each value in `high` and `low`.
    packed_indices: Vec<u32>,
}

impl<'a> RowAdder<'a> {
    /// A workspace that adds rows of `data` to exact cluster sums, as fixed-point digits on `grid`.
    pub fn new(isa: Isa, data: Data<'a>, grid: DigitGrid) -> Self {
        let rows_per_batch = (LINES_PER_BATCH / data.rows.lines_per_row()).max(2);
        Self {
            isa,
            data,
            grid,
            digit_span: DigitSpan::new(grid),
            rows_per_batch,
            high: Vec::new(),
            low: Vec::new(),
            packed_indices: Vec::new(),
        }
    }

    /// Adds each row that `terms[..count]` lists, times its weight, to the exact sum `cluster`, and
    /// the weights to its total weight. The later `terms` are used only for prefetching.
    pub fn add_rows(&mut self, cluster: &mut ClusterSum, terms: &[WeightedRow], count: usize) {
        let weights = terms[..count].iter().map(|term| term.weight);
        cluster.weight += match self.data.weights {
            Some(_) => sum_slice_exactly(self.isa, &weights.collect::<Vec<_>>()),
            None => Dyadic::new(weights.map(|multiplicity| multiplicity as i64).sum::<i64>(), 0),
        };
        if let Some(&sparse) = self.data.rows.as_sparse() {
            let mut added_count = 0;
            while added_count < count {
                added_count += with_simd!(self.isa, |simd| with_sparse_values!(sparse, |values| {
                    let terms = &terms[added_count..];
                    self.add_sparse_rows(simd, cluster, &sparse, values, terms, count - added_count)
                }));
            }
            return;
        }
        cluster.unpack_columns();
        if terms[..count].iter().any(|term| term.weight.abs() != 1.0) {
            return self.add_weighted_rows(cluster, terms, count, 0);
        }
        let d = self.data.rows.d;
        for batch in split_range(0..count, ROWS_PER_BATCH) {
            let later_terms = terms.get(batch.start + ROWS_PER_BATCH..).unwrap_or_default();
            let later_terms = &later_terms[..later_terms.len().min(batch.len())];
            let added_count =
                with_simd!(self.isa, |simd| with_dense_values!(self.data.rows, |values| {
                    let batch = RowBatch { values, d, terms: &terms[batch.clone()], later_terms };
                    self.digit_span.add_leading_lines(simd, &batch, cluster)
                }));
            if added_count < d.div_ceil(8) {
                self.add_weighted_rows(cluster, &terms[batch.start..], batch.len(), added_count);
            }
        }
    }

    /// Adds the lines from `first_line` on of each dense row in `terms[..count]`, times its weight,
    /// to `cluster`. Earlier lines must have exact products, and no value out of range.
    fn add_weighted_rows(
        &mut self,
        cluster: &mut ClusterSum,
        terms: &[WeightedRow],
        count: usize,
        first_line: usize,
    ) {
        let line_count = self.data.rows.lines_per_row();
        self.high
            .resize(self.high.len().max(count.min(self.rows_per_batch) * line_count), [0.0; 8]);
        self.low.resize(self.high.len(), [0.0; 8]);
        with_simd!(self.isa, |simd| for batch in split_range(0..count, self.rows_per_batch) {
            let terms = &terms[batch.start..];
            let batch_len = batch.len() * line_count;
            let (mut max_exponent, is_batch_in_range) =
                with_dense_values!(self.data.rows, |values| {
                    self.multiply_by_weights(simd, values, terms, batch_len)
                });
            if !is_batch_in_range {
                self.move_to_overflow(cluster, &terms[..batch.len()]);
                max_exponent =
                    MagnitudeRange::from_lines(simd, &self.high[..batch_len]).max_exponent();
            }
            let products = &mut self.high[..batch_len];
            if first_line > 0 {
                products.chunks_mut(line_count).for_each(|row| row[..first_line].fill([0.0; 8]));
            }
            cluster.add_dense_values(simd, self.grid, max_exponent, products, line_count);
            let errors = &mut self.low[..batch_len];
            let max_exponent = MagnitudeRange::from_lines(simd, errors).max_exponent();
            cluster.add_dense_values(simd, self.grid, max_exponent, errors, line_count);
        });
    }

    /// Adds the values of one batch of sparse rows, a prefix of `terms[..count]`, to `cluster`, and
    /// returns the number of rows in that batch. `values` are the stored values of `sparse`.
    #[inline(always)]
    fn add_sparse_rows<S: Simd, T: Element>(
        &mut self,
        simd: S,
        cluster: &mut ClusterSum,
        sparse: &Csr,
        values: &[T],
        terms: &[WeightedRow],
        count: usize,
    ) -> usize {
        let is_weighted = self.data.weights.is_some();
        let mut row_count = 0;
        let mut entry_count = 0;
        // Copy the values to `high` and their weights to `low`, eight at a time. Unweighted terms
        // have weight ±1 (only dense rows have a multiplicity), so those products are exact and go
        // directly to `high`.
        while row_count < count && entry_count < 4 * LINES_PER_BATCH {
            if let [near, .., far] = terms.get(row_count + 4..row_count + 9).unwrap_or(&[]) {
                let start = sparse.row_offsets[near.row as usize] as usize;
                prefetch_cache_line(&sparse.row_offsets[far.row as usize]);
                for offset in [0, 8, 16, 24] {
                    prefetch_cache_line(values.as_ptr().wrapping_add(start + offset));
                    prefetch_cache_line(sparse.columns.as_ptr().wrapping_add(start + offset));
                }
            }
            let WeightedRow { row, weight } = terms[row_count];
            let entry_range = sparse.entry_range(row as usize..row as usize + 1);
            if self.packed_indices.len() < entry_count + entry_range.len() + 8 {
                let line_capacity =
                    (entry_count + entry_range.len() + 4 * LINES_PER_BATCH.min(8 * count))
                        .div_ceil(8)
                        + 1;
                self.high.resize(line_capacity, [0.0; 8]);
                self.low.resize(line_capacity, [0.0; 8]);
                self.packed_indices.resize(8 * line_capacity, 0);
            }
            for offset in (0..entry_range.len()).step_by(8) {
                let vector =
                    T::widen_line(simd, &load_padded(&values[entry_range.start + offset..]));
                let vector = if is_weighted { vector } else { vector * weight };
                vector.store_slice(&mut self.high.as_flattened_mut()[entry_count + offset..][..8]);
                if is_weighted {
                    self.low.as_flattened_mut()[entry_count + offset..][..8].fill(weight);
                }
                let columns: [u32; 8] = load_padded(&sparse.columns[entry_range.start + offset..]);
                self.packed_indices[entry_count + offset..][..8].copy_from_slice(&columns);
            }
            row_count += 1;
            entry_count += entry_range.len();
        }
        let high = &mut self.high[..entry_count.div_ceil(8)];
        let low = &mut self.low[..entry_count.div_ceil(8)];
        high.as_flattened_mut()[entry_count..].fill(0.0);
        low.as_flattened_mut()[entry_count..].fill(0.0);
        let packed_indices = &mut self.packed_indices[..entry_count];
        let mut column_count = self.data.rows.d;
        if let Some(column_map) = &mut cluster.column_map {
            column_map.map_columns(packed_indices);
            column_count = column_map.columns.len();
            cluster
                .planes
                .iter_mut()
                .for_each(|plane| plane.digits.resize(column_count.div_ceil(8), [0; 8]));
        }
        let value_range = MagnitudeRange::from_lines(simd, high);
        let line_count = column_count.div_ceil(8);
        if !value_range.is_in_range(MAX_FAST_PATH_EXPONENT)
            || is_weighted
                && !MagnitudeRange::from_lines(simd, low).is_in_range(MAX_FAST_PATH_EXPONENT)
        {
            cluster.overflow.resize(column_count, Dyadic::default());
            let pairs = high.as_flattened_mut().iter_mut().zip(low.as_flattened());
            for ((value, &weight), &packed_index) in pairs.zip(&*packed_indices) {
                let weight = if is_weighted { weight } else { 1.0 };
                if !(is_in_range(*value, MAX_FAST_PATH_EXPONENT)
                    && is_in_range(weight, MAX_FAST_PATH_EXPONENT))
                {
                    cluster.overflow[packed_index as usize] +=
                        Dyadic::from(std::mem::take(value)) * weight;
                }
            }
        }
        if is_weighted {
            for (high, low) in high.iter_mut().zip(&mut *low) {
                let (product, error) = two_product(load_line(simd, high), load_line(simd, low));
                (*high, *low) = (*product, *error);
            }
            let max_exponent = MagnitudeRange::from_lines(simd, low).max_exponent();
            cluster.add_sparse_values(
                self.grid,
                max_exponent,
                low.as_flattened_mut(),
                packed_indices,
                line_count,
            );
        }
        let is_unmodified = !is_weighted && value_range.is_in_range(MAX_FAST_PATH_EXPONENT);
        let max_exponent = if is_unmodified {
            value_range.max_exponent()
        } else {
            MagnitudeRange::from_lines(simd, high).max_exponent()
        };
        cluster.add_sparse_values(
            self.grid,
            max_exponent,
            high.as_flattened_mut(),
            packed_indices,
            line_count,
        );
        row_count
    }

    /// Multiplies the dense rows of the first `terms` by their weights, until `batch_len` lines of
    /// `high` hold products. `low` gets their errors.
    ///
    /// Returns the maximum exponent of the products, and whether every value and weight is within
    /// 2^±`MAX_FAST_PATH_EXPONENT`.
    #[inline(always)]
    fn multiply_by_weights<S: Simd, T: Element>(
        &mut self,
        simd: S,
        values: &[T],
        terms: &[WeightedRow],
        batch_len: usize,
    ) -> (i32, bool) {
        let d = self.data.rows.d;
        let line_count = self.data.rows.lines_per_row();
        let prefetch_distance = self.rows_per_batch.min(32);
        let mut factor_range = MagnitudeRange::empty(simd);
        let mut product_range = MagnitudeRange::empty(simd);
        let rows = self.high[..batch_len]
            .chunks_exact_mut(line_count)
            .zip(self.low.chunks_exact_mut(line_count));
        for (index, (high, low)) in rows.enumerate() {
            if let Some(next) = terms.get(index + prefetch_distance) {
                prefetch(&values[next.row as usize * d..][..d]);
            }
            let row = &values[terms[index].row as usize * d..];
            let weight = f64x8::splat(simd, terms[index].weight);
            let (chunks, _) = row[..d].as_chunks::<8>();
            for line in 0..line_count {
                let value = match chunks.get(line) {
                    Some(chunk) => T::widen_line(simd, chunk),
                    None => widen_partial_line(simd, &row[8 * line..], d % 8),
                };
                factor_range.include(value);
                let (product, error) = two_product(value, weight);
                product_range.include(product);
                (high[line], low[line]) = (*product, *error);
            }
            factor_range.include(weight);
        }
        (product_range.max_exponent(), factor_range.is_in_range(MAX_FAST_PATH_EXPONENT))
    }

    /// For each value of the dense rows `terms` that is out of range or has an out-of-range weight:
    /// adds the exact product to `cluster.overflow`, and zeroes it in `high` and `low`.
    #[cold]
    fn move_to_overflow(&mut self, cluster: &mut ClusterSum, terms: &[WeightedRow]) {
        let rows = &self.data.rows;
        let stride = 8 * rows.lines_per_row();
        let high = self.high.as_flattened_mut();
        let low = self.low.as_flattened_mut();
        cluster.overflow.resize(rows.d, Dyadic::default());
        for (index, term) in terms.iter().enumerate() {
            for (column, value) in rows.row(term.row as usize).enumerate() {
                if !(is_in_range(value, MAX_FAST_PATH_EXPONENT)
                    && is_in_range(term.weight, MAX_FAST_PATH_EXPONENT))
                {
                    cluster.overflow[column] += Dyadic::from(value) * term.weight;
                    high[index * stride + column] = 0.0;
                    low[index * stride + column] = 0.0;
                }
            }
        }
    }
}
