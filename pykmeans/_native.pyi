"""Types of the extension that `rust/bindings` builds. Its Rust source documents each item."""

from collections.abc import Callable, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

type _Dense = NDArray[Any]
# A dense matrix, or a sparse one with `row_offsets`, `columns`, `data` and `shape`.
type _Rows = Any
type _Floats = NDArray[np.float64]
type _Indices = NDArray[np.int32]
type _Weights = _Floats | None
type _Start = _Dense | tuple[_Floats, int] | tuple[str, int, int] | tuple[_Dense, _Start | None]
type _Limits = tuple[_Weights, int, Sequence[int], Sequence[int]]
type _Observer = Callable[[int, float, str | None], None]
# Flat centers, labels, inertia, iteration count, whether it converged, empty cluster count.
type _FitResult = tuple[_Floats, _Indices, float, int, bool, int]
# The name of an objective, and its parameters.
type _Variant = tuple[str, Sequence[float]]
# The row count, the column count, and whether the values are float32.
type _Shape = tuple[int, int, bool]

class NotFiniteError(ValueError): ...

@final
class Engine:
    def __new__(
        cls,
        thread_count: int | None,
        isa: str | None = None,
        strategy: str | None = None,
        quantization_width: str | None = None,
        small_blocks: bool = False,
        budget_per_row: int | None = None,
    ) -> Engine: ...
    def interrupt(self) -> None: ...
    def get_counters(self) -> dict[str, int]: ...

# system.rs
def detect_instruction_sets() -> list[str]: ...
def count_usable_cores() -> int: ...
def read_available_memory() -> int: ...

# float_mode.rs
def call_in_default_float_mode[Result](
    function: Callable[..., Result], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Result: ...

# data.rs
def has_duplicate_entries(engine: Engine, rows: _Rows) -> bool: ...
def transpose_columns(engine: Engine, rows: _Dense, out: _Dense) -> None: ...
def widen_half_floats(engine: Engine, rows: _Dense, is_bfloat: bool, out: _Dense) -> None: ...

# algorithms.rs
def fit_kmeans(
    engine: Engine,
    rows: _Rows,
    weights: _Weights,
    k: int,
    starts: Sequence[_Start],
    max_iter: int | None,
    tol: float,
    observer: _Observer | None,
    algorithm: str,
) -> _FitResult: ...
def run_random_swap(
    engine: Engine,
    rows: _Dense,
    weights: _Weights,
    k: int,
    chains: Sequence[tuple[_Start, int]],
    perturbation: str,
    trial_count: int,
    max_passes: int,
    timeout_seconds: float,
) -> _FitResult: ...
def select_plusplus_rows(
    engine: Engine, rows: _Rows, weights: _Weights, uniforms: _Floats, trial_count: int
) -> list[int]: ...
def fit_bisecting(
    engine: Engine, rows: _Rows, weights: _Weights, job: tuple[Any, ...]
) -> tuple[list[int], _Floats, list[int], list[float], _Indices]: ...

# inference.rs
def predict_labels(engine: Engine, rows: _Rows, centers: _Dense) -> _Indices: ...
def predict_by_tree(
    engine: Engine, rows: _Rows, centers: _Dense, parents: list[int]
) -> _Indices: ...
def compute_inertia(
    engine: Engine, rows: _Rows, weights: _Weights, centers: _Dense, labels: _Indices | None
) -> float: ...
def write_center_distances(engine: Engine, rows: _Rows, centers: _Dense, out: _Dense) -> None: ...
def write_nearest_centers(
    engine: Engine, rows: _Rows, centers: _Dense, distances: _Dense, indices: _Indices
) -> None: ...

# codebook.rs
def fit_batch(
    engine: Engine, rows: _Dense, weights: _Weights, job: tuple[Any, ...]
) -> tuple[_Floats, _Indices, _Floats]: ...
def run_neighbor_steps(
    engine: Engine, rows: _Dense, weights: _Weights, job: tuple[Any, ...]
) -> tuple[_Floats, _Indices]: ...

# kpod.rs
def fit_balanced(
    engine: Engine,
    rows: _Dense,
    weights: _Weights,
    limits: _Limits,
    is_spherical: bool,
    starts: Sequence[_Start],
    max_iter: int | None,
    tol: float,
    observer: _Observer | None,
) -> tuple[_FitResult, float, bool]: ...
def assign_within_limits(
    engine: Engine, rows: _Dense, weights: _Weights, limits: _Limits, centers: _Dense
) -> _Indices: ...
def fit_kpod(
    engine: Engine,
    rows: _Dense,
    weights: _Weights,
    starts: Sequence[_Dense],
    fixed_count: int,
    max_iter: int | None,
    tol: float,
    observer: _Observer | None,
) -> _FitResult: ...
def predict_kpod_labels(engine: Engine, rows: _Dense, centers: _Dense) -> _Indices: ...
def compute_kpod_inertia(
    engine: Engine, rows: _Dense, weights: _Weights, centers: _Dense
) -> float: ...
def write_kpod_distances(engine: Engine, rows: _Dense, centers: _Dense, out: _Dense) -> None: ...

# metrics.rs
def write_pairwise_distances(
    engine: Engine, rows: _Rows, points: _Rows, metric: str, out: _Floats
) -> None: ...
def find_nearest_points(
    engine: Engine, rows: _Rows, points: _Rows, metric: str
) -> tuple[_Indices, _Floats]: ...
def require_distance_matrix(engine: Engine, matrix: _Dense, requires_symmetry: bool) -> None: ...
def compute_silhouettes(engine: Engine, rows: _Rows, labels: _Indices, metric: str) -> _Floats: ...
def decompose_variance(
    engine: Engine, rows: _Dense, weights: _Weights, labels: _Indices, k: int
) -> _Floats: ...

# minibatch.rs
@final
class RunningSums:
    def __new__(
        cls, k: int, d: int, is_float32: bool, saved: Sequence[Any] = ...
    ) -> RunningSums: ...
    def __copy__(self) -> RunningSums: ...
    def get_weights(self) -> list[float]: ...

def accumulate_batch(
    engine: Engine,
    rows: _Rows,
    weights: _Weights,
    centers: _Dense,
    sums: RunningSums,
    reset_labels: _Indices | None,
) -> tuple[_Floats, float]: ...

@final
class MiniBatchUpdater:
    def __new__(cls, centers: _Dense, sums: RunningSums) -> MiniBatchUpdater: ...
    def get_centers(self) -> _Floats: ...
    def run_step(
        self, engine: Engine, rows: _Rows, row_indices: _Indices | None, weights: _Weights
    ) -> float: ...
    def evaluate_batch(
        self, engine: Engine, rows: _Rows, weights: _Weights
    ) -> tuple[_Indices, float]: ...
    def find_reassignable_clusters(
        self,
        engine: Engine,
        low_weight_clusters: Sequence[int],
        weights: Sequence[float],
        max_cost: float,
    ) -> list[int]: ...
    def reassign_clusters(
        self,
        engine: Engine,
        rows: _Rows,
        row_indices: _Indices | None,
        plan: tuple[Sequence[int], Sequence[int], Sequence[float]],
    ) -> None: ...

# variants.rs
def minimize_objective(
    engine: Engine,
    rows: _Dense,
    weights: _Weights,
    variant: _Variant,
    state: _Floats,
    max_iter: int,
    tol: float,
) -> tuple[_Floats, _Indices, float, list[float], int, bool]: ...
def evaluate_objective(
    engine: Engine, rows: _Dense, weights: _Weights, variant: _Variant, state: _Floats
) -> tuple[_Indices, _Floats, float]: ...
def assign_by_objective(
    engine: Engine, rows: _Dense, variant: _Variant, state: _Floats
) -> _Indices: ...
def compute_scores(
    engine: Engine, rows: _Dense, variant: _Variant, state: _Floats, out: _Floats
) -> None: ...
def estimate_mixture_from_labels(
    engine: Engine,
    rows: _Dense,
    weights: _Weights,
    variant: _Variant,
    state: _Floats,
    labels: _Indices,
) -> _Floats: ...
def fit_spherical(
    engine: Engine,
    rows: _Rows,
    weights: _Weights,
    k: int,
    starts: Sequence[_Start],
    max_iter: int | None,
    tol: float,
    observer: _Observer | None,
) -> _FitResult: ...
def fit_map(
    engine: Engine, rows: _Dense, weights: _Weights, job: tuple[Any, ...]
) -> _FitResult: ...
def has_unit_rows(engine: Engine, rows: _Dense) -> bool: ...
def normalize_rows(engine: Engine, rows: _Rows, out: _Dense) -> list[int]: ...
def build_medoids(
    engine: Engine, distances: _Dense, weights: _Weights, k: int, fixed_medoids: Sequence[int]
) -> list[int]: ...
def swap_medoids(
    engine: Engine,
    distances: _Dense,
    weights: _Weights,
    medoids: Sequence[int],
    max_iter: int,
    fixed_count: int,
) -> tuple[list[int], int, bool]: ...

# optimal.rs
def solve_1d_partition(engine: Engine, column: _Dense, weights: _Weights, k: int) -> list[int]: ...
def run_branch_and_bound(
    engine: Engine, rows: _Dense, weights: _Weights, k: int, max_work: int, timeout_seconds: float
) -> tuple[_Indices | None, float]: ...
def stratify_rows(
    engine: Engine,
    residuals: _Dense,
    labels: NDArray[np.uint32],
    order: NDArray[np.uint32],
    depth: int,
) -> NDArray[np.uint32]: ...
def separate_cuts(
    engine: Engine, solution: _Floats, weight_roots: _Floats, min_violation: float, max_count: int
) -> NDArray[np.uint32]: ...

@final
class Polyhedron:
    def __new__(cls, weight_roots: _Floats, cuts: NDArray[np.uint32]) -> Polyhedron: ...
    def add_cuts(self, matrix: _Floats, multipliers: _Floats) -> None: ...
    def run_projection_step(
        self,
        spectral: _Floats,
        costs: _Floats,
        state: _Floats,
        workspace: _Floats,
        multipliers: _Floats,
        sweep_count: int,
        step_size: float,
    ) -> None: ...

# distributed.rs
def fit_distributed(
    engine: Engine,
    shape: _Shape,
    broadcast: Callable[[bytes], list[bytes] | None],
    k: int,
    starts: Sequence[_Start],
    max_iter: int | None,
    tol: float,
    observer: _Observer | None,
) -> _FitResult: ...
def serve_requests(
    engine: Engine,
    shape: _Shape,
    k: int,
    blocks: Sequence[tuple[int, int, _Rows, _Weights]],
    exchange: Callable[[bytes | None], bytes | None],
) -> None: ...
