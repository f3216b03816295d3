//! The parallel loop of the assigners that label one row at a time.

use crate::assign::assigner::MoveCallback;
use crate::assign::resolver::LabelResolver;
use crate::data::centers::Centers;
use crate::data::rows::Matrix;
use crate::error::Result;
use crate::exact::sums::Move;
use crate::runtime::engine::Engine;

/// One task's block of rows, with their labels and the moves so far.
pub struct RelabelBlock<'a> {
    pub resolver: LabelResolver<'a>,
    pub rows: std::ops::Range<usize>,
    labels: &'a mut [u32],
    moves: Vec<Move>,
}

impl RelabelBlock<'_> {
    /// Sets the label of row `rows.start + index`, and records a move if it changed.
    #[inline(always)]
    pub fn set_label(&mut self, index: usize, label: u32) {
        let from = std::mem::replace(&mut self.labels[index], label);
        if from != label {
            self.moves.push(Move::single(self.rows.start + index, from, label));
        }
    }

    /// Labels row `rows.start + index` with the nearest of `resolver.candidates`.
    #[inline(always)]
    pub fn resolve_label(&mut self, index: usize) -> Result<()> {
        let is_undecided = self.resolver.candidates.len() > 1;
        let nearest = if is_undecided {
            self.resolver.find_nearest_candidate(self.rows.start + index)?
        } else {
            0
        };
        self.set_label(index, self.resolver.candidates[nearest]);
        Ok(())
    }
}

/// Calls `label_block` in parallel on each block of `block_size` rows, and passes the block's label
/// changes to `on_moves`. `states` yields one extra argument per block, such as its cache.
pub fn relabel_blocks<T: Send>(
    engine: &Engine,
    (rows, centers): (Matrix, &Centers),
    (labels, block_size): (&mut [u32], usize),
    states: impl Iterator<Item = T>,
    on_moves: MoveCallback,
    label_block: impl Fn(&mut RelabelBlock, T) -> Result<()> + Sync,
) -> Result<()> {
    let tasks = labels.chunks_mut(block_size).zip(states).enumerate();
    let results = engine.map_tasks(tasks, |(task, (labels, state))| {
        let resolver = LabelResolver::new(engine, rows, centers);
        let first_row = task * block_size;
        let mut block = RelabelBlock {
            resolver,
            rows: first_row..first_row + labels.len(),
            labels,
            moves: Vec::new(),
        };
        label_block(&mut block, state).and_then(|()| on_moves(&block.moves))
    });
    results.map(drop)
}
