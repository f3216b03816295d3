"""`patch_sklearn` and `unpatch_sklearn`."""

import pickle
import sys
from types import ModuleType
from unittest.mock import patch

import numpy as np
import pytest
from sklearn import cluster, metrics, mixture, neighbors
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.preprocessing import KBinsDiscretizer
from subprocess_scripts import run_script
from threadpoolctl import threadpool_limits

import pykmeans
from pykmeans.backends.rust.backend import RustBackend

X, y = make_blobs(60, 4, centers=3, center_box=(5, 9), random_state=0)
ORIGINALS = {
    (module, name): getattr(module, name)
    for module in (cluster, metrics, metrics.cluster, mixture, neighbors)
    for name in pykmeans.__all__
    if hasattr(module, name)
}
ORIGINAL_CLASSES = [value for value in ORIGINALS.values() if isinstance(value, type)]


@pytest.fixture(autouse=True)
def restore_scikit_learn():
    # On a busy machine, scikit-learn's OpenMP threads spend seconds in spin waits.
    with threadpool_limits(1):
        yield
    pykmeans.unpatch_sklearn()


def collect_bindings():
    """Return the identity of each drop-in name in each loaded module of scikit-learn."""
    return {
        (module_name, name): id(vars(module)[name])
        for module_name, module in sys.modules.items()
        if module_name.startswith("sklearn.")
        for name in vars(module).keys() & set(pykmeans.__all__)
    }


def test_default_patch_replaces_only_the_kmeans_names():
    pykmeans.patch_sklearn()
    for (module, name), original in ORIGINALS.items():
        assert getattr(module, name) is (getattr(pykmeans, name) if module is cluster else original)


def test_patch_can_replace_every_name_that_both_libraries_have():
    pykmeans.patch_sklearn(all_names=True)
    assert len(ORIGINALS) == 11
    assert all(getattr(module, name) is getattr(pykmeans, name) for module, name in ORIGINALS)


def test_both_calls_are_idempotent_and_unpatch_restores_every_binding():
    expected = collect_bindings()
    pykmeans.patch_sklearn()
    patched = collect_bindings()
    pykmeans.patch_sklearn()
    assert collect_bindings() == patched != expected
    for _ in range(2):
        pykmeans.unpatch_sklearn()
        assert collect_bindings() == expected


def test_unpatch_restores_a_scikit_learn_module_imported_while_patched(monkeypatch):
    pykmeans.patch_sklearn()
    monkeypatch.setitem(sys.modules, "sklearn.late", module := ModuleType("sklearn.late"))
    exec("from sklearn.cluster import KMeans", vars(module))
    pykmeans.unpatch_sklearn()
    assert module.KMeans is ORIGINALS[cluster, "KMeans"]


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (cluster.SpectralClustering(3), "fit"),
        (cluster.SpectralCoclustering(2), "fit"),
        (
            cluster.SpectralBiclustering(2, n_components=3, n_best=2, mini_batch=True, n_init=1),
            "fit",
        ),
        (KBinsDiscretizer(3, strategy="kmeans"), "fit"),
        (mixture.GaussianMixture(3), "fit"),
        (mixture.GaussianMixture(3, init_params="k-means++"), "select_seed_rows"),
        (mixture.BayesianGaussianMixture(n_components=3, tol=1), "fit"),
    ],
    ids=str,
)
def test_scikit_learn_estimators_call_pykmeans_only_while_patched(model, method):
    model = clone(model).set_params(random_state=0)
    original = getattr(RustBackend, method)
    with patch.object(RustBackend, method, autospec=True, side_effect=original) as spy:
        model.fit(X)
        assert not spy.called
        pykmeans.patch_sklearn()
        model.fit(X)
        assert spy.called


def test_patch_reaches_modules_that_were_not_yet_imported():
    script = """
        import pykmeans
        pykmeans.patch_sklearn()
        from sklearn.cluster import KMeans, _spectral
        from sklearn.mixture import _base
        print(KMeans.__module__, _spectral.k_means.__module__, _base.kmeans_plusplus.__module__)
    """
    assert run_script(script).split() == ["pykmeans"] * 3


@pytest.mark.parametrize("original_class", ORIGINAL_CLASSES)
def test_scikit_learn_models_keep_their_class_in_pickles_and_exports(original_class):
    model = original_class().fit(X, y)
    expected = pickle.dumps(model)
    pykmeans.patch_sklearn(all_names=True)
    assert pickle.dumps(model) == expected
    loaded = pickle.loads(expected)
    assert type(loaded) is original_class
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert type(clone(loaded).fit(X, y)) is original_class
    replacement = getattr(pykmeans, original_class.__name__)().fit(X, y)
    assert type(replacement.to_sklearn()) is original_class
