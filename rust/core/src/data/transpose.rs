//! Converts column-major data, as data frames store it, to row-major order.

use crate::error::{Result, require};
use crate::runtime::engine::Engine;
use crate::runtime::prefetch::prefetch;

/// The rows of a tile stay in the L2 cache while their columns are written.
const TILE_VALUES: usize = 1 << 15;

/// Writes the rows that `columns` form to `out`, in row-major order.
pub fn transpose_columns<T: Copy + Send + Sync>(
    engine: &Engine,
    columns: &[&[T]],
    out: &mut [T],
) -> Result<()> {
    let d = columns.len();
    require!(
        d > 0 && columns.iter().all(|column| column.len() * d == out.len()),
        "`out` has length {}, which is not that of the {d} columns together",
        out.len()
    );
    let tile_rows = (TILE_VALUES / d).clamp(64, 512);
    let rows_per_task = engine.compute_task_size(out.len() / d, d).next_multiple_of(16);
    engine.map_tasks(out.chunks_mut(rows_per_task * d).enumerate(), |(task, out)| {
        for (tile, out) in out.chunks_mut(tile_rows * d).enumerate() {
            let first_row = task * rows_per_task + tile * tile_rows;
            match d {
                8.. => transpose_tile::<T, 8>(columns, first_row, out),
                3.. => transpose_tile::<T, 3>(columns, first_row, out),
                _ => transpose_tile::<T, 1>(columns, first_row, out),
            }
        }
        Ok(())
    })?;
    Ok(())
}

/// Fills `out` with the rows of `columns` from `first_row` on, `N` columns at a time. There must be
/// at least `N` columns.
fn transpose_tile<T: Copy, const N: usize>(columns: &[&[T]], first_row: usize, out: &mut [T]) {
    let d = columns.len();
    let row_count = out.len() / d;
    // The last group overlaps the one before it.
    for first_column in (0..d).step_by(N).map(|column| column.min(d - N)) {
        let group: [_; N] =
            std::array::from_fn(|index| &columns[first_column + index][first_row..][..row_count]);
        // The parts of the columns are too short for the hardware prefetcher.
        for column in columns.iter().skip(first_column + N).take(N) {
            prefetch(&column[first_row..][..row_count]);
        }
        for (row, out) in (0..row_count).zip(out.chunks_exact_mut(d)) {
            let values: [T; N] = std::array::from_fn(|index| group[index][row]);
            out[first_column..][..N].copy_from_slice(&values);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::engine::Overrides;
    use crate::runtime::simd::Isa;

    #[test]
    fn transposition_is_correct_around_tile_and_task_boundaries() {
        for small_blocks in [false, true] {
            let overrides = Overrides { small_blocks, ..Overrides::default() };
            let engine = Engine::new(Isa::detect_available()[0], overrides);
            for (n, d) in [(1, 1), (9, 2), (511, 3), (512, 7), (513, 8), (1025, 17), (65, 600)] {
                // Each value is its own index in row-major order.
                let values: Vec<_> = (0..n * d).map(|i| i % n * d + i / n).collect();
                let columns: Vec<_> = values.chunks(n).collect();
                let mut out = vec![usize::MAX; n * d];
                transpose_columns(&engine, &columns, &mut out).unwrap();
                assert_eq!(out, Vec::from_iter(0..n * d));
                assert!(transpose_columns(&engine, &columns, &mut out[1..]).is_err());
            }
        }
    }
}
