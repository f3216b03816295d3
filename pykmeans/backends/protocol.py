"""What every backend implements."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays.types import (
    Centers,
    DenseRows,
    FloatArray,
    Indices,
    Labels,
    LocalRows,
    Weights,
)
from pykmeans.backends.jobs import (
    BalancedResult,
    BatchJob,
    BatchResult,
    BisectionJob,
    BisectionResult,
    Evaluation,
    FitJob,
    FitResult,
    LoadLimits,
    MapJob,
    NeighborJob,
    PlusPlusDraws,
    RandomSwapJob,
    Variant,
    VariantResult,
    VariantState,
)

UNLIMITED_WORK = 2**63
# Triples of point indices, each of which names one inequality of the semidefinite relaxation.
type Cuts = NDArray[np.uint32]
# From a local backend, rows and centers to an array with an entry for each row, or to several.
type RowQuery = Callable[[Any, Any, Centers], Any]


class Solver[Rows](Protocol):
    """Lloyd's algorithm and inference on rows of the type `Rows`."""

    def fit(self, rows: Rows, weights: Weights, job: FitJob) -> FitResult:
        """Run k-means from each start of `job`, and return the best run."""

    def predict(self, rows: Rows, centers: Centers) -> Labels:
        """The index of each row's nearest center. The lowest index wins a tie."""

    def transform(self, rows: Rows, centers: Centers) -> DenseRows:
        """The Euclidean distance from each row to each center."""

    def compute_inertia(self, rows: Rows, weights: Weights, centers: Centers) -> float:
        """The weighted sum of squared distances to the nearest centers, rounded once."""


# On dense rows in which NaN marks a missing cell. Each start of a job must be an array of centers.
type KpodBackend = Solver[DenseRows]


class Backend[Rows](Solver[Rows], Protocol):
    """Converts and clusters rows of the type `Rows`, wherever they are stored.

    A method that computes raises ValueError if the rows hold NaN or infinity. Arrays with an entry
    for each row (weights, labels, distances) are stored like the rows, so they may be lazy.
    """

    def convert_rows(self, X: Any, accept_sparse: bool = True) -> Rows:
        """Convert the user's `X` to the matrix type that this backend's methods take."""

    def convert_weights(self, sample_weight: Any, rows: Rows) -> Weights:
        """Check and convert the user's `sample_weight`. The result is None if all weights are 1."""

    def map_rows(self, rows: Rows, centers: Centers, query: RowQuery) -> Any:
        """The result of `query` on `rows`, which may be computed on parts of them."""

    def count_distinct_rows(self, rows: Rows, weights: Weights, limit: int) -> int:
        """The number of distinct rows of positive weight. It is exact only below `limit`."""


class CodebookBackend(Protocol):
    """The operations that large codebooks need."""

    def find_nearest_centers(
        self, rows: LocalRows, centers: Centers, m: int
    ) -> tuple[DenseRows, Labels]:
        """The Euclidean distances to each row's m nearest centers, and their indices.

        The order is that of the exact distances, and the lowest index wins a tie.
        """

    def fit_batch(self, rows: DenseRows, weights: Weights, job: BatchJob) -> BatchResult:
        """Fit each problem of `job` as `fit` would on its rows alone."""

    def run_neighbor_steps(
        self, rows: DenseRows, weights: Weights, job: NeighborJob
    ) -> tuple[Centers, Labels]:
        """The centers after the steps of `job`, and the labels that the last step averaged."""


class BalancedBackend(Protocol):
    """k-means within size limits. The labels of rows of zero weight are not defined."""

    def fit(
        self, rows: DenseRows, weights: Weights, limits: LoadLimits, is_spherical: bool, job: FitJob
    ) -> BalancedResult:
        """Run Lloyd's algorithm with labels that keep `limits`, and return the best run.

        With `is_spherical`, the rows have unit length, and the centers keep it.
        """

    def assign_rows(
        self, rows: DenseRows, weights: Weights, limits: LoadLimits, centers: Centers
    ) -> Labels:
        """Labels that keep `limits`. Without weights, they have the least cost of those that do.

        Raises LabelingNotFoundError if the search among weighted labelings finds none.
        """


class RunningSums(Protocol):
    """The exact weighted sum of the rows that each cluster has received."""

    def get_weights(self) -> list[float]:
        """The total weight of each cluster."""


class MiniBatchUpdater(Protocol):
    """The centers and running sums of a mini-batch model during one call."""

    running_sums: Any

    def get_centers(self) -> Centers:
        """The current centers, as an array of shape (k, columns)."""

    def accumulate_batch(self, rows: LocalRows, indices: Indices | None, weights: Weights) -> float:
        """Add `rows[indices]`, or all rows, to their nearest clusters, and update the centers.

        Returns the inertia of the batch against the previous centers.
        """

    def evaluate_rows(self, rows: LocalRows, weights: Weights) -> tuple[Labels, float]:
        """The index of each row's nearest center, and the inertia."""

    def find_reassignable_clusters(
        self, low_weight_clusters: list[int], weights: list[float], cost_limit: float
    ) -> list[int]:
        """Those of `low_weight_clusters` whose removal adds less than `cost_limit` of inertia.

        A cluster's cost is its entry of `weights` times its squared distance to the nearest center
        that is not in `low_weight_clusters`.
        """

    def reset_clusters(
        self,
        rows: LocalRows,
        indices: Indices,
        low_weight_clusters: list[int],
        clusters: list[int],
        seed_weights: list[float],
    ) -> None:
        """Restart each of `clusters` from two points, which have the weights `seed_weights`.

        The points are its row in `rows[indices]`, and the center nearest to that row that is not
        in `low_weight_clusters`.
        """


class Polyhedron(Protocol):
    """The linear constraints of the semidefinite relaxation, with a fixed set of cuts."""

    def add_cuts(self, matrix: FloatArray, multipliers: FloatArray) -> None:
        """Add each cutting plane's coefficients times its multiplier to `matrix`, in place."""

    def run_projection_step(
        self,
        spectral: FloatArray,
        costs: FloatArray,
        state: FloatArray,
        workspace: FloatArray,
        multipliers: FloatArray,
        sweep_count: int,
        step_size: float,
    ) -> None:
        """Project onto the linear constraints: half of an ADMM step of the relaxation.

        This updates `state` and `multipliers` in place.
        """


class RelaxationKernels(Protocol):
    """The inner loops of the semidefinite relaxation. `roots` are square roots of point weights."""

    @property
    def thread_count(self) -> int:
        """The number of threads that BLAS may use while the semidefinite relaxation is solved."""

    def create_polyhedron(self, roots: FloatArray, cuts: Cuts) -> Polyhedron:
        """The relaxation's linear constraints, with the cutting planes `cuts`.

        `roots` holds the square roots of the points' weights.
        """

    def separate_cuts(
        self, solution: FloatArray, roots: FloatArray, min_violation: float, max_count: int
    ) -> Cuts:
        """Up to `max_count` inequalities that `solution` violates by `min_violation`, flattened."""

    def stratify_rows(
        self, residuals: FloatArray, labels: Labels, order: NDArray[np.uint32], depth: int
    ) -> NDArray[np.uint32]:
        """The row indices `order`, permuted so that its 2^`depth` parts have similar means.

        The means are those of each cluster in `labels`.
        """


class LocalBackend(Backend[LocalRows], Protocol):
    """The operations that need the rows in this process."""

    def compute_inertia(
        self, rows: LocalRows, weights: Weights, centers: Centers, labels: Labels | None = None
    ) -> float:
        """The inertia against the centers that `labels` name, or else against the nearest."""

    def get_codebook_backend(self) -> CodebookBackend:
        """The nearest centers in order, batches of fits, and steps among neighboring centers."""

    def get_balanced_backend(self) -> BalancedBackend:
        """The fit and the assignment that keep size limits."""

    def get_kpod_backend(self) -> KpodBackend:
        """The fit and the inference that use only the observed cells of rows with NaN."""

    def select_seed_rows(
        self, rows: LocalRows, weights: Weights, draws: PlusPlusDraws
    ) -> list[int]:
        """The indices of the rows that greedy k-means++ selects with these draws."""

    def run_random_swap(self, rows: DenseRows, weights: Weights, job: RandomSwapJob) -> FitResult:
        """Run each independent random swap search of `job`, and return the best clustering."""

    def bisect_clusters(
        self, rows: LocalRows, weights: Weights, job: BisectionJob
    ) -> BisectionResult:
        """Run bisecting k-means until there are `job.k` leaves or none splits; return the tree."""

    def predict_by_tree(self, rows: LocalRows, centers: Centers, parents: list[int]) -> Labels:
        """The leaf node that each row reaches by always going to the nearer child."""

    def decompose_variance(
        self, rows: DenseRows, weights: Weights, labels: Labels, k: int
    ) -> FloatArray:
        """The within, between and total sums of squares, in an array of shape (k, columns, 3)."""

    def create_running_sums(self, centers: Centers) -> RunningSums:
        """Mini-batch per-cluster sums of zero, with the shape and the precision of `centers`."""

    def accumulate_batch(
        self,
        rows: LocalRows,
        weights: Weights,
        centers: Centers,
        running_sums: Any,
        reset_labels: Labels | None = None,
    ) -> tuple[Centers, float]:
        """Add each row to the running sum of its nearest cluster, in place.

        With `reset_labels`, each row goes to the cluster of its label, whose sum is zeroed first.
        Returns the new centers, and the inertia of the rows against the previous ones.
        """

    def create_minibatch_updater(
        self, centers: Centers, running_sums: RunningSums | None = None
    ) -> MiniBatchUpdater:
        """An object that runs mini-batch steps, from a copy of `running_sums` or from zero."""

    # The variants. Except in `normalize_rows`, the rows must pass `require_in_range`.

    def minimize_objective(
        self,
        rows: DenseRows,
        weights: Weights,
        variant: Variant,
        state: VariantState,
        max_iter: int,
        tol: float,
    ) -> VariantResult:
        """Alternate the assignment and update steps of the objective `variant`; return the run.

        `state` holds each cluster's initial parameters.
        """

    def evaluate_objective(
        self, rows: DenseRows, weights: Weights, variant: Variant, state: VariantState
    ) -> Evaluation:
        """Each row's label and cost, and the total cost, under the objective `variant`.

        `state` holds each cluster's parameters.
        """

    def assign_by_objective(self, rows: DenseRows, variant: Variant, state: VariantState) -> Labels:
        """The labels of `evaluate_objective`, without the work for its exact cost."""

    def compute_scores(self, rows: DenseRows, variant: Variant, state: VariantState) -> FloatArray:
        """Each row's distance to each cluster or, in a soft variant, its membership of it."""

    def estimate_mixture(
        self,
        rows: DenseRows,
        weights: Weights,
        variant: Variant,
        state: VariantState,
        labels: Labels,
    ) -> VariantState:
        """The packed Gaussian parameters from one M step, with each row wholly in its label."""

    def normalize_rows(self, rows: LocalRows) -> tuple[LocalRows, list[int]]:
        """The rows scaled to unit length, and the indices of the rows that are all zeros."""

    def fit_spherical(self, rows: LocalRows, weights: Weights, job: FitJob) -> FitResult:
        """Run spherical k-means on unit rows: like `fit`, but with centers of unit length."""

    def fit_map(self, rows: DenseRows, weights: Weights, job: MapJob) -> FitResult:
        """Train a self-organizing map."""

    def compute_distances(self, rows: LocalRows, points: LocalRows, metric: str) -> FloatArray:
        """The distance under `metric` from each of `rows` to each of `points`.

        Both must come from `prepare_rows_for_metric`. Either may be sparse.
        """

    def find_nearest_points(
        self, rows: LocalRows, points: LocalRows, metric: str
    ) -> tuple[Labels, FloatArray]:
        """The index of the first minimum in each row of `compute_distances`, and its value."""

    def require_distance_matrix(self, matrix: DenseRows, symmetric: bool) -> None:
        """Raise ValueError unless `matrix` holds valid pairwise distances."""

    def build_medoids(
        self, distances: DenseRows, weights: Weights, k: int, fixed_medoids: list[int]
    ) -> list[int]:
        """The k medoids that PAM's greedy BUILD phase selects, `fixed_medoids` first."""

    def swap_medoids(
        self,
        distances: DenseRows,
        weights: Weights,
        initial_medoids: list[int],
        max_iter: int,
        fixed_count: int,
    ) -> tuple[list[int], int, bool]:
        """Run FasterPAM, which keeps the first `fixed_count` medoids.

        Returns the medoids, the number of passes, and whether it converged.
        """

    def compute_silhouettes(self, rows: LocalRows, labels: Labels, metric: str) -> FloatArray:
        """The silhouette coefficient of each row. With "precomputed", `rows` must be dense."""

    # The optimal solvers. The rows must be sorted, and their weights positive.

    def solve_1d_partition(self, column: DenseRows, weights: Weights, k: int) -> list[int]:
        """The end index of each of the k optimal classes, or of each distinct value if fewer."""

    def find_optimal_partition(
        self,
        rows: DenseRows,
        weights: Weights,
        k: int,
        max_work: int = UNLIMITED_WORK,
        timeout_seconds: float = math.inf,
    ) -> tuple[Labels | None, float]:
        """The optimal label of each distinct row, and a lower bound on the inertia.

        The labels are None if the search exceeded `max_work` or `timeout_seconds`.
        """

    def get_relaxation_kernels(self) -> RelaxationKernels:
        """The routines for the semidefinite lower bound. Raises ValueError if there are none."""
