"""The Anderson-Darling test of normality, as in G-means: Hamerly and Elkan (NIPS 2003)."""

import math

import numpy as np
from scipy.special import log_ndtr

from pykmeans.arrays.types import FloatArray

# With fewer rows, even two distant clusters can pass the test at the default level.
MIN_TEST_SIZE = 30


def is_gaussian_pair(left_rows: FloatArray, right_rows: FloatArray, alpha: float) -> bool:
    """Whether two clusters together pass the test at the level `alpha`, along their means' line.

    It is false if they have under `MIN_TEST_SIZE` rows. The means must differ.
    """
    if len(left_rows) + len(right_rows) < MIN_TEST_SIZE:
        return False
    direction = right_rows.mean(axis=0) - left_rows.mean(axis=0)
    positions = np.concatenate([left_rows @ direction, right_rows @ direction])
    return compute_anderson_darling(positions) <= compute_critical_value(alpha)


def compute_anderson_darling(values: FloatArray) -> float:
    """The Anderson-Darling statistic of `values` against the Gaussian of their mean and variance.

    It has Stephens' small-sample correction. The values must not all be equal.
    """
    n, z_scores = len(values), (np.sort(values) - values.mean()) / values.std(ddof=1)
    ranks = 2 * np.arange(n) + 1
    terms = ranks * log_ndtr(z_scores) + (2 * n - ranks) * log_ndtr(-z_scores)
    return float(-n - terms.mean()) * (1 + 0.75 / n + 2.25 / n**2)


def compute_critical_value(alpha: float) -> float:
    """The statistic A at which the Anderson-Darling test has the p-value `alpha`.

    It inverts D'Agostino and Stephens' fit to the tail, ln p = 1.2937 − 5.709 A + 0.0186 A².
    """
    return (5.709 - math.sqrt(5.709**2 - 4 * 0.0186 * (1.2937 - math.log(alpha)))) / (2 * 0.0186)
