"""The elements that the plots share: colors, rows, centers, cells and text."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb
from matplotlib.ticker import MaxNLocator

from pykmeans.plot.inputs import Array
from pykmeans.plot.points import Points
from pykmeans.plot.projection import Projection

# Larger values would only cost time or clutter the plot.
MAX_NUMBERED_CLUSTERS = 30
MAX_NAME_LENGTH = 32
# The cells are drawn by labeling a square grid of points. These limit its side, and its number of
# points times columns.
MIN_GRID_SIDE, MAX_GRID_SIDE = 34, 700
MAX_GRID_VALUES = 12_000_000
# The range of the area of a weighted point, relative to that of an unweighted one.
MIN_AREA_FACTOR, MAX_AREA_FACTOR = 0.25, 10
FOREGROUND_COLOR = "#222222"
# The options of matplotlib's `Text` that keep a user's name from being parsed as markup.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def colors(k: int) -> Array:
    """The RGB color of each of `k` clusters, which is the same in every plot."""
    # After the ten colors of "tab10", steps of the golden ratio keep the hues apart.
    indices = np.arange(max(k - 10, 0))
    hsv = np.column_stack([indices * 0.618034 % 1, 0.45 + indices % 3 / 5, 0.9 - indices % 2 / 4])
    return np.vstack([colormaps["tab10"](np.arange(10))[:, :3], hsv_to_rgb(hsv)])[:k]


def draw_cells(
    ax: Axes, projection: Projection, predict_labels: Callable[[Array], Array], palette: Array
) -> None:
    """Color the background of `ax` by predicted label, and draw the borders between labels.

    `predict_labels` is called on a grid in the plane, so the cells are correct for any metric and
    scaling. Nothing is drawn if the rows have too many columns for the smallest grid.
    """
    side = min(MAX_GRID_SIDE, math.isqrt(MAX_GRID_VALUES // (len(projection.origin) + 16)))
    if side < MIN_GRID_SIDE:
        return
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    x, y = np.meshgrid(np.linspace(left, right, side), np.linspace(bottom, top, side))
    points = np.column_stack([x.ravel(), y.ravel()]) @ projection.basis + projection.origin
    labels = predict_labels(points).reshape(side, side)
    rgba_image = np.column_stack([palette, np.full(len(palette), 0.13)])[labels]
    changes = np.diff(labels, axis=0, append=labels[-1:]) | np.diff(labels, append=labels[:, -1:])
    rgba_image[changes != 0] = 0.1, 0.1, 0.1, 0.9
    extent = left, right, bottom, top
    ax.imshow(rgba_image, extent=extent, origin="lower", aspect=ax.get_aspect(), zorder=0)


def draw_points(
    ax: Axes, projection: Projection, points: Points, palette: Array, *, is_weighted: bool
) -> None:
    """Draw a scatter plot of `points` by cluster. With `is_weighted`, areas follow the weights."""
    x, y = projection.project_rows(points.rows).T
    areas = np.clip(8000 / len(x), 2, 24)
    if is_weighted:
        areas *= (points.weights / points.weights.mean()).clip(MIN_AREA_FACTOR, MAX_AREA_FACTOR)
    point_colors = palette[points.labels]
    ax.scatter(x, y, s=areas, c=point_colors, linewidths=0, alpha=0.8, rasterized=len(x) > 2000)


def draw_histogram(ax: Axes, points: Points, palette: Array) -> None:
    """Draw a stacked histogram of the one column of `points`, and a line at each center."""
    values = points.rows[:, 0]
    masks = [points.labels == label for label in range(len(palette))]
    ax.hist(
        [values[mask] for mask in masks],
        list(np.histogram_bin_edges(values, 60)),
        weights=[points.weights[mask] for mask in masks],
        stacked=True,
        color=list(palette),
    )
    ax.vlines(points.centers[:, 0], 0, 1, FOREGROUND_COLOR, ":", transform=ax.get_xaxis_transform())
    ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def draw_centers(ax: Axes, centers: Array, palette: Array, fixed_count: int = 0) -> None:
    """Draw the projected `centers` as numbered circles, or as dots if there are many.

    The first `fixed_count` are squares.
    """
    x, y = centers.T
    is_numbered = len(centers) <= MAX_NUMBERED_CLUSTERS
    for marker, part in (("o", slice(fixed_count, None)), ("s", slice(fixed_count))):
        style: dict[str, Any] = {"s": 8, "c": FOREGROUND_COLOR}
        if is_numbered:
            style = {"s": 190, "c": "white", "edgecolors": palette[part].tolist(), "linewidths": 2}
        if len(x[part]):
            ax.scatter(x[part], y[part], marker=marker, zorder=3, **style)
    for j in np.flatnonzero(np.isfinite(centers).all(axis=1) & is_numbered):
        ax.text(x[j], y[j], str(j), ha="center", va="center_baseline", size=8, weight="bold")


def resolve_axes(ax: Axes | None) -> Axes:
    """`ax`, or the axes of a new pyplot figure if it is None."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def set_axis_labels(ax: Axes, x_label: str, y_label: str) -> Axes:
    """Label the axes of `ax` with the names as literal, truncated text, and return `ax`."""
    ax.set_xlabel(format_name(x_label), **LITERAL_TEXT)
    ax.set_ylabel(format_name(y_label), **LITERAL_TEXT)
    return ax


def format_name(name: str) -> str:
    """`name` with spaces for unprintable characters, and at most `MAX_NAME_LENGTH` of them all.

    A long name loses its middle, because related names often differ only at the end.
    """
    name = "".join(character if character.isprintable() else " " for character in name)
    half = MAX_NAME_LENGTH // 2
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[:half]}…{name[1 - half :]}"
