//! Lloyd's algorithm on the observed cells of incomplete rows.

use std::cmp::Ordering;

use crate::algorithms::empty_clusters::{FarthestRows, find_empty_free_clusters};
use crate::algorithms::lloyd::{Clustering, Observer, StopReason, StoppingCriteria};
use crate::algorithms::restarts::run_restarts;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::rows::Matrix;
use crate::error::{Error, Result};
use crate::exact::distance::compute_exact_distance;
use crate::exact::sums::Move;
use crate::kernel::distance::DistanceError;
use crate::numeric::dyadic::Dyadic;
use crate::runtime::engine::Engine;
use crate::runtime::memory_budget::require_memory;
use crate::variants::kpod::assigner::Assigner;
use crate::variants::kpod::distance::ObservedDistances;
use crate::variants::kpod::sums::{
    ColumnSum, ObservedSums, compute_observed_sum_of_squares, compute_reduced_inertia,
};

/// Runs Lloyd's algorithm on the observed cells of `data` from each of `starts`, and returns the
/// clustering with the lowest inertia. Each column must be observed in a row of positive weight.
/// The first `fixed_count` centers of each start never move.
pub fn fit_kpod(
    engine: &Engine,
    data: Data,
    starts: Vec<Centers>,
    fixed_count: usize,
    stopping: StoppingCriteria,
    observer: Option<Observer>,
) -> Result<Clustering> {
    // The returned labels cannot be in a scratch file, so fail now rather than after the fit.
    require_memory(data.rows.n * size_of::<u32>())?;
    let sum_of_squares = compute_observed_sum_of_squares(engine, &data)?;
    run_restarts(engine, starts, 1, |centers| {
        Run::new(engine, data, centers, fixed_count)?.run_iterations(
            &sum_of_squares,
            stopping,
            observer,
        )
    })
}

/// The state of one run, between iterations.
struct Run<'a> {
    engine: &'a Engine,
    data: Data<'a>,
    centers: Centers,
    /// The number of leading `centers` that never move.
    fixed_count: usize,
    assigner: Assigner,
    sums: ObservedSums<'a>,
    /// By cluster: Σ w·((x − c)² − x²) over its observed cells, at its last update.
    reduced_inertias: Vec<Dyadic>,
}

impl<'a> Run<'a> {
    /// Creates the state with each row in the cluster of the nearest of `centers`.
    fn new(
        engine: &'a Engine,
        data: Data<'a>,
        centers: Centers,
        fixed_count: usize,
    ) -> Result<Self> {
        let mut run = Self {
            engine,
            data,
            assigner: Assigner::new(data.rows.n, centers.k)?,
            sums: ObservedSums::new(engine, data, centers.k),
            reduced_inertias: vec![Dyadic::default(); centers.k],
            centers,
            fixed_count,
        };
        run.assign_rows(&[])?;
        Ok(run)
    }

    /// Iterates until no center moves or `stopping` is met, and returns the centers with the labels
    /// under them. `sum_of_squares` is Σ w·x² over the observed cells.
    fn run_iterations(
        mut self,
        sum_of_squares: &Dyadic,
        stopping: StoppingCriteria,
        observer: Option<Observer>,
    ) -> Result<Clustering> {
        let (column_means, cell_weight) = self.summarize_columns()?;
        let mut last_progress = None;
        let mut n_iter = 0;
        let stop_reason = loop {
            n_iter += 1;
            // Relocations apply to `sums` for one center update only and are then reversed, so the
            // assigner's labels and bounds stay valid.
            let empty_clusters = find_empty_free_clusters(&mut self.sums.values, self.fixed_count);
            let mut relocations = self.find_relocations(&empty_clusters)?;
            self.sums.apply_moves(&relocations)?;
            let squared_shifts = self.update_centers(&column_means)?;

            let shift: Dyadic = squared_shifts.iter().cloned().sum();
            let inertia =
                self.reduced_inertias.iter().chain([sum_of_squares]).cloned().sum::<Dyadic>();
            let stop_reason = if shift.is_zero() {
                Some(StopReason::FixedPoint)
            } else if relocations.len() == empty_clusters.len()
                && shift * &cell_weight <= inertia.clone() * stopping.tol
            {
                Some(StopReason::Tolerance)
            } else {
                (stopping.max_iter == Some(n_iter)).then_some(StopReason::MaxIter)
            };
            if let Some(observer) = observer {
                observer(n_iter, inertia.to_f64(), stop_reason)?;
            }
            if stop_reason.is_none() {
                self.sums.values.require_progress(inertia, &mut last_progress)?;
            }

            relocations.iter_mut().for_each(|step| (step.from, step.to) = (step.to, step.from));
            self.sums.apply_moves(&relocations)?;
            let bound_drift = |shift: &Dyadic| shift.to_f64().next_up().sqrt().next_up();
            self.assign_rows(&squared_shifts.iter().map(bound_drift).collect::<Vec<_>>())?;
            if let Some(stop_reason) = stop_reason {
                break stop_reason;
            }
        };
        let reduced_inertias = self.sums.compute_reduced_inertias(&self.centers)?;
        Ok(Clustering {
            centers: self.centers,
            labels: self.assigner.labels,
            n_iter,
            stop_reason,
            empty_cluster_count: find_empty_free_clusters(&mut self.sums.values, self.fixed_count)
                .len(),
            inertia: reduced_inertias.iter().chain([sum_of_squares]).cloned().sum(),
            reduced_inertias,
        })
    }

    /// Labels each row with its nearest center, and updates the sums. `drifts` bounds each center's
    /// movement since the previous call.
    fn assign_rows(&mut self, drifts: &[f64]) -> Result<()> {
        let distances = ObservedDistances::new(self.engine, self.data.rows, &self.centers)?;
        self.assigner.assign_rows(&distances, drifts, |moves| self.sums.apply_moves(moves))
    }

    /// Returns the rounded mean of each column's observed cells, and the total weight of all
    /// observed cells. Fails if a column has none of positive weight.
    fn summarize_columns(&self) -> Result<(Vec<f64>, Dyadic)> {
        let mut totals = vec![ColumnSum::default(); self.centers.d];
        for cluster in 0..self.centers.k {
            self.engine.check_interrupt()?;
            for (total, column) in totals.iter_mut().zip(self.sums.read_columns(cluster)) {
                total.sum += column.sum;
                total.weight += column.weight;
            }
        }
        let compute_mean = |(column, total): (usize, &ColumnSum)| {
            let mean = total.compute_mean(self.data.rows.precision());
            mean.ok_or_else(|| {
                Error::InvalidInput(format!("X has no observed cell in column {column}"))
            })
        };
        let means = totals.iter().enumerate().map(compute_mean).collect::<Result<_>>()?;
        Ok((means, totals.into_iter().map(|total| total.weight).sum()))
    }

    /// Returns the moves of the rows farthest from their centers into `empty_clusters`.
    fn find_relocations(&self, empty_clusters: &[u32]) -> Result<Vec<Move>> {
        if empty_clusters.is_empty() {
            return Ok(Vec::new());
        }
        let Self { engine, data, centers, assigner: Assigner { labels, .. }, .. } = self;
        let distances = ObservedDistances::new(engine, data.rows, centers)?;
        let distance_error = DistanceError::new(centers.d);
        let measure_distance = |row: usize| {
            let pairs = data.rows.row(row).zip(centers.get(labels[row] as usize).as_flattened());
            let mut differences = pairs.filter(|(x, _)| !x.is_nan()).map(|(x, c)| x - c);
            let distance: f64 = differences.clone().map(|value| value * value).sum();
            differences.any(|value| value != 0.0).then_some((row, distance))
        };
        let compute_exact = |row: usize| distances.compute_exact(row, labels[row] as usize);
        let compare = |&(row_a, a): &(usize, f64), &(row_b, b): &(usize, f64)| {
            if a > distance_error.tie_threshold(b) {
                Ordering::Greater
            } else if b > distance_error.tie_threshold(a) {
                Ordering::Less
            } else {
                compute_exact(row_a).compare(&compute_exact(row_b))
            }
        };
        let k = centers.k;
        Ok(FarthestRows::from_distances(engine, data, labels, k, measure_distance, compare)?
            .into_relocations(empty_clusters, self.fixed_count))
    }

    /// Moves the center of each cluster that gained or lost rows to the mean of its observed cells,
    /// or to `column_means` where it has none, unless it is fixed. Returns each center's exact
    /// squared shift.
    fn update_centers(&mut self, column_means: &[f64]) -> Result<Vec<Dyadic>> {
        let (engine, sums, precision) = (self.engine, &self.sums, self.data.rows.precision());
        let previous_centers = Centers::from_rows(&self.centers.as_matrix(), 0..self.centers.k)?;
        let line_count = self.centers.lines_per_center();
        let tasks = self.centers.lines_mut().chunks_mut(line_count).zip(&mut self.reduced_inertias);
        engine.map_tasks(tasks.enumerate(), |(cluster, (center, reduced_inertia))| {
            if !sums.values.take_stale_flag(cluster) {
                return Ok(Dyadic::default());
            }
            let columns = sums.read_columns(cluster);
            if cluster >= self.fixed_count && !sums.values.weight(cluster).is_zero() {
                for (index, (column, &default)) in columns.iter().zip(column_means).enumerate() {
                    center.as_flattened_mut()[index] =
                        column.compute_mean(precision).unwrap_or(default);
                }
            }
            *reduced_inertia = compute_reduced_inertia(&columns, center.as_flattened());
            let (center, previous) = (Matrix::from_lines(center), previous_centers.center(cluster));
            Ok(compute_exact_distance(engine, &center, 0, previous).into_dyadic())
        })
    }
}
