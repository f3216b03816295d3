import numpy as np
import pytest
import scipy.stats
from sklearn.datasets import load_iris

from pykmeans.algorithms.groups.normality import (
    compute_anderson_darling,
    compute_critical_value,
    is_gaussian_pair,
)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_anderson_darling_statistic_matches_scipy():
    values = load_iris().data[:, 0]
    expected = scipy.stats.anderson(values).statistic * (1 + 0.75 / 150 + 2.25 / 150**2)
    assert compute_anderson_darling(values) == pytest.approx(expected)


@pytest.mark.parametrize(("alpha", "expected"), [(0.1, 0.631), (0.05, 0.752), (0.01, 1.035)])
def test_critical_values_match_the_table_of_dagostino_and_stephens(alpha, expected):
    assert compute_critical_value(alpha) == pytest.approx(expected, abs=0.002)


def test_halves_of_a_gaussian_pass_unless_they_are_apart_or_too_few():
    quantiles = scipy.stats.norm.ppf((np.arange(30) + 0.5) / 30)[:, None]
    left, right = quantiles[:15], quantiles[15:]
    assert is_gaussian_pair(left, right, 1e-4)
    assert not is_gaussian_pair(left, right + 10, 1e-4)
    assert not is_gaussian_pair(left[1:], right, 1e-4)
