"""The sum of squares in exact arithmetic: Hartigan-Wong's guarantees, and its decomposition."""

from fractions import Fraction
from itertools import chain, product

from hypothesis import given
from hypothesis import strategies as st
from strategies import draw_problem, reduce_examples

from pykmeans import reference
from pykmeans.backends.reference.conversion import convert_to_exact_points, convert_to_exact_weights
from pykmeans.reference import transfer
from pykmeans.reference.variance import decompose_variance

HARTIGAN_WONG_ALGORITHMS = st.sampled_from(
    [transfer.iterate_hartigan_wong, transfer.iterate_hartigan_wong_best]
)
FEWER_EXAMPLES = reduce_examples(2)


def compute_pairwise_cost(rows, weights, labels):
    """Return the within-cluster sum of squares from pairwise distances, without any mean.

    `labels` maps the index of each row of positive weight to its cluster.
    """
    cost = 0
    for cluster in set(labels.values()):
        members = [i for i in labels if labels[i] == cluster]
        pair_sum = sum(
            weights[i] * weights[j] * reference.compute_squared_distance(rows[i], rows[j])
            for i, j in product(members, repeat=2)
        )
        cost += Fraction(pair_sum, 2 * sum(weights[i] for i in members))
    return cost


@FEWER_EXAMPLES
@given(draw_problem(60), HARTIGAN_WONG_ALGORITHMS)
def test_no_single_move_improves_a_hartigan_wong_result(problem, algorithm):
    X, weights, k, _ = problem
    rows, weights = convert_to_exact_points(X), convert_to_exact_weights(X, weights)
    partition = transfer.build_initial_partition(rows, weights, rows[:k])
    transfer.run_transfer_algorithm(algorithm, partition)
    cost = compute_pairwise_cost(rows, weights, partition.labels)
    for row_index, cluster in product(partition.labels, range(k)):
        assert compute_pairwise_cost(rows, weights, partition.labels | {row_index: cluster}) >= cost


@FEWER_EXAMPLES
@given(draw_problem(300), HARTIGAN_WONG_ALGORITHMS)
def test_hartigan_wong_never_increases_the_inertia_of_a_lloyd_result(problem, algorithm):
    X, weights, k, _ = problem
    rows, weights = convert_to_exact_points(X), convert_to_exact_weights(X, weights)
    lloyd_result = reference.run_lloyd(rows, weights, rows[:k])
    partition = transfer.build_initial_partition(rows, weights, lloyd_result.centers)
    transfer.run_transfer_algorithm(algorithm, partition)
    assert partition.compute_sum_of_squares(partition.means) <= lloyd_result.inertia


@FEWER_EXAMPLES
@given(draw_problem(200))
def test_within_plus_between_is_the_total_and_within_is_the_pairwise_cost(problem):
    X, weights, k, rng = problem
    rows, weights = convert_to_exact_points(X), convert_to_exact_weights(X, weights)
    labels = rng.integers(k, size=len(X))
    sums = list(chain.from_iterable(decompose_variance(rows, weights, labels, k)))
    assert all(within + between == total for within, between, total in sums)
    labels_by_row = {i: label for i, label in enumerate(labels) if weights[i]}
    expected = compute_pairwise_cost(rows, weights, labels_by_row)
    assert sum(within for within, _, _ in sums) == expected
