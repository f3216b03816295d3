//! Splits index ranges and slices into consecutive parts.

use std::ops::Range;

/// Splits `range` into consecutive ranges of length `part_len`; the last may be shorter.
pub(crate) fn split_range(
    range: Range<usize>,
    part_len: usize,
) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(part_len).map(move |start| start..range.end.min(start + part_len))
}

/// Splits `values` into consecutive slices with the given `lengths`.
pub fn split_by_lengths<T>(
    mut values: &mut [T],
    lengths: impl Iterator<Item = usize>,
) -> impl Iterator<Item = &mut [T]> {
    lengths.map(move |len| {
        values.split_off_mut(..len).expect("`lengths` sum to at most `values.len()`")
    })
}
