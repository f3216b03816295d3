//! The extension `pykmeans._native`. It converts arguments, releases the GIL and maps errors.
//! Each function takes an `Engine` and then the rows, and wraps the core function of the same name.

mod algorithms;
mod arguments;
mod arrays;
mod balanced;
mod codebook;
mod data;
mod distributed;
mod engine;
mod errors;
mod float_mode;
mod inference;
mod kpod;
mod lapack;
mod metrics;
mod minibatch;
mod monitor;
mod optimal;
mod panics;
mod results;
mod system;
mod thread_pool;
mod variants;

// PyO3 stores a class inline in its Python object, which is aligned to only 16 bytes.
const _: () = assert!(
    align_of::<engine::Engine>() <= 16
        && align_of::<minibatch::RunningSums>() <= 16
        && align_of::<minibatch::MiniBatchUpdater>() <= 16
        && align_of::<optimal::Polyhedron>() <= 16
);

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        algorithms::{fit_bisecting, fit_kmeans, run_random_swap, select_plusplus_rows},
        balanced::{assign_within_limits, fit_balanced},
        codebook::{fit_batch, run_neighbor_steps},
        data::{has_duplicate_entries, transpose_columns, widen_half_floats},
        distributed::{fit_distributed, serve_requests},
        engine::Engine,
        errors::NotFiniteError,
        float_mode::call_in_default_float_mode,
        inference::{
            compute_inertia, predict_by_tree, predict_labels, write_center_distances,
            write_nearest_centers,
        },
        kpod::{compute_kpod_inertia, fit_kpod, predict_kpod_labels, write_kpod_distances},
        metrics::{
            compute_silhouettes, decompose_variance, find_nearest_points, require_distance_matrix,
            write_pairwise_distances,
        },
        minibatch::{MiniBatchUpdater, RunningSums, accumulate_batch},
        optimal::{
            Polyhedron, run_branch_and_bound, separate_cuts, solve_1d_partition, stratify_rows,
        },
        system::{count_usable_cores, detect_instruction_sets, read_available_memory},
        variants::{
            assign_by_objective, build_medoids, compute_scores, estimate_mixture_from_labels,
            evaluate_objective, fit_map, fit_spherical, has_unit_rows, minimize_objective,
            normalize_rows, swap_medoids,
        },
    };

    /// Installs the panic hook when Python imports the extension.
    #[pymodule_init]
    fn initialize_module(_module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::panics::install_panic_hook();
        Ok(())
    }
}
