"""MacQueen's and Hartigan and Wong's algorithms, which move one row at a time, on both backends."""

import numpy as np
import pytest
from sklearn.datasets import load_iris

from pykmeans import KMeans


@pytest.mark.parametrize("backend", ["rust", "reference"])
@pytest.mark.parametrize(
    ("X", "options", "centers", "n_iter"),
    [
        # 4 is nearer to 2 than to 7, but its removal gain is 8 and its insertion cost is 4.5.
        ([0, 4, 7], {"algorithm": "lloyd", "init": [[2], [7]]}, [2, 7], 1),
        ([0, 4, 7], {"algorithm": "hartigan-wong", "init": [[2], [7]]}, [0, 5.5], 2),
        ([0, 4, 7], {"algorithm": "hartigan-wong-best", "init": [[2], [7]]}, [0, 5.5], 1),
        # The removal gain equals the insertion cost, so 4 does not move.
        ([0, 4, 8], {"algorithm": "hartigan-wong", "init": [[2], [8]]}, [2, 8], 1),
        # 4 moves the first mean to 2. Then 6 is a tie, which the lower index wins.
        ([0, 10, 4, 6, 2], {"algorithm": "macqueen", "init": "first", "max_iter": 1}, [3, 10], 1),
        ([0, 1, 9, 11], {"algorithm": "macqueen", "init": "first", "max_iter": 1}, [0, 7], 1),
        ([0, 1, 9, 11], {"algorithm": "macqueen", "init": "first"}, [0.5, 10], 3),
        # Given centers label all rows before any mean moves, so 6 goes to the second cluster.
        ([0, 10, 4, 6, 2], {"algorithm": "macqueen", "init": [[0], [10]]}, [2, 8], 2),
        # The empty cluster receives the farthest row.
        ([0, 1, 5], {"algorithm": "macqueen", "init": [[-3], [99]]}, [0.5, 5], 2),
    ],
)
def test_both_backends_give_the_centers_worked_out_by_hand(backend, X, options, centers, n_iter):
    model = KMeans(2, backend=backend, **options).fit(np.reshape(X, (-1, 1)))
    assert (model.cluster_centers_.ravel().tolist(), model.n_iter_) == (centers, n_iter)
    assert model.converged_ == ("max_iter" not in options)


@pytest.mark.parametrize("backend", ["rust", "reference"])
@pytest.mark.parametrize(
    ("center_rows", "inertia", "sizes", "r_iteration_count"),
    [
        ([9, 59, 69, 109, 139], 46.4461820513, [50, 25, 39, 12, 24], 6),
        ([0, 50, 51, 100, 101], 49.8277405583, [50, 21, 28, 22, 29], 5),
    ],
)
def test_macqueen_from_given_centers_equals_r(
    backend, center_rows, inertia, sizes, r_iteration_count
):
    """The values are from `kmeans` in R 4.2.2. Its Lloyd ends at 50.96 and 53.14."""
    X = load_iris().data
    model = KMeans(5, init=X[center_rows], algorithm="macqueen", backend=backend).fit(X)
    assert model.inertia_ == pytest.approx(inertia, abs=1e-9)
    assert (np.bincount(model.labels_).tolist(), model.n_iter_) == (sizes, r_iteration_count + 1)


@pytest.mark.parametrize("algorithm", ["macqueen", "hartigan-wong", "hartigan-wong-best"])
@pytest.mark.parametrize(
    "init",
    [
        "k-means++",
        "k-means||",
        "random",
        "random-partition",
        "uniform",
        "maximin",
        "bradley-fayyad",
        "first",
        lambda X, k, random_state: X[-k:],
    ],
)
def test_both_backends_report_the_same_steps_from_every_seeding(algorithm, init, capsys):
    X, outputs = np.random.default_rng(0).normal(size=(16, 2)).astype(np.float32), []
    for backend in ("rust", "reference"):
        options = {"init": init, "n_init": 2, "random_state": 0, "verbose": 1, "backend": backend}
        model = KMeans(3, algorithm=algorithm, **options).fit(X)
        outputs.append((model.cluster_centers_.tolist(), model.inertia_, capsys.readouterr().out))
    assert outputs[0] == outputs[1]
    assert len(set(model.labels_)) == 3
