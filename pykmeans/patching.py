"""Substitutes the drop-in names of pykmeans for those of scikit-learn, and restores them."""

import sys
from importlib import import_module

from pykmeans.estimators.twins import DEFINING_MODULES, import_original

KMEANS_NAMES = ("KMeans", "MiniBatchKMeans", "BisectingKMeans", "k_means", "kmeans_plusplus")


def patch_sklearn(*, all_names: bool = False) -> None:
    """Replace scikit-learn's k-means classes and functions by those of pykmeans.

    The names are `KMeans`, `MiniBatchKMeans`, `BisectingKMeans`, `k_means` and `kmeans_plusplus`.
    `all_names` adds `GaussianMixture`, `NearestCentroid`, `silhouette_score` and
    `silhouette_samples`, which do not take every argument or return every type that its own do.
    scikit-learn's own estimators then call them too. Other code must import them after this call.
    It affects only this process, and a second call changes nothing.

    >>> import sklearn.cluster
    >>> patch_sklearn()
    >>> sklearn.cluster.KMeans
    <class 'pykmeans.KMeans'>
    >>> unpatch_sklearn()
    """
    # All imports come first, because they load the modules that call these names.
    for name, original, replacement in import_substitutions():
        if all_names or name in KMEANS_NAMES:
            rebind_name(name, original, replacement)


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn` in all of scikit-learn's modules. Without a patch, it changes nothing.

    Existing models, and the names that other code has imported, remain those of pykmeans.
    """
    for name, original, replacement in import_substitutions():
        rebind_name(name, replacement, original)


def import_substitutions() -> list[tuple[str, object, object]]:
    """Each drop-in name, with scikit-learn's object of that name and that of pykmeans."""
    # The package imports this module, and holds the functions that set the floating-point mode.
    package = import_module("pykmeans")
    return [(name, import_original(name), getattr(package, name)) for name in DEFINING_MODULES]


def rebind_name(name: str, old_value: object, new_value: object) -> None:
    """Bind `name` to `new_value` in each loaded scikit-learn module where it is `old_value`.

    The module that defines `name` is skipped, because pickle looks the original up there.
    """
    for module_name, module in sys.modules.copy().items():
        is_importer = module_name.startswith("sklearn.") and module_name != DEFINING_MODULES[name]
        if is_importer and getattr(module, "__dict__", {}).get(name) is old_value:
            setattr(module, name, new_value)
