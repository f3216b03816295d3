//! The positions of a map's units.

use std::ops::Range;

/// A grid whose units are numbered in row-major order.
#[derive(Clone, Copy)]
pub struct Grid {
    pub height: usize,
    pub width: usize,
}

impl Grid {
    /// Iterates over the up to 8 units around `unit`, in ascending order.
    pub(crate) fn adjacent_units(self, unit: usize) -> impl Iterator<Item = usize> {
        let columns = find_window(unit % self.width, 1, self.width);
        find_window(unit / self.width, 1, self.height)
            .flat_map(move |y| columns.clone().map(move |x| y * self.width + x))
            .filter(move |&other| other != unit)
    }
}

/// The positions within `reach` of `position`, on an axis of `length` units.
pub(crate) fn find_window(position: usize, reach: usize, length: usize) -> Range<usize> {
    position.saturating_sub(reach)..length.min(position + reach + 1)
}
