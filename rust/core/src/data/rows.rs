//! `Matrix`, a borrowed view of dense or sparse rows.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::data::element::{Element, widen_into_lines};
use crate::data::sparse::{Csr, SparseValues, with_sparse_values};
use crate::error::{Error, Result, require};
use crate::numeric::precision::Precision;
use crate::runtime::engine::Engine;
use crate::runtime::heap::allocate_zeroed;
use crate::runtime::prefetch::prefetch;
use crate::runtime::ranges::split_range;
use crate::runtime::simd::Line;

/// The storage of a matrix: a dense row-major slice, or CSR.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    F32(&'a [f32]),
    F64(&'a [f64]),
    /// Treated as float64 data, without a converted copy.
    U8(&'a [u8]),
    /// Likewise.
    I8(&'a [i8]),
    Sparse(Csr<'a>),
}

/// Compiles `$body` once per dense element type, and runs it with `$values` bound to the slice of
/// `$matrix`. Panics if `$matrix` is sparse.
macro_rules! with_dense_values {
    ($matrix:expr, |$values:ident| $body:expr) => {
        match $matrix.values {
            $crate::data::rows::Values::F32($values) => $body,
            $crate::data::rows::Values::F64($values) => $body,
            $crate::data::rows::Values::U8($values) => $body,
            $crate::data::rows::Values::I8($values) => $body,
            $crate::data::rows::Values::Sparse(_) => unreachable!("expected a dense matrix"),
        }
    };
}
pub(crate) use with_dense_values;

/// The dimensions and precision of a matrix, whose values may be on other machines.
#[derive(Clone, Copy)]
pub struct Shape {
    pub(crate) n: usize,
    pub d: usize,
    /// The column count before a fit dropped the empty columns of sparse rows.
    pub(crate) input_d: usize,
    pub(crate) precision: Precision,
}

impl Shape {
    /// The shape of a matrix of `n` rows and `d` columns, none of which has been dropped.
    pub fn new(n: usize, d: usize, precision: Precision) -> Self {
        Self { n, d, input_d: d, precision }
    }
}

/// A borrowed matrix of `n` rows and `d` columns.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub(crate) values: Values<'a>,
    pub(crate) n: usize,
    pub d: usize,
    /// For dense values: the number of elements from the start of one row to the start of the next.
    pub(crate) stride: usize,
}

impl<'a> Matrix<'a> {
    pub const MAX_ROWS: usize = i32::MAX as usize;

    /// A dense matrix from the row-major `values` with `d` columns.
    pub fn new(values: Values<'a>, d: usize) -> Result<Self> {
        let mut matrix = Self { values, n: 0, d, stride: d };
        let len = with_dense_values!(matrix, |values| values.len());
        require!(
            len > 0 && d > 0,
            "X needs at least one row and one column, but has {len} values in {d} columns"
        );
        require!(len % d == 0, "X has {len} values, which is not a multiple of its {d} columns");
        matrix.n = len / d;
        require!(
            matrix.n <= Self::MAX_ROWS,
            "X may have at most 2,147,483,647 rows, but has {}",
            matrix.n
        );
        Ok(matrix)
    }

    /// A sparse matrix. Fails if the row offsets or the column indices of `sparse` are invalid.
    pub fn from_sparse(sparse: Csr<'a>) -> Result<Self> {
        let (n, d) = (sparse.row_offsets.len().saturating_sub(1), sparse.column_count);
        require!(
            n > 0 && d > 0,
            "X needs at least one row and one column, but has shape ({n}, {d})"
        );
        require!(
            n.max(d) <= Self::MAX_ROWS,
            "X may have at most 2,147,483,647 rows and columns, but has shape ({n}, {d})"
        );
        let entry_count =
            with_sparse_values!(sparse, |values| values.len()).min(sparse.columns.len());
        require!(
            sparse.row_offsets.is_sorted() && sparse.row_offsets[n] <= entry_count as u64,
            "the indices of the sparse matrix are out of range: \
             indptr must ascend to at most {entry_count}"
        );
        sparse.require_columns_in_range(&sparse.columns[sparse.entry_range(0..n)])?;
        Ok(Self { values: Values::Sparse(sparse), n, d, stride: d })
    }

    /// All stored values of `sparse` as one dense column, which may have no rows.
    pub(crate) fn from_stored_values(sparse: &Csr<'a>) -> Self {
        let entry_range = sparse.entry_range(0..sparse.row_offsets.len() - 1);
        let values = match sparse.values {
            SparseValues::F32(values) => Values::F32(&values[entry_range.clone()]),
            SparseValues::F64(values) => Values::F64(&values[entry_range.clone()]),
        };
        Self { values, n: entry_range.len(), d: 1, stride: 1 }
    }

    /// A matrix whose single row is `lines`. The padding counts as columns.
    pub(crate) fn from_lines(lines: &'a [Line]) -> Self {
        Self { values: Values::F64(lines.as_flattened()), n: 1, d: 8 * lines.len(), stride: 0 }
    }

    /// The row count, the column counts and the precision, without the values.
    pub fn shape(&self) -> Shape {
        let input_d = self.as_sparse().map_or(self.d, |sparse| sparse.column_count);
        Shape { input_d, ..Shape::new(self.n, self.d, self.precision()) }
    }

    /// The precision to which centers are rounded: single for float32 values, otherwise double.
    pub fn precision(&self) -> Precision {
        match self.values {
            Values::F32(_) | Values::Sparse(Csr { values: SparseValues::F32(_), .. }) => {
                Precision::Single
            }
            _ => Precision::Double,
        }
    }

    /// The CSR storage, or `None` if the matrix is dense.
    #[inline(always)]
    pub fn as_sparse(&self) -> Option<&Csr<'a>> {
        if let Values::Sparse(sparse) = &self.values { Some(sparse) } else { None }
    }

    /// `d` for dense rows. For sparse rows, the mean number of stored entries, rounded down, plus
    /// 1.
    pub(crate) fn entries_per_row(&self) -> usize {
        self.as_sparse().map_or(self.d, |sparse| 1 + sparse.entry_range(0..self.n).len() / self.n)
    }

    /// The size of the dense values in bytes.
    pub(crate) fn byte_count(&self) -> usize {
        with_dense_values!(self, |values| size_of_val(values))
    }

    /// The number of lines that one row takes in float64.
    #[inline(always)]
    pub(crate) fn lines_per_row(&self) -> usize {
        self.d.div_ceil(8)
    }

    /// A view of the consecutive `rows`.
    pub(crate) fn slice(&self, rows: Range<usize>) -> Self {
        let value_range = rows.start * self.stride..rows.end * self.stride;
        let values = match self.values {
            Values::F32(values) => Values::F32(&values[value_range]),
            Values::F64(values) => Values::F64(&values[value_range]),
            Values::U8(values) => Values::U8(&values[value_range]),
            Values::I8(values) => Values::I8(&values[value_range]),
            Values::Sparse(sparse) => Values::Sparse(Csr {
                row_offsets: &sparse.row_offsets[rows.start..=rows.end],
                ..sparse
            }),
        };
        Self { values, n: rows.len(), ..*self }
    }

    /// The value at `row` and `column` of a dense matrix, as float64.
    #[inline(always)]
    pub(crate) fn get(&self, row: usize, column: usize) -> f64 {
        with_dense_values!(self, |values| values[row * self.stride + column].to_f64())
    }

    /// Iterates over all `d` values of row number `row`, including the zeros of a sparse row.
    pub(crate) fn row(&self, row: usize) -> impl Iterator<Item = f64> + Clone {
        let densified = self.as_sparse().map(|sparse| {
            let mut values = vec![0.0; self.d];
            sparse.row(row).for_each(|(column, value)| values[column] = value);
            values
        });
        (0..self.d).map(move |column| {
            densified.as_ref().map_or_else(|| self.get(row, column), |values| values[column])
        })
    }

    /// Converts dense row number `row` to float64 in `lines`, padded with zeros.
    #[inline(always)]
    pub(crate) fn widen_row<S: Simd>(&self, simd: S, row: usize, lines: &mut [Line]) {
        with_dense_values!(self, |values| widen_into_lines(
            simd,
            &values[row * self.stride..],
            self.d,
            lines
        ))
    }

    /// How many rows ahead of a loop `prefetch_row` should run.
    #[inline(always)]
    pub(crate) fn prefetch_distance(&self) -> usize {
        (1024 / self.d).clamp(2, 32)
    }

    /// Starts loading row number `row` into the CPU cache, if the matrix is dense.
    #[inline(always)]
    pub(crate) fn prefetch_row(&self, row: usize) {
        if self.as_sparse().is_none() {
            with_dense_values!(self, |values| prefetch(&values[row * self.stride..][..self.d]));
        }
    }

    /// Whether the rows with indices `row_a` and `row_b` are equal in every column.
    pub(crate) fn has_equal_rows(&self, row_a: usize, row_b: usize) -> bool {
        if let Some(sparse) = self.as_sparse() {
            return sparse.collect_sorted_row(row_a) == sparse.collect_sorted_row(row_b);
        }
        let [a, b] = [row_a * self.stride, row_b * self.stride];
        with_dense_values!(self, |values| values[a..a + self.d] == values[b..b + self.d])
    }

    /// Returns `Error::NotFinite` if any value is NaN or infinite.
    pub(crate) fn require_finite(&self) -> Result<()> {
        let is_finite = match self.values {
            Values::F32(values) => values.iter().fold(true, |all, value| all & value.is_finite()),
            Values::F64(values) => values.iter().fold(true, |all, value| all & value.is_finite()),
            Values::U8(_) | Values::I8(_) => true,
            Values::Sparse(sparse) => return Self::from_stored_values(&sparse).require_finite(),
        };
        if is_finite { Ok(()) } else { Err(Error::NotFinite) }
    }

    /// Whether the matrix has so few stored entries, relative to `d`, that converting the centers
    /// to a filter's layout would take longer than labeling the rows without a filter.
    pub(crate) fn has_few_entries(&self) -> bool {
        8 * self.n * self.entries_per_row() < self.d
    }
}

/// Whether `rows` is sparse and one of its rows stores a column more than once.
pub fn has_duplicate_entries(engine: &Engine, rows: Matrix) -> Result<bool> {
    let Some(sparse) = rows.as_sparse() else { return Ok(false) };
    let rows_per_task = engine
        .compute_task_size(rows.n, 2 * rows.entries_per_row())
        .max(rows.d / rows.entries_per_row());
    let results = engine.map_tasks(split_range(0..rows.n, rows_per_task), |task_rows| {
        // For each column: one more than the index of the last row that stored it.
        let mut last_seen = allocate_zeroed::<u32>(rows.d)?;
        let mut has_duplicate = false;
        for row in task_rows {
            for &column in sparse.row_columns(row) {
                has_duplicate |= std::mem::replace(&mut last_seen[column as usize], row as u32 + 1)
                    == row as u32 + 1;
            }
        }
        Ok(has_duplicate)
    })?;
    Ok(results.contains(&true))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::engine::Overrides;
    use crate::runtime::simd::{Isa, with_simd};

    fn build_sparse<'a>(
        row_offsets: &'a [u64],
        columns: &'a [u32],
        values: &'a [f32],
    ) -> Result<Matrix<'a>> {
        let values = SparseValues::F32(values);
        Matrix::from_sparse(Csr { row_offsets, columns, values, column_count: 3 })
    }

    #[test]
    fn dense_rows_are_read_alike_in_every_element_type() {
        for d in [1, 7, 8, 9, 17] {
            let bytes: Vec<u8> = (1..=3 * d as u8).collect();
            let singles: Vec<f32> = bytes.iter().map(|&byte| byte.into()).collect();
            let doubles: Vec<f64> = bytes.iter().map(|&byte| byte.into()).collect();
            for values in [Values::U8(&bytes), Values::F32(&singles), Values::F64(&doubles)] {
                let matrix = Matrix::new(values, d).unwrap().slice(1..3);
                assert_eq!(
                    matrix.precision() == Precision::Single,
                    matches!(values, Values::F32(_))
                );
                for row in 0..2 {
                    let mut expected = doubles[(row + 1) * d..][..d].to_vec();
                    assert_eq!(Vec::from_iter(matrix.row(row)), expected);
                    expected.resize(d.next_multiple_of(8), 0.0);
                    for isa in Isa::detect_available() {
                        let mut lines = vec![[-1.0; 8]; matrix.lines_per_row()];
                        with_simd!(isa, |simd| matrix.widen_row(simd, row, &mut lines));
                        assert_eq!(lines.as_flattened(), expected);
                    }
                }
            }
        }
    }

    #[test]
    fn invalid_shapes_and_indices_are_rejected() {
        for (len, d) in [(0, 1), (4, 0), (4, 3)] {
            assert!(Matrix::new(Values::U8(&[0; 4][..len]), d).is_err());
        }
        for row_offsets in [&[][..], &[0], &[0, 2, 1], &[0, 3]] {
            assert!(build_sparse(row_offsets, &[0, 1], &[1.0, 2.0]).is_err());
        }
        assert!(build_sparse(&[0, 2], &[0, 3], &[1.0, 2.0]).is_err());
    }

    #[test]
    fn row_equality_ignores_entry_order_and_the_sign_of_zero() {
        let sparse =
            build_sparse(&[0, 2, 5, 6], &[0, 2, 2, 1, 0, 2], &[1.0, 2.0, 2.0, -0.0, 1.0, 2.0]);
        let dense = Matrix::new(Values::F32(&[1.0, 0.0, 2.0, 1.0, -0.0, 2.0, 0.0, 0.0, 2.0]), 3);
        for matrix in [sparse.unwrap(), dense.unwrap()] {
            assert!(matrix.has_equal_rows(0, 1) && !matrix.has_equal_rows(0, 2));
            assert!(matrix.slice(2..3).row(0).eq([0.0, 0.0, 2.0]));
        }
    }

    #[test]
    fn finiteness_is_checked_only_within_a_slice() {
        let values = [1.0, f32::NAN];
        let sparse = build_sparse(&[0, 1, 2], &[0, 0], &values).unwrap();
        for matrix in [sparse, Matrix::new(Values::F32(&values), 1).unwrap()] {
            assert_eq!(matrix.require_finite(), Err(Error::NotFinite));
            assert_eq!(matrix.slice(0..1).require_finite(), Ok(()));
        }
    }

    #[test]
    fn duplicate_entries_are_those_within_one_row() {
        let engine = Engine::new(Isa::detect_available()[0], Overrides::default());
        for (row_offsets, expected) in [([0, 2, 3], false), ([0, 0, 3], true)] {
            let matrix = build_sparse(&row_offsets, &[1, 0, 1], &[1.0; 3]).unwrap();
            assert_eq!(has_duplicate_entries(&engine, matrix), Ok(expected));
        }
    }
}
