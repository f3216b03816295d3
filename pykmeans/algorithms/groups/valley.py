"""Tests whether two clusters are separate: whether the density has a valley between them."""

import numpy as np
from scipy.special import betainc

from pykmeans.arrays.types import FloatArray

# The null hypothesis is that the valley has at least this fraction of one peak's density.
DENSITY_RATIO = 0.85
MAX_P_VALUE, MAX_P_VALUE_PRODUCT = 0.05, 1e-3
# The valley intervals that are tried, as fractions of the distance between the means.
VALLEY_WIDTHS = np.array([0.15, 0.3, 0.45, 0.6])
# The half-widths of the peak intervals that are tried, in standard deviations.
PEAK_RADII = np.array([0.7, 1.4])
MIN_ROWS_BESIDE_GAP = 3
# A valley with fewer rows is a gap in the data, whatever other clusters lie beside it.
MIN_OCCUPIED_VALLEY_ROWS = 10
MIN_VALLEY_COVERAGE, COVERAGE_SAMPLE_ROWS = 0.2, 200


def has_valley(left_rows: FloatArray, right_rows: FloatArray, other_centers: FloatArray) -> bool:
    """Whether the density between two clusters is significantly lower than at both their means.

    The rows are projected on one axis. A binomial test compares the row count of an interval
    between the means with that of an interval around each mean. `other_centers` are the means of
    the clusters nearby.
    """
    sides = left_rows, right_rows
    sizes = np.array([len(left_rows), len(right_rows)])
    centers = np.array([np.ones(len(rows)) @ rows for rows in sides]) / sizes[:, None]
    if sizes.sum() < 4 or (centers[0] == centers[1]).all():
        return False
    residuals = [rows - center for rows, center in zip(sides, centers, strict=True)]
    axis = compute_discriminant_axis(residuals, centers[1] - centers[0])
    # The left mean is at position 0, and the right mean at position 1.
    means, deviations = np.array([0.0, 1.0]), [side @ axis for side in residuals]
    if has_wide_gap(deviations[0], deviations[1] + 1):
        return True
    squares = np.array([side @ side for side in deviations])
    # Two rows' worth of the pooled variance give a spread to a cluster of one row.
    spreads = np.sqrt((squares + 2 * squares.sum() / (sizes.sum() - 2)) / (sizes + 1)) + 1e-9

    # The dimensions of these arrays are the valley width, the side and the peak radius.
    offsets = np.outer(1 - VALLEY_WIDTHS, spreads / spreads.sum())
    radii = np.minimum(np.outer(spreads, PEAK_RADII), offsets[:, :, None])
    count_below = np.sort(np.concatenate([deviations[0], deviations[1] + 1])).searchsorted
    valley_counts = np.diff(count_below(means + offsets * [1, -1]))[:, :, None]
    peak_counts = count_below(means[:, None] + radii) - count_below(means[:, None] - radii)

    def is_significant(coverages: FloatArray) -> bool:
        """Whether some valley is significant if the two clusters own `coverages` of it."""
        valley_radii = VALLEY_WIDTHS[:, None, None] / 2 * coverages[:, None]
        peak_shares = radii / (radii + DENSITY_RATIO * valley_radii)
        p_values = betainc(peak_counts, valley_counts + 1, peak_shares).min(axis=2)
        is_below = p_values.max(axis=1) < MAX_P_VALUE
        return bool((is_below & (p_values.prod(axis=1) < MAX_P_VALUE_PRODUCT)).any())

    if not is_significant(np.ones(2)):
        return False
    if valley_counts.max() < MIN_OCCUPIED_VALLEY_ROWS or not len(other_centers):
        return True
    valley_center = centers[0] + (centers[1] - centers[0]) * spreads[0] / spreads.sum()
    coverages = np.empty(2)
    for side in range(2):
        sample = slice(None, None, 1 + sizes[side] // COVERAGE_SAMPLE_ROWS)
        lateral = residuals[side][sample] - np.outer(
            deviations[side][sample], centers[1] - centers[0]
        )
        coverages[side] = compute_coverage(
            lateral, centers - valley_center, other_centers - valley_center
        )
    return is_significant(np.maximum(coverages, MIN_VALLEY_COVERAGE))


def has_wide_gap(left: FloatArray, right: FloatArray) -> bool:
    """Whether a gap between the positions `left` and `right` is most of their range, and unlikely.

    Row counts have no power on a few rows. Among n uniform points, some gap is the fraction g > 1/2
    of the range with the probability (n − 1)(1 − g)ⁿ⁻².
    """
    n = len(left) + len(right)
    if min(len(left), len(right)) < MIN_ROWS_BESIDE_GAP:
        return False
    fraction = (right.min() - left.max()) / (right.max() - left.min())
    return bool(fraction > 0.5 and (n - 1) * (1 - fraction) ** (n - 2) < MAX_P_VALUE)


def compute_discriminant_axis(residuals: list[FloatArray], difference: FloatArray) -> FloatArray:
    """Fisher's axis for two clusters, scaled so that the `difference` of their means projects to 1.

    `residuals` has each cluster's rows minus its mean. With few rows for each column, the axis is
    shrunk toward `difference`.
    """
    left, right = residuals
    scatter, d = left.T @ left + right.T @ right, len(difference)
    shrinkage = scatter.trace() * (0.01 / d + 10 / (len(left) + len(right)))
    axis = np.linalg.solve(scatter / shrinkage + np.eye(d), difference) if shrinkage else difference
    scaled_axis: FloatArray = axis / (axis @ difference)
    return scaled_axis


def compute_coverage(
    points: FloatArray, own_centers: FloatArray, other_centers: FloatArray
) -> float:
    """The fraction of `points` that are nearer to one of `own_centers` than to `other_centers`.

    Where other clusters take the rows of a valley, the valley looks deeper than it is.
    """
    centers = np.vstack([own_centers, other_centers])
    nearest = ((centers**2).sum(axis=1) - 2 * points @ centers.T).argmin(axis=1)
    return float((nearest < len(own_centers)).mean())
