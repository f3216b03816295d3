//! Labels each row with its nearest center. All strategies give the same labels.

pub mod assigner;
pub mod bounded;
pub mod brute_force;
pub mod elkan;
pub mod float_labels;
pub mod hamerly;
pub mod kdtree;
pub mod relabel;
pub mod resolver;
pub mod sparse;
pub mod strategy;
pub mod tie_cache;
pub mod tile_search;
pub mod yinyang;
