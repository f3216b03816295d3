//! Many independent fits, which run side by side.

use crate::algorithms::fit::fit_kmeans;
use crate::algorithms::hartigan::fit::TransferAlgorithm;
use crate::algorithms::lloyd::{Clustering, StoppingCriteria};
use crate::codebook::scalar::find_optimal_levels;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::owned_rows::OwnedRows;
use crate::error::{Result, require};
use crate::inference::predict::{compute_inertia, predict_labels};
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::runtime::heap::{allocate_zeroed, collect_vec};
use crate::runtime::ranges::split_by_lengths;
use crate::seed::init::Init;
use crate::variants::spherical::fit_spherical;

#[derive(Clone, Copy)]
pub enum BatchAlgorithm {
    /// `None` is Lloyd's algorithm.
    KMeans(Option<TransferAlgorithm>),
    Spherical,
    /// The exact solver for one column.
    Optimal,
}

pub struct BatchJob<'a> {
    /// The rows of all problems, one problem after another. `None` means all rows in their order.
    pub row_indices: Option<&'a [u32]>,
    /// By problem: its number of rows, and its number of clusters.
    pub sizes: &'a [[u32; 2]],
    /// The starts of each problem, or one list for all of them.
    pub starts: Vec<Vec<Init<'a>>>,
    pub algorithm: BatchAlgorithm,
    pub stopping: StoppingCriteria,
}

/// The results of all problems, concatenated. A label refers to the centers of its own problem.
pub struct BatchResult {
    pub centers: Vec<f64>,
    pub labels: Vec<u32>,
    pub inertias: Vec<f64>,
}

/// Fits each problem of `job`, whose rows are in the dense `data`.
pub fn fit_batch(engine: &Engine, data: Data, job: BatchJob) -> Result<BatchResult> {
    let row_counts = job.sizes.iter().map(|&[row_count, _]| row_count as usize);
    let center_lens = job.sizes.iter().map(|&[_, k]| k as usize * data.rows.d);
    let (problem_count, row_count) = (job.sizes.len(), row_counts.clone().sum());
    require!(
        row_count == job.row_indices.map_or(data.rows.n, <[u32]>::len)
            && job.row_indices.into_iter().flatten().all(|&row| (row as usize) < data.rows.n)
            && job.sizes.iter().all(|&[row_count, k]| (1..=row_count).contains(&k))
            && [1, problem_count].contains(&job.starts.len()),
        "the rows, sizes and starts of the {problem_count} problems do not match"
    );
    let mut result = BatchResult {
        centers: allocate_zeroed(center_lens.clone().sum())?,
        labels: allocate_zeroed(row_count)?,
        inertias: allocate_zeroed(problem_count)?,
    };
    let first_rows =
        row_counts.clone().scan(0, |end, count| Some(std::mem::replace(end, *end + count)));
    let outputs = split_by_lengths(&mut result.centers, center_lens)
        .zip(split_by_lengths(&mut result.labels, row_counts))
        .zip(&mut result.inertias);
    let mut problems = collect_vec(first_rows.zip(outputs).enumerate())?;
    // Otherwise one problem could keep one thread busy after all the others have finished.
    let max_row_count = job.sizes.iter().map(|&[count, _]| count as usize).max().unwrap_or(0);
    let is_balanced = 4 * engine.thread_count() * max_row_count <= row_count;
    let cycles_per_problem = 50 * row_count / problem_count.max(1) * (4 + data.rows.d);
    let task_size = (1_000_000 / cycles_per_problem.max(1)).clamp(1, engine.select_size(64, 2));
    engine.map_tasks(problems.chunks_mut(task_size), |problems| {
        problems.iter_mut().try_for_each(|(problem, (first_row, ((centers, labels), inertia)))| {
            let rows = *first_row..*first_row + labels.len();
            let fit_problem = || {
                let copy = job
                    .row_indices
                    .map(|indices| OwnedRows::gather(engine, &data, &indices[rows.clone()]));
                let copy = copy.transpose()?;
                let Data { rows, weights } =
                    copy.as_ref().map_or_else(|| data.slice(rows), OwnedRows::as_data);
                job.fit_problem(engine, Data::new(rows, weights)?, *problem)
            };
            let fit =
                if is_balanced { engine.run_on_this_thread(fit_problem) } else { fit_problem() }?;
            centers.copy_from_slice(&fit.0.to_vec()?);
            labels.copy_from_slice(&fit.1);
            **inertia = fit.2;
            Ok(())
        })
    })?;
    Ok(result)
}

impl BatchJob<'_> {
    /// The centers, labels and inertia of problem number `problem`, whose rows are `data`.
    fn fit_problem(
        &self,
        engine: &Engine,
        data: Data,
        problem: usize,
    ) -> Result<(Centers, Buffer<u32>, f64)> {
        let k = self.sizes[problem][1] as usize;
        let starts = self.starts[problem % self.starts.len()].iter().map(Init::try_clone);
        let starts = starts.collect::<Result<_>>()?;
        let clustering: Clustering = match self.algorithm {
            BatchAlgorithm::KMeans(algorithm) => {
                fit_kmeans(engine, data, k, starts, algorithm, self.stopping, None)?
            }
            BatchAlgorithm::Spherical => {
                fit_spherical(engine, data, k, starts, self.stopping, None)?
            }
            BatchAlgorithm::Optimal => {
                let centers = find_optimal_levels(engine, data, k)?;
                let labels = predict_labels(engine, data.rows, &centers)?;
                let inertia = compute_inertia(engine, data, &centers, &labels)?;
                return Ok((centers, labels, inertia));
            }
        };
        let inertia = clustering.inertia();
        Ok((clustering.centers, clustering.labels, inertia))
    }
}
