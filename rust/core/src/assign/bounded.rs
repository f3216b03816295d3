//! Runs a `BlockAssigner` over the blocks of quantized rows, and stores its bounds between steps.

use std::ops::Range;

use crate::assign::assigner::{Assigner, MoveCallback, SquaredShifts};
use crate::assign::resolver::LabelResolver;
use crate::assign::tile_search::TileResolver;
use crate::data::centers::Centers;
use crate::error::Result;
use crate::exact::sums::Move;
use crate::kernel::quantized::dot::Quad;
use crate::kernel::quantized::rows::QuantizedRows;
use crate::runtime::buffer::Buffer;
use crate::runtime::ranges::split_range;

/// The rows, labels and bounds of one block. Row indices are relative to `rows.start`.
pub struct BoundedBlock<'a> {
    pub rows: Range<usize>,
    /// The quantized block. Only the active rows are guaranteed to be valid.
    pub quantized: &'a [Quad],
    /// One label per row; k means unassigned.
    pub labels: &'a mut [u32],
    /// `bounds_per_row` consecutive arrays of `block_size` bounds each.
    pub bounds: &'a mut [f32],
    /// Collects the label changes; `None` if the caller does not need them.
    pub moves: Option<&'a mut Vec<Move>>,
}

impl BoundedBlock<'_> {
    /// Sets the label of `row`, and records a move if it changed.
    #[inline(always)]
    pub fn set_label(&mut self, row: usize, to: u32) {
        let from = std::mem::replace(&mut self.labels[row], to);
        if let Some(moves) = self.moves.as_mut().filter(|_| from != to) {
            moves.push(Move::single(self.rows.start + row, from, to));
        }
    }
}

/// Labels one block at a time: triangle-inequality bounds skip rows, and a filter kernel handles
/// the rest. An infinite shift invalidates the bounds, whatever finite values they hold.
pub trait BlockAssigner: Sync {
    /// The buffers of one task.
    type Workspace;

    /// The number of float32 distance bounds that are stored for each row between steps.
    fn bounds_per_row(&self) -> usize;
    /// Allocates the buffers that one task reuses for all its blocks.
    fn create_workspace(&self) -> Result<Self::Workspace>;
    /// Prepares for a pass over the blocks with new `centers`, which moved by `shifts`.
    fn update_centers(&mut self, centers: &Centers, shifts: SquaredShifts) -> Result<()>;
    /// Loosens the bounds of `block` by the drifts, and returns the active rows: those whose label
    /// the bounds no longer prove. Does not read `block.quantized`.
    fn select_active_rows<'r>(
        &self,
        block: &mut BoundedBlock,
        workspace: &'r mut Self::Workspace,
    ) -> &'r [u32];
    /// Labels the rows that `select_active_rows` returned, and updates their bounds. Returns the
    /// number of (row, center) pairs that the filter evaluated.
    fn label_active_rows(
        &self,
        block: BoundedBlock,
        resolver: &mut TileResolver,
        workspace: &mut Self::Workspace,
    ) -> Result<usize>;
}

/// The `Assigner` that applies the `BlockAssigner` `T` to all blocks in parallel.
pub struct BoundedAssigner<'a, T> {
    quantized: &'a QuantizedRows<'a>,
    block_assigner: T,
    labels: Buffer<u32>,
    /// `None` in `label_once`, which discards each block's bounds.
    bounds: Option<Buffer<f32>>,
}

impl<'a, T: BlockAssigner> BoundedAssigner<'a, T> {
    /// Starts from the initial `labels`, one per row of `quantized`.
    pub fn new(
        quantized: &'a QuantizedRows<'a>,
        block_assigner: T,
        labels: Buffer<u32>,
    ) -> Result<Self> {
        let len =
            labels.len().next_multiple_of(quantized.block_size) * block_assigner.bounds_per_row();
        Ok(Self { quantized, block_assigner, labels, bounds: Some(Buffer::zeroed_aligned(len)?) })
    }

    /// The nearest of `centers` for each row, without storing bounds.
    pub fn label_once(
        quantized: &'a QuantizedRows<'a>,
        block_assigner: T,
        centers: &Centers,
    ) -> Result<Buffer<u32>> {
        let labels = Buffer::zeroed(quantized.rows.n)?;
        let mut assigner = Self { quantized, block_assigner, labels, bounds: None };
        assigner.assign_rows(centers, &vec![Some(f64::INFINITY); centers.k], &|_| Ok(()))?;
        Ok(assigner.labels)
    }
}

impl<T: BlockAssigner> Assigner for BoundedAssigner<'_, T> {
    fn assign_rows(
        &mut self,
        centers: &Centers,
        shifts: SquaredShifts,
        on_moves: MoveCallback,
    ) -> Result<()> {
        self.block_assigner.update_centers(centers, shifts)?;
        let quantized = self.quantized;
        let engine = self.quantized.engine;
        let block_assigner = &self.block_assigner;
        let task_size = quantized.compute_task_size(10 + centers.k * (16 + centers.d) / 512);
        let bounds_per_block = quantized.block_size * block_assigner.bounds_per_row();
        let bounds_per_task = task_size / quantized.block_size * bounds_per_block;
        let mut bound_chunks =
            self.bounds.as_deref_mut().map(|bounds| bounds.chunks_mut(bounds_per_task));
        let tasks = self.labels.chunks_mut(task_size).enumerate();
        let tasks = tasks.map(|task| (task, bound_chunks.as_mut().and_then(Iterator::next)));
        engine.map_tasks(tasks, |((task, labels), mut task_bounds)| {
            let mut resolver = LabelResolver::new(engine, quantized.rows, centers).into();
            let mut workspace = block_assigner.create_workspace()?;
            let mut quantize_buffer = Vec::new();
            let mut moves = Vec::new();
            let mut temporary_bounds =
                vec![0.0; if task_bounds.is_some() { 0 } else { bounds_per_block }];
            let block_ranges = split_range(
                task * task_size..task * task_size + labels.len(),
                quantized.block_size,
            );
            let mut pair_count = 0;
            for (block_index, (rows, labels)) in
                block_ranges.zip(labels.chunks_mut(quantized.block_size)).enumerate()
            {
                engine.check_interrupt()?;
                let (bounds, moves) = match &mut task_bounds {
                    Some(task_bounds) => (
                        &mut task_bounds[block_index * bounds_per_block..][..bounds_per_block],
                        Some(&mut moves),
                    ),
                    None => {
                        labels.fill(centers.k as u32);
                        (&mut temporary_bounds[..], None)
                    }
                };
                let mut block = BoundedBlock { rows, quantized: &[], labels, bounds, moves };
                let active_rows = block_assigner.select_active_rows(&mut block, &mut workspace);
                if !active_rows.is_empty() {
                    block.quantized = quantized.load_selected(
                        block.rows.clone(),
                        active_rows,
                        &mut quantize_buffer,
                    )?;
                    pair_count +=
                        block_assigner.label_active_rows(block, &mut resolver, &mut workspace)?;
                }
            }
            engine.counters.filtered_pairs.add(pair_count);
            on_moves(&moves)
        })?;
        Ok(())
    }

    fn collect_labels(&self) -> Result<Buffer<u32>> {
        Buffer::from_slice(&self.labels)
    }
}
