//! Bisecting k-means: splits one cluster in two until there are k. Each node has its own random
//! key, so leaves can be split speculatively and in parallel without changing the result.
//!
//! Steinbach, Karypis and Kumar, "A comparison of document clustering techniques" (2000).

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::algorithms::fit::seed_problem;
use crate::algorithms::lloyd::{MEAN_RULE, Problem, StoppingCriteria, run_lloyd};
use crate::algorithms::restarts::run_restarts;
use crate::assign::resolver::LabelResolver;
use crate::assign::strategy::AssignmentIndex;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::owned_rows::OwnedRows;
use crate::data::rows::Matrix;
use crate::error::{Result, require};
use crate::exact::sum_of_squares::compute_sum_of_squares;
use crate::exact::sums::ClusterSums;
use crate::numeric::dyadic::Dyadic;
use crate::numeric::random::{draw_bits, draw_uniform, scale_to_index};
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::runtime::heap::{allocate_zeroed, collect_vec};
use crate::seed::block::LocalSeedRows;
use crate::seed::init::Init;
use crate::seed::plusplus::PlusPlusDraws;
use crate::seed::seed_rows::draw_by_weight;

/// A leaf with more values than this is split alone, because one split uses all threads.
const LARGE_LEAF_VALUES: usize = 1 << 22;
/// The number of k-means++ trials for the second center of a split.
const TRIAL_COUNT: usize = 2;

/// The seeding method of each 2-means split.
#[derive(Clone, Copy)]
pub enum SplitInit<'a> {
    /// A built-in method, by its `init` name.
    Named(&'a str),
    /// Returns two centers, given the leaf's row indices. It is called sequentially, in split
    /// order.
    Custom(&'a (dyn Fn(&[u32]) -> Result<Centers> + Sync)),
}

#[derive(Clone, Copy)]
pub struct BisectionOptions<'a> {
    pub k: usize,
    /// Whether to split the leaf with the most rows, instead of the one with the largest inertia.
    pub splits_largest: bool,
    pub init: SplitInit<'a>,
    pub n_init: usize,
    pub stopping: StoppingCriteria,
    /// The random key of the root, from which the keys of the other nodes are derived.
    pub key: u64,
}

/// The hierarchy of splits. Node 0 is the root, and split s creates nodes 2s + 1 and 2s + 2.
#[derive(Default)]
pub struct BisectionTree {
    /// By split: the node that it divided.
    pub parents: Vec<usize>,
    /// By node: the d values of its center.
    pub centers: Vec<f64>,
    /// By node: its number of rows.
    pub row_counts: Vec<usize>,
    pub inertias: Vec<f64>,
    /// By row: the leaf node that contains it.
    pub row_leaves: Vec<u32>,
}

/// Returns a contiguous copy of the rows of `data` at the indices `rows`, or `None` if `data` is
/// dense and `rows` are all its rows. A sparse copy drops its empty columns unless `options.init`
/// needs them.
fn copy_leaf_rows(
    engine: &Engine,
    data: Data,
    rows: &[u32],
    options: BisectionOptions,
) -> Result<Option<OwnedRows>> {
    if data.rows.as_sparse().is_none() && rows.len() == data.rows.n {
        return Ok(None);
    }
    let mut copy = OwnedRows::gather(engine, &data, rows)?;
    // These two seedings produce a value for every column.
    if !matches!(options.init, SplitInit::Custom(_) | SplitInit::Named("uniform")) {
        copy.drop_empty_columns()?;
    }
    Ok(Some(copy))
}

struct Leaf {
    /// A contiguous copy of `rows`. It is created lazily, because half of all leaves are never
    /// split.
    row_copy: Option<OwnedRows>,
    /// Indices into the rows of the whole fit.
    rows: Vec<u32>,
    key: u64,
    sum_of_squares: Dyadic,
    center: Vec<f64>,
    /// The original column index of each value of `center`, or `None` if it has all columns.
    columns: Option<Arc<[u32]>>,
    inertia: f64,
}

/// A leaf of the tree, with the outcome of splitting it if that is already computed.
enum QueuedLeaf {
    Unsplit(Leaf),
    /// The two children, which are not yet nodes of the tree.
    Split(Vec<Leaf>),
    Indivisible(Leaf),
}

/// Runs bisecting k-means, and returns its tree of splits. The tree has `options.k` leaves, or
/// fewer if no remaining leaf can be split.
pub fn fit_bisecting(
    engine: &Engine,
    data: Data,
    options: BisectionOptions,
) -> Result<BisectionTree> {
    let sum_of_squares = compute_sum_of_squares(engine, &data)?;
    let rows = collect_vec(0..data.rows.n as u32)?;
    let d = data.rows.d;
    let row_copy = copy_leaf_rows(engine, data, &rows, options)?;
    let mut leaves = allocate_zeroed(rows.len())?;
    let root_data = row_copy.as_ref().map_or(data, OwnedRows::as_data);
    let sums = ClusterSums::new(engine, root_data.rows.shape(), 1);
    let mut mean = Centers::zeroed(1, root_data.rows.d)?;
    sums.add_all_rows(&root_data, &leaves)?;
    sums.write_stale_means(&mut mean)?;
    let inertia = sums.compute_inertia(&sum_of_squares, &mean)?.to_f64();
    let center = mean.to_vec()?;
    let columns = row_copy.as_ref().and_then(|owned| owned.original_columns.clone());
    let key = options.key;
    let root = Leaf { row_copy, rows, key, center, columns, inertia, sum_of_squares };

    let max_node_count = 2 * options.k.clamp(1, data.rows.n) - 1;
    let mut tree = BisectionTree {
        centers: allocate_zeroed(max_node_count.saturating_mul(d))?,
        ..BisectionTree::default()
    };
    let mut queue = BTreeMap::new();
    let mut final_leaves = Vec::new();
    queue.insert(tree.add_node(&root, d, options.splits_largest), QueuedLeaf::Unsplit(root));
    while tree.parents.len() + 1 < options.k
        && let Some((priority @ (_, node), queued_leaf)) = queue.pop_first()
    {
        match queued_leaf {
            QueuedLeaf::Indivisible(leaf) => final_leaves.push((node, leaf)),
            QueuedLeaf::Split(children) => {
                tree.parents.push(node);
                queue.extend(children.into_iter().map(|child| {
                    (tree.add_node(&child, d, options.splits_largest), QueuedLeaf::Unsplit(child))
                }));
            }
            QueuedLeaf::Unsplit(leaf) => {
                // The first `lookahead` leaves in the queue will almost certainly be split, so they
                // are split in parallel with this one.
                let is_sequential = leaf.rows.len() * data.rows.entries_per_row()
                    > LARGE_LEAF_VALUES
                    || matches!(options.init, SplitInit::Custom(_));
                let lookahead = if is_sequential {
                    0
                } else {
                    ((options.k - tree.parents.len()) / 3).min(16 * (engine.thread_count() - 1))
                };
                let priorities: Vec<_> = queue
                    .iter()
                    .take(lookahead)
                    .filter(|(_, queued_leaf)| matches!(queued_leaf, QueuedLeaf::Unsplit(_)))
                    .map(|(&priority, _)| priority)
                    .collect();
                let mut tasks = vec![(priority, QueuedLeaf::Unsplit(leaf))];
                tasks.extend(priorities.iter().filter_map(|priority| queue.remove_entry(priority)));
                queue.extend(engine.map_tasks(
                    tasks,
                    |(priority, queued_leaf)| match queued_leaf {
                        QueuedLeaf::Unsplit(leaf) => {
                            Ok((priority, leaf.split(engine, data, options)?))
                        }
                        other => Ok((priority, other)),
                    },
                )?);
            }
        }
    }
    for ((_, node), queued_leaf) in queue {
        match queued_leaf {
            QueuedLeaf::Unsplit(leaf) | QueuedLeaf::Indivisible(leaf) => {
                final_leaves.push((node, leaf))
            }
            QueuedLeaf::Split(children) => {
                final_leaves.extend(children.into_iter().map(|child| (node, child)))
            }
        }
    }
    for (node, leaf) in final_leaves {
        leaf.rows.iter().for_each(|&row| leaves[row as usize] = node as u32);
    }
    tree.centers.truncate(tree.row_counts.len() * d);
    Ok(BisectionTree { row_leaves: leaves, ..tree })
}

impl BisectionTree {
    /// Appends `leaf` as a node and returns its queue priority: (reversed row count or inertia,
    /// node index). The largest leaf sorts first, and the oldest wins a tie.
    fn add_node(&mut self, leaf: &Leaf, d: usize, splits_largest: bool) -> (Reverse<u64>, usize) {
        let center = &mut self.centers[self.row_counts.len() * d..][..d];
        match &leaf.columns {
            None => center.copy_from_slice(&leaf.center),
            Some(columns) => columns
                .iter()
                .zip(&leaf.center)
                .for_each(|(&column, &value)| center[column as usize] = value),
        }
        self.row_counts.push(leaf.rows.len());
        self.inertias.push(leaf.inertia);
        let score = if splits_largest { leaf.rows.len() as u64 } else { leaf.inertia.to_bits() };
        (Reverse(score), self.row_counts.len() - 1)
    }
}

impl Leaf {
    /// Returns the two children of this leaf, from the best of `options.n_init` runs of 2-means.
    /// Returns `Indivisible` if it has fewer than two rows of positive weight, or if a child would
    /// have no weight.
    fn split(
        mut self,
        engine: &Engine,
        all_data: Data,
        options: BisectionOptions,
    ) -> Result<QueuedLeaf> {
        let leaf_copy = match self.row_copy.take() {
            None => copy_leaf_rows(engine, all_data, &self.rows, options)?,
            existing => existing,
        };
        let data = leaf_copy.as_ref().map_or(all_data, OwnedRows::as_data);
        if data.positive_weight_rows().nth(1).is_none() {
            return Ok(QueuedLeaf::Indivisible(self));
        }
        let index = &AssignmentIndex::new(engine, &data, 2)?;
        let problem = &Problem { engine, data, index, sum_of_squares: self.sum_of_squares.clone() };
        let run_start = |start_index| {
            let key = draw_bits(self.key, 1, start_index);
            let uniforms: [f64; 1 + TRIAL_COUNT] =
                std::array::from_fn(|position| draw_uniform(key, 0, position));
            let init_from_rows = |rows: [usize; 2]| {
                Centers::from_rows(&data.rows, rows.into_iter()).map(Init::Centers)
            };
            let init = match options.init {
                SplitInit::Custom(choose_centers) => Init::Centers(choose_centers(&self.rows)?),
                SplitInit::Named("k-means++") => {
                    Init::PlusPlus(PlusPlusDraws::new(&uniforms, TRIAL_COUNT)?)
                }
                SplitInit::Named("random") => {
                    init_from_rows(draw_two_rows(engine, data, &uniforms)?)?
                }
                SplitInit::Named("first") => init_from_rows(
                    [0, 1].map(|position| data.positive_weight_rows().nth(position).unwrap_or(0)),
                )?,
                SplitInit::Named(name) => Init::from_name(name, key, TRIAL_COUNT)?,
            };
            run_lloyd(problem, seed_problem(problem, 2, init)?, options.stopping, None, MEAN_RULE)
        };
        let clustering = run_restarts(engine, 0..options.n_init, 1, run_start)?;
        if clustering.empty_cluster_count > 0 {
            return Ok(QueuedLeaf::Indivisible(self));
        }

        let child_rows: [Vec<u32>; 2] = split_by_label(&clustering.labels)?
            .map(|part| part.into_iter().map(|position| self.rows[position as usize]).collect());
        // Only the smaller child's sum of squares is computed; the other follows by subtraction.
        let smaller = usize::from(child_rows[1].len() < child_rows[0].len());
        let smaller_copy = copy_leaf_rows(engine, all_data, &child_rows[smaller], options)?;
        let smaller_sum = compute_sum_of_squares(
            engine,
            &smaller_copy.as_ref().map_or(all_data, OwnedRows::as_data),
        )?;
        let mut child_data =
            [(smaller_copy, smaller_sum.clone()), (None, self.sum_of_squares - smaller_sum)];
        child_data.swap(0, smaller);
        let columns = leaf_copy.as_ref().and_then(|owned| owned.original_columns.clone());
        let children =
            child_rows.into_iter().zip(child_data).zip(clustering.reduced_inertias).enumerate();
        let children =
            children.map(|(label, ((rows, (row_copy, sum_of_squares)), reduced_inertia))| Leaf {
                row_copy,
                rows,
                key: draw_bits(self.key, 0, label),
                center: clustering.centers.get(label).as_flattened()[..data.rows.d].to_vec(),
                columns: columns.clone(),
                inertia: (reduced_inertia + sum_of_squares.clone()).to_f64(),
                sum_of_squares,
            });
        Ok(QueuedLeaf::Split(children.collect()))
    }
}

/// Returns the indices at which `labels` is 0, and those at which it is 1.
fn split_by_label(labels: &[u32]) -> Result<[Vec<u32>; 2]> {
    let second_count = labels.iter().sum::<u32>() as usize;
    let mut parts =
        [allocate_zeroed(labels.len() - second_count + 1)?, allocate_zeroed(second_count + 1)?];
    let mut ends = [0, 0];
    for (row, &label) in (0..).zip(labels) {
        // Branchless: writing to both parts, which have one extra element each, is faster than a
        // mispredicted branch.
        (parts[0][ends[0]], parts[1][ends[1]]) = (row, row);
        ends = [ends[0] + 1 - label as usize, ends[1] + label as usize];
    }
    parts.iter_mut().for_each(|part| _ = part.pop());
    Ok(parts)
}

/// Returns the indices of two distinct rows, drawn with probability proportional to weight by the
/// first two `uniforms`.
fn draw_two_rows(engine: &Engine, data: Data, uniforms: &[f64]) -> Result<[usize; 2]> {
    let Some(weights) = data.weights else {
        let first = scale_to_index(data.rows.n, uniforms[0]);
        let second = scale_to_index(data.rows.n - 1, uniforms[1]);
        return Ok([first, second + usize::from(second >= first)]);
    };
    let first =
        draw_by_weight(&LocalSeedRows::new(engine, data, &AssignmentIndex::None), uniforms[0])?;
    let mut remaining_weights = Buffer::from_slice(weights)?;
    remaining_weights[first] = 0.0;
    let remaining_rows = LocalSeedRows::new(
        engine,
        Data { weights: Some(&remaining_weights), ..data },
        &AssignmentIndex::None,
    );
    Ok([first, draw_by_weight(&remaining_rows, uniforms[1])?])
}

/// Returns the leaf node that each row reaches by descending to the child with the nearer center;
/// the left child wins a tie. `centers` has one center per node, and `parents` is as in
/// `BisectionTree`.
pub fn predict_by_tree(
    engine: &Engine,
    rows: Matrix,
    centers: &Centers,
    parents: &[usize],
) -> Result<Vec<u32>> {
    for (split, &parent) in parents.iter().enumerate() {
        require!(
            parent <= 2 * split,
            "the tree is corrupt: split {split} divides node {parent}, expected at most {}",
            2 * split
        );
    }
    let node_count = 2 * parents.len() + 1;
    require!(
        (centers.k, centers.d) == (node_count, rows.d),
        "the tree is corrupt: its centers have shape ({}, {}), expected ({node_count}, {})",
        centers.k,
        centers.d,
        rows.d
    );
    let mut left_children = vec![0; centers.k];
    let mut leaves = allocate_zeroed::<u32>(rows.n)?;
    parents.iter().zip((1..).step_by(2)).for_each(|(&parent, left)| left_children[parent] = left);
    let cycles_per_row = (centers.k.ilog2() as usize + 1) * (30 + rows.entries_per_row());
    engine.map_chunks(&mut leaves, cycles_per_row, |first_row, leaves| {
        rows.slice(first_row..first_row + leaves.len()).require_finite()?;
        let mut resolver = LabelResolver::new(engine, rows, centers);
        for (row, node) in (first_row..).zip(leaves) {
            while let left @ 1.. = left_children[*node as usize] {
                resolver.set_candidates([left, left + 1]);
                *node = left + resolver.find_nearest_candidate(row)? as u32;
            }
        }
        Ok(())
    })?;
    Ok(leaves)
}
