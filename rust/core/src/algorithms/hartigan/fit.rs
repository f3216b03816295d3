//! One run of MacQueen's or Hartigan and Wong's algorithm: the initial partition, the choice of
//! sweep, the iteration loop and the final labeling.
//!
//! MacQueen, "Some methods for classification and analysis of multivariate observations" (1967).
//! Hartigan and Wong, "A k-means clustering algorithm" (1979), doi:10.2307/2346830.

use std::sync::OnceLock;

use crate::algorithms::empty_clusters::find_relocations;
use crate::algorithms::hartigan::best_move::BestMoveQueue;
use crate::algorithms::hartigan::cost_table::CostTable;
use crate::algorithms::hartigan::partition::{CostRule, Partition};
use crate::algorithms::hartigan::sweep::{BruteForceSweep, Sweep};
use crate::algorithms::hartigan::windows::WindowSweep;
use crate::algorithms::lloyd::{Clustering, Observer, Problem, StopReason};
use crate::assign::strategy::AssignmentIndex;
use crate::data::centers::Centers;
use crate::data::rows::Matrix;
use crate::error::Result;
use crate::exact::sums::Move;
use crate::kernel::quantized::frame::Frame;
use crate::kernel::quantized::rows::QuantizedRows;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::{Engine, QuantizationWidth, Strategy};

/// From this iteration on, each power of two checks that the data is unchanged. By then the extra
/// pass over the rows is negligible.
const MIN_STEPS_FOR_DATA_CHECK: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TransferAlgorithm {
    /// Moves each row, in order, to the nearest mean.
    MacQueen,
    /// The same, except that the first pass labels all rows before it updates any mean.
    MacQueenWarmStart,
    /// Moves each row, in order, to the cluster that decreases the inertia most.
    HartiganWong,
    /// Applies, in each iteration, the one move among all rows that decreases the inertia most.
    HartiganWongBest,
}

/// The quantized rows for a fit whose index is a k-d forest and so has none. They are created on
/// first use and shared by all runs.
pub struct LazyQuantizedRows<'a> {
    engine: &'a Engine,
    rows: Matrix<'a>,
    quantized: OnceLock<QuantizedRows<'a>>,
}

impl<'a> LazyQuantizedRows<'a> {
    /// Creates an empty cache that quantizes `rows` on first use.
    pub fn new(engine: &'a Engine, rows: Matrix<'a>) -> Self {
        Self { engine, rows, quantized: OnceLock::new() }
    }

    /// Returns the quantized rows that `index` holds. If it reorders the rows, quantizes the rows
    /// once and caches them. Returns `None` for `AssignmentIndex::None`.
    fn get_or_quantize<'s>(
        &'s self,
        index: &'s AssignmentIndex<'s>,
    ) -> Result<Option<&'s QuantizedRows<'s>>> {
        let Self { engine, rows, quantized: cache } = self;
        Ok(match index {
            AssignmentIndex::None => None,
            AssignmentIndex::Quantized(quantized) => Some(quantized),
            _ if cache.get().is_some() => cache.get(),
            // Quantizing inside `get_or_init` could deadlock: a thread that waits for its tasks may
            // start another run.
            AssignmentIndex::Forest(_) | AssignmentIndex::Tiles(_) => {
                let width = match index {
                    AssignmentIndex::Tiles(tiles) => tiles.source.width,
                    _ => engine.overrides.quantization_width.unwrap_or(QuantizationWidth::Int16),
                };
                let quantized =
                    QuantizedRows::uncached(engine, *rows, Frame::from_rows(rows), width)?
                        .into_cached()?;
                Some(cache.get_or_init(|| quantized))
            }
        })
    }
}

/// Whether n × k × d is small enough that a single-threaded `CostTable` is expected to be faster
/// than parallel pruning by distance bounds. A strategy override forces the answer.
pub fn is_small_problem(problem: &Problem, k: usize) -> bool {
    let (n, d) = (problem.data.rows.n, problem.data.rows.d);
    match problem.engine.overrides.strategy {
        Some(strategy) => matches!(strategy, Strategy::KdTree | Strategy::Hamerly),
        None => n * k * (d + 4) < 1 << 22,
    }
}

/// Returns the fastest implementation of a row-by-row pass that supports `problem` and the cost
/// rule of `partition`: a table of cost bounds, windows of pruned rows, or brute force.
pub fn build_sweep<'a>(
    problem: &Problem<'a>,
    partition: &Partition,
    lazy_quantized: &'a LazyQuantizedRows,
) -> Result<Box<dyn Sweep + 'a>> {
    if partition.rule == CostRule::Hartigan
        && is_small_problem(problem, partition.means.k)
        && let Some(table) = CostTable::new(partition)?
    {
        return Ok(Box::new(table));
    }
    Ok(match lazy_quantized.get_or_quantize(problem.index)? {
        Some(quantized) => Box::new(WindowSweep::new(quantized, partition)?),
        None => Box::new(BruteForceSweep),
    })
}

/// Builds a partition under the cost `rule` from `labels`, or from the nearest of `centers` if it
/// is `None`, and fills its empty clusters.
pub fn build_initial_partition<'a>(
    problem: &Problem<'a>,
    rule: CostRule,
    centers: Centers,
    labels: Option<Buffer<u32>>,
) -> Result<Partition<'a>> {
    let Problem { engine, data, index, .. } = problem;
    let mut labels = labels.map_or_else(|| index.label_once(engine, data.rows, &centers), Ok)?;
    let mut is_empty = vec![true; centers.k];
    data.positive_weight_rows().for_each(|row| is_empty[labels[row] as usize] = false);
    let empty_clusters: Vec<u32> =
        (0..centers.k as u32).filter(|&cluster| is_empty[cluster as usize]).collect();
    if !empty_clusters.is_empty() {
        for relocation in find_relocations(engine, data, &labels, &centers, &empty_clusters)? {
            labels[relocation.row as usize] = relocation.to;
        }
    }
    Partition::new(problem, rule, centers, Some(labels))
}

/// Runs MacQueen's or Hartigan-Wong's `algorithm` from `centers` until no row moves or `max_iter`
/// is reached, and returns the clustering. `labels`, if given, is the initial partition;
/// `TransferAlgorithm::MacQueen` ignores it.
pub fn run_transfer_algorithm(
    problem: &Problem,
    lazy_quantized: &LazyQuantizedRows,
    algorithm: TransferAlgorithm,
    centers: Centers,
    labels: Option<Buffer<u32>>,
    max_iter: Option<usize>,
    observer: Option<Observer>,
) -> Result<Clustering> {
    let mut partition = match algorithm {
        TransferAlgorithm::MacQueen => Partition::new(problem, CostRule::Nearest, centers, None)?,
        TransferAlgorithm::MacQueenWarmStart => {
            build_initial_partition(problem, CostRule::Nearest, centers, labels)?
        }
        _ => build_initial_partition(problem, CostRule::Hartigan, centers, labels)?,
    };
    let mut n_iter = 0;
    let mut finish_iteration =
        |partition: &mut Partition, has_converged: bool| -> Result<Option<StopReason>> {
            n_iter += 1;
            if n_iter >= MIN_STEPS_FOR_DATA_CHECK && n_iter.is_power_of_two() {
                partition.require_unchanged_data()?;
            }
            let is_at_max_iter = max_iter.is_some_and(|limit| n_iter >= limit);
            let stop_reason = has_converged
                .then_some(StopReason::FixedPoint)
                .or(is_at_max_iter.then_some(StopReason::MaxIter));
            if let Some(observer) = observer {
                let (centers, sums) = partition.round_means()?;
                observer(
                    n_iter,
                    sums.compute_inertia(&problem.sum_of_squares, &centers)?.to_f64(),
                    stop_reason,
                )?;
            }
            Ok(stop_reason)
        };
    let mut stop_reason = None;
    if algorithm == TransferAlgorithm::MacQueenWarmStart {
        stop_reason = finish_iteration(&mut partition, false)?;
    }
    if algorithm == TransferAlgorithm::HartiganWongBest {
        let mut queue =
            BestMoveQueue::new(lazy_quantized.get_or_quantize(problem.index)?, &partition)?;
        let mut next_move = queue.find_best_move(&mut partition)?;
        while let (Some(best_move), None) = (next_move, stop_reason) {
            queue.apply_move(&mut partition, best_move)?;
            next_move = queue.find_best_move(&mut partition)?;
            stop_reason = finish_iteration(&mut partition, next_move.is_none())?;
        }
    } else {
        let mut sweep = build_sweep(problem, &partition, lazy_quantized)?;
        while stop_reason.is_none() {
            let clock_before = partition.clock;
            sweep.run_pass(&mut partition)?;
            // The clock starts at 1, so this is the end of the first pass.
            if algorithm == TransferAlgorithm::MacQueen && clock_before == 1 {
                partition.fill_empty_clusters()?;
            }
            let has_converged = partition.clock == clock_before;
            stop_reason = finish_iteration(&mut partition, has_converged)?;
        }
    }
    finish_partition(problem, partition, n_iter, stop_reason.unwrap_or(StopReason::FixedPoint))
}

/// Converts `partition` into a `Clustering`: rounds the means to the data's precision, and labels
/// each row with the nearest rounded center.
pub fn finish_partition(
    problem: &Problem,
    mut partition: Partition,
    n_iter: usize,
    stop_reason: StopReason,
) -> Result<Clustering> {
    let (centers, _) = partition.round_means()?;
    let labels = problem.index.label_once(problem.engine, problem.data.rows, &centers)?;
    let old_labels = std::mem::take(&mut partition.labels);
    let sums = partition.into_sums();
    problem.engine.map_ranges(labels.len(), 2, |rows| {
        let changed_rows = rows.filter(|&row| old_labels[row] != labels[row]);
        let moves: Vec<_> =
            changed_rows.map(|row| Move::single(row, old_labels[row], labels[row])).collect();
        sums.apply_moves_in_parallel(&problem.data, &moves)
    })?;
    Clustering::new(centers, labels, sums, &problem.sum_of_squares, n_iter, stop_reason)
}
