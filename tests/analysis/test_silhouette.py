import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.datasets import load_digits, load_iris

from pykmeans import silhouette_samples, silhouette_score

IRIS, SPECIES = load_iris(return_X_y=True)
SPARSE_METRICS = [
    "euclidean",
    "sqeuclidean",
    "cityblock",
    "chebyshev",
    "cosine",
    "hamming",
    "jaccard",
]


@pytest.fixture
def digits():
    X, labels = load_digits(return_X_y=True)
    return X[:700], labels[:700]


@pytest.mark.parametrize("metric", [*SPARSE_METRICS, "correlation", "minkowski"])
@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
def test_silhouette_matches_scikit_learn(digits, metric):
    X, labels = digits
    expected = metrics.silhouette_samples(X, labels, metric=metric)
    assert_allclose(silhouette_samples(X, labels, metric=metric), expected, atol=1e-12)
    distances = metrics.pairwise_distances(X, metric=metric)
    options = {"sample_size": 99, "random_state": 3}
    expected_score = pytest.approx(metrics.silhouette_score(X, labels, metric=metric, **options))
    assert silhouette_score(X, labels, metric=metric, **options) == expected_score
    assert silhouette_score(distances, labels, metric="precomputed", **options) == expected_score


@pytest.mark.parametrize("metric", SPARSE_METRICS)
def test_sparse_rows_match_scipy_and_are_not_modified(digits, metric):
    X, labels = digits[0] - 5 * (digits[0] > 0), digits[1]
    distances = cdist(X, X, metric)
    np.fill_diagonal(distances, 0)
    expected = metrics.silhouette_samples(distances, labels, metric="precomputed")
    # Descending column indices, and explicit zeros where a pixel is 5.
    mirrored = sparse.csr_array(digits[0][:, ::-1])
    rows = sparse.csr_array((mirrored.data - 5, 63 - mirrored.indices, mirrored.indptr), X.shape)
    rows.data.flags.writeable = rows.indices.flags.writeable = False
    assert_allclose(silhouette_samples(rows, labels, metric=metric), expected, atol=1e-12)


def test_sparse_rows_are_not_densified():
    """A dense copy would take 160 GB."""
    rows = sparse.random_array((2000, 10**7), density=2e-6, format="csr", rng=0)
    labels = np.arange(2000) % 3
    expected = metrics.silhouette_samples(rows[:, np.unique(rows.indices)], labels)
    assert_allclose(silhouette_samples(rows, labels), expected, atol=1e-9)


@pytest.mark.parametrize("offset_row_count", [20, 150])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_sparse_rows_with_a_large_offset_do_not_cancel(offset_row_count, metric):
    """Column 0 is rare or frequent. Its offset is in two clusters, so their distances matter."""
    has_offset = np.arange(150) < offset_row_count
    X, labels = IRIS.copy(), 2 * has_offset + np.arange(150) % 2
    X[:, 0] = has_offset * (X[:, 0] + 1e12)
    expected = metrics.silhouette_samples(cdist(X, X, metric), labels, metric="precomputed")
    rows = sparse.csr_array(X)
    assert_allclose(silhouette_samples(rows, labels, metric=metric), expected, atol=1e-12)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("backend", ["rust", "reference"])
def test_zero_rows_are_at_cosine_distance_one_as_in_scikit_learn(convert, backend):
    X = convert(IRIS * (np.arange(150) % 7 > 0)[:, None])
    options = {"metric": "cosine", "sample_size": 60, "random_state": 0}
    expected = metrics.silhouette_score(X, SPECIES, **options)
    assert silhouette_score(X, SPECIES, backend=backend, **options) == pytest.approx(expected)


def test_sample_accounts_for_a_cluster_that_it_misses():
    """By hand: rows at 0 and 2 have a = 1, and b = 1 to the two rows at 1, so they score 0."""
    X = np.repeat([[0], [2], [1], [1000]], [500, 500, 2, 1000], axis=0)
    labels = np.repeat([0, 1, 2], [1000, 2, 1000])
    score = silhouette_score(X, labels, sample_size=200, random_state=0)
    assert score == pytest.approx(0.5, abs=0.1)


def test_sample_of_many_small_clusters_is_not_biased_toward_zero():
    labels = np.arange(3000) // 10
    assert silhouette_score(labels[:, None], labels, sample_size=50, random_state=0) == 1


@pytest.mark.parametrize(
    ("X", "metric", "error", "message"),
    [
        (IRIS, "canberra", ValueError, "pass its distance matrix with 'precomputed'"),
        (IRIS, np.dot, ValueError, "pass its distance matrix with 'precomputed'"),
        (sparse.csr_array(IRIS), "correlation", TypeError, "X must be dense"),
        (sparse.csr_array(IRIS), "precomputed", ValueError, r"square .* \(150, 4\)"),
        (np.full((150, 3), 0.1), "correlation", ValueError, "Row 0 of X .* is constant"),
        (sparse.csr_array(IRIS * [1, np.nan, 1, 1]), "jaccard", ValueError, "row 0, column 1"),
        (sparse.csr_array(IRIS * 1e200), "euclidean", ValueError, "rescale the data"),
    ],
)
def test_unsupported_metric_or_rows_are_rejected(X, metric, error, message):
    with pytest.raises(error, match=message):
        silhouette_score(X, SPECIES, metric=metric)


def test_silhouette_is_invariant_to_a_large_offset(digits):
    X, labels = digits
    assert_allclose(silhouette_samples(X + 1e12, labels), silhouette_samples(X, labels), atol=1e-9)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.zeros(150), "Number of labels is 1"),
        (np.arange(150), "Number of labels is 150"),
        (SPECIES[1:], "but X has 150 rows"),
        (np.where(SPECIES == 1, np.nan, SPECIES), "labels has a missing value.* row 50"),
    ],
)
def test_invalid_labels_are_rejected(labels, message):
    with pytest.raises(ValueError, match=message):
        silhouette_score(IRIS, labels)


@pytest.mark.parametrize(
    "label_values", [[7, 0, 140], [-1, 5, 10**12], ["b", "a", "c"], ["b", 1, 2.5]]
)
def test_labels_may_be_any_numbers_or_strings(label_values):
    labels = pd.Series(label_values)[SPECIES]
    assert_allclose(silhouette_samples(IRIS, labels), metrics.silhouette_samples(IRIS, SPECIES))
