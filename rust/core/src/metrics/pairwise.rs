//! Distances between two sets of rows, under the metrics of k-medoids and the silhouette.

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};

use crate::data::centers::Centers;
use crate::data::element::Element;
use crate::data::rows::{Matrix, with_dense_values};
use crate::error::{Error, Result, require};
use crate::inference::transform::CenterPanels;
use crate::kernel::row_tile::{
    CENTERS_PER_PASS, CenterColumns, TILE_ROWS, TileColumn, fold_columns, iter_tile_offsets,
    load_lanes, store_lanes, transpose_from_tile, transpose_into_tile,
};
use crate::metrics::haversine::write_angles;
use crate::metrics::metric::Metric;
use crate::metrics::sparse_pairwise::{SparsePoints, SparseTile};
use crate::runtime::engine::Engine;
use crate::runtime::heap::{AlignedVec, allocate_zeroed, collect_vec};
use crate::runtime::prefetch::prefetch;
use crate::runtime::ranges::split_range;
use crate::runtime::simd::{load_f64x8, load_padded, with_simd};

/// The number of points whose distances to a tile fit in the L1 cache.
pub const POINTS_PER_BATCH: usize = 10 * CENTERS_PER_PASS;

/// The form in which the points are stored, which selects the kernel.
enum PointLayout {
    /// Dense rows, for a matrix product.
    Rows,
    /// Transposed dense rows, for a sum of one term per column.
    Columns(CenterColumns<1>),
    Sparse(SparsePoints),
    /// The points of `Metric::Haversine`.
    UnitVectors(Vec<[f64; 3]>),
}

/// Computes the distances from tiles of rows to a fixed set of points.
pub struct PairwiseDistances<'a> {
    engine: &'a Engine,
    metric: Metric,
    points: Matrix<'a>,
    layout: PointLayout,
}

/// Given `(first_point, out)`, writes the distances from a tile to the `out.len()` points that
/// start at `first_point`, which must be a multiple of `CENTERS_PER_PASS`.
pub type TileDistanceWriter<'a> = &'a (dyn Fn(usize, &mut [TileColumn]) -> Result<()> + Sync);

impl<'a> PairwiseDistances<'a> {
    /// Prepares to compute `metric` distances from rows to the fixed rows `points`. The rows may be
    /// sparse only if `has_sparse_rows` is set.
    pub fn new(
        engine: &'a Engine,
        points: Matrix<'a>,
        metric: Metric,
        has_sparse_rows: bool,
    ) -> Result<Self> {
        let is_sparse = has_sparse_rows || points.as_sparse().is_some();
        let layout = if metric == Metric::Haversine {
            require!(
                !is_sparse && points.d == 3,
                "the haversine metric needs dense unit vectors of 3 columns, got {} columns",
                points.d
            );
            let get_vector = |point| [0, 1, 2].map(|column| points.get(point, column));
            PointLayout::UnitVectors(collect_vec((0..points.n).map(get_vector))?)
        } else if is_sparse || metric == Metric::Jaccard {
            PointLayout::Sparse(SparsePoints::new(engine, &points, metric)?)
        } else if matches!(metric, Metric::Euclidean | Metric::SquaredEuclidean | Metric::Cosine)
            && points.d >= engine.select_size(32, 4)
            && points.n >= engine.select_size(512, 16)
        {
            PointLayout::Rows
        } else {
            let get_value = |point, column| [points.get(point, column)];
            PointLayout::Columns(CenterColumns::new(points.n, points.d, get_value)?)
        };
        Ok(Self { engine, metric, points, layout })
    }

    /// Transposes `rows`, at most `TILE_ROWS` of them, into a tile, and returns the result of
    /// `callback`, which receives a function that writes their distances to a range of
    /// `self.points`.
    pub fn with_tile<T>(
        &self,
        rows: &Matrix,
        callback: impl FnOnce(TileDistanceWriter) -> Result<T>,
    ) -> Result<T> {
        let isa = self.engine.isa;
        let metric = self.metric;
        let factor = if metric == Metric::Cosine { 0.5 } else { 1.0 };
        let transpose_rows = || -> Result<_> {
            let mut columns = AlignedVec::<TileColumn>::zeroed(rows.d)?;
            transpose_into_tile(rows, &mut columns);
            Ok(columns)
        };
        let point_columns = match &self.layout {
            PointLayout::Columns(point_columns) => point_columns,
            PointLayout::Sparse(points) => {
                let tile = SparseTile::new(points, rows)?;
                return callback(&|first_point, out| {
                    tile.write_distances(isa, first_point, out);
                    Ok(())
                });
            }
            PointLayout::UnitVectors(points) => {
                let columns = transpose_rows()?;
                return callback(&|first_point, out| {
                    write_angles(isa, &columns, &points[first_point..], out);
                    Ok(())
                });
            }
            PointLayout::Rows => return self.with_product_tile(rows, callback),
        };
        let columns = transpose_rows()?;
        callback(&|first_point, out| {
            match metric {
                Metric::Manhattan => {
                    point_columns.write_manhattan_distances(isa, &columns, first_point, out)
                }
                Metric::Chebyshev => {
                    fold_columns!(
                        isa,
                        point_columns,
                        &columns,
                        first_point,
                        out,
                        |simd, max_difference, x, [c]| max_difference.max((x - c).abs())
                    )
                }
                Metric::Hamming => {
                    fold_columns!(
                        isa,
                        point_columns,
                        &columns,
                        first_point,
                        out,
                        |simd, count, x, [c]| x.simd_eq(c).select(count, count + 1.0)
                    );
                    out.as_flattened_mut().iter_mut().for_each(|count| *count /= rows.d as f64);
                }
                _ => {
                    point_columns.write_squared_distances(isa, &columns, first_point, out);
                    with_simd!(isa, |simd| for lanes in out {
                        for offset in iter_tile_offsets() {
                            let squared_distance = load_lanes(simd, lanes, offset);
                            let is_euclidean = metric == Metric::Euclidean;
                            let distance = if is_euclidean {
                                squared_distance.sqrt()
                            } else {
                                squared_distance * factor
                            };
                            store_lanes(distance, lanes, offset);
                        }
                    });
                }
            }
            Ok(())
        })
    }

    /// `with_tile` by a matrix product. The product cancels for a row that equals a point, which
    /// takes a slow path, so equal rows of the tile are computed once.
    fn with_product_tile<T>(
        &self,
        rows: &Matrix,
        callback: impl FnOnce(TileDistanceWriter) -> Result<T>,
    ) -> Result<T> {
        let mut distinct_rows: Vec<usize> = Vec::new();
        let mut index_by_lane = [0; TILE_ROWS];
        for (row, index) in index_by_lane[..rows.n].iter_mut().enumerate() {
            let position = distinct_rows.iter().position(|&other| rows.has_equal_rows(row, other));
            *index = position.unwrap_or(distinct_rows.len());
            distinct_rows.extend(position.is_none().then_some(row));
        }
        let tile = Centers::from_rows(rows, distinct_rows.iter().copied())?;
        let panels = CenterPanels::new(&tile)?;
        let factor = if self.metric == Metric::Cosine { 0.5 } else { 1.0 };
        callback(&|first_point, out| {
            let points = self.points.slice(first_point..first_point + out.len());
            let distances = &mut out.as_flattened_mut()[..points.n * tile.k];
            panels.write_distances(self.engine, &points, distances)?;
            if self.metric != Metric::Euclidean {
                distances.iter_mut().for_each(|distance| *distance = factor * distance.powi(2));
            }
            if tile.k < TILE_ROWS {
                // In reverse, so that no distance is overwritten before it is read.
                for point in (0..points.n).rev() {
                    let distances = &out.as_flattened()[point * tile.k..];
                    out[point] = index_by_lane.map(|index| distances[index]);
                }
            }
            Ok(())
        })
    }
}

/// Writes the `metric` distance from each row of `rows` to each row of `points` into `out`, in
/// row-major order.
pub fn write_pairwise_distances(
    engine: &Engine,
    rows: Matrix,
    points: Matrix,
    metric: Metric,
    out: &mut [f64],
) -> Result<()> {
    require!(
        out.len() == rows.n * points.n,
        "`out` has length {}, expected {} rows × {} points",
        out.len(),
        rows.n,
        points.n
    );
    let (pairwise, task_size) = prepare_tasks(engine, &rows, points, metric)?;
    engine.map_tasks(
        split_range(0..rows.n, task_size).zip(out.chunks_mut(task_size * points.n)),
        |(task_rows, out)| {
            let mut distances = AlignedVec::<TileColumn>::zeroed(POINTS_PER_BATCH.min(points.n))?;
            for (tile, out) in
                split_range(task_rows, TILE_ROWS).zip(out.chunks_mut(TILE_ROWS * points.n))
            {
                pairwise.with_tile(&rows.slice(tile), |write_distances| {
                    split_range(0..points.n, POINTS_PER_BATCH).try_for_each(|batch| {
                        write_distances(batch.start, &mut distances[..batch.len()])?;
                        transpose_from_tile(&distances[..batch.len()], out, points.n, batch.start);
                        engine.check_interrupt()
                    })
                })?;
            }
            Ok(())
        },
    )?;
    Ok(())
}

/// Returns, for each of `rows`, the index of the first of `points` at the least `metric` distance,
/// and that distance.
pub fn find_nearest_points(
    engine: &Engine,
    rows: Matrix,
    points: Matrix,
    metric: Metric,
) -> Result<(Vec<u32>, Vec<f64>)> {
    let (pairwise, task_size) = prepare_tasks(engine, &rows, points, metric)?;
    let (mut labels, mut min_distances) = (allocate_zeroed(rows.n)?, allocate_zeroed(rows.n)?);
    let outputs = labels.chunks_mut(task_size).zip(min_distances.chunks_mut(task_size));
    engine.map_tasks(split_range(0..rows.n, task_size).zip(outputs), |(task_rows, outputs)| {
        let mut distances = AlignedVec::<TileColumn>::zeroed(POINTS_PER_BATCH.min(points.n))?;
        let outputs = outputs.0.chunks_mut(TILE_ROWS).zip(outputs.1.chunks_mut(TILE_ROWS));
        for (tile, (labels, min_distances)) in split_range(task_rows, TILE_ROWS).zip(outputs) {
            let (mut minima, mut indices) = ([f64::INFINITY; TILE_ROWS], [0.0; TILE_ROWS]);
            pairwise.with_tile(&rows.slice(tile), |write_distances| {
                split_range(0..points.n, POINTS_PER_BATCH).try_for_each(|batch| {
                    let distances = &mut distances[..batch.len()];
                    write_distances(batch.start, distances)?;
                    update_minima(engine, batch.start, distances, &mut minima, &mut indices);
                    engine.check_interrupt()
                })
            })?;
            min_distances.copy_from_slice(&minima[..labels.len()]);
            labels.iter_mut().zip(indices).for_each(|(label, index)| *label = index as u32);
        }
        Ok(())
    })?;
    Ok((labels, min_distances))
}

/// Lowers `minima` to the `distances` of the points from `first_point` on, and records in `indices`
/// which point gave each.
fn update_minima(
    engine: &Engine,
    first_point: usize,
    distances: &[TileColumn],
    minima: &mut TileColumn,
    indices: &mut TileColumn,
) {
    with_simd!(engine.isa, |simd| for (point, lanes) in (first_point..).zip(distances) {
        let point = f64x8::splat(simd, point as f64);
        for offset in iter_tile_offsets() {
            let distance = load_lanes(simd, lanes, offset);
            let minimum = load_lanes(simd, minima, offset);
            let index = distance.simd_lt(minimum).select(point, load_lanes(simd, indices, offset));
            store_lanes(index, indices, offset);
            store_lanes(minimum.min(distance), minima, offset);
        }
    });
}

/// Prepares the distances from `rows` to `points`. Also returns the number of rows for each task.
fn prepare_tasks<'a>(
    engine: &'a Engine,
    rows: &Matrix,
    points: Matrix<'a>,
    metric: Metric,
) -> Result<(PairwiseDistances<'a>, usize)> {
    require!(
        rows.d == points.d,
        "the rows have {} columns, but the points have {}",
        rows.d,
        points.d
    );
    let pairwise = PairwiseDistances::new(engine, points, metric, rows.as_sparse().is_some())?;
    let task_size = engine.compute_task_size(rows.n, points.n * (8 + rows.entries_per_row()) / 4);
    Ok((pairwise, task_size.next_multiple_of(TILE_ROWS)))
}

/// Fails unless `matrix` is square, has values from 0 to 1e100 and a zero diagonal, and, if
/// `must_be_symmetric`, is symmetric. The last two checks tolerate rounding errors.
pub fn require_distance_matrix(
    engine: &Engine,
    matrix: Matrix,
    must_be_symmetric: bool,
) -> Result<()> {
    const SYMMETRY_TOLERANCE: f64 = 1e-5;
    const MAX_DISTANCE: f64 = 1e100;
    const BLOCK_SIDE: usize = 32;
    require!(
        matrix.n == matrix.d,
        "a distance matrix must be square, got shape {:?}",
        (matrix.n, matrix.d)
    );
    let n = matrix.n;
    let relative_tolerance = if must_be_symmetric { SYMMETRY_TOLERANCE } else { 1.0 };
    let absolute_tolerance = SYMMETRY_TOLERANCE * matrix.row(0).sum::<f64>() / n as f64;
    let is_in_range = |value: f64| (0.0..=MAX_DISTANCE).contains(&value);
    let is_close = |value: f64, mirrored: f64| {
        (value - mirrored).abs() <= relative_tolerance * (value + mirrored) + absolute_tolerance
    };
    // Applies `is_in_range` and `is_close` to a block and its transpose, eight entries at a time.
    let is_block_valid =
        |row_range: &Range<usize>,
         column_range: Range<usize>,
         transposed: &mut [[f64; BLOCK_SIDE]; BLOCK_SIDE]| {
            with_dense_values!(matrix, |values| with_simd!(engine.isa, |simd| {
                for offset in 0..column_range.len().min(BLOCK_SIDE) {
                    let column = column_range.start + offset;
                    prefetch(&values[(column + BLOCK_SIDE).min(n - 1) * n..][row_range.clone()]);
                    let entries = &values[column * n..][row_range.clone()];
                    (0..entries.len().min(BLOCK_SIDE))
                        .for_each(|i| transposed[i][offset] = entries[i].to_f64());
                }
                let mut invalid_mask = 0;
                for (row, transposed) in row_range.clone().zip(transposed.iter()) {
                    for offset in (0..column_range.len()).step_by(8) {
                        let value = Element::widen_line(
                            simd,
                            &load_padded(&values[row * n + column_range.start + offset..]),
                        );
                        let mirrored = load_f64x8(simd, transposed, offset);
                        let is_valid = value.min(mirrored).simd_ge(0.0)
                            & value.max(mirrored).simd_le(MAX_DISTANCE)
                            & (value - mirrored).abs().simd_le(
                                (value + mirrored) * relative_tolerance + absolute_tolerance,
                            );
                        invalid_mask |= !is_valid.to_bitmask()
                            & ((1 << (column_range.len() - offset).min(8)) - 1);
                    }
                }
                invalid_mask == 0
            }))
        };
    let invalid_ranges = engine.map_tasks(split_range(0..n, BLOCK_SIDE), |row_range| {
        let mut transposed = [[0.0; BLOCK_SIDE]; BLOCK_SIDE];
        let is_valid = split_range(row_range.start..n, BLOCK_SIDE)
            .all(|column_range| is_block_valid(&row_range, column_range, &mut transposed));
        Ok((!is_valid || row_range.clone().any(|i| matrix.get(i, i) > absolute_tolerance))
            .then_some(row_range))
    })?;
    let Some(row_range) = invalid_ranges.into_iter().flatten().next() else { return Ok(()) };
    let entries = || row_range.clone().flat_map(|i| (0..n).flat_map(move |j| [(i, j), (j, i)]));
    let describe_violation = |is_invalid: &dyn Fn(usize, usize) -> bool, rule: &str| {
        let (i, j) = entries().find(|&(i, j)| is_invalid(i, j))?;
        let value = matrix.get(i, j);
        Some(format!("X is {value:?} at row {i}, column {j} (counting from 0), but {rule}."))
    };
    let message = describe_violation(
        &|i, j| !is_in_range(matrix.get(i, j)),
        "distances must be from 0 to 1e100",
    )
    .or_else(|| {
        describe_violation(
            &|i, j| i == j && matrix.get(i, i) > absolute_tolerance,
            "the diagonal must be zero",
        )
    })
    .or_else(|| {
        describe_violation(
            &|i, j| !is_close(matrix.get(i, j), matrix.get(j, i)),
            "the matrix must be symmetric",
        )
    });
    Err(Error::InvalidInput(message.unwrap_or_default()))
}
