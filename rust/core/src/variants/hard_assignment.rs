//! The shared implementation of objectives that assign each row to one cluster and compute each
//! center column by column.

use std::ops::Range;

use crate::data::element::Element;
use crate::data::rows::with_dense_values;
use crate::error::Result;
use crate::kernel::distance::DistanceError;
use crate::kernel::row_tile::RowTile;
use crate::numeric::dyadic::Dyadic;
use crate::numeric::exact_sum::ExactSum;
use crate::runtime::heap::{allocate_copy, allocate_zeroed, collect_vec};
use crate::runtime::memory_budget::require_memory;
use crate::runtime::ranges::split_range;
use crate::variants::objective::{Objective, VariantJob, label_rows, sum_weighted_costs};

/// The values of one column, for one cluster's rows of positive weight.
pub struct ClusterColumn<'a> {
    /// The column index.
    pub index: usize,
    pub values: &'a mut [f64],
    pub weights: Option<&'a [f64]>,
    /// The center's current value in this column.
    pub center: f64,
}

/// A distance, and the center that minimizes the weighted sum of that distance.
pub trait DistanceRule: Send + Sync {
    /// The number of parameters that a cluster has for each column. Its row of the state holds d
    /// values of each parameter in turn, and the center is the first.
    const PARAMETERS_PER_COLUMN: usize = 1;

    /// The number of scratch columns, of one value per row of a tile, that `write_distances` needs.
    fn workspace_columns(&self, _job: &VariantJob) -> usize {
        0
    }

    /// Stores the clusters' parameters, one row of `state` each, in the layout that
    /// `write_distances` reads.
    fn set_state(&mut self, job: &VariantJob, state: &[f64]) -> Result<()>;

    /// Writes each row's distance to each cluster into `tile.scores`.
    fn write_distances(&self, tile: &mut RowTile);

    /// Whether the rounded distances from `write_distances` always have the order of the exact
    /// ones.
    fn has_exact_order(&self) -> bool {
        false
    }

    /// Returns the exact distance from the row to the center, or `None` if the rule has no exact
    /// form. If it has one, the labels and the total cost are exact.
    fn compute_exact_distance(
        &self,
        _row: impl Iterator<Item = f64>,
        _center: &[f64],
    ) -> Option<ExactSum> {
        None
    }

    /// Returns one coordinate of a cluster's new center, from its rows' values in `column`. The
    /// second element is that column's second parameter, such as Minkowski's dispersion, and is
    /// ignored unless `PARAMETERS_PER_COLUMN` is 2.
    fn compute_center_coordinate(
        &self,
        job: &VariantJob,
        column: ClusterColumn,
    ) -> Result<[f64; 2]>;

    /// Post-processes one cluster's parameters in place, after `compute_center_coordinate` has
    /// filled all its columns. By default it does nothing.
    fn finish_cluster(&self, _cluster_state: &mut [f64]) {}

    /// Returns the term of the objective that depends only on the cluster parameters `state`, not
    /// on any row. By default it is 0.
    fn compute_penalty(&self, _state: &[f64], _d: usize) -> f64 {
        0.0
    }
}

/// The `Objective` that alternates between assigning rows and computing centers by a
/// `DistanceRule`.
pub struct HardAssignment<Rule> {
    rule: Rule,
    state: Vec<f64>,
    /// By cluster: its rows in the last iteration. A cluster whose rows are unchanged keeps its
    /// center.
    members: Vec<Vec<u32>>,
}

impl<Rule: DistanceRule> HardAssignment<Rule> {
    /// Creates the objective that assigns each row to one cluster under `rule`, with no centers
    /// yet.
    pub fn new(rule: Rule) -> Self {
        Self { rule, state: Vec::new(), members: Vec::new() }
    }

    /// The exact distance from `row` to the center of `cluster`, or `None` if the rule has no exact
    /// form.
    fn compute_exact_distance(
        &self,
        job: &VariantJob,
        row: usize,
        cluster: usize,
    ) -> Option<ExactSum> {
        let rows = &job.data.rows;
        let center = &self.state[cluster * self.state_width(rows.d)..][..rows.d];
        with_dense_values!(rows, |values| {
            let row = values[row * rows.stride..][..rows.d].iter().map(|value| value.to_f64());
            self.rule.compute_exact_distance(row, center)
        })
    }

    /// Returns the new center coordinate of `cluster`, with any second parameter, for each column
    /// in `column_range`, computed from the cluster's rows.
    fn compute_center_columns(
        &self,
        job: &VariantJob,
        cluster: usize,
        column_range: Range<usize>,
    ) -> Result<Vec<[f64; 2]>> {
        let rows = &job.data.rows;
        let members = &self.members[cluster];
        let mut columns: Vec<f64> = allocate_zeroed(column_range.len() * members.len())?;
        with_dense_values!(rows, |values| {
            for (member_index, &row) in members.iter().enumerate() {
                let row_values = &values[row as usize * rows.stride..][column_range.clone()];
                for (column, value) in row_values.iter().enumerate() {
                    columns[column * members.len() + member_index] = value.to_f64();
                }
            }
        });
        let gather_weights =
            |weights: &[f64]| collect_vec(members.iter().map(|&row| weights[row as usize]));
        let weights = job.data.weights.map(gather_weights).transpose()?;
        let compute_column = |(index, values)| {
            job.engine.check_interrupt()?;
            let center = self.state[cluster * self.state_width(rows.d) + index];
            self.rule.compute_center_coordinate(
                job,
                ClusterColumn { index, values, weights: weights.as_deref(), center },
            )
        };
        column_range.zip(columns.chunks_mut(members.len())).map(compute_column).collect()
    }
}

impl<Rule: DistanceRule> Objective for HardAssignment<Rule> {
    /// The number of parameters per cluster: `d` times the rule's parameters per column.
    fn state_width(&self, d: usize) -> usize {
        Rule::PARAMETERS_PER_COLUMN * d
    }

    /// The number of scratch columns per tile that the distance rule needs.
    fn workspace_columns(&self, job: &VariantJob) -> usize {
        self.rule.workspace_columns(job)
    }

    /// Copies the clusters' parameters `state`, and passes them to the distance rule.
    fn set_state(&mut self, job: &VariantJob, state: &[f64]) -> Result<()> {
        self.state = allocate_copy(state)?;
        self.rule.set_state(job, state)
    }

    /// Writes each tile row's distance to every cluster, its nearest cluster, and that distance as
    /// its cost.
    fn evaluate_tile(&self, job: &VariantJob, tile: &mut RowTile) {
        self.rule.write_distances(tile);
        let second_distances = tile.assign_labels();
        let distance_error = DistanceError::new(job.data.rows.d + 2);
        if self.rule.has_exact_order() {
            return;
        }
        // Near-ties are resolved by exact distances, if the rule has them.
        for (lane, row) in tile.rows.clone().enumerate() {
            let tie_threshold = distance_error.tie_threshold(tile.costs[lane]);
            if second_distances[lane] > tie_threshold {
                continue;
            }
            let candidates =
                (0..job.k).filter(|&cluster| tile.scores[cluster][lane] <= tie_threshold);
            let compute_exact_key = |cluster| {
                Some((self.compute_exact_distance(job, row, cluster)?.into_dyadic(), cluster))
            };
            if let Some((_, cluster)) = candidates.filter_map(compute_exact_key).min() {
                (tile.labels[lane], tile.costs[lane]) =
                    (cluster as u32, tile.scores[cluster][lane]);
            }
        }
    }

    /// Runs one iteration: assigns the rows, fills empty clusters, and recomputes the center of
    /// each cluster whose rows changed. Returns the new cluster parameters, and no cost.
    fn compute_next_state(
        &mut self,
        job: &VariantJob,
        state: &[f64],
    ) -> Result<(Vec<f64>, Option<f64>)> {
        let d = job.data.rows.d;
        let state_width = self.state_width(job.data.rows.d);
        let (mut labels, costs) = label_rows(job, self, None)?;
        let previous_members =
            std::mem::replace(&mut self.members, group_rows_by_cluster(job, &mut labels, &costs)?);
        let changed_clusters: Vec<usize> = (0..job.k)
            .filter(|&cluster| {
                !self.members[cluster].is_empty()
                    && previous_members.get(cluster) != Some(&self.members[cluster])
            })
            .collect();
        let tasks = changed_clusters.iter().flat_map(|&cluster| {
            split_range(0..d, 8).map(move |column_range| (cluster, column_range))
        });
        let column_results = job.engine.map_tasks(tasks, |(cluster, column_range)| {
            self.compute_center_columns(job, cluster, column_range)
        })?;
        let mut next_state = allocate_copy(state)?;
        let mut column_results = column_results.into_iter().flatten();
        for cluster in changed_clusters {
            let cluster_state = &mut next_state[cluster * state_width..][..state_width];
            for (column, parameters) in (0..d).zip(&mut column_results) {
                // Adding zero turns -0.0 into +0.0.
                (0..Rule::PARAMETERS_PER_COLUMN)
                    .for_each(|index| cluster_state[index * d + column] = parameters[index] + 0.0);
            }
            self.rule.finish_cluster(cluster_state);
        }
        Ok((next_state, None))
    }

    /// Returns the weighted sum of the rows' distances to their centers: exactly rounded if the
    /// rule has exact distances, and otherwise from `costs`, plus the rule's penalty.
    fn compute_cost(&self, job: &VariantJob, labels: &[u32], costs: &[f64]) -> Result<f64> {
        let partial_sums =
            job.engine.map_ranges(labels.len(), 10 * job.data.rows.d, |mut rows| {
                Ok(rows.try_fold(ExactSum::default(), |mut sum, row| {
                    sum.add_scaled(
                        job.data.weight(row),
                        self.compute_exact_distance(job, row, labels[row] as usize)?,
                    );
                    Some(sum)
                }))
            })?;
        let exact_cost: Option<Dyadic> =
            partial_sums.into_iter().map(|sum| sum.map(ExactSum::into_dyadic)).sum();
        Ok(match exact_cost {
            Some(cost) => cost.to_f64(),
            None => {
                sum_weighted_costs(job, costs)
                    + self.rule.compute_penalty(&self.state, job.data.rows.d)
            }
        })
    }
}

/// Returns the indices of each cluster's rows of positive weight. First, each empty cluster in turn
/// receives the row with the largest positive entry in `distances` that is not the last of its
/// cluster, and `labels` is updated.
pub(super) fn group_rows_by_cluster(
    job: &VariantJob,
    labels: &mut [u32],
    distances: &[f64],
) -> Result<Vec<Vec<u32>>> {
    let mut sizes = vec![0; job.k];
    job.data.positive_weight_rows().for_each(|row| sizes[labels[row] as usize] += 1);
    let mut empty_clusters: Vec<usize> =
        (0..job.k).rev().filter(|&cluster| sizes[cluster] == 0).collect();
    if !empty_clusters.is_empty() {
        let mut farthest_rows =
            collect_vec(job.data.positive_weight_rows().filter(|&row| distances[row] > 0.0))?;
        farthest_rows
            .sort_unstable_by(|&a, &b| distances[b].total_cmp(&distances[a]).then(a.cmp(&b)));
        for row in farthest_rows {
            if sizes[labels[row] as usize] > 1 {
                let Some(cluster) = empty_clusters.pop() else { break };
                sizes[labels[row] as usize] -= 1;
                labels[row] = cluster as u32;
            }
        }
    }
    require_memory(size_of_val(labels))?;
    let mut members: Vec<Vec<u32>> = sizes.into_iter().map(Vec::with_capacity).collect();
    job.data.positive_weight_rows().for_each(|row| members[labels[row] as usize].push(row as u32));
    Ok(members)
}
