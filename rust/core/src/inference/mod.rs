//! Labels, costs and distances of new rows against fitted centers.

pub mod few_rows;
pub mod nearest;
pub mod predict;
pub mod ranking;
pub mod shortlist;
pub mod transform;
