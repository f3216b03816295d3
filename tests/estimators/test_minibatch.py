"""The running means, the reassignment, the reclustering and the errors of MiniBatchKMeans."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from assertions import serialize_array
from hypothesis import given
from scipy.sparse import csr_array
from sklearn import cluster
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from strategies import draw_problem

from pykmeans import KMeans, MiniBatchKMeans, verify

DIGITS = load_digits().data


@pytest.mark.filterwarnings("ignore:Number of distinct")
@pytest.mark.parity
@given(draw_problem(300))
def test_backends_are_bit_identical(problem):
    rows, weights, k, _ = problem

    def fit_and_serialize(backend):
        options = {"batch_size": 8, "max_iter": 3, "reassignment_ratio": 0.5, "tol": 1e-3}
        model = MiniBatchKMeans(k, random_state=0, backend=backend, **options)
        model.fit(rows, sample_weight=weights).partial_fit(rows, sample_weight=weights)
        return (
            serialize_array(model.cluster_centers_),
            serialize_array(model.labels_),
            model.inertia_,
            model.n_steps_,
        )

    assert fit_and_serialize("rust") == fit_and_serialize("reference")


def test_inertia_is_close_to_lloyds_and_verify_passes():
    model = MiniBatchKMeans(10, random_state=0).fit(DIGITS)
    assert model.inertia_ < 1.06 * KMeans(10, random_state=0).fit(DIGITS).inertia_
    assert verify(DIGITS, model, rows=100).ok


def test_running_mean_is_exact_under_cancellation():
    model = MiniBatchKMeans(1, init=[[0]])
    for value in (1e50, 3, -1e50):
        model.partial_fit([[value]])
    assert model.cluster_centers_.tolist() == [[1]]


def test_running_mean_uses_the_weights_of_every_batch():
    model = MiniBatchKMeans(1, init=[[0]]).partial_fit([[-9], [9]], sample_weight=[2, 2])
    model.partial_fit([[4], [7]], sample_weight=[4, 0])
    assert model.cluster_centers_.tolist() == [[2]]


def test_fit_at_a_constant_cost_stops_at_the_same_step_as_scikit_learn():
    rows = np.repeat([[0.0], [10.0]], 50, axis=0)
    options = {"init": rows[[0, -1]], "max_no_improvement": 3, "random_state": 0}
    # Step 2 sets the first minimum of the cost.
    for estimator in MiniBatchKMeans, cluster.MiniBatchKMeans:
        assert estimator(2, **options).fit(rows).n_steps_ == 2 + 3


def test_running_sums_carry_before_a_digit_overflows():
    # The value is just below a digit's limit, so six million rows overflow without a carry.
    batch, model = np.full((1_000_000, 1), 8191.5), MiniBatchKMeans(1, init=[[0]])
    for _ in range(6):
        model.partial_fit(batch)
    assert model.cluster_centers_.tolist() == [[8191.5]]


def test_unpickled_model_continues_partial_fit_identically():
    model = MiniBatchKMeans(10, random_state=0).partial_fit(DIGITS[:900])
    loaded = pickle.loads(pickle.dumps(model))
    loaded.partial_fit(DIGITS[900:])
    model.partial_fit(DIGITS[900:])
    assert serialize_array(loaded.cluster_centers_) == serialize_array(model.cluster_centers_)


@pytest.mark.parametrize("seed", range(10))
def test_small_distant_cluster_is_not_reassigned_by_default(seed):
    positions = np.r_[np.arange(19_990) % 2, [100] * 10]
    rows = np.random.default_rng(seed).normal(size=(20_000, 2)) + 10.0 * positions[:, None]
    model = MiniBatchKMeans(3, init=rows[[0, 1, -1]], random_state=seed).fit(rows)
    assert np.array_equal(model.labels_, np.minimum(positions, 2))


def test_redundant_low_weight_cluster_is_reassigned_unless_the_ratio_is_zero():
    rows = np.repeat([[0.0], [10.0]], 50, axis=0)
    for ratio, is_unchanged in ((0, True), (0.01, False)):
        model = MiniBatchKMeans(2, init=[[5], [16]], reassignment_ratio=ratio, random_state=0)
        assert (model.partial_fit(rows).cluster_centers_[1, 0] == 16) == is_unchanged


def test_rejected_batch_leaves_the_model_unchanged():
    model = MiniBatchKMeans(3, random_state=0).partial_fit(DIGITS.astype(np.float32))
    before = pickle.dumps(model)
    for batch, message in (
        (DIGITS * np.nan, "NaN at row 0"),
        (DIGITS * 1e300, "float32"),
        (DIGITS[:, :3], "3 features"),
    ):
        with pytest.raises(ValueError, match=message):
            model.partial_fit(batch)
    assert pickle.dumps(model) == before


def test_fit_reports_an_infinite_value_that_no_batch_samples():
    rows = DIGITS.copy()
    rows[1500, 7] = np.inf
    with pytest.raises(ValueError, match="row 1500, column 7"):
        MiniBatchKMeans(2, batch_size=4, compute_labels=False).fit(rows)


def make_separated_blobs(sizes):
    """Return unit-variance blobs with the given `sizes`, sorted by blob, and their labels."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    means = 30.0 * np.column_stack([labels % 3, labels // 3, labels * 0])
    return means + np.random.default_rng(0).normal(size=means.shape), labels


def fit_stream(rows, batch_starts, k, weights=None, **options):
    """Return a model after `partial_fit` on the batches of `rows` that begin at `batch_starts`."""
    model = MiniBatchKMeans(k, random_state=0, **options)
    for start, stop in pairwise([*batch_starts, rows.shape[0]]):
        batch_weights = None if weights is None else weights[start:stop]
        model.partial_fit(rows[start:stop], sample_weight=batch_weights)
    return model


@pytest.mark.parametrize(
    ("sizes", "batch_size"),
    [([300] * 8, 100), ([300] * 8, 70), ([6000] * 3, 25), ([2000, 5, 2000], 200)],
    ids=["aligned", "unaligned", "long", "rare"],
)
def test_stream_sorted_by_cluster_recovers_the_generating_partition(sizes, batch_size):
    rows, labels = make_separated_blobs(sizes)
    model = fit_stream(rows, range(0, len(rows), batch_size), len(sizes))
    assert adjusted_rand_score(labels, model.predict(rows)) == 1
    means = np.array([rows[labels == label].mean(axis=0) for label in range(len(sizes))])
    assert -model.score(rows) < 1.05 * ((rows - means[labels]) ** 2).sum()


def test_first_batch_of_k_rows_does_not_determine_the_result():
    rows, labels = make_separated_blobs([200] * 9)
    order = np.r_[:9, 9 + np.random.default_rng(0).permutation(len(rows) - 9)]
    model = fit_stream(rows[order], [0, *range(9, len(rows), 100)], 9)
    assert adjusted_rand_score(labels, model.predict(rows)) == 1


def test_merged_cluster_has_the_weighted_mean_and_others_keep_their_indices():
    model = MiniBatchKMeans(3, init=[[50], [0], [4]], random_state=0)
    model.partial_fit([[50], [0], [4]], sample_weight=[2, 1, 3]).partial_fit([[200], [202]])
    assert model.cluster_centers_.tolist() == [[50], [201], [3]]
    assert model.partial_fit([[8]]).cluster_centers_.tolist() == [[50], [201], [4]]


def test_zero_reassignment_ratio_never_merges_clusters():
    model = MiniBatchKMeans(2, init=[[0], [4]], reassignment_ratio=0)
    model.partial_fit([[0], [4]]).partial_fit([[200]])
    assert model.cluster_centers_.tolist() == [[0], [102]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_reclustering_is_bit_identical_on_both_backends_and_on_sparse_rows(dtype):
    rows, labels = make_separated_blobs([20] * 4)
    rows, weights = rows.astype(dtype), np.arange(80) % 3 / 2
    models = [
        fit_stream(X, range(0, 80, 10), 4, weights, backend=backend)
        for X in (rows, csr_array(rows))
        for backend in ("rust", "reference")
    ]
    assert adjusted_rand_score(labels, models[0].predict(rows)) == 1
    assert len({model.cluster_centers_.tobytes() for model in models}) == 1


@pytest.mark.filterwarnings("ignore:Number of distinct")
@pytest.mark.parity
@given(draw_problem(60))
def test_backends_are_bit_identical_on_a_sorted_stream(problem):
    rows, weights, k, _ = problem
    order = np.argsort(rows[:, 0], kind="stable")
    batch_starts = [0, *range(k, len(rows), 8)]
    weights = None if weights is None else np.maximum(weights, weights[weights > 0].min())[order]
    rust, reference = (
        serialize_array(
            fit_stream(rows[order], batch_starts, k, weights, backend=backend).cluster_centers_
        )
        for backend in ("rust", "reference")
    )
    assert rust == reference


@pytest.mark.parametrize("seed", range(10))
def test_fit_finds_a_distant_cluster_that_the_seeding_sample_misses(seed):
    rows, labels = make_separated_blobs([20_000, 20_000, 20_000, 4])
    rows[labels == 3] += 3000
    model = MiniBatchKMeans(4, random_state=seed).fit(rows)
    assert adjusted_rand_score(labels, model.labels_) == 1


def test_fit_on_heavy_tails_is_close_to_scikit_learns_full_k_means():
    rows = np.random.default_rng(0).lognormal(0, 1.5, (30_000, 3))
    inertias = [MiniBatchKMeans(8, random_state=seed).fit(rows).inertia_ for seed in range(5)]
    assert np.mean(inertias) < 1.25 * cluster.KMeans(8, random_state=0).fit(rows).inertia_


@pytest.mark.parametrize("seed", range(5))
def test_large_first_batch_is_seeded_from_all_its_rows(seed):
    rows, labels = make_separated_blobs([15_000, 15_000, 2])
    rows[labels == 2] += 3000
    model = MiniBatchKMeans(3, random_state=seed).partial_fit(rows)
    assert adjusted_rand_score(labels, model.labels_) == 1
