"""Seeding by splitting, `init="lbg"`."""

import dask.array as da
import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import norm

from pykmeans import KMeans
from pykmeans.algorithms.draws import draw_starts

EACH_BACKEND = pytest.mark.parametrize("backend", ["rust", "reference"])
# The mean is 0. Its split gives 12 and -12, whose clusters have the inertias 8 and 18.
ROWS = np.array([[-15.0], [-9], [10], [14]])


def fit_centers(X, k, sample_weight=None, **options):
    """Return the centers of one-column rows after `init="lbg"` and one more Lloyd step."""
    model = KMeans(k, init="lbg", max_iter=1, **options).fit(X, sample_weight=sample_weight)
    return model.cluster_centers_[:, 0].tolist()


@pytest.mark.parametrize(
    "positive_levels", [[0.7980], [0.4528, 1.510], [0.2451, 0.7560, 1.344, 2.152]]
)
def test_a_gaussian_gets_the_optimal_quantizer(positive_levels):
    # Max, "Quantizing for minimum distortion" (1960), table I.
    X = norm.ppf((np.arange(50_000) + 0.5) / 50_000)[:, None]
    model = KMeans(2 * len(positive_levels), init="lbg", tol=0).fit(X)
    expected = sorted([*positive_levels, *np.negative(positive_levels)])
    assert np.sort(model.cluster_centers_[:, 0]) == pytest.approx(expected, abs=2e-3)


@EACH_BACKEND
@pytest.mark.parametrize(
    ("k", "expected"), [(1, [0]), (2, [12, -12]), (3, [12, -9, -15]), (4, [14, -9, 10, -15])]
)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (2.0**-1000, 0), (2.0**500, 0), (1, 2**40)])
def test_centers_equal_a_hand_calculation_at_any_scale(k, expected, scale, offset, backend):
    centers = fit_centers(ROWS * scale + offset, k, backend=backend)
    assert centers == [center * scale + offset for center in expected]


@EACH_BACKEND
def test_a_perturbation_that_rounds_to_zero_still_splits(backend):
    X = ROWS + 2**52
    assert sorted(fit_centers(X, 4, backend=backend)) == X[:, 0].tolist()


@EACH_BACKEND
def test_a_cluster_of_low_inertia_is_not_split(backend):
    # The first split separates the last pair from the other three.
    X = np.array([[-1.0], [1], [99], [101], [299], [301], [9999], [10001]])
    assert sorted(fit_centers(X, 4, backend=backend)) == [0, 100, 300, 10000]


@EACH_BACKEND
def test_weights_decide_which_cluster_is_split(backend):
    X = np.r_[ROWS, [[1000]]]
    assert fit_centers(X, 3, [1, 1, 3, 3, 0], backend=backend) == [14, -12, 10]


@EACH_BACKEND
def test_sparse_rows_and_fixed_centers_are_supported(backend):
    assert fit_centers(csr_array(ROWS), 3, fixed_centers=[[-8]], backend=backend) == [-8, 12, -15]


@EACH_BACKEND
def test_a_cluster_of_duplicates_is_not_split(backend):
    X = np.array([[0.0]] * 9 + [[100], [101], [103]])
    assert sorted(fit_centers(X, 4, backend=backend)) == [0, 100, 101, 103]


@pytest.mark.parametrize("init", ["lbg", "first"])
def test_identical_runs_are_not_repeated(init):
    assert len(draw_starts(ROWS, None, 2, init, 10, 0)) == 1


def test_dask_input_is_rejected():
    with pytest.raises(ValueError, match="init='lbg' does not support Dask"):
        KMeans(2, init="lbg").fit(da.from_array(ROWS, chunks=2))
