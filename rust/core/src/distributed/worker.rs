//! Handles the driver's requests for the blocks that one worker holds.

use serde::Serialize;

use crate::algorithms::empty_clusters::FarthestRows;
use crate::assign::assigner::Assigner;
use crate::assign::strategy::AssignmentIndex;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::rows::Shape;
use crate::distributed::messages::{
    BlockSummary, FarthestRow, PointsMessage, PotentialRequest, Request, RowMessage,
    decode_message, encode_message,
};
use crate::error::Result;
use crate::exact::distance::compute_exact_distance;
use crate::exact::sum_of_squares::compute_sum_of_squares;
use crate::exact::sums::ClusterSums;
use crate::runtime::engine::Engine;
use crate::seed::block::LocalSeedRows;
use crate::seed::seed_rows::{BlockTarget, CandidatePool, Potential, SeedRows, Trials};

/// Runs a worker of a distributed fit: answers the driver's requests until the fit ends.
/// `block_data` has the block index, the first row index and the rows of each block of this worker.
/// `shape` is that of the whole data set.
///
/// `exchange` sends the previous reply (`None` in the first call) and waits for the next request.
/// It returns `None` when the fit has ended.
pub fn serve_requests(
    engine: &Engine,
    shape: Shape,
    k: usize,
    block_data: &[(usize, usize, Data)],
    mut exchange: impl FnMut(Option<Vec<u8>>) -> Result<Option<Vec<u8>>>,
) -> Result<()> {
    let indexes = block_data.iter().map(|(_, _, data)| AssignmentIndex::new(engine, data, k));
    let indexes = indexes.collect::<Result<Vec<_>>>()?;
    let blocks = block_data.iter().zip(&indexes);
    let blocks: Vec<_> = blocks
        .map(|(&(_, first_row, data), index)| LocalSeedRows { engine, data, index, first_row })
        .collect();
    let mut worker = Worker {
        block_indices: BlockIndices(
            block_data.iter().map(|&(block_index, _, _)| block_index).collect(),
        ),
        blocks: &blocks,
        changes: ClusterSums::new(engine, shape, k),
        centers: Centers::zeroed(k, shape.d)?,
        trials: Centers::zeroed(0, shape.d)?,
        state: WorkerState::default(),
    };
    let mut reply = None;
    while let Some(request) = exchange(reply)? {
        reply = Some(worker.handle_request(decode_message(&request)?)?);
    }
    Ok(())
}

struct Worker<'a> {
    block_indices: BlockIndices,
    blocks: &'a [LocalSeedRows<'a>],
    /// The changes of the cluster sums that have not been sent to the driver yet.
    changes: ClusterSums<'a>,
    centers: Centers,
    /// The trials of the last `ScreenTrials` request.
    trials: Centers,
    state: WorkerState<'a>,
}

/// The state of each block. At most one of the three lists is in use at a time.
#[derive(Default)]
struct WorkerState<'a> {
    potentials: Vec<Box<dyn Potential + 'a>>,
    pools: Vec<Box<dyn CandidatePool + 'a>>,
    assigners: Vec<Box<dyn Assigner + 'a>>,
}

/// The index of each of this worker's blocks among all blocks.
struct BlockIndices(Vec<usize>);

impl BlockIndices {
    /// Returns a worker's serialized reply: one (block index, `compute_reply(item)`) pair for each
    /// of its blocks of rows. `items` has one item per block.
    fn encode_replies<T, R: Serialize>(
        &self,
        items: impl IntoIterator<Item = T>,
        mut compute_reply: impl FnMut(T) -> Result<R>,
    ) -> Result<Vec<u8>> {
        let replies = self
            .0
            .iter()
            .zip(items)
            .map(|(&block_index, item)| Ok((block_index, compute_reply(item)?)));
        encode_message(&replies.collect::<Result<Vec<_>>>()?)
    }

    /// Returns a worker's serialized reply to queries addressed to blocks of rows: for each of its
    /// blocks, `compute_reply` of that block's entry in `items` and of its `targets`, or an empty
    /// list if it has none.
    fn encode_targeted_replies<T, A: Clone, R: Serialize>(
        &self,
        items: impl IntoIterator<Item = T>,
        targets: &[BlockTarget<A>],
        mut compute_reply: impl FnMut(T, &[BlockTarget<A>]) -> Result<Vec<R>>,
    ) -> Result<Vec<u8>> {
        self.encode_replies(self.0.iter().zip(items), |(&block_index, item)| {
            let block_targets: Vec<_> =
                targets.iter().filter(|(block, _)| *block == block_index).cloned().collect();
            if block_targets.is_empty() {
                Ok(Vec::new())
            } else {
                compute_reply(item, &block_targets)
            }
        })
    }
}

impl Worker<'_> {
    /// Executes one driver `request` (a step of seeding, assignment or relocation) on this worker's
    /// rows, and returns the serialized reply.
    fn handle_request(&mut self, request: Request) -> Result<Vec<u8>> {
        let Self { block_indices, blocks, changes, centers, state, .. } = self;
        let blocks = *blocks;
        let k = centers.k;
        let d = centers.d;
        match request {
            Request::SummarizeBlocks => block_indices.encode_replies(blocks, |block| {
                let sum_of_squares = compute_sum_of_squares(block.engine, &block.data)?;
                Ok(BlockSummary {
                    first_row: block.first_row,
                    weight_and_count: block.sum_block_weights()?.remove(0),
                    sum_of_squares,
                })
            }),
            Request::GatherRows(targets) => {
                block_indices.encode_targeted_replies(blocks, &targets, |block, targets| {
                    Ok(targets.iter().map(|&(_, row)| copy_row(block, row)).collect())
                })
            }
            Request::FindRowByWeight(targets) => {
                block_indices.encode_targeted_replies(blocks, &targets, |block, targets| {
                    targets.iter().map(|target| block.find_row_by_weight(target.clone())).collect()
                })
            }
            Request::FindRowsByRank(targets) => block_indices.encode_targeted_replies(
                blocks,
                &targets,
                LocalSeedRows::find_rows_by_rank,
            ),
            Request::ComputeBoundingBox => {
                block_indices.encode_replies(blocks, LocalSeedRows::compute_bounding_box)
            }
            Request::DrawRandomPartition(key) => {
                blocks.iter().try_for_each(|block| block.draw_random_partition(k, key, changes))?;
                block_indices.encode_replies([changes.take_changes()], Ok)
            }

            Request::CreatePotential(seed) => {
                *state = WorkerState::default();
                let seed = seed.to_centers(d)?;
                state.potentials = blocks
                    .iter()
                    .map(|block| block.create_potential(k, &seed))
                    .collect::<Result<_>>()?;
                self.handle_potential_request(PotentialRequest::BoundTotals)
            }
            Request::Potential { accepted_slot, request } => {
                if let Some(slot) = accepted_slot {
                    state
                        .potentials
                        .iter_mut()
                        .try_for_each(|potential| potential.accept_trial(slot))?;
                }
                self.handle_potential_request(request)
            }

            Request::CreateCandidatePool => {
                *state = WorkerState::default();
                state.pools = blocks
                    .iter()
                    .map(LocalSeedRows::create_candidate_pool)
                    .collect::<Result<_>>()?;
                block_indices.encode_replies(blocks, |_| Ok(()))
            }
            Request::AddCandidates(candidates) => {
                let candidates = candidates.to_centers(d)?;
                block_indices
                    .encode_replies(&mut state.pools, |pool| pool.add_candidates(&candidates))
            }
            Request::ComputeExactPotential => block_indices
                .encode_replies(&mut state.pools, |pool| pool.compute_exact_potential()),
            Request::DrawCandidates(round) => {
                block_indices.encode_replies(&mut state.pools, |pool| pool.draw_candidates(&round))
            }
            Request::SumCandidateWeights => {
                block_indices.encode_replies(&mut state.pools, |pool| pool.sum_candidate_weights())
            }

            Request::AssignRows { reset, squared_shifts, centers: PointsMessage(values) } => {
                let mut shifts = vec![None; k];
                for ((center, shift), values) in squared_shifts.into_iter().zip(values.chunks(d)) {
                    centers.get_mut(center).as_flattened_mut()[..d].copy_from_slice(values);
                    shifts[center] = Some(shift);
                }
                if reset {
                    *state = WorkerState::default();
                    for LocalSeedRows { engine, data, index, .. } in blocks {
                        state
                            .assigners
                            .push(index.build_assigner(engine, data.rows, centers, None)?);
                    }
                }
                for (block, assigner) in blocks.iter().zip(&mut state.assigners) {
                    assigner.assign_rows(centers, &shifts, &|moves| {
                        changes.apply_moves(&block.data, moves)
                    })?;
                }
                block_indices.encode_replies([changes.take_changes()], Ok)
            }
            Request::FindFarthestRows => block_indices.encode_replies(
                blocks.iter().zip(&state.assigners),
                |(block, assigner)| {
                    let LocalSeedRows { engine, data, first_row, .. } = block;
                    let FarthestRows { rows, cluster_sizes } = FarthestRows::from_centers(
                        engine,
                        data,
                        &assigner.collect_labels()?,
                        centers,
                    )?;
                    let to_message = |(row, label): (usize, u32)| {
                        let distance = compute_exact_distance(
                            engine,
                            &data.rows,
                            row,
                            centers.center(label as usize),
                        );
                        FarthestRow {
                            distance: distance.into_dyadic(),
                            row: first_row + row,
                            label,
                        }
                    };
                    Ok((
                        rows.into_iter().map(to_message).collect::<Vec<FarthestRow>>(),
                        cluster_sizes,
                    ))
                },
            ),
        }
    }

    /// Executes one k-means++ or maximin query on each of this worker's blocks of rows, and returns
    /// the serialized reply.
    fn handle_potential_request(&mut self, request: PotentialRequest) -> Result<Vec<u8>> {
        let Self { block_indices, blocks, trials, state: WorkerState { potentials, .. }, .. } =
            self;
        match request {
            PotentialRequest::BoundTotals => block_indices
                .encode_replies(potentials, |potential| Ok(potential.bound_totals(true)?[0])),
            PotentialRequest::LocateTrials(targets) => block_indices.encode_targeted_replies(
                blocks.iter().zip(potentials),
                &targets,
                |(block, potential), targets| {
                    let rows = potential.locate_trials(targets)?.map(|Trials { rows, .. }| rows);
                    Ok((0..targets.len())
                        .map(|index| Some(copy_row(block, rows.as_ref()?[index])))
                        .collect())
                },
            ),
            PotentialRequest::ComputeExactTotals => block_indices
                .encode_replies(potentials, |potential| {
                    Ok(potential.compute_exact_totals()?.remove(0))
                }),
            PotentialRequest::LocateRowsExactly(targets) => {
                block_indices.encode_targeted_replies(potentials, &targets, |potential, targets| {
                    potential.locate_rows_exactly(targets)
                })
            }
            PotentialRequest::FindFarthestRow => {
                block_indices.encode_replies(potentials, |potential| potential.find_farthest_row())
            }
            PotentialRequest::ScreenTrials(points) => {
                *trials = points.to_centers(trials.d)?;
                block_indices
                    .encode_replies(potentials, |potential| potential.screen_trials(trials))
            }
            PotentialRequest::EvaluateTrial { trial, slot } => {
                block_indices.encode_replies(potentials, |potential| {
                    Ok((
                        potential.evaluate_trial(trials, trial, slot)?,
                        potential.bound_totals(false)?[0],
                    ))
                })
            }
            PotentialRequest::ComputeExactGain(slot) => block_indices
                .encode_replies(potentials, |potential| potential.compute_exact_gain(slot)),
        }
    }
}

/// Copies the values and weight of one row of `block` into a message for the driver. `row` is its
/// index in the whole data set.
fn copy_row(block: &LocalSeedRows, row: usize) -> RowMessage {
    let local_row = row - block.first_row;
    RowMessage {
        index: row,
        values: block.data.rows.row(local_row).collect(),
        weight: block.data.weight(local_row),
    }
}
