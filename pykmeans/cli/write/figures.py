"""Draws the figures of --plot and of --report."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure

import pykmeans
from pykmeans import plot
from pykmeans.cli.read.dataset import Dataset
from pykmeans.estimators.clusterers import has_grid

# Tried in order for characters that matplotlib's default font lacks.
FALLBACK_FONTS = (
    "Noto Sans CJK JP", "Noto Sans CJK KR", "Noto Sans CJK SC", "Arial Unicode MS",
    "Apple SD Gothic Neo", "PingFang SC", "Malgun Gothic", "Microsoft YaHei", "NanumGothic",
)  # fmt: skip


@contextmanager
def open_figure(
    file: BinaryIO, path: Path, size: tuple[float, float] = (12, 5)
) -> Iterator[Figure]:
    """Yield a new figure of `size` inches, and save it when the `with` block ends.

    It is written to `file`, in the format that `path` names.
    """
    installed_fonts = set(font_manager.get_font_names())
    fonts = ["DejaVu Sans", *(name for name in FALLBACK_FONTS if name in installed_fonts)]
    with rc_context({"font.family": fonts}), warnings.catch_warnings(record=True) as caught:
        figure = Figure(figsize=size, layout="constrained")
        yield figure
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=130)
    if any("Glyph" in str(warning.message) for warning in caught):
        warnings.warn(f"no installed font has all the characters of {path}.", stacklevel=1)


def write_fit_figure(
    file: BinaryIO, path: Path, dataset: Dataset, model: pykmeans.Segmenter
) -> None:
    """Write a figure to `file`: a map, a U-matrix, or the clusters and their means."""
    if has_grid(model.model_):
        with open_figure(file, path, (8, 7)) as figure:
            plot.u_matrix(model, ax=figure.add_subplot())
        return
    table, weights = dataset.coded_table, dataset.weights
    if model._is_geographic:
        with open_figure(file, path, (9, 7)) as figure:
            plot.clusters(table, model, sample_weight=weights, ax=figure.add_subplot())
        return
    with open_figure(file, path) as figure:
        left, right = figure.subplots(1, 2)
        plot.clusters(table, model, sample_weight=weights, ax=left)
        plot.profile(table, model, sample_weight=weights, ax=right)


def write_choose_k_figure(file: BinaryIO, path: Path, choice: Any) -> None:
    """Write a figure to `file` of the inertia and mean silhouette for each k from `choose_k`."""
    with open_figure(file, path) as figure:
        left, right = figure.subplots(1, 2)
        plot.elbow(choice, ax=left)
        plot.elbow(choice, score="silhouette", ax=right)


def draw_embedded_figure(draw: Callable[..., object]) -> str:
    """Return a data URL of the SVG image that `draw(ax=axes)` draws.

    Its labels stay text, so the browser finds a font for any script.
    """
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "pykmeans", "font.size": 11}
    with rc_context(settings), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure = Figure(figsize=(6, 4.8))
        # Fixed margins take half the time of a layout engine, which draws the figure twice.
        draw(ax=(axes := figure.add_axes((0.16, 0.12, 0.81, 0.8))))
        for collection in axes.collections:
            collection.set_rasterized(True)
        figure.savefig(buffer := io.BytesIO(), format="svg", dpi=170, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
