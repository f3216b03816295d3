//! The algorithms that move one row at a time: MacQueen and Hartigan-Wong.

pub mod best_move;
pub mod choice;
pub mod cost_table;
pub mod drift_monitor;
pub mod fit;
pub mod partition;
pub mod sweep;
pub mod windows;
