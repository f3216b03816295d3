"""Hypothesis strategies for inputs that stress the error bounds: ties and extreme scales.

Each of `ROW_GENERATORS` takes a NumPy generator and a dtype, and returns `n` rows of `d` columns.
"""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st


def reduce_examples(divisor):
    """Return Hypothesis settings with the example count divided by `divisor`, but at least 1."""
    return settings(max_examples=max(int(settings().max_examples / divisor), 1))


def perturb_by_ulps(rng, X):
    """Return `X` with a third of its values moved one ulp up, and a third one ulp down."""
    max_value = np.finfo(X.dtype).max
    neighbors = [X, np.nextafter(X, max_value), np.nextafter(X, -max_value)]
    return np.choose(rng.integers(3, size=X.shape), neighbors)


def generate_grid(rng, n, d, dtype):
    """Small integers, whose distances often tie exactly."""
    return rng.integers(-2, 3, (n, d)).astype(dtype)


def generate_normal(rng, n, d, dtype):
    return rng.normal(size=(n, d)).astype(dtype)


def generate_blobs(rng, n, d, dtype):
    """Five Gaussian clusters with a standard deviation from 1e-7 to 0.1."""
    means = rng.normal(size=(5, d))[rng.integers(5, size=n)]
    return (means + generate_normal(rng, n, d, dtype) * 10.0 ** rng.integers(-7, 0)).astype(dtype)


def generate_duplicates(rng, n, d, dtype):
    """Copies of at most eight distinct rows."""
    distinct_rows = generate_normal(rng, rng.integers(1, 9), d, dtype)
    return distinct_rows[rng.integers(len(distinct_rows), size=n)]


def generate_near_ties(rng, n, d, dtype):
    """Values within one ulp of small positive integers."""
    return perturb_by_ulps(rng, generate_grid(rng, n, d, dtype) + dtype(3))


def generate_rounded_ties(rng, n, d, dtype):
    """Permutations of one row, mixed with points on the diagonal.

    All permutations are equally far from such a point, but the sums round differently.
    """
    X = rng.permuted(np.tile(generate_normal(rng, 1, d, dtype), (n, 1)), axis=1)
    X[::3] = generate_normal(rng, len(X[::3]), 1, dtype)
    return X


def generate_collinear(rng, n, d, dtype):
    """Rows on one line, where the triangle inequality and Cauchy-Schwarz hold with equality."""
    return (generate_normal(rng, n, 1, dtype) * rng.choice([-1, 1, 0.4961], d)).astype(dtype)


def generate_large_offset(rng, n, d, dtype):
    """Rows far from the origin, where the dot-product form of a distance cancels."""
    offset = 1e9 if dtype == np.float64 else 1e4
    return (generate_normal(rng, n, d, np.float64) + offset).astype(dtype)


def generate_mixed_scales(rng, n, d, dtype):
    """Columns with scales from 1e-12 to 1e12."""
    return (generate_normal(rng, n, d, dtype) * 10.0 ** rng.integers(-12, 13, d)).astype(dtype)


def generate_powers_of_two(rng, dtype, size):
    """Powers of two from the range of `dtype`. Half are near its limits or their square roots."""
    limits = np.finfo(dtype)
    low, high = limits.minexp - limits.nmant, limits.maxexp - 2
    boundary_exponents = rng.choice([low, low + 9, low // 2, high // 2, high], size)
    exponents = np.where(rng.random(size) < 0.5, boundary_exponents, rng.integers(low, high, size))
    return np.ldexp(1.0, exponents)


def generate_extreme_scale(rng, n, d, dtype):
    """Rows that share one scale, at which their squares may overflow or underflow."""
    return (rng.uniform(-3.9, 3.9, (n, d)) * generate_powers_of_two(rng, dtype, 1)).astype(dtype)


def generate_outliers(rng, n, d, dtype):
    """Rows of which a fifth each have an extreme scale of their own."""
    scales = np.where(rng.random((n, 1)) < 0.2, generate_powers_of_two(rng, dtype, (n, 1)), 1)
    return (rng.uniform(-3.9, 3.9, (n, d)) * scales).astype(dtype)


def generate_no_data_marks(rng, n, d, dtype):
    """Rows in which a twentieth of the cells hold one huge value."""
    mark = -min(rng.choice([9999, 3.4e38, 1e100, np.inf]), np.finfo(dtype).max)
    return np.where(rng.random((n, d)) < 0.05, mark, rng.normal(size=(n, d))).astype(dtype)


def generate_one_hot(rng, n, d, dtype):
    """Rows that differ from a constant, which is often zero, in one column each."""
    low, high = [(0, 1), (0, 0.3), (-0.1, 9.9)][rng.integers(3)]
    return np.where(np.arange(d) == rng.integers(d, size=(n, 1)), high, low).astype(dtype)


def generate_pixels(rng, n, d, dtype):
    """Values at the limits and the middle of uint8, or of int8 if `dtype` is float32."""
    values = rng.choice([0, 1, 2, 127, 128, 254, 255], (n, d)).astype(np.uint8)
    return values.view(np.int8) if dtype == np.float32 else values


def generate_extreme_weights(rng, n):
    return np.where(rng.random(n) < 0.7, generate_powers_of_two(rng, np.float64, n), 0.1)


ROW_GENERATORS = [
    generate_grid,
    generate_normal,
    generate_blobs,
    generate_duplicates,
    generate_near_ties,
    generate_rounded_ties,
    generate_collinear,
    generate_large_offset,
    generate_mixed_scales,
    generate_extreme_scale,
    generate_outliers,
    generate_no_data_marks,
    generate_one_hot,
    generate_pixels,
]
# Each returns `n` weights, or None for unweighted rows, which is listed twice to be drawn more.
WEIGHT_GENERATORS = [
    lambda rng, n: None,
    lambda rng, n: rng.integers(0, 4, n).astype(float),
    lambda rng, n: None,
    lambda rng, n: rng.random(n) * (rng.random(n) < 0.8),
    generate_extreme_weights,
]


def list_boundary_sizes(*boundaries):
    """Return the sizes within one of any of `boundaries`, in ascending order."""
    return sorted({boundary + offset for boundary in boundaries for offset in (-1, 0, 1)})


ROW_COUNTS = list_boundary_sizes(2, 5, 8, 16, 32, 64, 96, 128, 256, 512, 1024, 2048)
COLUMN_COUNTS = list_boundary_sizes(2, 5, 8, 16, 32, 64, 128)
CLUSTER_COUNTS = list_boundary_sizes(2, 4, 8, 12, 16, 32, 64, 96, 128, 288)


@st.composite
def draw_problem(draw, max_work):
    """Return (X, weights, k, rng), where rows × columns × k is at most `max_work`."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    column_counts = [d for d in COLUMN_COUNTS if 4 * d <= max_work]
    d = draw(st.sampled_from(column_counts[:6]) | st.sampled_from(column_counts))
    generate_weights = draw(st.sampled_from(WEIGHT_GENERATORS))
    # Extreme weights need huge integers, at up to ten seconds for a thousand rows. Only a long run,
    # which is not derandomized, can afford that.
    is_limited = generate_weights is generate_extreme_weights and settings().derandomize
    max_rows = min(max_work // (2 * d), 129 if is_limited else max_work)
    # Descending, because Hypothesis favors the first elements.
    n = draw(st.sampled_from([n for n in ROW_COUNTS[::-1] if n <= max_rows]))
    k = draw(st.sampled_from([k for k in CLUSTER_COUNTS[::-1] if k <= n and n * d * k <= max_work]))
    generate_rows = draw(st.sampled_from(ROW_GENERATORS))
    X = generate_rows(rng, n, d, draw(st.sampled_from([np.float64, np.float32])))
    weights = generate_weights(rng, n)
    if weights is not None and not weights.any():
        weights[rng.integers(n)] = 1
    return X, weights, k, rng


@st.composite
def draw_incomplete_problem(draw):
    """Return (X, weights, two arrays of centers). Each row and column has an observed cell."""
    X, weights, k, rng = draw(draw_problem(1_500))
    X = X.astype(np.float32 if X.dtype == np.float32 else np.float64)
    starts = [X[rng.choice(len(X), k)], perturb_by_ulps(rng, X[rng.choice(len(X), k)])]
    is_missing = rng.random(X.shape) < draw(st.sampled_from([0.3, 0.05, 0.8]))
    is_missing[np.arange(len(X)), rng.integers(X.shape[1], size=len(X))] = False
    weighted_rows = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
    is_missing[rng.choice(weighted_rows, X.shape[1]), np.arange(X.shape[1])] = False
    X[is_missing] = np.nan
    return X, weights, starts
