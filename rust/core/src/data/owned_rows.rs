//! Copies of rows, for a job that works on a subset of its input.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;

use crate::data::column_map::ColumnMap;
use crate::data::dataset::Data;
use crate::data::rows::{Matrix, Values};
use crate::data::sparse::{Csr, SparseValues, with_sparse_values};
use crate::error::{Result, require};
use crate::numeric::precision::Precision;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::runtime::heap::{allocate_zeroed, collect_vec, reserve_additional, reserve_capacity};
use crate::runtime::prefetch::prefetch;

/// Rows and their weights, in the element type and the layout that they were copied from.
pub struct OwnedRows {
    values: OwnedValues,
    /// `None` for dense rows.
    indices: Option<SparseIndices>,
    weights: Option<Vec<f64>>,
    n: usize,
    d: usize,
    /// After `drop_empty_columns`: the original index of each remaining column.
    pub(crate) original_columns: Option<Arc<[u32]>>,
}

enum OwnedValues {
    F32(Buffer<f32>),
    F64(Buffer<f64>),
    U8(Buffer<u8>),
    I8(Buffer<i8>),
}

/// The fields of `Csr` other than its values.
struct SparseIndices {
    row_offsets: Vec<u64>,
    columns: Buffer<u32>,
    column_count: usize,
}

impl OwnedRows {
    /// Copies the rows of `data` whose indices are in `rows`.
    pub(crate) fn gather(engine: &Engine, data: &Data, rows: &[u32]) -> Result<Self> {
        let (n, d) = (rows.len(), data.rows.d);
        let gather_weights =
            |input: &[f64]| collect_vec(rows.iter().map(|&row| input[row as usize]));
        let weights = data.weights.map(gather_weights).transpose()?;
        let values = match data.rows.values {
            Values::F32(input) => OwnedValues::F32(gather_dense_rows(engine, input, d, rows)?),
            Values::F64(input) => OwnedValues::F64(gather_dense_rows(engine, input, d, rows)?),
            Values::U8(input) => OwnedValues::U8(gather_dense_rows(engine, input, d, rows)?),
            Values::I8(input) => OwnedValues::I8(gather_dense_rows(engine, input, d, rows)?),
            Values::Sparse(sparse) => {
                return Ok(Self { weights, d, ..Self::gather_sparse(&sparse, rows)? });
            }
        };
        Ok(Self { values, indices: None, weights, n, d, original_columns: None })
    }

    /// Copies and validates the rows of `source` whose indices are in `rows`. It reads no other
    /// row, so the time does not depend on the size of `source`.
    pub fn gather_sparse(source: &Csr, rows: &[u32]) -> Result<Self> {
        let (n, d) = (rows.len(), source.column_count);
        let entry_count =
            source.columns.len().min(with_sparse_values!(source, |values| values.len()));
        let mut row_offsets = allocate_zeroed::<u64>(n + 1)?;
        let mut entry_ranges = Vec::new();
        reserve_capacity(&mut entry_ranges, n)?;
        for (index, row) in rows.iter().map(|&row| row as usize).enumerate() {
            require!(row + 1 < source.row_offsets.len(), "the sparse matrix has no row {row}");
            let entry_range = source.entry_range(row..row + 1);
            require!(
                entry_range.start <= entry_range.end && entry_range.end <= entry_count,
                "the indices of the sparse matrix are out of range: \
                 row {row} has the entries {entry_range:?} of {entry_count}"
            );
            row_offsets[index + 1] = row_offsets[index] + entry_range.len() as u64;
            entry_ranges.push(entry_range);
        }
        let columns = concatenate_ranges(source.columns, &entry_ranges)?;
        source.require_columns_in_range(&columns)?;
        let values = match source.values {
            SparseValues::F32(input) => OwnedValues::F32(concatenate_ranges(input, &entry_ranges)?),
            SparseValues::F64(input) => OwnedValues::F64(concatenate_ranges(input, &entry_ranges)?),
        };
        let indices = Some(SparseIndices { row_offsets, columns, column_count: d });
        Ok(Self { values, indices, weights: None, n, d, original_columns: None })
    }

    /// Dense rows of `d` columns from the row-major `values`, which must be representable in
    /// `precision`.
    pub(crate) fn from_values(
        values: Vec<f64>,
        d: usize,
        precision: Precision,
        weights: Option<Vec<f64>>,
    ) -> Result<Self> {
        let n = values.len() / d;
        let values = match precision {
            Precision::Double => OwnedValues::F64(Buffer::from_vec(values)?),
            Precision::Single => OwnedValues::F32(Buffer::from_vec(collect_vec(
                values.iter().map(|&value| value as f32),
            )?)?),
        };
        Ok(Self { values, indices: None, weights, n, d, original_columns: None })
    }

    /// Sparse float64 rows of `d` columns, from the (column, value) pairs of each of `rows`.
    pub(crate) fn from_entries(
        rows: impl Iterator<Item = impl Iterator<Item = (u32, f64)>>,
        d: usize,
    ) -> Result<Self> {
        let mut row_offsets = vec![0];
        let mut columns = Vec::new();
        let mut values = Vec::new();
        for row in rows {
            for (column, value) in row {
                reserve_additional(&mut columns, 1)?;
                reserve_additional(&mut values, 1)?;
                columns.push(column);
                values.push(value);
            }
            row_offsets.push(columns.len() as u64);
        }
        let n = row_offsets.len() - 1;
        let values = OwnedValues::F64(Buffer::from_vec(values)?);
        let indices = Some(SparseIndices {
            row_offsets,
            columns: Buffer::from_vec(columns)?,
            column_count: d,
        });
        Ok(Self { values, indices, weights: None, n, d, original_columns: None })
    }

    /// Renumbers the columns of sparse rows in order of first appearance, which drops the empty
    /// columns and makes the frequent ones adjacent. Dense rows are not changed.
    pub(crate) fn drop_empty_columns(&mut self) -> Result<()> {
        let Some(indices) = &mut self.indices else { return Ok(()) };
        let mut column_map = ColumnMap::new(self.d)?;
        column_map.map_columns(&mut indices.columns);
        if column_map.columns.is_empty() {
            column_map.columns.push(0);
        }
        self.d = column_map.columns.len();
        self.original_columns = Some(column_map.columns.into());
        Ok(())
    }

    /// A borrowed view of the rows and their weights.
    pub fn as_data(&self) -> Data<'_> {
        let values = match (&self.values, &self.indices) {
            (OwnedValues::F32(values), Some(indices)) => {
                indices.attach_entries(SparseValues::F32(values))
            }
            (OwnedValues::F64(values), Some(indices)) => {
                indices.attach_entries(SparseValues::F64(values))
            }
            (OwnedValues::F32(values), None) => Values::F32(values),
            (OwnedValues::F64(values), None) => Values::F64(values),
            (OwnedValues::U8(values), _) => Values::U8(values),
            (OwnedValues::I8(values), _) => Values::I8(values),
        };
        let rows = Matrix { values, n: self.n, d: self.d, stride: self.d };
        Data { rows, weights: self.weights.as_deref() }
    }
}

impl SparseIndices {
    /// Returns the CSR matrix that has these indices and the stored `values`.
    fn attach_entries<'a>(&'a self, values: SparseValues<'a>) -> Values<'a> {
        let Self { row_offsets, columns, column_count } = self;
        Values::Sparse(Csr { row_offsets, columns, values, column_count: *column_count })
    }
}

/// Copies the rows whose indices are in `rows` from the row-major `values` with `d` columns.
fn gather_dense_rows<T: Pod + Send + Sync>(
    engine: &Engine,
    values: &[T],
    d: usize,
    rows: &[u32],
) -> Result<Buffer<T>> {
    let mut output = Buffer::zeroed(rows.len() * d)?;
    let rows_per_task = engine.compute_task_size(rows.len(), 4 + d);
    engine.map_tasks(
        output.chunks_mut(rows_per_task * d).zip(rows.chunks(rows_per_task)),
        |(output, rows)| {
            for (output, &row) in output.chunks_exact_mut(d).zip(rows) {
                match (output, &values[row as usize * d..][..d]) {
                    // For so few values, a call to `memcpy` takes longer than the copy.
                    ([a], [x]) => *a = *x,
                    ([a, b], [x, y]) => (*a, *b) = (*x, *y),
                    ([a, b, c], [x, y, z]) => (*a, *b, *c) = (*x, *y, *z),
                    (output, row) => output.copy_from_slice(row),
                }
            }
            Ok(())
        },
    )?;
    Ok(output)
}

/// Returns the concatenation of `source[range]` for each of `ranges`.
fn concatenate_ranges<T: Pod>(source: &[T], ranges: &[Range<usize>]) -> Result<Buffer<T>> {
    const CHUNK_LEN: usize = 16;
    const PREFETCH_DISTANCE: usize = 6;
    let mut output = Buffer::zeroed(ranges.iter().map(Range::len).sum())?;
    let mut end = 0;
    for (index, range) in ranges.iter().enumerate() {
        if let Some(next) = ranges.get(index + PREFETCH_DISTANCE) {
            prefetch(&source[next.start..next.end.min(next.start + 4 * CHUNK_LEN)]);
        }
        // A fixed-length copy, whose excess the next range overwrites, is faster than `memcpy`.
        match (output[end..].first_chunk_mut::<CHUNK_LEN>(), source[range.start..].first_chunk()) {
            (Some(output), Some(chunk)) if range.len() <= CHUNK_LEN => *output = *chunk,
            _ => output[end..][..range.len()].copy_from_slice(&source[range.clone()]),
        }
        end += range.len();
    }
    Ok(output)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::engine::Overrides;
    use crate::runtime::simd::Isa;

    fn collect_values(rows: &OwnedRows) -> Vec<f64> {
        let matrix = rows.as_data().rows;
        (0..matrix.n).flat_map(|row| matrix.row(row)).collect()
    }

    #[test]
    fn dense_rows_and_weights_are_gathered_in_the_requested_order() {
        let overrides = Overrides { small_blocks: true, ..Overrides::default() };
        let engine = Engine::new(Isa::detect_available()[0], overrides);
        // More rows than the seven of one task.
        let rows = [4, 0, 4, 1, 3, 2, 2, 0, 1];
        for d in [1, 2, 3, 4, 9] {
            let values: Vec<u8> = (0..5 * d as u8).collect();
            let matrix = Matrix::new(Values::U8(&values), d).unwrap();
            let data = Data::new(matrix, Some(&[0.0, 1.0, 2.0, 3.0, 4.0])).unwrap();
            let copy = OwnedRows::gather(&engine, &data, &rows).unwrap();
            let indices = rows.iter().flat_map(|&row| row as usize * d..(row as usize + 1) * d);
            assert_eq!(collect_values(&copy), Vec::from_iter(indices.map(|index| index as f64)));
            assert_eq!(copy.as_data().weights.unwrap(), rows.map(f64::from));
        }
    }

    #[test]
    fn sparse_rows_are_gathered_at_lengths_around_a_chunk() {
        let lengths = [0, 1, 15, 16, 17, 33, 2];
        let build_row =
            |len: u32| (0..len).map(move |column| (column, f64::from(100 * len + column)));
        let source = OwnedRows::from_entries(lengths.into_iter().map(build_row), 33).unwrap();
        let rows = [6, 1, 5, 0, 3, 4, 2, 1];
        let copy =
            OwnedRows::gather_sparse(source.as_data().rows.as_sparse().unwrap(), &rows).unwrap();
        for (index, row) in rows.into_iter().enumerate() {
            let expected = build_row(lengths[row as usize]).map(|(column, x)| (column as usize, x));
            assert!(copy.as_data().rows.as_sparse().unwrap().row(index).eq(expected));
        }
    }

    #[test]
    fn only_the_gathered_sparse_rows_are_validated() {
        // Row 1 has an invalid column, row 2 ends past the entries, and row 3 does not exist.
        let values = SparseValues::F32(&[1.0, 2.0]);
        let source = Csr { row_offsets: &[0, 1, 2, 3], columns: &[1, 2], values, column_count: 2 };
        let is_valid = [0, 1, 2, 3].map(|row| OwnedRows::gather_sparse(&source, &[row]).is_ok());
        assert_eq!(is_valid, [true, false, false, false]);
    }

    #[test]
    fn dropping_empty_columns_keeps_their_original_indices() {
        let entries = [[(7, 1.0), (2, 2.0)], [(2, 3.0), (5, 4.0)]].map(IntoIterator::into_iter);
        let mut rows = OwnedRows::from_entries(entries.into_iter(), 9).unwrap();
        rows.drop_empty_columns().unwrap();
        assert_eq!(collect_values(&rows), [1.0, 2.0, 0.0, 0.0, 3.0, 4.0]);
        assert_eq!(rows.as_data().rows.shape().input_d, 9);
        assert_eq!(rows.original_columns.unwrap()[..], [7, 2, 5]);
    }

    #[test]
    fn values_are_stored_in_the_requested_precision() {
        for precision in [Precision::Single, Precision::Double] {
            let rows = OwnedRows::from_values(vec![0.5, -3.0], 1, precision, None).unwrap();
            assert_eq!(rows.as_data().rows.precision(), precision);
            assert_eq!(collect_values(&rows), [0.5, -3.0]);
        }
    }
}
