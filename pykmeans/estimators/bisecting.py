"""The BisectingKMeans estimator."""

from typing import Any, NamedTuple

import numpy as np

from pykmeans.algorithms.draws import MAX_STARTS, SEEDINGS, call_custom_init
from pykmeans.algorithms.generators import draw_key, resolve_generator
from pykmeans.arrays.convert import convert_to_dense
from pykmeans.arrays.types import Centers, FloatArray, Indices, Labels, LocalRows
from pykmeans.backends.jobs import BisectionJob, BisectionResult
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import Solution
from pykmeans.estimators.centroid import CentroidModel, diagnose_labels
from pykmeans.estimators.twins import create_centroid_twin, set_bisecting_tree
from pykmeans.public_names import export_class
from pykmeans.validation.inputs import ValidatedInput, require_enough_rows
from pykmeans.validation.parameters import (
    validate_count,
    validate_flag,
    validate_non_negative,
    validate_optional_count,
    validate_string_option,
    validate_verbose,
)

STRATEGIES = ("biggest_inertia", "largest_cluster")


class Tree(NamedTuple):
    """Arrays by node. Node 0 is the root, and split s creates nodes 2s + 1 and 2s + 2."""

    children: Indices
    """A node's two children, or -1 twice in a leaf."""
    clusters: Labels
    """A leaf's cluster, numbered from left to right; -1 in other nodes."""
    centers: Centers
    sizes: Indices
    inertias: FloatArray


@export_class
class BisectingKMeans(CentroidModel):
    """Splits one cluster in two by Lloyd's algorithm, until there are `n_clusters`.

    Parameters
    ----------
    bisecting_strategy : {"biggest_inertia", "largest_cluster"}, default="biggest_inertia"
        Which cluster is split next: that with the greatest inertia, or with the most rows.
    init, n_init, max_iter, tol
        As in `KMeans`, for each split. `init` cannot be an array, nor `n_init` "auto".
    n_clusters, random_state, verbose, copy_x, algorithm, n_threads, backend
        As in `KMeans`.

    Attributes
    ----------
    tree_ : Tree
        Arrays by node: `children`, `clusters`, `centers`, `sizes` and `inertias`.
    labels_ : ndarray of shape (n_samples,)
        Always equal to ``predict(X)``. Both follow the tree, not the nearest center.
    cluster_centers_, inertia_, n_features_in_, feature_names_in_
        As in `KMeans`.

    Examples
    --------
    >>> model = BisectingKMeans(3, init="first").fit([[0], [1], [10], [14]])
    >>> model.cluster_centers_.tolist(), model.tree_.children.tolist()
    ([[0.5], [10.0], [14.0]], [[1, 2], [-1, -1], [3, 4], [-1, -1], [-1, -1]])
    """

    tree_: Tree
    _accepts_sparse = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "random",
        n_init: int = 1,
        random_state: Any = None,
        max_iter: int | None = None,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy
        self.n_threads = n_threads
        self.backend = backend

    def predict(self, X: Any) -> Labels:
        """The leaf that each row reaches by descending to the nearer child at each node."""
        backend: LocalBackend = self._select_backend()
        data, _ = self._validate_query(backend, X)
        tree = self.tree_
        # Sorted by left child, the leaves come first, and then the parents in the order of splits.
        parents = np.argsort(tree.children[:, 0])[len(tree.children) // 2 + 1 :]
        node_centers = convert_to_dense(tree.centers)
        return tree.clusters[backend.predict_by_tree(data.rows, node_centers, parents.tolist())]

    def to_sklearn(self) -> Any:
        """A fitted `sklearn.cluster.BisectingKMeans` with a copy of this model's tree."""
        twin = create_centroid_twin(self, BisectingKMeans)
        set_bisecting_tree(twin, self.tree_.children, self.tree_.clusters, self.tree_.centers)
        return twin

    def _solve(self, backend: LocalBackend, data: ValidatedInput[LocalRows]) -> Solution:
        """Split clusters in two until there are `n_clusters`; return the fitted attributes."""
        k = validate_count("n_clusters", self.n_clusters)
        n_init = validate_count("n_init", self.n_init, maximum=MAX_STARTS)
        max_iter = validate_optional_count("max_iter", self.max_iter)
        tol, verbose = validate_non_negative("tol", self.tol), validate_verbose(self.verbose)
        strategy = validate_string_option("bisecting_strategy", self.bisecting_strategy, STRATEGIES)
        validate_string_option("algorithm", self.algorithm, ("lloyd", "elkan"))
        validate_flag("copy_x", self.copy_x)
        generator = resolve_generator(self.random_state, is_temporary=not callable(self.init))
        rows, weights = data.rows, data.weights
        require_enough_rows(rows, k)

        def seed_leaf(row_indices: Labels) -> Centers:
            return call_custom_init(self.init, rows[row_indices], 2, generator)

        init = (
            seed_leaf
            if callable(self.init)
            else validate_string_option("init", self.init, SEEDINGS)
        )
        by_size = strategy == "largest_cluster"
        job = BisectionJob(k, by_size, init, n_init, max_iter, tol, draw_key(generator))
        result = backend.bisect_clusters(rows, weights, job)
        tree = build_tree(result)
        labels = tree.clusters[result.leaves]
        if verbose:
            for left_child in range(1, len(tree.centers), 2):
                print(f"New centroids from bisection: {tree.centers[left_child : left_child + 2]}")
        leaves = np.flatnonzero(tree.clusters >= 0)
        # If there are fewer than k leaves, the remaining clusters repeat the first center.
        node_by_cluster = np.repeat(np.flatnonzero(tree.clusters == 0), k)
        node_by_cluster[tree.clusters[leaves]] = leaves
        centers = tree.centers[node_by_cluster]
        attributes = {
            "tree_": tree,
            "cluster_centers_": centers,
            "labels_": labels,
            "inertia_": backend.compute_inertia(rows, weights, centers, labels),
        }
        warnings = diagnose_labels(backend, rows, weights, k, labels) if len(leaves) < k else []
        return Solution(attributes, warnings)


def build_tree(result: BisectionResult) -> Tree:
    """Link the nodes of `result`, and number its leaves in depth-first order."""
    parents, centers, sizes, inertias, _ = result
    children = np.full((len(centers), 2), -1, np.intp)
    children[parents] = np.arange(1, len(centers)).reshape(-1, 2)
    clusters, stack, leaf_count = np.full(len(centers), -1, np.int32), [0], 0
    while stack:
        if children[node := stack.pop(), 0] < 0:
            clusters[node], leaf_count = leaf_count, leaf_count + 1
        else:
            stack += children[node, ::-1].tolist()
    return Tree(children, clusters, centers, np.array(sizes), np.array(inertias))
