//! `Csr`, a borrowed matrix in compressed sparse row format.

use std::ops::Range;

use crate::error::{Result, require};

/// The stored values of a sparse matrix.
#[derive(Clone, Copy)]
pub enum SparseValues<'a> {
    F32(&'a [f32]),
    F64(&'a [f64]),
}

/// Compiles `$body` once per element type, and runs it with `$values` bound to the stored values of
/// `$sparse`.
macro_rules! with_sparse_values {
    ($sparse:expr, |$values:ident| $body:expr) => {
        match $sparse.values {
            $crate::data::sparse::SparseValues::F32($values) => $body,
            $crate::data::sparse::SparseValues::F64($values) => $body,
        }
    };
}
pub(crate) use with_sparse_values;

/// Row i stores the entries `row_offsets[i]..row_offsets[i + 1]` of `columns` and `values`. The
/// columns of a row are distinct, in any order; the columns that it omits are zero.
#[derive(Clone, Copy)]
pub struct Csr<'a> {
    pub row_offsets: &'a [u64],
    pub columns: &'a [u32],
    pub values: SparseValues<'a>,
    /// The column count of the input, including empty columns that a fit has dropped.
    pub column_count: usize,
}

impl<'a> Csr<'a> {
    /// Fails unless every index in `columns` is below `column_count`.
    pub(crate) fn require_columns_in_range(&self, columns: &[u32]) -> Result<()> {
        let max_column = columns.iter().fold(0, |max, &column| column.max(max)) as usize;
        require!(
            max_column < self.column_count,
            "the indices of the sparse matrix are out of range: it has column {max_column} of {}",
            self.column_count
        );
        Ok(())
    }

    /// The range of `columns` and `values` that the consecutive `rows` store.
    #[inline(always)]
    pub(crate) fn entry_range(&self, rows: Range<usize>) -> Range<usize> {
        self.row_offsets[rows.start] as usize..self.row_offsets[rows.end] as usize
    }

    /// The column indices of the entries that row number `row` stores, in storage order.
    #[inline(always)]
    pub(crate) fn row_columns(&self, row: usize) -> &'a [u32] {
        &self.columns[self.entry_range(row..row + 1)]
    }

    /// The stored value at index `entry` of `values`, as float64.
    #[inline(always)]
    pub(crate) fn value(&self, entry: usize) -> f64 {
        match self.values {
            SparseValues::F32(values) => values[entry].into(),
            SparseValues::F64(values) => values[entry],
        }
    }

    /// Iterates over the stored (column, value) pairs of row number `row`, in storage order.
    #[inline(always)]
    pub(crate) fn row(
        &self,
        row: usize,
    ) -> impl ExactSizeIterator<Item = (usize, f64)> + Clone + use<'_, 'a> {
        let entry_range = self.entry_range(row..row + 1);
        self.columns[entry_range.clone()]
            .iter()
            .zip(entry_range)
            .map(|(&column, entry)| (column as usize, self.value(entry)))
    }

    /// Returns the nonzero (column, value) pairs of row number `row`, sorted by column.
    pub(crate) fn collect_sorted_row(&self, row: usize) -> Vec<(usize, f64)> {
        let mut entries: Vec<_> = self.row(row).filter(|&(_, value)| value != 0.0).collect();
        entries.sort_unstable_by_key(|&(column, _)| column);
        entries
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_csr(values: SparseValues) -> Csr {
        Csr { row_offsets: &[0, 1, 1, 4], columns: &[2, 4, 1, 0], values, column_count: 5 }
    }

    #[test]
    fn rows_list_their_entries_in_storage_order_or_sorted_without_zeros() {
        for values in
            [SparseValues::F32(&[1.0, 2.0, 0.0, 3.0]), SparseValues::F64(&[1.0, 2.0, 0.0, 3.0])]
        {
            let sparse = build_csr(values);
            assert_eq!(sparse.entry_range(1..3), 1..4);
            assert_eq!(sparse.row(1).len(), 0);
            assert_eq!(sparse.row_columns(2), [4, 1, 0]);
            assert!(sparse.row(2).eq([(4, 2.0), (1, 0.0), (0, 3.0)]));
            assert_eq!(sparse.collect_sorted_row(2), [(0, 3.0), (4, 2.0)]);
        }
    }

    #[test]
    fn column_indices_must_be_below_the_column_count() {
        let sparse = build_csr(SparseValues::F32(&[1.0; 4]));
        assert!(sparse.require_columns_in_range(&[0, 4]).is_ok());
        let message = sparse.require_columns_in_range(&[5, 0]).unwrap_err().to_string();
        assert!(message.contains("column 5 of 5"), "{message}");
    }
}
