//! The filtering algorithm: prunes the candidate centers on the way down each k-d tree, and labels
//! a whole subtree once a single candidate remains.
//!
//! Kanungo and others, "An efficient k-means clustering algorithm" (2002),
//! doi:10.1109/TPAMI.2002.1017616.

use fearless_simd::{f64x8, prelude::*, u32x8};

use crate::assign::assigner::{Assigner, MoveCallback, SquaredShifts};
use crate::assign::resolver::LabelResolver;
use crate::data::centers::Centers;
use crate::data::element::Element;
use crate::data::rows::{Matrix, with_dense_values};
use crate::error::{Error, Result};
use crate::exact::sums::Move;
use crate::kdtree::dimensions::with_column_count;
use crate::kdtree::forest::{KdForest, KdTree};
use crate::kernel::box_pruning::{CandidateRange, CandidateStack, load_eight_points};
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::runtime::ranges::{split_by_lengths, split_range};
use crate::runtime::simd::{iter_set_bits, with_simd};

/// The label of a node whose points may have different labels.
const MIXED_LABEL: u32 = u32::MAX;

/// The `Assigner` for few columns, on a prebuilt `KdForest`.
pub struct KdTreeAssigner<'a> {
    engine: &'a Engine,
    rows: Matrix<'a>,
    forest: &'a KdForest,
    /// By point of the forest: its label, or k if it is unassigned.
    labels: Buffer<u32>,
    /// By tree and node: the label of all its points, or `MIXED_LABEL`.
    node_labels: Vec<Vec<u32>>,
}

impl<'a> KdTreeAssigner<'a> {
    /// An assigner for `k` centers on the `forest` over `rows`, with every row unassigned.
    pub fn new(
        engine: &'a Engine,
        rows: Matrix<'a>,
        forest: &'a KdForest,
        k: usize,
    ) -> Result<Self> {
        let node_labels =
            forest.trees.iter().map(|tree| vec![MIXED_LABEL; tree.nodes.len()]).collect();
        Ok(Self {
            engine,
            rows,
            forest,
            labels: Buffer::filled(k as u32, forest.padded_len())?,
            node_labels,
        })
    }
}

impl Assigner for KdTreeAssigner<'_> {
    fn assign_rows(
        &mut self,
        centers: &Centers,
        _: SquaredShifts,
        on_moves: MoveCallback,
    ) -> Result<()> {
        let trees = &self.forest.trees;
        let labels = split_by_lengths(&mut self.labels, trees.iter().map(KdTree::padded_len));
        self.engine.map_tasks(
            trees.iter().zip(labels).zip(&mut self.node_labels),
            |((tree, labels), node_labels)| {
                let mut traversal = TreeTraversal { tree, labels, node_labels, moves: Vec::new() };
                traversal.label_points(self.engine, self.rows, centers)?;
                on_moves(&traversal.moves)
            },
        )?;
        Ok(())
    }

    fn collect_labels(&self) -> Result<Buffer<u32>> {
        let mut labels = Buffer::zeroed(self.rows.n)?;
        self.engine.map_chunks(&mut labels, 4, |first_row, labels| {
            for (row, label) in (first_row..).zip(labels) {
                *label = self.labels[self.forest.point_index(row)];
            }
            Ok(())
        })?;
        Ok(labels)
    }
}

/// The state of one assignment pass over one tree.
struct TreeTraversal<'a> {
    tree: &'a KdTree,
    labels: &'a mut [u32],
    node_labels: &'a mut [u32],
    moves: Vec<Move>,
}

impl TreeTraversal<'_> {
    /// Labels every point of the tree with the nearest of `centers`, and records the moves.
    fn label_points(&mut self, engine: &Engine, rows: Matrix, centers: &Centers) -> Result<()> {
        let mut resolver = LabelResolver::new(engine, rows, centers);
        let distance_count = with_column_count!(rows.d, |D| with_simd!(engine.isa, |simd| {
            self.traverse_kdtree::<_, D>(simd, engine, centers, &mut resolver)
        }))?;
        engine.counters.float64_distances.add(distance_count);
        Ok(())
    }

    /// Labels the tree's points with their nearest centers, pruning the candidates at each node on
    /// the way down. Returns the number of distances evaluated.
    #[inline(always)]
    fn traverse_kdtree<S: Simd, const D: usize>(
        &mut self,
        simd: S,
        engine: &Engine,
        centers: &Centers,
        resolver: &mut LabelResolver,
    ) -> Result<usize> {
        let (mut stack, all_centers) = CandidateStack::<D>::new(centers);
        let mut pending = vec![(0, all_centers)];
        let mut distance_count = 0;
        let columns = self.tree.columns::<D>();
        while let Some((node_index, parent_list)) = pending.pop() {
            let node = self.tree.nodes[node_index];
            let list = stack.prune_for_box(simd, parent_list, self.tree.bounding_box(node_index));
            distance_count += 3 * parent_list.len;
            if list.len == 1 {
                self.label_subtree(node_index, stack.centers(list).next().expect("list.len is 1"));
                continue;
            }
            self.node_labels[node_index] = MIXED_LABEL;
            if node.right_child != 0 {
                pending.push((node.right_child as usize, list));
                pending.push((node_index + 1, list));
                continue;
            }
            engine.check_interrupt()?;
            distance_count += list.len * node.points().len();
            for first_point in node.points().step_by(8) {
                let valid_mask = (1 << (node.end as usize - first_point).min(8)) - 1;
                let (mut labels, unresolved_mask) = stack.find_nearest_centers(
                    simd,
                    list,
                    &load_eight_points(simd, &columns, first_point),
                );
                for lane in iter_set_bits(unresolved_mask & valid_mask) {
                    let row = self.tree.point_rows(first_point + lane)[0] as usize;
                    labels[lane] = resolve_label(resolver, &stack, list, row)?;
                }
                let old_labels =
                    u32x8::from_slice(simd, &self.labels[first_point..first_point + 8]);
                for lane in iter_set_bits(old_labels.simd_ne(labels).to_bitmask() & valid_mask) {
                    self.set_label(first_point + lane, labels[lane]);
                }
            }
        }
        Ok(distance_count)
    }

    /// Labels all points and nodes of the subtree at `node_index` with `center`.
    #[inline(always)]
    fn label_subtree(&mut self, node_index: usize, center: u32) {
        if self.node_labels[node_index] != center {
            let node = self.tree.nodes[node_index];
            self.node_labels[node_index..node.subtree_end as usize].fill(center);
            for point in node.points() {
                if self.labels[point] != center {
                    self.set_label(point, center);
                }
            }
        }
    }

    /// Changes the label of `point`, and records one move for all its identical rows.
    #[inline(always)]
    fn set_label(&mut self, point: usize, to: u32) {
        let rows = self.tree.point_rows(point);
        let from = std::mem::replace(&mut self.labels[point], to);
        self.moves.push(Move { row: rows[0], from, to, multiplicity: rows.len() as u32 });
    }
}

/// The index of the center that is exactly nearest to `row`, among the candidates in `list`.
#[cold]
fn resolve_label<const D: usize>(
    resolver: &mut LabelResolver,
    stack: &CandidateStack<D>,
    list: CandidateRange,
    row: usize,
) -> Result<u32> {
    resolver.set_candidates(stack.centers(list));
    resolver.find_nearest_candidate(row).map(|index| resolver.candidates[index])
}

/// The nearest of `centers` for each of the dense `rows`, without a prebuilt forest.
///
/// Bounding boxes of consecutive rows need no sorting, and prune enough for few centers or
/// spatially ordered rows. A task in which they prune too little builds a tree for its remaining
/// rows.
pub fn label_by_boxes(engine: &Engine, rows: &Matrix, centers: &Centers) -> Result<Buffer<u32>> {
    let mut labels = Buffer::zeroed(rows.n)?;
    engine.map_chunks(&mut labels, 10 + centers.k.min(100) / 2, |first_row, labels| {
        let rows = rows.slice(first_row..first_row + labels.len());
        let mut resolver = LabelResolver::new(engine, rows, centers);
        let labeled_count = with_column_count!(rows.d, |D| with_simd!(engine.isa, |simd| {
            label_consecutive_boxes::<_, D>(simd, engine, &rows, centers, labels, &mut resolver)
        }))?;
        if labeled_count < rows.n {
            label_by_tree(
                engine,
                rows.slice(labeled_count..rows.n),
                centers,
                &mut labels[labeled_count..],
            )?;
        }
        Ok(())
    })?;
    Ok(labels)
}

/// Writes `labels` for `rows`, pruning `centers` by the bounding box of each `ROWS_PER_BOX`
/// consecutive rows. Stops once a tree would be cheaper, and returns the number of rows labeled.
#[inline(always)]
fn label_consecutive_boxes<S: Simd, const D: usize>(
    simd: S,
    engine: &Engine,
    rows: &Matrix,
    centers: &Centers,
    labels: &mut [u32],
    resolver: &mut LabelResolver,
) -> Result<usize> {
    const ROWS_PER_BOX: usize = 64;
    // Building a tree costs about as much as this many distances per row.
    let max_distances_per_row = engine.select_size(engine.isa.f32_lane_count() * 8, 3);
    let (mut stack, all_centers) = CandidateStack::<D>::new(centers);
    let mut columns = [[0.0; ROWS_PER_BOX]; D];
    let mut distance_count = 0;
    for box_rows in split_range(0..rows.n, ROWS_PER_BOX) {
        with_dense_values!(rows, |values| transpose_points(
            &values.as_chunks::<D>().0[box_rows.clone()],
            &mut columns
        ));
        let list = stack.prune_for_box(simd, all_centers, &compute_bounding_box(simd, &columns)?);
        if distance_count + list.len * box_rows.len()
            > max_distances_per_row * box_rows.end + engine.select_size(1 << 17, 0)
        {
            engine.counters.float64_distances.add(distance_count);
            return Ok(box_rows.start);
        }
        distance_count += list.len * box_rows.len() + 3 * all_centers.len;
        let columns = columns.each_ref().map(|column| &column[..]);
        for (chunk, labels) in labels[box_rows.clone()].chunks_mut(8).enumerate() {
            let (nearest, unresolved_mask) = stack.find_nearest_centers(
                simd,
                list,
                &load_eight_points(simd, &columns, 8 * chunk),
            );
            match labels.first_chunk_mut() {
                Some(chunk_labels) => *chunk_labels = nearest,
                None => labels.copy_from_slice(&nearest[..labels.len()]),
            }
            for lane in iter_set_bits(unresolved_mask & ((1 << labels.len()) - 1)) {
                labels[lane] =
                    resolve_label(resolver, &stack, list, box_rows.start + 8 * chunk + lane)?;
            }
        }
    }
    engine.counters.float64_distances.add(distance_count);
    Ok(rows.n)
}

/// Converts the row-major `points` to float64 `columns`. With fewer than `N` points, the last one
/// is repeated.
#[inline(always)]
fn transpose_points<T: Element, const D: usize, const N: usize>(
    points: &[[T; D]],
    columns: &mut [[f64; N]; D],
) {
    let padded;
    let points: &[[T; D]; N] = match points.first_chunk() {
        Some(full) => full,
        None => {
            padded = std::array::from_fn(|point| points[point.min(points.len() - 1)]);
            &padded
        }
    };
    for point in 0..N {
        for column in 0..D {
            columns[column][point] = points[point][column].to_f64();
        }
    }
}

/// The minimum and maximum corners of the points in `columns`. Fails on NaN and infinity.
#[inline(always)]
fn compute_bounding_box<S: Simd, const D: usize, const N: usize>(
    simd: S,
    columns: &[[f64; N]; D],
) -> Result<[[f64; D]; 2]> {
    let mut corners = [[0.0; D]; 2];
    let mut finite_mask = fearless_simd::mask64x8::splat(simd, true);
    for column in 0..D {
        let mut minima = f64x8::splat(simd, f64::MAX);
        let mut maxima = f64x8::splat(simd, f64::MIN);
        for values in columns[column].as_chunks::<8>().0 {
            let values = f64x8::load_array_ref(simd, values);
            finite_mask &= values.is_finite();
            (minima, maxima) = (minima.min(values), maxima.max(values));
        }
        (corners[0][column], corners[1][column]) = (minima.reduce_min(), maxima.reduce_max());
    }
    if finite_mask.all_true() { Ok(corners) } else { Err(Error::NotFinite) }
}

/// Builds a k-d tree over `rows`, and writes the nearest of `centers` for each to `row_labels`.
fn label_by_tree(
    engine: &Engine,
    rows: Matrix,
    centers: &Centers,
    row_labels: &mut [u32],
) -> Result<()> {
    rows.require_finite()?;
    let tree = &KdTree::from_rows(engine, &rows);
    let labels = &mut vec![0; tree.padded_len()];
    let node_labels = &mut vec![MIXED_LABEL; tree.nodes.len()];
    TreeTraversal { tree, labels, node_labels, moves: Vec::new() }
        .label_points(engine, rows, centers)?;
    for (point, &label) in labels[..tree.point_count()].iter().enumerate() {
        tree.point_rows(point).iter().for_each(|&row| row_labels[row as usize] = label);
    }
    Ok(())
}
