//! Tiles of rows, transposed so that each row has a lane, and the float64 kernels on them.
//!
//! `CenterColumns::fold_terms` never combines lanes, so a row's result does not depend on its
//! position in a tile.

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};

use crate::data::dataset::Data;
use crate::data::element::Element;
use crate::data::rows::{Matrix, with_dense_values};
use crate::error::Result;
use crate::runtime::heap::{AlignedVec, allocate_zeroed};
use crate::runtime::ranges::split_range;
use crate::runtime::simd::{Isa, build_array, load_f64x8, with_simd};

/// Rows in a tile. With a power of two, the columns would compete for the same cache sets.
pub const TILE_ROWS: usize = 112;
/// Centers that `CenterColumns::fold_terms` evaluates in one pass over the columns.
pub const CENTERS_PER_PASS: usize = 4;

/// One value for each row of a tile.
pub type TileColumn = [f64; TILE_ROWS];

/// Up to `TILE_ROWS` transposed rows, and the per-row results of an objective.
pub struct RowTile {
    pub isa: Isa,
    pub rows: Range<usize>,
    /// The rows' values. Lanes after the last row repeat that row, with weight zero.
    pub columns: AlignedVec<TileColumn>,
    pub weights: TileColumn,
    /// By cluster: each row's distance or membership, as the objective defines it.
    pub scores: AlignedVec<TileColumn>,
    /// Each row's unweighted contribution to the objective.
    pub costs: TileColumn,
    pub labels: [u32; TILE_ROWS],
    /// Scratch columns for the objective.
    pub workspace: AlignedVec<TileColumn>,
}

impl RowTile {
    /// Allocates a tile for `d` columns and `k` clusters, with `workspace_len` scratch columns.
    pub fn new(isa: Isa, d: usize, k: usize, workspace_len: usize) -> Result<Self> {
        Ok(Self {
            isa,
            rows: 0..0,
            columns: AlignedVec::zeroed(d)?,
            weights: [0.0; TILE_ROWS],
            scores: AlignedVec::zeroed(k)?,
            costs: [0.0; TILE_ROWS],
            labels: [0; TILE_ROWS],
            workspace: AlignedVec::zeroed(workspace_len)?,
        })
    }

    /// Loads the values and weights of the range `rows` of `data`.
    pub fn load_rows(&mut self, data: &Data, rows: Range<usize>) {
        transpose_into_tile(&data.rows.slice(rows.clone()), &mut self.columns);
        self.weights.fill(0.0);
        rows.clone().zip(&mut self.weights).for_each(|(row, weight)| *weight = data.weight(row));
        self.rows = rows;
    }

    /// Sets each row's label to the cluster with the minimum score (the lowest index on a tie), and
    /// its cost to that score. Returns each row's second smallest score.
    pub fn assign_labels(&mut self) -> TileColumn {
        let mut second_scores = [0.0; TILE_ROWS];
        with_simd!(self.isa, |simd| for offset in iter_tile_offsets() {
            let mut min_score = load_lanes(simd, &self.scores[0], offset);
            let mut label = f64x8::splat(simd, 0.0);
            let mut second_score = f64x8::splat(simd, f64::INFINITY);
            let mut cluster = label;
            for scores in &self.scores[1..] {
                let score = load_lanes(simd, scores, offset);
                cluster += 1.0;
                label = score.simd_lt(min_score).select(cluster, label);
                (min_score, second_score) =
                    (min_score.min(score), second_score.min(min_score.max(score)));
            }
            store_lanes(min_score, &mut self.costs, offset);
            store_lanes(second_score, &mut second_scores, offset);
            for lane in 0..8 {
                self.labels[offset + lane] = label[lane] as u32;
            }
        });
        second_scores
    }
}

/// Transposes `rows`, at most `TILE_ROWS` of them, into `columns`. The last row fills any remaining
/// lanes.
pub fn transpose_into_tile(rows: &Matrix, columns: &mut [TileColumn]) {
    with_dense_values!(rows, |values| for offset in iter_tile_offsets() {
        let lane_rows: [_; 8] =
            build_array(|lane| &values[(offset + lane).min(rows.n - 1) * rows.stride..][..rows.d]);
        for (column, lanes) in columns[..rows.d].iter_mut().enumerate() {
            for lane in 0..8 {
                lanes[offset + lane] = lane_rows[lane][column].to_f64();
            }
        }
    });
}

/// Writes lane i of `columns` to row i of the row-major `matrix`, from column `first_column` on.
/// `matrix` has `stride` values per row, and may have fewer than `TILE_ROWS` rows.
pub fn transpose_from_tile(
    columns: &[TileColumn],
    matrix: &mut [f64],
    stride: usize,
    first_column: usize,
) {
    for column_range in split_range(0..columns.len(), 32) {
        for (lane, row) in (0..TILE_ROWS).zip(matrix.chunks_exact_mut(stride)) {
            let values = row[first_column + column_range.start..].iter_mut();
            values
                .zip(&columns[column_range.clone()])
                .for_each(|(value, lanes)| *value = lanes[lane]);
        }
    }
}

/// The offset of each eight-lane vector in a `TileColumn`.
#[inline(always)]
pub fn iter_tile_offsets() -> impl Iterator<Item = usize> {
    (0..TILE_ROWS / 8).map(|index| 8 * index)
}

/// Loads the values of the eight tile rows from `offset` on, from the tile column `lanes`.
#[inline(always)]
pub fn load_lanes<S: Simd>(simd: S, lanes: &TileColumn, offset: usize) -> f64x8<S> {
    load_f64x8(simd, lanes, offset)
}

/// Stores `values` in the tile column `lanes`, for the eight tile rows from `offset` on.
#[inline(always)]
pub fn store_lanes<S: Simd>(values: f64x8<S>, lanes: &mut TileColumn, offset: usize) {
    values.store_slice(&mut lanes[offset..offset + 8]);
}

/// Centers with `N` parameters per column, in the order in which `fold_terms` reads them.
#[derive(Default)]
pub struct CenterColumns<const N: usize> {
    values: Vec<[[f64; N]; CENTERS_PER_PASS]>,
    d: usize,
    /// Whether center i is zero in all columns after column i.
    pub is_triangular: bool,
}

impl<const N: usize> CenterColumns<N> {
    /// Stores `get_parameters(center, column)` for `center_count` centers and `d` columns.
    pub fn new(
        center_count: usize,
        d: usize,
        get_parameters: impl Fn(usize, usize) -> [f64; N],
    ) -> Result<Self> {
        let mut values: Vec<[[f64; N]; CENTERS_PER_PASS]> =
            allocate_zeroed(center_count.div_ceil(CENTERS_PER_PASS) * d)?;
        for center in 0..center_count {
            for (column, values) in
                values[center / CENTERS_PER_PASS * d..][..d].iter_mut().enumerate()
            {
                values[center % CENTERS_PER_PASS] = get_parameters(center, column);
            }
        }
        Ok(Self { values, d, is_triangular: false })
    }

    /// Accumulates one value, such as a distance, for each row of a tile and each center: folds
    /// `term(sum, x, parameters)` over `columns` from left to right, starting at zero. Writes the
    /// result for center `first_center + i` to `out[i]`. `first_center` must be a multiple of
    /// `CENTERS_PER_PASS`.
    #[inline(always)]
    pub fn fold_terms<S: Simd>(
        &self,
        simd: S,
        columns: &[TileColumn],
        first_center: usize,
        out: &mut [TileColumn],
        term: impl Fn(f64x8<S>, f64x8<S>, [f64; N]) -> f64x8<S>,
    ) {
        for offset in iter_tile_offsets() {
            for (pass, out) in
                (first_center / CENTERS_PER_PASS..).zip(out.chunks_mut(CENTERS_PER_PASS))
            {
                let column_count =
                    if self.is_triangular { CENTERS_PER_PASS * (pass + 1) } else { self.d };
                let parameters = &self.values[pass * self.d..][..column_count.min(self.d)];
                let mut sums = [f64x8::splat(simd, 0.0); CENTERS_PER_PASS];
                for column in 0..parameters.len().min(columns.len()) {
                    let x = load_lanes(simd, &columns[column], offset);
                    let parameters = &parameters[column];
                    for center in 0..CENTERS_PER_PASS {
                        sums[center] = term(sums[center], x, parameters[center]);
                    }
                }
                for center in 0..CENTERS_PER_PASS {
                    if let Some(out) = out.get_mut(center) {
                        store_lanes(sums[center], out, offset);
                    }
                }
            }
        }
    }
}

/// Calls `CenterColumns::fold_terms` with the instruction set `$isa`, and `$term` inlined.
macro_rules! fold_columns {
    ($isa:expr, $centers:expr, $columns:expr, $first_center:expr, $out:expr,
     |$simd:ident, $sum:ident, $x:ident, $parameters:pat_param| $term:expr) => {
        $crate::runtime::simd::with_simd!($isa, |$simd| $centers.fold_terms(
            $simd,
            $columns,
            $first_center,
            $out,
            #[inline(always)]
            |$sum, $x, $parameters| $term
        ))
    };
}
pub(crate) use fold_columns;

impl CenterColumns<1> {
    /// Writes the squared distances from the tile's rows to center `first_center + i` to `out[i]`.
    pub fn write_squared_distances(
        &self,
        isa: Isa,
        columns: &[TileColumn],
        first_center: usize,
        out: &mut [TileColumn],
    ) {
        fold_columns!(isa, self, columns, first_center, out, |simd, sum, x, [c]| (x - c)
            .mul_add(x - c, sum));
    }

    /// Writes the L1 distances from the tile's rows to center `first_center + i` to `out[i]`.
    pub fn write_manhattan_distances(
        &self,
        isa: Isa,
        columns: &[TileColumn],
        first_center: usize,
        out: &mut [TileColumn],
    ) {
        fold_columns!(isa, self, columns, first_center, out, |simd, sum, x, [c]| sum
            + (x - c).abs());
    }

    /// Writes the number of columns in which each row differs from center `first_center + i` to
    /// `out[i]`.
    pub fn write_mismatch_counts(
        &self,
        isa: Isa,
        columns: &[TileColumn],
        first_center: usize,
        out: &mut [TileColumn],
    ) {
        // Category codes are integers, so unequal codes differ by at least one.
        fold_columns!(isa, self, columns, first_center, out, |simd, sum, x, [c]| sum
            + (x - c).abs().min(1.0));
    }

    /// Writes the dot products of the tile's rows with center i to `out[i]`.
    pub fn write_dot_products(&self, isa: Isa, columns: &[TileColumn], out: &mut [TileColumn]) {
        fold_columns!(isa, self, columns, 0, out, |simd, sum, x, [factor]| x.mul_add(factor, sum));
    }
}

/// Adds the dot product of the first `len` lanes of `a[i]` and `b[j]` to `out[i * stride + j]`.
/// `len` must be a multiple of eight. If `is_lower_triangle`, elements above the diagonal may be
/// skipped.
pub fn add_column_dots(
    isa: Isa,
    (a, b): (&[TileColumn], &[TileColumn]),
    len: usize,
    is_lower_triangle: bool,
    out: &mut [f64],
    stride: usize,
) {
    with_simd!(isa, |simd| for a_range in split_range(0..a.len(), 4) {
        let a_columns = build_array(|i| &a[(a_range.start + i).min(a.len() - 1)]);
        for b_range in split_range(0..if is_lower_triangle { a_range.end } else { b.len() }, 2) {
            let dots =
                compute_eight_dots(simd, a_columns, [&b[b_range.start], &b[b_range.end - 1]], len);
            for i in 0..4.min(a_range.len()) {
                let out = &mut out[(a_range.start + i) * stride..][b_range.clone()];
                match out {
                    [first, second] => {
                        (*first, *second) = (*first + dots[2 * i], *second + dots[2 * i + 1])
                    }
                    _ => out[0] += dots[2 * i],
                }
            }
        }
    });
}

/// The dot product of the first `len` lanes of `a[i]` and `b[j]`, at index `2 * i + j`. It uses
/// native-width vectors, so that eight accumulators leave registers for the operands.
#[inline(always)]
fn compute_eight_dots<S: Simd>(
    simd: S,
    a: [&TileColumn; 4],
    b: [&TileColumn; 2],
    len: usize,
) -> [f64; 8] {
    let lane_count = S::f64s::LEN;
    let mut sums = [S::f64s::splat(simd, 0.0); 8];
    for index in 0..len.min(TILE_ROWS) / lane_count {
        for i in 0..4 {
            let left = S::f64s::from_slice(simd, &a[i][index * lane_count..][..lane_count]);
            for j in 0..2 {
                let right = S::f64s::from_slice(simd, &b[j][index * lane_count..][..lane_count]);
                sums[2 * i + j] = left.mul_add(right, sums[2 * i + j]);
            }
        }
    }
    // Each round halves the number of vectors, and the number of lanes that each sum occupies.
    let mut vector_count = 8;
    for _ in 0..lane_count.ilog2() {
        vector_count /= 2;
        for index in 0..vector_count {
            let (even, odd) = sums[2 * index].deinterleave(sums[2 * index + 1]);
            sums[index] = even + odd;
        }
    }
    let mut dots = [0.0; 8];
    for index in 0..vector_count {
        sums[index].store_slice(&mut dots[index * lane_count..][..lane_count]);
    }
    dots
}

/// The sum of `values`, in an order that depends only on their count.
#[inline(always)]
pub fn sum_values<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let (lines, tail) = values.as_chunks::<8>();
    let mut total = f64x8::splat(simd, 0.0);
    for line in lines {
        total += f64x8::load_array_ref(simd, line);
    }
    total.reduce_sum() + tail.iter().sum::<f64>()
}
