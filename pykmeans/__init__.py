"""Fast k-means on a CPU, with an exactly defined answer."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from pykmeans.migrations import ReleasedModuleFinder
from pykmeans.public_names import PUBLIC_NAMES, import_public_name
from pykmeans.thread_limit import register_with_threadpoolctl

if TYPE_CHECKING:
    from pykmeans.analysis.breaks import find_head_tail_breaks as find_head_tail_breaks
    from pykmeans.analysis.breaks import natural_breaks as natural_breaks
    from pykmeans.analysis.breaks import otsu as otsu
    from pykmeans.analysis.choose_k import choose_k as choose_k
    from pykmeans.analysis.prototypes import prototypes as prototypes
    from pykmeans.analysis.silhouette import silhouette_samples as silhouette_samples
    from pykmeans.analysis.silhouette import silhouette_score as silhouette_score
    from pykmeans.analysis.stability import compute_stability as compute_stability
    from pykmeans.analysis.variance import variance_decomposition as variance_decomposition
    from pykmeans.analysis.verify import Report as Report
    from pykmeans.analysis.verify import verify as verify
    from pykmeans.arrays.shards import open_shards as open_shards
    from pykmeans.estimators.balanced import BalancedKMeans as BalancedKMeans
    from pykmeans.estimators.batch import fit_kmeans_batch as fit_kmeans_batch
    from pykmeans.estimators.bfr import BFR as BFR
    from pykmeans.estimators.bisecting import BisectingKMeans as BisectingKMeans
    from pykmeans.estimators.codebook import train_codebook as train_codebook
    from pykmeans.estimators.features import KMeansFeatures as KMeansFeatures
    from pykmeans.estimators.flats import KFlats as KFlats
    from pykmeans.estimators.functions import k_means as k_means
    from pykmeans.estimators.functions import kmeans_plusplus as kmeans_plusplus
    from pykmeans.estimators.fuzzy import FuzzyCMeans as FuzzyCMeans
    from pykmeans.estimators.global_kmeans import GlobalKMeans as GlobalKMeans
    from pykmeans.estimators.harmonic import KHarmonicMeans as KHarmonicMeans
    from pykmeans.estimators.kmeans import KMeans as KMeans
    from pykmeans.estimators.medians import KMedians as KMedians
    from pykmeans.estimators.medoids import KMedoids as KMedoids
    from pykmeans.estimators.minibatch import MiniBatchKMeans as MiniBatchKMeans
    from pykmeans.estimators.minkowski import MinkowskiWeightedKMeans as MinkowskiWeightedKMeans
    from pykmeans.estimators.mixture import GaussianMixture as GaussianMixture
    from pykmeans.estimators.modes import KModes as KModes
    from pykmeans.estimators.nearest_centroid import NearestCentroid as NearestCentroid
    from pykmeans.estimators.optimal import OptimalKMeans as OptimalKMeans
    from pykmeans.estimators.optimal import lower_bound as lower_bound
    from pykmeans.estimators.product_quantizer import ProductQuantizer as ProductQuantizer
    from pykmeans.estimators.segmenter import Segmenter as Segmenter
    from pykmeans.estimators.som import SelfOrganizingMap as SelfOrganizingMap
    from pykmeans.estimators.spherical import SphericalKMeans as SphericalKMeans
    from pykmeans.estimators.splitting import GMeans as GMeans
    from pykmeans.estimators.splitting import XMeans as XMeans
    from pykmeans.patching import patch_sklearn as patch_sklearn
    from pykmeans.patching import unpatch_sklearn as unpatch_sklearn
    from pykmeans.storage.model_file import load as load
    from pykmeans.storage.model_file import save as save

_SUBMODULES = ("image", "plot", "progress", "reference")

__all__ = list(PUBLIC_NAMES)

sys.meta_path.append(ReleasedModuleFinder())
register_with_threadpoolctl()


def __getattr__(name: str) -> object:
    """Import a name on first use, so that `import pykmeans` does not wait for scikit-learn."""
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in PUBLIC_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pykmeans.float_mode import use_default_float_mode

    # The import computes constants, and so it needs the default mode too.
    member = use_default_float_mode(import_public_name)(name)
    if not isinstance(member, type):
        member = use_default_float_mode(member)
        # Pickle finds a function by this name, and only this module holds the wrapper.
        member.__module__ = __name__
    return globals().setdefault(name, member)


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
