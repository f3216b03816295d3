//! k-means with limits on the size of each cluster.

pub mod assignment;
mod capacities;
mod certificate;
mod costs;
mod distances;
mod filter;
pub mod fit;
mod flow;
pub mod limits;
mod members;
mod move_graph;
mod moves;
mod packing;
mod relaxation;
mod rounding;
mod scale;
mod scan;
