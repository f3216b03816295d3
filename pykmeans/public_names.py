"""The names that `pykmeans` exports, and the modules that define them."""

from importlib import import_module
from typing import Any

PUBLIC_NAMES = {
    "Report": "analysis.audit.report",
    "verify": "analysis.verify",
    "find_head_tail_breaks": "analysis.breaks",
    "natural_breaks": "analysis.breaks",
    "otsu": "analysis.breaks",
    "variance_decomposition": "analysis.variance",
    "BalancedKMeans": "estimators.balanced",
    "BFR": "estimators.bfr",
    "BisectingKMeans": "estimators.bisecting",
    "k_means": "estimators.functions",
    "kmeans_plusplus": "estimators.functions",
    "FuzzyCMeans": "estimators.fuzzy",
    "GlobalKMeans": "estimators.global_kmeans",
    "KFlats": "estimators.flats",
    "KHarmonicMeans": "estimators.harmonic",
    "KMeans": "estimators.kmeans",
    "KMedians": "estimators.medians",
    "KMedoids": "estimators.medoids",
    "MiniBatchKMeans": "estimators.minibatch",
    "MinkowskiWeightedKMeans": "estimators.minkowski",
    "GaussianMixture": "estimators.mixture",
    "KModes": "estimators.modes",
    "OptimalKMeans": "estimators.optimal",
    "lower_bound": "estimators.optimal",
    "SelfOrganizingMap": "estimators.som",
    "SphericalKMeans": "estimators.spherical",
    "choose_k": "analysis.choose_k",
    "silhouette_samples": "analysis.silhouette",
    "silhouette_score": "analysis.silhouette",
    "compute_stability": "analysis.stability",
    "GMeans": "estimators.splitting",
    "XMeans": "estimators.splitting",
    "load": "storage.model_file",
    "save": "storage.model_file",
    "KMeansFeatures": "estimators.features",
    "NearestCentroid": "estimators.nearest_centroid",
    "prototypes": "analysis.prototypes",
    "Segmenter": "estimators.segmenter",
    "train_codebook": "estimators.codebook",
    "ProductQuantizer": "estimators.product_quantizer",
    "fit_kmeans_batch": "estimators.batch",
    "open_shards": "arrays.shards",
    "patch_sklearn": "patching",
    "unpatch_sklearn": "patching",
}


def import_public_name(name: str) -> Any:
    """Import and return the class or function `name`, which is a key of `PUBLIC_NAMES`."""
    return getattr(import_module(f"pykmeans.{PUBLIC_NAMES[name]}"), name)


def export_class[Class: type](cls: Class) -> Class:
    """Make pickles refer to `cls` as `pykmeans.<name>`, so that its module is free to move."""
    cls.__module__ = "pykmeans"
    return cls
