"""Runs scikit-learn's own tests, after `pykmeans.patch_sklearn()`.

The first argument selects the tests: `names` for the drop-in names, with all of them patched, or
`callers` for the estimators that call k-means, under the default patch. The others go to pytest.
"""

import os
import sys

import pytest
import sklearn.mixture

import pykmeans

NAME_MODULES = (
    "cluster.tests.test_k_means",
    "cluster.tests.test_bisect_k_means",
    "metrics.cluster.tests.test_common",
    "metrics.cluster.tests.test_unsupervised",
    "mixture.tests.test_gaussian_mixture",
    "mixture.tests.test_mixture",
    "neighbors.tests.test_nearest_centroid",
)
CALLER_MODULES = (
    "cluster.tests.test_bicluster",
    "cluster.tests.test_spectral",
    "mixture.tests.test_bayesian_mixture",
    "mixture.tests.test_gaussian_mixture",
    "mixture.tests.test_mixture",
    "preprocessing.tests.test_discretization",
)

OTHER_MESSAGE = (AssertionError, "docs/scikit-learn.md: the message is worded differently")
# Each test must fail with this exception, for this reason.
EXPECTED_FAILURES = {
    "test_kmeans_init_auto_with_initial_centroids": (AttributeError, "private: _n_init"),
    "test_n_init_auto": (AttributeError, "private: _n_init"),
    "test_minibatch_kmeans_init_size": (AttributeError, "private: _init_size"),
    "test_sample_weight_init": (AttributeError, "private: _init_centroids"),
    "test_sample_weight_zero": (AttributeError, "private: _init_centroids"),
    "test_kmeans_tol_scaled_by_mean_feature_variance": (AttributeError, "private: _tol"),
    "test_kmeans_blas_limited_in_openmp_loop": (
        AssertionError,
        "private: lloyd_iter_chunked_dense",
    ),
    "test_kmeans_plusplus_sparse_int64_indices": (
        pytest.fail.Exception,
        "docs/scikit-learn.md: sparse input may have any index type",
    ),
    "test_minibatch_declared_convergence[0.0001-None]": (
        AssertionError,
        "docs/scikit-learn.md: tol is relative to the variance within clusters",
    ),
    "test_nonuniform_strategies[kmeans-averaged_inverted_cdf-expected_2bins1-expected_3bins1-"
    "expected_5bins1]": (
        AssertionError,
        "docs/scikit-learn.md: of equally distant rows, the first fills an empty cluster",
    ),
    "test_check_weights": OTHER_MESSAGE,
    "test_gaussian_mixture_setting_best_params": (
        ValueError,
        "docs/scikit-learn.md: a variance of exactly 0 is an error",
    ),
    "test_gaussian_mixture_precisions_init": (AttributeError, "private: _set_parameters"),
    "test_gaussian_mixture_all_init_does_not_estimate_gaussian_parameters": (
        AssertionError,
        "private: _estimate_gaussian_parameters",
    ),
    "test_warn_non_normalized_priors": (pytest.fail.Exception, "docs/scikit-learn.md: no warning"),
    "test_silhouette_nonzero_diag[float64]": (
        pytest.fail.Exception,
        "docs/scikit-learn.md: the tolerance of the diagonal is relative",
    ),
    "test_silhouette_nonzero_diag[float32]": OTHER_MESSAGE,
    "test_silhouette_score_integer_precomputed": OTHER_MESSAGE,
    "test_inf_nan_input[silhouette_score-silhouette_score]": OTHER_MESSAGE,
    "test_inf_nan_input[silhouette_manhattan-metric_func10]": OTHER_MESSAGE,
}
# These fail only with the parameter float32.
EXPECTED_FLOAT32_FAILURES = dict.fromkeys(
    [
        "test_fitted_precision_covariance_concistency",
        "test_gaussian_mixture_fit",
        "test_gaussian_mixture_fit_predict",
        "test_gaussian_mixture_precisions_init_diag",
        "test_means_for_all_inits",
        "test_score",
    ],
    (AssertionError, "docs/scikit-learn.md: a mixture is always float64"),
)


def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    """Mark each expected failure, strictly, so that a test that starts to pass is reported."""
    is_patched_mixture = sklearn.mixture.GaussianMixture is pykmeans.GaussianMixture
    for item in items:
        if item.path.parent.parent.name == "mixture" and not is_patched_mixture:
            continue
        failures = EXPECTED_FAILURES | (EXPECTED_FLOAT32_FAILURES if "float32" in item.name else {})
        if failure := failures.get(item.name) or failures.get(item.originalname):
            exception, reason = failure
            item.add_marker(pytest.mark.xfail(raises=exception, reason=reason, strict=True))


def run_suite(suite: str, *pytest_arguments: str) -> int:
    """Patch scikit-learn, run the tests of `suite`, and return pytest's exit status."""
    os.environ["SKLEARN_RUN_FLOAT32_TESTS"] = "1"
    pykmeans.patch_sklearn(all_names=suite == "names")
    module_names = {"names": NAME_MODULES, "callers": CALLER_MODULES}[suite]
    modules = [f"sklearn.{module}" for module in module_names]
    # This project's pytest settings, such as warnings as errors, do not apply to these tests.
    options = ["-c", os.devnull, "-p", "no:cacheprovider", "--pyargs"]
    return pytest.main([*options, *modules, *pytest_arguments], plugins=[sys.modules[__name__]])


if __name__ == "__main__":
    sys.exit(run_suite(*sys.argv[1:]))
