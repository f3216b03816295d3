//! k-means whose answer is that of exact arithmetic, and whose speed comes from proving most of
//! that arithmetic unnecessary. `docs/architecture.md` lists the layers in dependency order.

mod algorithms;
mod assign;
mod balanced;
mod codebook;
mod data;
mod distributed;
mod error;
mod exact;
mod inference;
mod kdtree;
mod kernel;
#[cfg(test)]
#[path = "../tests/layers.rs"]
mod layers;
mod metrics;
mod numeric;
mod optimal;
mod runtime;
mod seed;
mod tiles;
mod variants;

pub use algorithms::bisecting::{
    BisectionOptions, BisectionTree, SplitInit, fit_bisecting, predict_by_tree,
};
pub use algorithms::fit::fit_kmeans;
pub use algorithms::hartigan::fit::TransferAlgorithm;
pub use algorithms::lloyd::{Clustering, Observer, StopReason, StoppingCriteria};
pub use algorithms::minibatch::MiniBatchUpdater;
pub use algorithms::random_swap::{Perturbation, SwapOptions, run_random_swap};
pub use balanced::assignment::assign_within_limits;
pub use balanced::fit::fit_balanced;
pub use balanced::limits::SizeLimits;
pub use codebook::batch::{BatchAlgorithm, BatchJob, BatchResult, fit_batch};
pub use codebook::neighbor_steps::{NeighborJob, run_neighbor_steps};
pub use data::centers::Centers;
pub use data::dataset::Data;
pub use data::half_floats::widen_half_floats;
pub use data::owned_rows::OwnedRows;
pub use data::rows::{Matrix, Shape, Values, has_duplicate_entries};
pub use data::sparse::{Csr, SparseValues};
pub use data::transpose::transpose_columns;
pub use distributed::driver::Broadcast;
pub use distributed::fit::fit_distributed;
pub use distributed::worker::serve_requests;
pub use error::{Error, Result};
pub use exact::running_sums::{RunningSums, SavedCluster};
pub use inference::nearest::{Neighbors, write_nearest_centers};
pub use inference::predict::{compute_inertia, predict_labels, predict_labels_from_matrix};
pub use inference::transform::write_center_distances;
pub use metrics::metric::Metric;
pub use metrics::pairwise::{
    find_nearest_points, require_distance_matrix, write_pairwise_distances,
};
pub use metrics::silhouette::compute_silhouettes;
pub use metrics::variance::decompose_variance;
pub use numeric::precision::{Float, Precision};
pub use optimal::branch_and_bound::{BranchAndBoundResult, SearchBudget, run_branch_and_bound};
pub use optimal::breaks::solve_1d_partition;
pub use optimal::sdp_cuts::{Cut, Polyhedron, separate_cuts};
pub use optimal::stratify::stratify_rows;
pub use runtime::buffer::Buffer;
pub use runtime::engine::{Counters, Engine, Monitor, Overrides, QuantizationWidth, Strategy};
pub use runtime::heap::allocate_copy;
pub use runtime::memory_budget::{
    require_margin, require_memory, reserve_workspace, reset_memory_estimate,
};
pub use runtime::simd::Isa;
pub use runtime::system_memory::{has_resource_limit, read_available_memory};
pub use seed::init::{Init, select_plusplus_rows};
pub use seed::plusplus::PlusPlusDraws;
pub use variants::flats::least_squares::{Eigenpairs, Eigensolver};
pub use variants::flats::model::FlatsObjective;
pub use variants::fuzzy::FuzzyObjective;
pub use variants::kpod::fit::fit_kpod;
pub use variants::kpod::inference::{
    compute_kpod_inertia, predict_kpod_labels, write_kpod_distances,
};
pub use variants::medians::build_medians_objective;
pub use variants::medoids::{build_medoids, swap_medoids};
pub use variants::minkowski::build_minkowski_objective;
pub use variants::mixture::model::{Covariance, Mixture};
pub use variants::modes::build_modes_objective;
pub use variants::objective::{
    Evaluation, Objective, VariantFit, VariantJob, assign_by_objective, compute_scores,
    evaluate_objective, minimize_objective,
};
pub use variants::som::fit::{MapJob, fit_map};
pub use variants::som::grid::Grid;
pub use variants::spherical::{fit_spherical, has_unit_rows, normalize_rows};
