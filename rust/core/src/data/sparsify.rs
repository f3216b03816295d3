//! Converts dense rows that are nearly all zeros, such as one-hot rows, to sparse ones. Those give
//! the same results, and their many ties take time in proportion to the nonzero values.

use fearless_simd::prelude::*;

use crate::data::element::Element;
use crate::data::rows::{Matrix, Values, with_dense_values};
use crate::data::sparse::{Csr, SparseValues};
use crate::error::Result;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::runtime::ranges::split_by_lengths;
use crate::runtime::simd::{iter_set_bits, with_simd};

/// Sparse rows are faster if there are at least this many columns for each nonzero value.
const MIN_COLUMNS_PER_ENTRY: usize = 32;
const SAMPLE_SIZE: usize = 64;

/// Calls `run` on a sparse copy of `rows` if they are dense with few nonzero values, and otherwise
/// on `rows` themselves.
pub fn with_sparse_copy<R>(
    engine: &Engine,
    rows: Matrix,
    run: impl FnOnce(Matrix) -> Result<R>,
) -> Result<R> {
    let Matrix { n, d, .. } = rows;
    let columns_per_entry = engine.select_size(MIN_COLUMNS_PER_ENTRY, 4);
    let is_applicable = rows.as_sparse().is_none()
        && engine.overrides.strategy.is_none()
        && d >= 2 * columns_per_entry
        && n >= engine.select_size(4 * SAMPLE_SIZE, 0);
    // The sum stops at the first rows of ordinary data.
    let add_sample = |total, index: usize| {
        let total = total + count_nonzeros(engine, &rows, index * n / SAMPLE_SIZE);
        (total <= SAMPLE_SIZE * d / columns_per_entry).then_some(total)
    };
    if !is_applicable || (0..SAMPLE_SIZE).try_fold(0, add_sample).is_none() {
        return run(rows);
    }
    let mut row_offsets = Buffer::<u64>::zeroed(n + 1)?;
    engine.map_chunks(&mut row_offsets[1..], d / 2, |first_row, counts| {
        (first_row..)
            .zip(counts)
            .for_each(|(row, count)| *count = count_nonzeros(engine, &rows, row) as u64);
        Ok(())
    })?;
    (1..=n).for_each(|row| row_offsets[row] += row_offsets[row - 1]);
    if row_offsets[n] as usize > 2 * n * d / columns_per_entry {
        return run(rows);
    }
    let run_on_entries = |columns: &[u32], values: SparseValues| {
        run(Matrix::from_sparse(Csr {
            row_offsets: &row_offsets,
            columns,
            values,
            column_count: d,
        })?)
    };
    if let Values::F32(_) = rows.values {
        let (columns, values) = copy_nonzeros(engine, &rows, &row_offsets, |value| value as f32)?;
        run_on_entries(&columns, SparseValues::F32(&values))
    } else {
        let (columns, values) = copy_nonzeros(engine, &rows, &row_offsets, |value| value)?;
        run_on_entries(&columns, SparseValues::F64(&values))
    }
}

/// The number of values in the dense `row` of `rows` that are not zero. NaN counts.
fn count_nonzeros(engine: &Engine, rows: &Matrix, row: usize) -> usize {
    with_simd!(engine.isa, |_simd| with_dense_values!(rows, |values| {
        let mut count = 0u32;
        for &value in &values[row * rows.stride..][..rows.d] {
            count += u32::from(is_nonzero(value));
        }
        count as usize
    }))
}

/// Whether `value` is neither +0 nor -0.
#[inline(always)]
fn is_nonzero<T: Element>(value: T) -> bool {
    value != T::zeroed()
}

/// A bit for each of at most 64 `values` that is not zero.
#[inline(always)]
fn find_nonzeros<S: Simd, T: Element>(simd: S, values: &[T]) -> u64 {
    let (lines, tail) = values.as_chunks::<8>();
    let mut bits =
        tail.iter().rev().fold(0, |bits, &value| bits << 1 | u64::from(is_nonzero(value)));
    for line in lines.iter().rev() {
        bits = bits << 8 | (!T::widen_line(simd, line).simd_eq(0.0)).to_bitmask();
    }
    bits
}

/// Returns the column and the value, as `convert` returns it, of each nonzero entry of the dense
/// `rows`. `row_offsets` is the number of those entries before each row.
fn copy_nonzeros<T: Element + Send>(
    engine: &Engine,
    rows: &Matrix,
    row_offsets: &[u64],
    convert: fn(f64) -> T,
) -> Result<(Buffer<u32>, Buffer<T>)> {
    let entry_count = row_offsets[rows.n] as usize;
    let (mut columns, mut values) = (Buffer::zeroed(entry_count)?, Buffer::zeroed(entry_count)?);
    let task_size = engine.compute_task_size(rows.n, rows.d);
    let first_rows = (0..rows.n).step_by(task_size);
    let get_end = |first_row: usize| rows.n.min(first_row + task_size);
    let lengths =
        first_rows.clone().map(|row| (row_offsets[get_end(row)] - row_offsets[row]) as usize);
    let outputs =
        split_by_lengths(&mut columns, lengths.clone()).zip(split_by_lengths(&mut values, lengths));
    engine.map_tasks(first_rows.zip(outputs), |(first_row, (columns, values))| {
        let mut outputs = columns.iter_mut().zip(values);
        with_simd!(engine.isa, |simd| with_dense_values!(rows, |input| {
            for row in first_row..get_end(first_row) {
                let chunks = input[row * rows.stride..][..rows.d].chunks(64);
                for (first_column, chunk) in (0..).step_by(64).zip(chunks) {
                    for (index, out) in iter_set_bits(find_nonzeros(simd, chunk)).zip(&mut outputs)
                    {
                        (*out.0, *out.1) =
                            (first_column + index as u32, convert(chunk[index].to_f64()));
                    }
                }
            }
        }));
        Ok(())
    })?;
    Ok((columns, values))
}
