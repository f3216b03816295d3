"""The values of --algorithm, and the estimator that each one selects."""

import math
from argparse import Namespace
from typing import Any, NamedTuple

import pykmeans


class Algorithm(NamedTuple):
    estimator_name: str
    k_parameter: str = "n_clusters"
    """The estimator's parameter that -k sets."""


ALGORITHMS = {
    "lloyd": Algorithm("KMeans"),
    "macqueen": Algorithm("KMeans"),
    "hartigan-wong": Algorithm("KMeans"),
    "hartigan-wong-best": Algorithm("KMeans"),
    "mini-batch": Algorithm("MiniBatchKMeans"),
    "bfr": Algorithm("BFR"),
    "bisecting": Algorithm("BisectingKMeans"),
    "global": Algorithm("GlobalKMeans"),
    "optimal": Algorithm("OptimalKMeans"),
    "x-means": Algorithm("XMeans", k_parameter="max_clusters"),
    "g-means": Algorithm("GMeans", k_parameter="max_clusters"),
    "spherical": Algorithm("SphericalKMeans"),
    "medians": Algorithm("KMedians"),
    "medoids": Algorithm("KMedoids"),
    "modes": Algorithm("KModes"),
    "fuzzy": Algorithm("FuzzyCMeans"),
    "harmonic": Algorithm("KHarmonicMeans"),
    "minkowski": Algorithm("MinkowskiWeightedKMeans"),
    "flats": Algorithm("KFlats"),
    "mixture": Algorithm("GaussianMixture", k_parameter="n_components"),
    "som": Algorithm("SelfOrganizingMap", k_parameter="shape"),
}
MAX_DEFAULT_STARTS = 10
# By default, one iteration of all starts together takes at most about this many multiplications.
MULTIPLICATION_BUDGET = 200_000_000


def find_algorithm_name(estimator: Any) -> str:
    """Return the value of --algorithm that selects the class of `estimator`."""
    class_name = type(estimator).__name__
    if class_name == "KMeans" and estimator.algorithm in ALGORITHMS:
        return str(estimator.algorithm)
    if class_name == "BalancedKMeans":
        return "spherical" if estimator.metric == "cosine" else "lloyd"
    names = (name for name, entry in ALGORITHMS.items() if entry.estimator_name == class_name)
    return next(names, "lloyd")


def has_size_options(options: Namespace) -> bool:
    """Return whether `options` limit the sizes of the clusters."""
    return options.equal_sizes or options.size_min is not None or options.size_max is not None


def get_estimator_name(options: Namespace) -> str:
    """Return the name of the estimator class that `options` select."""
    if has_size_options(options):
        return "BalancedKMeans"
    return ALGORITHMS[options.algorithm].estimator_name


def choose_unit_count(row_count: int) -> int:
    """Return the size of the default grid of --algorithm som: a square near 5 √`row_count`."""
    return math.isqrt(5 * math.isqrt(row_count)) ** 2


def create_estimator(options: Namespace, k: int, shape: tuple[int, ...]) -> Any:
    """Return the unfitted estimator that `options` select, for `k` clusters of data of `shape`."""
    # It imports NumPy, which parsing the arguments does not need.
    from pykmeans.algorithms.draws import DETERMINISTIC_SEEDINGS

    algorithm = ALGORITHMS[options.algorithm]
    estimator = getattr(pykmeans, get_estimator_name(options))()
    row_count, column_count = shape
    affordable_starts = MULTIPLICATION_BUDGET // (row_count * (column_count + 8) * k)
    defaults = {
        algorithm.k_parameter: k,
        "random_state": options.seed,
        "categorical": "all",
        "n_init": min(max(affordable_starts, 1), MAX_DEFAULT_STARTS),
    }
    if algorithm.estimator_name == "KMeans":
        defaults["algorithm"] = options.algorithm
    if dict(options.set).get("init", options.init) in DETERMINISTIC_SEEDINGS:
        defaults["n_init"] = 1
    if options.algorithm == "som":
        height = max(side for side in range(1, math.isqrt(k) + 1) if k % side == 0)
        defaults["shape"] = height, k // height
    if options.algorithm == "spherical":
        defaults["metric"] = "cosine"
    if algorithm.estimator_name in ("KMedoids", "KFlats"):
        # The budget does not apply: a start of KMedoids is quadratic in `row_count`, and KFlats
        # compares its starts on a sample.
        del defaults["n_init"]
    names = defaults.keys() & estimator.get_params().keys()
    return configure_estimator(estimator.set_params(**{n: defaults[n] for n in names}), options)


def configure_estimator(estimator: Any, options: Namespace) -> Any:
    """Set the parameters of `estimator` that `options` state, and return it."""
    supported = estimator.get_params()
    requested = {"n_init": options.starts, "init": options.init, "backend": options.backend}
    requested = {name: value for name, value in requested.items() if value} | dict(options.set)
    if unsupported := requested.keys() - supported.keys():
        raise ValueError(
            f"--algorithm {options.algorithm} has no parameter {min(unsupported)!r}. "
            f"It has {', '.join(supported)}."
        )
    if requested.get("categorical", "all") != "all":
        raise ValueError(
            "--algorithm modes takes every column for categories, so --set categorical does not "
            "apply. Leave out the amounts with --ignore, or use KModes from Python."
        )
    if options.missing == "keep":
        requested["missing"] = "keep"
    if has_size_options(options):
        requested = {"size_min": options.size_min, "size_max": options.size_max} | requested
    return estimator.set_params(**{"n_threads": options.threads} | requested)
