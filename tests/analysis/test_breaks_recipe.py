"""The manual's recipe that passes class edges to `pandas.cut` and `BoundaryNorm`."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import colormaps
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure

from pykmeans import find_head_tail_breaks, natural_breaks

VALUES = {
    "one-value classes": np.array([1.0, 20, 21, 50]),
    "adjacent floats": 1 + np.arange(4) * 2.0**-52,
    "adjacent float32": np.float32(1 + np.arange(4) * 2.0**-23),
    "subnormals": np.arange(-1, 3) * 5e-324,
    "float32": np.float32([0.1, 0.2, 0.3, 0.7]),
    "uint8": np.uint8([0, 0, 1, 2, 255]),
    "large integers": 2**52 + np.arange(4),
    "negative": np.array([-1e300, -2, -1, 0]),
    "constant": np.full(3, 0.1),
    "zero": np.zeros(1, int),
}


def list_edges(values):
    """Return the head/tail edges of `values`, and their natural breaks for every possible k."""
    class_counts = range(1, len(np.unique(values)) + 1)
    return [find_head_tail_breaks(values), *(natural_breaks(values, k) for k in class_counts)]


def cut_values(values, edges):
    return pd.cut(values, [-np.inf, *edges[1:-1], np.inf], labels=False)


def create_norm(edges):
    return BoundaryNorm([edges[0], *np.nextafter(edges[1:], np.inf)], len(edges) - 1, clip=True)


@pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)
def test_each_value_gets_its_class_from_pandas_and_matplotlib(values):
    for edges in list_edges(values):
        expected = [sum(value > edge for edge in edges[1:].tolist()) for value in values.tolist()]
        assert set(expected) == set(range(len(edges) - 1))
        assert cut_values(values, edges).tolist() == expected
        assert create_norm(edges)(values).tolist() == expected


def test_values_of_zero_weight_outside_the_edges_get_the_outer_classes():
    values = np.array([1, 2, 4, 20, 21, 50])
    edges = natural_breaks(values, 2, sample_weight=[0, 1, 1, 1, 1, 0])
    assert edges.tolist() == [2, 4, 21]
    assert cut_values(values, edges).tolist() == [0, 0, 0, 1, 1, 1]
    assert create_norm(edges)(values).tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("name", ["one-value classes", "adjacent float32", "constant", "zero"])
def test_a_plot_with_a_colorbar_shows_each_value_in_the_color_of_its_class(name):
    distinct_values = np.unique(VALUES[name])
    k = len(distinct_values)
    edges = natural_breaks(VALUES[name], k)
    norm, cmap = create_norm(edges), colormaps["viridis"].resampled(k)
    figure = Figure()
    points = figure.subplots().scatter(range(k), range(k), c=distinct_values, norm=norm, cmap=cmap)
    figure.colorbar(points, ticks=edges)
    figure.draw_without_rendering()
    assert points.get_facecolors().tolist() == cmap(np.arange(k)).tolist()
