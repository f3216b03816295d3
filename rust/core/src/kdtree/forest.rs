//! Rows of few columns as a forest of k-d trees, with duplicates merged into one point.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::data::dataset::Data;
use crate::data::element::Element;
use crate::data::rows::{Matrix, with_dense_values};
use crate::error::Result;
use crate::kdtree::dimensions::with_column_count;
use crate::kdtree::morton;
use crate::kdtree::morton::{MortonEntry, MortonGrid};
use crate::runtime::engine::Engine;
use crate::runtime::heap::allocate_zeroed;
use crate::runtime::memory_budget::require_memory;
use crate::runtime::simd::build_array;

/// A node that holds the points `start..end`. Nodes are stored in preorder, so the left child
/// follows its parent.
#[derive(Clone, Copy)]
pub struct Node {
    pub start: u32,
    pub end: u32,
    /// The index of the right child, or 0 in a leaf.
    pub right_child: u32,
    /// The index of the first node after this node's subtree.
    pub subtree_end: u32,
}

impl Node {
    /// The index range, among the tree's points, of those in this node's subtree.
    #[inline(always)]
    pub fn points(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The k-d tree of one region, which is a unit of parallel work.
#[derive(Default)]
pub struct KdTree {
    pub nodes: Vec<Node>,
    /// By node: the lower corner of its bounding box, then the upper corner.
    boxes: Vec<f64>,
    /// The points in column-major order. Each column has `padded_len` values.
    coordinates: Vec<f64>,
    /// Point `p` represents `rows[row_offsets[p]..row_offsets[p + 1]]`.
    row_offsets: Vec<u32>,
    rows: Vec<u32>,
}

impl KdTree {
    /// Builds one tree over all `rows`, which must be finite. Identical rows are merged.
    pub fn from_rows(engine: &Engine, rows: &Matrix) -> Self {
        let grid = MortonGrid::from_sample(&morton::sample_rows(rows), rows);
        Self::new(engine, rows, grid.compute_entries(rows, 0..rows.n), true)
    }

    /// Builds the tree over the rows that `entries` lists, which must not be empty.
    fn new(
        engine: &Engine,
        rows: &Matrix,
        mut entries: Vec<MortonEntry>,
        merge_duplicates: bool,
    ) -> Self {
        let leaf_size = engine.select_size(64, 5);
        morton::sort_entries(rows, &mut entries, leaf_size);
        let mut tree =
            Self { rows: entries.iter().map(|entry| entry.row).collect(), ..Self::default() };
        with_column_count!(rows.d, |D| {
            with_dense_values!(rows, |values| tree
                .collect_points::<_, D>(values, merge_duplicates));
            let keys: Vec<u32> = tree.row_offsets[..tree.point_count()]
                .iter()
                .map(|&position| entries[position as usize].key)
                .collect();
            tree.build_subtree::<D>(&keys, 0..keys.len(), leaf_size);
        });
        tree
    }

    /// Fills `coordinates` and `row_offsets` from the row-major `values`, in the order of
    /// `self.rows`. With `merge_duplicates`, consecutive identical rows become one point.
    fn collect_points<T: Element, const D: usize>(&mut self, values: &[T], merge_duplicates: bool) {
        let values = values.as_chunks::<D>().0;
        let mut points = vec![values[0]; self.rows.len()];
        let mut point_count = 0;
        self.row_offsets = vec![0; self.rows.len() + 1];
        let mut previous = values[0];
        for (position, &row) in self.rows.iter().enumerate() {
            let point = values[row as usize];
            (points[point_count], self.row_offsets[point_count]) = (point, position as u32);
            let is_distinct =
                (0..D).fold(false, |any, column| any | (point[column] != previous[column]));
            point_count += usize::from(is_distinct | !merge_duplicates | (position == 0));
            previous = point;
        }
        self.row_offsets[point_count] = self.rows.len() as u32;
        self.row_offsets.truncate(point_count + 1);
        self.row_offsets.shrink_to_fit();
        let stride = self.padded_len();
        self.coordinates = vec![0.0; D * stride];
        for (index, point) in points[..point_count].iter().enumerate() {
            for column in 0..D {
                self.coordinates[column * stride + index] = point[column].to_f64();
            }
        }
    }

    /// Appends the subtree over `points`. A node of more than `leaf_size` points is split at the
    /// highest bit in which their Morton `keys` differ, or in half if all keys are equal.
    fn build_subtree<const D: usize>(
        &mut self,
        keys: &[u32],
        points: Range<usize>,
        leaf_size: usize,
    ) {
        let node_index = self.nodes.len();
        let Range { start, end } = points.clone();
        self.nodes.push(Node {
            start: start as u32,
            end: end as u32,
            right_child: 0,
            subtree_end: 0,
        });
        self.boxes.extend_from_slice([[0.0; D]; 2].as_flattened());
        let mut corners = [[f64::INFINITY; D], [f64::NEG_INFINITY; D]];
        let mut include = |column: usize, lower: f64, upper: f64| {
            corners[0][column] =
                if lower < corners[0][column] { lower } else { corners[0][column] };
            corners[1][column] =
                if upper > corners[1][column] { upper } else { corners[1][column] };
        };
        if points.len() <= leaf_size {
            let columns = self.columns::<D>();
            for point in points {
                (0..D).for_each(|column| {
                    include(column, columns[column][point], columns[column][point])
                });
            }
        } else {
            let middle = match (keys[start] ^ keys[end - 1]).checked_ilog2() {
                Some(bit) => start + keys[points].partition_point(|key| key >> bit & 1 == 0),
                None => start.midpoint(end),
            };
            self.build_subtree::<D>(keys, start..middle, leaf_size);
            self.nodes[node_index].right_child = self.nodes.len() as u32;
            self.build_subtree::<D>(keys, middle..end, leaf_size);
            for child in [node_index + 1, self.nodes[node_index].right_child as usize] {
                let [lower, upper] = self.bounding_box::<D>(child);
                (0..D).for_each(|column| include(column, lower[column], upper[column]));
            }
        }
        self.nodes[node_index].subtree_end = self.nodes.len() as u32;
        self.boxes[2 * D * node_index..][..2 * D].copy_from_slice(corners.as_flattened());
    }

    /// The number of points in the tree, where merged identical rows count as one.
    #[inline(always)]
    pub fn point_count(&self) -> usize {
        self.row_offsets.len() - 1
    }

    /// The length of a per-point array, padded so that eight lanes can be loaded at any point.
    #[inline(always)]
    pub fn padded_len(&self) -> usize {
        self.point_count() + 8
    }

    /// The lower and the upper corner of the box around the points of `node`.
    #[inline(always)]
    pub fn bounding_box<const D: usize>(&self, node: usize) -> &[[f64; D]; 2] {
        &self.boxes.as_chunks::<D>().0.as_chunks::<2>().0[node]
    }

    /// The coordinates of the tree's points, as one slice of `padded_len` values per column.
    #[inline(always)]
    pub fn columns<const D: usize>(&self) -> [&[f64]; D] {
        build_array(|column| &self.coordinates[column * self.padded_len()..][..self.padded_len()])
    }

    /// The indices of the rows that `point` represents, the lowest first.
    #[inline(always)]
    pub fn point_rows(&self, point: usize) -> &[u32] {
        &self.rows[self.row_offsets[point] as usize..self.row_offsets[point + 1] as usize]
    }
}

/// Trees over disjoint regions of space.
pub struct KdForest {
    pub trees: Vec<KdTree>,
    /// By row: the index of its point in the concatenation of the trees' padded arrays.
    point_of_row: Vec<AtomicU32>,
}

impl KdForest {
    /// The approximate size in bytes of a forest over `rows` if no two rows are identical.
    pub fn estimate_bytes(rows: &Matrix) -> usize {
        rows.n * (13 + 9 * rows.d)
    }

    /// Builds the trees in parallel. The rows must be finite. Weighted rows are not merged, because
    /// the float64 sum of their weights may be inexact.
    pub fn new(engine: &Engine, data: &Data) -> Result<Self> {
        let rows = &data.rows;
        let sample = morton::sample_rows(rows);
        let grid = MortonGrid::from_sample(&sample, rows);
        let parallel_region_count = if engine.thread_count() > 1 {
            (4 * engine.thread_count()).min(rows.n >> 11)
        } else {
            0
        };
        let region_count =
            engine.select_size((rows.n >> 16).max(parallel_region_count).clamp(1, 256), 3);
        let regions = grid.split_into_regions(rows, &sample, region_count);
        let grouped_entries = engine.map_ranges(rows.n, 30, |row_range| {
            Ok(regions.group_entries(&grid.compute_entries(rows, row_range)))
        })?;
        let trees = engine.map_tasks(0..region_count, |region| {
            let row_count =
                grouped_entries.iter().map(|groups| groups.region(region).len()).sum::<usize>();
            // The tree, and its sort keys and points while it is built.
            require_memory(row_count * (48 + 16 * rows.d))?;
            let entries = grouped_entries
                .iter()
                .map(|groups| groups.region(region))
                .collect::<Vec<_>>()
                .concat();
            Ok((!entries.is_empty())
                .then(|| KdTree::new(engine, rows, entries, data.weights.is_none())))
        })?;
        drop(grouped_entries);
        let trees: Vec<KdTree> = trees.into_iter().flatten().collect();

        let point_of_row: Vec<AtomicU32> =
            allocate_zeroed(rows.n)?.into_iter().map(AtomicU32::new).collect();
        let first_points = trees
            .iter()
            .scan(0, |next, tree| Some(std::mem::replace(next, *next + tree.padded_len())));
        engine.map_tasks(trees.iter().zip(first_points), |(tree, first_point)| {
            let mut point = 0;
            for (position, &row) in (0..).zip(&tree.rows) {
                point += usize::from(position == tree.row_offsets[point + 1]);
                point_of_row[row as usize].store((first_point + point) as u32, Relaxed);
            }
            Ok(())
        })?;
        Ok(Self { trees, point_of_row })
    }

    /// The index of the k-d tree point into which data row `row` was merged, in an array that
    /// concatenates the padded points of all trees.
    #[inline(always)]
    pub fn point_index(&self, row: usize) -> usize {
        self.point_of_row[row].load(Relaxed) as usize
    }

    /// The length of an array with one element per point of every tree, including each tree's
    /// padding.
    pub fn padded_len(&self) -> usize {
        self.trees.iter().map(KdTree::padded_len).sum()
    }
}
