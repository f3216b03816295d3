"""BFR: known answers, the cost on difficult streams, memory, and resuming a stream."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from pykmeans import BFR, KMeans, Segmenter, load, save, verify
from pykmeans.algorithms.bfr import draw_seeds
from pykmeans.backends.rust.backend import RustBackend
from pykmeans.reference import bfr


def generate_groups(row_count=10_000, column_count=4, separation=6.0, size_exponent=0):
    """Return rows of eight Gaussian groups, sorted by group."""
    rng, sizes = np.random.default_rng(0), np.arange(1.0, 9) ** size_exponent
    labels = np.sort(rng.choice(8, row_count, p=sizes / sizes.sum()))
    means = separation * rng.normal(size=(8, column_count))
    return means[labels] + rng.normal(size=(row_count, column_count))


def fit_stream(model, X, batch_count):
    """Return `model` after `partial_fit` on one row, and on the others in `batch_count` batches."""
    for batch in [X[:1], *np.array_split(X[1:], batch_count)]:
        assert model.partial_fit(batch).predict(X[:2]).shape == (2,)
    return model


def test_iris_reaches_the_published_optimum():
    model = fit_stream(BFR(3, random_state=0), load_iris().data, 5)
    assert model.stream_inertia_ == pytest.approx(78.8514, abs=1e-4)


def test_reference_discards_retains_and_compresses_as_calculated_by_hand():
    # The sample has mean 1 and variance 1, so radius 2 discards 0 and 2, and retains 11.
    options = 4, 1, 4, lambda points, *_: points[:1], lambda _, count: range(count)
    rows = [[0], [2]] * 4 + [[11]]
    summary = bfr.absorb_block(bfr.Summary([], []), rows, [1] * 9, *options)
    assert summary == ([[1], [11]], [8, 1], 8)
    # Five subclusters exceed the capacity. The twelve rows have sum 36 and sum of squares 236.
    assert bfr.absorb_block(summary, [[5], [5], [7]], [1] * 3, *options) == ([[3]], [12], 128)


STREAMS = {
    "separate": generate_groups,
    "overlapping": lambda: generate_groups(separation=1),
    "unequal": lambda: generate_groups(size_exponent=-3),
    "wide": lambda: generate_groups(column_count=32, separation=0.7),
    "constant column": lambda: generate_groups() * [1, 1, 1, 0] + 0.1,
    "far from the origin": lambda: generate_groups() + 1e12,
    "tiny values": lambda: generate_groups(6_000) * 1e-150,
    "rare groups": lambda: np.vstack(
        [generate_groups(separation=0), np.diag([1e9, 1e3, 1e3, 1e3])]
    ),
}


@pytest.mark.parametrize("name", STREAMS)
def test_cost_is_within_two_percent_of_a_full_fit(name):
    X = STREAMS[name]()
    limit = 1.02 * KMeans(8, n_init=3, random_state=0).fit(X).inertia_
    assert BFR(random_state=0).fit(np.random.default_rng(0).permutation(X)).inertia_ <= limit
    assert -fit_stream(BFR(random_state=0), X, 2).score(X) <= limit


@pytest.mark.parametrize("seed", range(4))
def test_many_separate_groups_in_sorted_order_each_get_a_center(seed):
    rng = np.random.default_rng(seed)
    groups = 8 * rng.normal(size=(25, 1, 3)) + rng.normal(size=(25, 600, 3))
    X, model = groups.reshape(-1, 3), BFR(25, random_state=seed)
    assert -fit_stream(model, X, 5).score(X) <= 1.02 * 600 * groups.var(axis=1).sum()


def test_smallest_summary_keeps_separate_groups_apart():
    X = generate_groups(3_000, separation=20)
    limit = 1.02 * KMeans(8, n_init=3, random_state=0).fit(X).inertia_
    assert BFR(max_subclusters=32, random_state=0).fit(X).inertia_ <= limit


def test_seeds_drawn_in_rounds_include_light_outliers_of_every_scale():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.integers(3, size=(500, 1)), [[1e3], [1e100], [1.7e308], [-1.7e308]]])
    weights = np.where(np.arange(504) < 500, 1e3, 1)
    seeds = draw_seeds(RustBackend(), points, weights, 40, 1, rng)
    assert set(seeds.ravel()) == set(points.ravel())
    assert len(seeds) < 40


@pytest.mark.parametrize("distribution", ["random", "standard_cauchy"])
def test_summary_is_bounded_and_preserves_weight_mean_and_sum_of_squares(distribution):
    rng, model = np.random.default_rng(0), BFR(1, max_subclusters=32, random_state=0)
    X, weights = getattr(rng, distribution)((6_000, 3)), rng.integers(0, 4, 6_000)
    for indices in np.split(np.arange(6_000), [20, 60, 100, 3_000, 3_050]):
        model.partial_fit(X[indices], sample_weight=weights[indices])
        assert len(model.subcluster_centers_) <= 32
    mean = np.average(X, 0, weights)
    assert (model.n_samples_seen_, model.subcluster_weights_.sum()) == (6_000, weights.sum())
    np.testing.assert_allclose(model.cluster_centers_[0], mean, 1e-9)
    assert model.stream_inertia_ == pytest.approx(weights @ ((X - mean) ** 2).sum(1), rel=1e-9)


def test_rows_of_zero_weight_have_no_effect_even_in_a_whole_block():
    X = np.repeat([[1e6], [0.0], [4.0]], 300, axis=0)
    model = BFR(2, max_subclusters=8).fit(X, sample_weight=X[:, 0] < 5)
    assert sorted(model.cluster_centers_[:, 0]) == [0, 4]


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_fit_does_not_copy_a_mapped_file(tmp_path, dtype):
    X = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", dtype, (200_000, 64))
    X[::2] = 1
    model = BFR(2, max_subclusters=64, compute_labels=False)
    tracemalloc.start()
    model.fit(X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 3 * X.size
    assert sorted(model.cluster_centers_[:, 0]) == [0, 1]
    assert not hasattr(model, "labels_")


def test_loaded_model_continues_its_stream_exactly(tmp_path):
    X = generate_groups(3_000).astype(np.float32)
    model = BFR(max_subclusters=64).partial_fit(X[:1_000])
    save(model, tmp_path / "bfr.model")
    loaded = fit_stream(load(tmp_path / "bfr.model"), X[1_000:], 3)
    np.testing.assert_equal(vars(loaded), vars(fit_stream(model, X[1_000:], 3)))
    assert loaded.cluster_centers_.dtype == np.float32


def test_failed_partial_fit_names_the_cell_and_changes_nothing():
    frame = pd.DataFrame(generate_groups(3_000), columns=list("abcd"))
    model = BFR(max_subclusters=32).partial_fit(frame)
    before = pickle.dumps(model)
    frame.loc[2_999, "c"] = np.nan
    with pytest.raises(ValueError, match="NaN at row 2999, column 'c'"):
        model.partial_fit(frame)
    assert pickle.dumps(model) == before


def test_clusters_keep_their_indices_and_their_count_may_change():
    X = np.random.default_rng(0).permutation(generate_groups(2_000))
    model = BFR(random_state=0).partial_fit(X[:500])
    labels = model.labels_
    assert (fit_stream(model, X[500:], 5).predict(X[:500]) == labels).mean() > 0.99
    assert len(model.set_params(n_clusters=3).partial_fit(X[:1]).cluster_centers_) == 3


@pytest.mark.parametrize("options", [{"max_subclusters": 31}, {"discard_fraction": 1.5}])
def test_invalid_parameter_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        BFR(**options).partial_fit([[0.0]])


def test_verify_accepts_a_fit_a_stream_and_a_segmenter():
    X = generate_groups(5_000)
    model = BFR(random_state=0).fit(X)
    assert verify(X, model).ok
    assert verify(X[:50] + 99, model.partial_fit(X[:50] + 99)).ok
    assert verify(X, Segmenter(BFR(random_state=0)).fit(X)).ok
