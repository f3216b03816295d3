//! The interface of the assignment step. Assigners differ only in which distances they skip.

use crate::data::centers::Centers;
use crate::error::Result;
use crate::exact::sums::Move;
use crate::kernel::quantized::centers::QuantizedCenters;
use crate::kernel::quantized::rows::QuantizedRows;
use crate::runtime::buffer::Buffer;

/// Receives the rows whose label changed. An assigner may call it many times, from any thread.
pub type MoveCallback<'a> = &'a (dyn Fn(&[Move]) -> Result<()> + Sync);

/// By center: its squared movement since the last assignment, as computed in float64. `None` if it
/// did not move, and infinite before the first assignment.
pub type SquaredShifts<'a> = &'a [Option<f64>];

/// Maintains the index of the nearest center for every row.
pub trait Assigner {
    /// Labels every row with the nearest of `centers`, and passes the changes to `on_moves`.
    fn assign_rows(
        &mut self,
        centers: &Centers,
        shifts: SquaredShifts,
        on_moves: MoveCallback,
    ) -> Result<()>;

    /// The label of each row.
    fn collect_labels(&self) -> Result<Buffer<u32>>;
}

/// Updates `quantized_centers`, in the frame of `rows`, for those of `centers` that have moved.
pub fn quantize_moved_centers(
    rows: &QuantizedRows,
    quantized_centers: &mut QuantizedCenters,
    centers: &Centers,
    shifts: SquaredShifts,
) -> Result<()> {
    let has_moved = |center: usize| shifts[center].is_some();
    quantized_centers.update(rows.engine, &rows.quantizer(), &centers.as_matrix(), has_moved)
}
