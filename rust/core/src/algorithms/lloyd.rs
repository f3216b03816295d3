//! Lloyd's algorithm, for local and distributed rows: assign rows, fill empty clusters, update
//! centers.

use crate::algorithms::empty_clusters::{FarthestRows, find_empty_free_clusters};
use crate::assign::assigner::{Assigner, SquaredShifts};
use crate::assign::strategy::AssignmentIndex;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::rows::{Matrix, Shape};
use crate::error::{Result, require};
use crate::exact::distance::compute_exact_distance;
use crate::exact::sums::{ClusterSums, Move};
use crate::kernel::distance::{DistanceError, F64_ROUNDOFF, compute_dense_distance};
use crate::numeric::dyadic::Dyadic;
use crate::numeric::precision::Precision;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::runtime::simd::{Line, with_simd};
use crate::seed::init::InitialState;

/// How often a run without `max_iter` checks that it still approaches a fixed point.
const ITERATIONS_PER_PROGRESS_CHECK: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct StoppingCriteria {
    /// `None` means no limit.
    pub(crate) max_iter: Option<usize>,
    /// A run stops when Σ‖center shift‖² ≤ `tol` × inertia / (total weight × d).
    pub(crate) tol: f64,
}

impl StoppingCriteria {
    /// Creates the criteria, or fails if `tol` is negative or not finite.
    pub fn new(max_iter: Option<usize>, tol: f64) -> Result<Self> {
        require!(
            (0.0..=f64::MAX).contains(&tol),
            "tol must be finite and not negative, but is {tol}"
        );
        Ok(Self { max_iter, tol })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopReason {
    FixedPoint,
    Tolerance,
    MaxIter,
}

/// A callback that receives each iteration's number (from 1), its inertia and, for the last
/// iteration, the reason for stopping.
pub type Observer<'a> = &'a (dyn Fn(usize, f64, Option<StopReason>) -> Result<()> + Sync);

/// The data and precomputation that all runs of one fit share.
pub struct Problem<'a> {
    pub engine: &'a Engine,
    pub data: Data<'a>,
    pub index: &'a AssignmentIndex<'a>,
    /// Σ w‖x‖².
    pub sum_of_squares: Dyadic,
}

/// The result of one run.
pub struct Clustering {
    pub centers: Centers,
    pub labels: Buffer<u32>,
    pub n_iter: usize,
    pub stop_reason: StopReason,
    /// The number of clusters with zero weight under `labels`, other than those of fixed centers.
    pub empty_cluster_count: usize,
    pub(crate) inertia: Dyadic,
    /// By cluster: Σ w‖x − center‖² − Σ w‖x‖².
    pub(crate) reduced_inertias: Vec<Dyadic>,
}

impl Clustering {
    /// Builds the result of a finished run, with its exact inertia. `sums` must hold the rows as
    /// `labels` assigns them, and `sum_of_squares` is Σ w‖x‖².
    pub(crate) fn new(
        centers: Centers,
        labels: Buffer<u32>,
        mut sums: ClusterSums,
        sum_of_squares: &Dyadic,
        n_iter: usize,
        stop_reason: StopReason,
    ) -> Result<Self> {
        let reduced_inertias = sums.compute_reduced_inertias(&centers)?;
        let inertia = reduced_inertias.iter().cloned().sum::<Dyadic>() + sum_of_squares.clone();
        let empty_cluster_count = sums.find_empty_clusters().len();
        Ok(Self {
            centers,
            labels,
            n_iter,
            stop_reason,
            empty_cluster_count,
            inertia,
            reduced_inertias,
        })
    }

    /// The exact inertia, rounded to float64.
    pub fn inertia(&self) -> f64 {
        self.inertia.to_f64()
    }
}

/// Converts a cluster's mean into its center in place, or returns false to keep the previous
/// center.
///
/// The result must minimize the cost among the centers that the rule allows, so that the inertia
/// never increases. The inertia must not exceed 4 Σ w‖x‖², which holds for means and for centers
/// with the same norm as the rows.
pub type CenterRule<'a> = &'a (dyn Fn(&mut [Line]) -> bool + Sync);

/// The rule of plain k-means: each center is its cluster's mean.
pub const MEAN_RULE: CenterRule = &|_| true;

/// Runs Lloyd's algorithm on in-process rows from the centers in `start`, and returns the
/// clustering. `rule` converts each mean to a center.
pub fn run_lloyd(
    problem: &Problem,
    start: InitialState,
    stopping: StoppingCriteria,
    observer: Option<Observer>,
    rule: CenterRule,
) -> Result<Clustering> {
    let Problem { engine, data, index, .. } = *problem;
    let mut state = LloydState::new(
        engine,
        data.rows.shape(),
        &problem.sum_of_squares,
        start.centers,
        start.fixed_count,
    )?;
    if let Some(labels) = &start.labels {
        state.sums.add_all_rows(&data, labels)?;
        state.is_labeled = true;
    }
    let assigner = index.build_assigner(engine, data.rows, &state.centers, start.labels)?;
    state.run_iterations(&mut LocalLloydRows { engine, data, assigner }, stopping, observer, rule)
}

/// The operations on rows that Lloyd's algorithm needs, whether the rows are local or distributed.
pub trait LloydRows {
    /// Labels each row with the nearest of `centers`, and updates `sums` for the rows whose label
    /// changed. `shifts` is each center's squared movement since the previous call.
    fn assign_rows(
        &mut self,
        centers: &Centers,
        shifts: SquaredShifts,
        sums: &ClusterSums,
    ) -> Result<()>;

    /// Returns the moves of the rows farthest from their centers into `empty_clusters`, without
    /// applying them. Their row indices refer to `relocated_data`. The first `fixed_count` clusters
    /// may lose their last row.
    fn relocate_rows(
        &mut self,
        centers: &Centers,
        empty_clusters: &[u32],
        fixed_count: usize,
        sums: &ClusterSums,
    ) -> Result<Vec<Move>>;

    /// The rows and weights that the row indices of the last `relocate_rows` moves refer to.
    fn relocated_data(&self) -> Data<'_>;

    /// Returns each row's label, or an empty buffer if the labels stay on the workers.
    fn collect_labels(&self) -> Result<Buffer<u32>>;
}

struct LocalLloydRows<'a> {
    engine: &'a Engine,
    data: Data<'a>,
    assigner: Box<dyn Assigner + 'a>,
}

impl LloydRows for LocalLloydRows<'_> {
    /// Labels each row with its nearest center, and moves the rows that changed cluster in `sums`.
    fn assign_rows(
        &mut self,
        centers: &Centers,
        shifts: SquaredShifts,
        sums: &ClusterSums,
    ) -> Result<()> {
        self.assigner.assign_rows(centers, shifts, &|moves| sums.apply_moves(&self.data, moves))
    }

    /// Returns the moves of the rows farthest from their centers into `empty_clusters`.
    fn relocate_rows(
        &mut self,
        centers: &Centers,
        empty_clusters: &[u32],
        fixed_count: usize,
        _: &ClusterSums,
    ) -> Result<Vec<Move>> {
        let labels = self.collect_labels()?;
        Ok(FarthestRows::from_centers(self.engine, &self.data, &labels, centers)?
            .into_relocations(empty_clusters, fixed_count))
    }

    /// All rows and weights, because local relocations use the original row indices.
    fn relocated_data(&self) -> Data<'_> {
        self.data
    }

    /// Returns each row's label from the last assignment.
    fn collect_labels(&self) -> Result<Buffer<u32>> {
        self.assigner.collect_labels()
    }
}

/// The centers and cluster sums of a run of Lloyd's algorithm, between iterations.
pub struct LloydState<'a> {
    engine: &'a Engine,
    /// Σ w‖x‖².
    sum_of_squares: &'a Dyadic,
    sums: ClusterSums<'a>,
    /// Whether `sums` already holds each row in the cluster of its nearest center.
    is_labeled: bool,
    centers: Centers,
    /// The number of leading `centers` that never move, and whose clusters may stay empty.
    fixed_count: usize,
    /// The previous position of each center that moved in the last iteration.
    previous_centers: Centers,
    /// By center: its squared movement in the last iteration, or `None` if it did not move.
    squared_shifts: Vec<Option<f64>>,
    /// An upper bound on the total squared shift that meets `tol`. It stays valid in later
    /// iterations, because the inertia never increases.
    shift_threshold: f64,
    /// The d in the `tol` test: the input's number of columns, including dropped empty ones.
    column_count: usize,
    /// The inertia and the weighted sum of the labels at the last `require_progress`.
    last_progress: Option<(Dyadic, Dyadic)>,
}

impl<'a> LloydState<'a> {
    /// Creates the state before the first iteration: the initial `centers`, of which the first
    /// `fixed_count` never move, and empty cluster sums.
    pub fn new(
        engine: &'a Engine,
        shape: Shape,
        sum_of_squares: &'a Dyadic,
        centers: Centers,
        fixed_count: usize,
    ) -> Result<Self> {
        Ok(Self {
            engine,
            sum_of_squares,
            sums: ClusterSums::new(engine, shape, centers.k),
            is_labeled: false,
            previous_centers: Centers::zeroed(centers.k, centers.d)?,
            squared_shifts: vec![None; centers.k],
            centers,
            fixed_count,
            shift_threshold: f64::INFINITY,
            column_count: shape.input_d,
            last_progress: None,
        })
    }

    /// Runs Lloyd iterations until no center moves or `stopping` is met, and returns the centers
    /// with the labels of `rows` under them.
    pub fn run_iterations(
        mut self,
        rows: &mut dyn LloydRows,
        stopping: StoppingCriteria,
        observer: Option<Observer>,
        rule: CenterRule,
    ) -> Result<Clustering> {
        let unknown_shifts = vec![Some(f64::INFINITY); self.centers.k];
        let mut n_iter = 0;
        let mut has_bounds = false;
        let mut stop_reason = (stopping.max_iter == Some(0)).then_some(StopReason::MaxIter);
        let stop_reason = loop {
            if !self.is_labeled {
                let shifts = if std::mem::replace(&mut has_bounds, true) {
                    &self.squared_shifts
                } else {
                    &unknown_shifts
                };
                rows.assign_rows(&self.centers, shifts, &self.sums)?;
            }
            if let Some(stop_reason) = stop_reason {
                break stop_reason;
            }
            n_iter += 1;
            if stopping.max_iter.is_none() && n_iter % ITERATIONS_PER_PROGRESS_CHECK == 0 {
                self.sums.require_progress(self.compute_inertia()?, &mut self.last_progress)?;
            }

            // Relocations apply to `sums` for one center update only and are then reversed, so the
            // assigner's labels and bounds stay valid.
            let empty_clusters = find_empty_free_clusters(&mut self.sums, self.fixed_count);
            let mut relocations = Vec::new();
            if !empty_clusters.is_empty() {
                relocations = rows.relocate_rows(
                    &self.centers,
                    &empty_clusters,
                    self.fixed_count,
                    &self.sums,
                )?;
            }
            self.sums.apply_moves(&rows.relocated_data(), &relocations)?;
            self.update_centers(rule)?;
            stop_reason = if self.squared_shifts.iter().all(Option::is_none) {
                Some(StopReason::FixedPoint)
            } else if relocations.len() == empty_clusters.len()
                && self.is_within_tolerance(stopping.tol)?
            {
                Some(StopReason::Tolerance)
            } else {
                stopping
                    .max_iter
                    .is_some_and(|max_iter| n_iter >= max_iter)
                    .then_some(StopReason::MaxIter)
            };
            if let Some(observer) = observer {
                observer(n_iter, self.compute_inertia()?.to_f64(), stop_reason)?;
            }
            relocations.iter_mut().for_each(Move::reverse);
            self.sums.apply_moves(&rows.relocated_data(), &relocations)?;
            self.is_labeled = stop_reason == Some(StopReason::FixedPoint);
        };
        let empty_cluster_count = find_empty_free_clusters(&mut self.sums, self.fixed_count).len();
        let clustering = Clustering::new(
            self.centers,
            rows.collect_labels()?,
            self.sums,
            self.sum_of_squares,
            n_iter,
            stop_reason,
        )?;
        Ok(Clustering { empty_cluster_count, ..clustering })
    }

    /// Returns the exact inertia of the current assignment against the current centers.
    fn compute_inertia(&self) -> Result<Dyadic> {
        self.sums.compute_inertia(self.sum_of_squares, &self.centers)
    }

    /// Moves the center of each cluster whose sum changed to its mean, as converted by `rule`, and
    /// records its previous position and squared shift. A center stays if it is fixed, or if
    /// `rule` returns false.
    fn update_centers(&mut self, rule: CenterRule) -> Result<()> {
        let engine = self.engine;
        let line_count = self.centers.lines_per_center();
        let task_size = engine.compute_task_size(self.centers.k, 300 + 40 * line_count);
        let centers = self.centers.lines_mut().chunks_mut(task_size * line_count);
        let previous = self.previous_centers.lines_mut().chunks_mut(task_size * line_count);
        let tasks =
            centers.zip(previous).zip(self.squared_shifts.chunks_mut(task_size)).enumerate();
        engine.map_tasks(tasks, |(task, ((centers, previous), shifts))| {
            let pairs = centers.chunks_mut(line_count).zip(previous.chunks_mut(line_count));
            for (cluster, ((center, previous), shift)) in
                (task * task_size..).zip(pairs.zip(shifts))
            {
                *shift = None;
                // `previous` is the scratch space for the new center until the swap.
                if cluster >= self.fixed_count
                    && self.sums.write_mean_if_stale(cluster, previous)
                    && rule(previous)
                {
                    center.swap_with_slice(previous);
                    let previous_row = Matrix::from_lines(previous);
                    *shift = (center != previous).then(|| {
                        with_simd!(engine.isa, |simd| compute_dense_distance(
                            simd,
                            &previous_row,
                            0,
                            center
                        ))
                    });
                }
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Whether Σ‖shift‖² ≤ `tol` × inertia / (total weight × d), exactly. Float64 bounds decide
    /// where they can, so the inertia and the exact shifts are rarely computed.
    fn is_within_tolerance(&mut self, tol: f64) -> Result<bool> {
        let engine = self.engine;
        let Centers { k, d, .. } = &self.centers;
        let distance_error = DistanceError::new(*d);
        let summation_error = 2.0 * *k as f64 * F64_ROUNDOFF;
        let shifts = self.squared_shifts.iter().flatten();
        let shift_lower =
            shifts.clone().map(|&shift| distance_error.lower_bound(shift)).sum::<f64>();
        let shift_lower = shift_lower.min(f64::MAX) * (1.0 - summation_error);
        if tol == 0.0 || shift_lower > self.shift_threshold {
            return Ok(false);
        }
        let denominator = (0..*k).map(|cluster| self.sums.weight(cluster)).sum::<Dyadic>()
            * self.column_count as f64;
        // Unless a fixed center is far from its rows, the inertia is at most 4 Σ w‖x‖². For rows near
        // the origin, such as sparse rows, this avoids computing it until the last iterations.
        if self.fixed_count == 0 {
            let loose_threshold = (self.sum_of_squares.clone() * 4.0 * tol)
                .divide_rounded(&denominator, Precision::Double);
            self.shift_threshold = self.shift_threshold.min(loose_threshold.next_up());
        }
        if shift_lower > self.shift_threshold {
            return Ok(false);
        }
        let numerator = self.compute_inertia()? * tol;
        let threshold = numerator.divide_rounded(&denominator, Precision::Double);
        self.shift_threshold = threshold.next_up();
        let shift_upper = shifts.map(|&shift| distance_error.upper_bound(shift)).sum::<f64>()
            * (1.0 + summation_error);
        if shift_lower > self.shift_threshold || shift_upper < threshold.next_down() {
            return Ok(shift_lower <= self.shift_threshold);
        }
        let moved_clusters = (0..*k).filter(|&cluster| self.squared_shifts[cluster].is_some());
        let previous = self.previous_centers.as_matrix();
        let compute_exact_shift = |cluster| {
            compute_exact_distance(engine, &previous, cluster, self.centers.center(cluster))
                .into_dyadic()
        };
        Ok(moved_clusters.map(compute_exact_shift).sum::<Dyadic>() * &denominator <= numerator)
    }
}
