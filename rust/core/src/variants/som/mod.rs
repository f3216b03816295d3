//! The self-organizing map: Kohonen, "Essentials of the self-organizing map" (2013),
//! doi:10.1016/j.neunet.2012.09.018. A *unit* is a cluster with a position on a grid.

pub mod blur;
pub mod fit;
pub mod grid;
pub mod transfers;
