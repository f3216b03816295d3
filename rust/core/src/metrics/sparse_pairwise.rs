//! Distances from a tile of rows to fixed points, computed from their nonzero values.
//!
//! A pair's *total* is the sum (for Chebyshev, the maximum) of one term per column, and a row's
//! *norm* is its total against the zero row. A total follows from the two norms and the columns in
//! which both rows are nonzero, which an inverted index of the tile finds. Where that form is not
//! accurate, the entries of the two rows are merged instead.
//!
//! Columns that many points use are kept apart, as *dense columns*, and their terms are computed
//! directly. That is faster, and a large offset in such a column causes no cancellation.

use crate::data::column_map::ColumnMap;
use crate::data::rows::Matrix;
use crate::error::Result;
use crate::kernel::distance::F64_ROUNDOFF;
use crate::kernel::row_tile::{TILE_ROWS, TileColumn};
use crate::metrics::metric::Metric;
use crate::runtime::engine::Engine;
use crate::runtime::heap::{
    AlignedVec, allocate_zeroed, collect_vec, reserve_additional, reserve_capacity,
};
use crate::runtime::simd::{Isa, with_simd};

/// The largest relative error of a total that is derived from norms.
const RELATIVE_ERROR: f64 = 1e-10;

/// A nonzero value and its column.
type Entry = (u32, f64);

/// The nonzero values of each row outside the dense columns, in ascending order of column.
struct SortedRows {
    offsets: Vec<usize>,
    entries: Vec<Entry>,
    /// By row: the norm of its `entries`.
    norms: Vec<f64>,
    /// By row: the number of nonzero values, including those in dense columns.
    nonzero_counts: Vec<f64>,
}

impl SortedRows {
    /// Copies the dense or sparse `rows`, and appends empty rows until there are `row_count`. A
    /// value in `dense_columns[i]` goes to `store_dense_value(row, i, value)` instead.
    fn new(
        rows: &Matrix,
        row_count: usize,
        metric: Metric,
        dense_columns: &[u32],
        mut store_dense_value: impl FnMut(usize, usize, f64),
    ) -> Result<Self> {
        let mut offsets = allocate_zeroed(row_count + 1)?;
        let mut norms = allocate_zeroed(row_count)?;
        let mut nonzero_counts = allocate_zeroed(row_count)?;
        let mut entries = Vec::new();
        for row in 0..rows.n {
            let start = entries.len();
            visit_nonzeros(rows, row, |column, value| {
                nonzero_counts[row] += 1.0;
                match dense_columns.binary_search(&column) {
                    Ok(index) => store_dense_value(row, index, value),
                    Err(_) => {
                        reserve_additional(&mut entries, 1)?;
                        entries.push((column, value));
                    }
                }
                Ok(())
            })?;
            entries[start..].sort_unstable_by_key(|&(column, _)| column);
            offsets[row + 1] = entries.len();
            norms[row] = compute_total_by_merging(metric, &entries[start..], &[]);
        }
        offsets[rows.n..].fill(entries.len());
        Ok(Self { offsets, entries, norms, nonzero_counts })
    }

    /// The entries of row number `row`.
    #[inline(always)]
    fn row(&self, row: usize) -> &[Entry] {
        &self.entries[self.offsets[row]..self.offsets[row + 1]]
    }
}

/// Calls `visit(column, value)` for each nonzero value of row number `row` of `rows`.
fn visit_nonzeros(
    rows: &Matrix,
    row: usize,
    mut visit: impl FnMut(u32, f64) -> Result<()>,
) -> Result<()> {
    let visit_value = |(column, value): (usize, f64)| {
        if value == 0.0 { Ok(()) } else { visit(column as u32, value) }
    };
    match rows.as_sparse() {
        Some(sparse) => sparse.row(row).try_for_each(visit_value),
        None => rows.row(row).enumerate().try_for_each(visit_value),
    }
}

/// The columns, in ascending order, in which at least `min_count` of `points` are nonzero.
fn find_frequent_columns(points: &Matrix, min_count: usize) -> Result<Vec<u32>> {
    let mut counts = allocate_zeroed::<u32>(points.d)?;
    let mut columns = Vec::new();
    for point in 0..points.n {
        visit_nonzeros(points, point, |column, _| {
            counts[column as usize] += 1;
            if counts[column as usize] as usize == min_count {
                reserve_additional(&mut columns, 1)?;
                columns.push(column);
            }
            Ok(())
        })?;
    }
    columns.sort_unstable();
    Ok(columns)
}

/// The fixed points, with the columns that they use renumbered from 0.
pub struct SparsePoints {
    metric: Metric,
    d: usize,
    rows: SortedRows,
    column_map: ColumnMap,
    /// By entry of `rows`: the index of its column in `column_map`.
    packed_columns: Vec<u32>,
    dense_columns: Vec<u32>,
    /// The points' values in `dense_columns`, in row-major order.
    dense_values: Vec<f64>,
}

impl SparsePoints {
    /// Copies the nonzero values of the dense or sparse `points`.
    pub fn new(engine: &Engine, points: &Matrix, metric: Metric) -> Result<Self> {
        // Against few points, a dense copy of each tile would cost more than it saves.
        let min_count = (points.n / 4).max(engine.select_size(32, 2));
        let dense_columns = find_frequent_columns(points, min_count)?;
        let mut dense_values = allocate_zeroed(points.n * dense_columns.len())?;
        let rows =
            SortedRows::new(points, points.n, metric, &dense_columns, |point, index, value| {
                dense_values[point * dense_columns.len() + index] = value
            })?;
        let mut column_map = ColumnMap::new(points.d)?;
        reserve_capacity(&mut column_map.columns, points.d.min(rows.entries.len()))?;
        let mut packed_columns = collect_vec(rows.entries.iter().map(|&(column, _)| column))?;
        column_map.map_columns(&mut packed_columns);
        Ok(Self {
            metric,
            d: points.d,
            rows,
            column_map,
            packed_columns,
            dense_columns,
            dense_values,
        })
    }
}

/// Up to `TILE_ROWS` rows, with an inverted index over the columns that `points` use.
pub struct SparseTile<'a> {
    points: &'a SparsePoints,
    rows: SortedRows,
    max_entry_count: usize,
    /// The postings of packed column j are `posting_offsets[j]..posting_offsets[j + 1]`.
    posting_offsets: Vec<usize>,
    /// The lane and the value of each nonzero, grouped by column.
    postings: Vec<(u32, f64)>,
    /// The rows' values in the dense columns of `points`.
    dense_values: AlignedVec<TileColumn>,
}

impl<'a> SparseTile<'a> {
    /// Builds an inverted index, from column to row and value, of the dense or sparse `rows`, for
    /// their distances to `points`.
    pub fn new(points: &'a SparsePoints, rows: &Matrix) -> Result<Self> {
        let mut dense_values = AlignedVec::<TileColumn>::zeroed(points.dense_columns.len())?;
        let rows = SortedRows::new(
            rows,
            TILE_ROWS,
            points.metric,
            &points.dense_columns,
            |lane, index, value| dense_values[index][lane] = value,
        )?;
        let find_packed_index = |column: u32| points.column_map.packed_index(column as usize);
        // A counting sort: each offset starts at the end of its column, and moves to the start.
        let mut posting_offsets = allocate_zeroed::<usize>(points.column_map.columns.len() + 1)?;
        for column in rows.entries.iter().filter_map(|&(column, _)| find_packed_index(column)) {
            posting_offsets[column] += 1;
        }
        let mut posting_count = 0;
        for offset in &mut posting_offsets {
            posting_count += *offset;
            *offset = posting_count;
        }
        let mut postings = allocate_zeroed(posting_count)?;
        let mut max_entry_count = 0;
        for lane in 0..TILE_ROWS {
            max_entry_count = max_entry_count.max(rows.row(lane).len());
            for &(column, value) in rows.row(lane) {
                if let Some(column) = find_packed_index(column) {
                    posting_offsets[column] -= 1;
                    postings[posting_offsets[column]] = (lane as u32, value);
                }
            }
        }
        Ok(Self { points, rows, max_entry_count, posting_offsets, postings, dense_values })
    }

    /// Writes the distances from the tile's rows to point `first_point + i` to `out[i]`.
    pub fn write_distances(&self, isa: Isa, first_point: usize, out: &mut [TileColumn]) {
        let SparsePoints { metric, d, rows: points, .. } = self.points;
        with_simd!(isa, |_simd| for (point, lanes) in (first_point..).zip(out) {
            self.write_sparse_totals(point, lanes);
            // With a constant metric, the loop over the lanes is vectorized.
            match metric {
                Metric::Manhattan => self.add_dense_terms(Metric::Manhattan, point, lanes),
                Metric::Chebyshev => self.add_dense_terms(Metric::Chebyshev, point, lanes),
                Metric::Hamming => self.add_dense_terms(Metric::Hamming, point, lanes),
                Metric::Jaccard => self.add_dense_terms(Metric::Jaccard, point, lanes),
                _ => self.add_dense_terms(Metric::SquaredEuclidean, point, lanes),
            }
            match metric {
                Metric::Euclidean => lanes.iter_mut().for_each(|total| *total = total.sqrt()),
                Metric::Cosine => lanes.iter_mut().for_each(|total| *total *= 0.5),
                Metric::Hamming => lanes.iter_mut().for_each(|total| *total /= *d as f64),
                Metric::Jaccard => {
                    for (total, count) in lanes.iter_mut().zip(&self.rows.nonzero_counts) {
                        let union_size = (count + points.nonzero_counts[point] + *total) / 2.0;
                        *total /= union_size.max(1.0);
                    }
                }
                _ => {}
            }
        });
    }

    /// Adds the terms of the dense columns to `lanes`, the totals against point number `point`.
    #[inline(always)]
    fn add_dense_terms(&self, metric: Metric, point: usize, lanes: &mut TileColumn) {
        let point_values = &self.points.dense_values[point * self.dense_values.len()..];
        for (column, &y) in self.dense_values.iter().zip(point_values) {
            for (total, &x) in lanes.iter_mut().zip(column) {
                *total = add_term(metric, *total, x, y);
            }
        }
    }

    /// Writes to `lanes` each row's total against point number `point`, without the dense columns.
    #[inline(always)]
    fn write_sparse_totals(&self, point: usize, lanes: &mut TileColumn) {
        let SparsePoints { metric, rows: points, .. } = self.points;
        let (point_entries, point_norm) = (points.row(point), points.norms[point]);
        // Each sum of overlaps is what the shared columns add to the sum of the two norms.
        match metric {
            Metric::Euclidean | Metric::SquaredEuclidean | Metric::Cosine => {
                self.fold_overlaps(point, lanes, |sum, x, y| sum - 2.0 * x * y)
            }
            Metric::Manhattan => self
                .fold_overlaps(point, lanes, |sum, x, y| sum + ((x - y).abs() - x.abs() - y.abs())),
            Metric::Hamming => {
                self.fold_overlaps(point, lanes, |sum, x, y| sum + (f64::from(x != y) - 2.0))
            }
            Metric::Jaccard => self.fold_overlaps(point, lanes, |sum, _, _| sum - 2.0),
            Metric::Haversine => unreachable!("`PairwiseDistances::new` rejects sparse rows"),
            Metric::Chebyshev => self.fold_overlaps(point, lanes, |max, x, y| {
                max.max(x.abs()).max(y.abs()).max((x - y).abs())
            }),
        }
        let cancellation_threshold = match metric {
            // Counts are exact.
            Metric::Hamming | Metric::Jaccard => 0.0,
            _ => {
                let operation_count = 2 * (self.max_entry_count + point_entries.len()) + 12;
                operation_count as f64 * F64_ROUNDOFF / RELATIVE_ERROR
            }
        };
        // A total of −1 is one that the norms do not determine.
        let mut needs_merging = false;
        for (lane, &norm) in lanes.iter_mut().zip(&self.rows.norms) {
            let (total, is_accurate) = if *metric == Metric::Chebyshev {
                // The larger norm is the distance if it exceeds everything in the shared columns.
                (norm.max(point_norm), *lane < norm.max(point_norm) || *lane == 0.0)
            } else {
                let total = norm + point_norm + *lane;
                (total, total >= cancellation_threshold * (norm + point_norm))
            };
            *lane = if is_accurate { total } else { -1.0 };
            needs_merging |= !is_accurate;
        }
        if needs_merging {
            for (lane, total) in lanes.iter_mut().enumerate().filter(|(_, total)| **total < 0.0) {
                *total = compute_total_by_merging(*metric, self.rows.row(lane), point_entries);
            }
        }
    }

    /// For each of the tile's rows, folds `term(accumulator, x, y)` from zero over the columns in
    /// which its value x and the value y of point number `point` are both nonzero.
    #[inline(always)]
    fn fold_overlaps(
        &self,
        point: usize,
        lanes: &mut TileColumn,
        term: impl Fn(f64, f64, f64) -> f64,
    ) {
        let SparsePoints { rows: points, packed_columns, .. } = self.points;
        lanes.fill(0.0);
        for (entry, &column) in
            points.row(point).iter().zip(&packed_columns[points.offsets[point]..])
        {
            let column = column as usize;
            let postings = self.posting_offsets[column]..self.posting_offsets[column + 1];
            for &(lane, x) in &self.postings[postings] {
                lanes[lane as usize] = term(lanes[lane as usize], x, entry.1);
            }
        }
    }
}

/// The total of the rows with the sorted entries `a` and `b`, from each column's own term.
fn compute_total_by_merging(metric: Metric, mut a: &[Entry], mut b: &[Entry]) -> f64 {
    let mut total = 0.0;
    while !(a.is_empty() && b.is_empty()) {
        let [a_column, b_column] = [a, b].map(|row| row.first().map_or(u32::MAX, |entry| entry.0));
        let pop_value = |row: &mut &[Entry]| row.split_off_first().map_or(0.0, |entry| entry.1);
        let x = if a_column <= b_column { pop_value(&mut a) } else { 0.0 };
        let y = if b_column <= a_column { pop_value(&mut b) } else { 0.0 };
        total = add_term(metric, total, x, y);
    }
    total
}

/// `total`, updated for a column in which the two rows have the values `x` and `y`.
#[inline(always)]
fn add_term(metric: Metric, total: f64, x: f64, y: f64) -> f64 {
    match metric {
        Metric::Euclidean | Metric::SquaredEuclidean | Metric::Cosine => total + (x - y) * (x - y),
        Metric::Manhattan => total + (x - y).abs(),
        Metric::Chebyshev => total.max((x - y).abs()),
        Metric::Hamming => total + f64::from(x != y),
        Metric::Jaccard => total + f64::from((x == 0.0) != (y == 0.0)),
        Metric::Haversine => unreachable!("`PairwiseDistances::new` rejects sparse rows"),
    }
}
