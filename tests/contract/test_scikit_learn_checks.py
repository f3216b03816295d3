"""Every estimator passes scikit-learn's conformance checks."""

import pytest
from public_calls import ESTIMATORS
from sklearn.base import clone
from sklearn.utils import estimator_checks

import pykmeans

# The options of each instance to check. An estimator that is not listed has its defaults checked.
OPTIONS = {
    "KMeans": [{}, {"n_clusters": 2, "backend": "reference", "max_iter": 3}, {"missing": "keep"}],
    "KMeansFeatures": [{"n_clusters": 2}],
    "OptimalKMeans": [{"n_clusters": 2, "time_limit": None}],
    "GaussianMixture": [
        {"n_components": 3, "covariance_type": covariance_type}
        for covariance_type in ("full", "tied", "diag", "spherical")
    ],
    "ProductQuantizer": [{"n_subspaces": 1, "n_clusters": 3}],
    "Segmenter": [{"model": pykmeans.KMeans(3, random_state=0)}],
    "SelfOrganizingMap": [{"shape": (1, 3)}],
    **{
        name: [{"n_clusters": 3}]
        for name in (
            "FuzzyCMeans",
            "KFlats",
            "KHarmonicMeans",
            "KMedians",
            "KMedoids",
            "KModes",
            "MinkowskiWeightedKMeans",
            "SphericalKMeans",
        )
    },
}
MODELS = [
    getattr(pykmeans, name)(**options) for name in ESTIMATORS for options in OPTIONS.get(name, [{}])
]
SEEDING_FAILURES = {
    f"check_sample_weight_equivalence_on_{layout}_data": "seeds are drawn by row"
    for layout in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_estimator_passes_check_estimator(model):
    # The optimum does not depend on a seeding.
    expected_failures = None if isinstance(model, pykmeans.OptimalKMeans) else SEEDING_FAILURES
    if isinstance(model, pykmeans.KFlats):
        expected_failures = SEEDING_FAILURES | {"check_clustering": "round blobs are not lines"}
    estimator_checks.check_estimator(model, expected_failed_checks=expected_failures)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_estimator_passes_the_data_frame_checks_that_check_estimator_omits(model):
    # A Segmenter selects the columns by name, so their order does not matter.
    is_exempt = isinstance(model, pykmeans.Segmenter)
    checks = [] if is_exempt else [estimator_checks.check_dataframe_column_names_consistency]
    if hasattr(model, "transform"):
        checks += [
            estimator_checks.check_transformer_get_feature_names_out_pandas,
            estimator_checks.check_set_output_transform_pandas,
            estimator_checks.check_global_output_transform_pandas,
        ]
    for check in checks:
        check(type(model).__name__, clone(model))
