"""Builds the self-contained HTML page of --report."""

import math
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_hex

import pykmeans
from pykmeans import plot
from pykmeans.arrays.types import Indices
from pykmeans.cli.read.other_columns import find_label_column
from pykmeans.cli.study import Study
from pykmeans.cli.write import evidence, reports
from pykmeans.cli.write.figures import draw_embedded_figure
from pykmeans.formatting import format_number
from pykmeans.segments.rules import Rule, find_rules
from pykmeans.templates import render_template

# Hennig's thresholds: the least stability for each verdict.
STABILITY_VERDICTS = {"very stable": 0.85, "stable": 0.75, "uncertain": 0.6, "unstable": 0}
MAX_TYPICAL_COLUMNS, MAX_CELL_LENGTH = 6, 60


class Segment(NamedTuple):
    """What the page shows of one cluster, beyond the summary."""

    number: int
    color: str
    stability: float
    rule: Rule
    other_traits: list[str]
    typical_rows: list[list[str]]
    """A header, and then the cells of each row."""

    @property
    def verdict(self) -> str:
        """The stability in words."""
        verdicts = STABILITY_VERDICTS.items()
        rounded = round(self.stability, 2)
        return next((verdict for verdict, least in verdicts if rounded >= least), "not measured")


def render_page(study: Study, options: Namespace) -> str:
    """Return the HTML page of `study`, which `pykmeans fit` made with `options`."""
    dataset, model, summary = study.dataset, study.model, study.summary
    k, clusters, sample = len(summary.sizes), summary.shown_clusters, evidence.draw_sample(study)
    stabilities = evidence.measure_stability(study, sample, options.seed).tolist()
    shown_labels = model.labels_
    if k > len(clusters):
        # The rules of the clusters that are not shown would take most of the time.
        shown_labels = np.minimum(shown_labels, len(clusters))
    rule_count = min(k, len(clusters) + 1)
    rules = find_rules(dataset.coded_table, shown_labels, dataset.weights, rule_count)
    label_column, colors = find_label_column(dataset), plot.colors(k)
    segments = [
        Segment(
            cluster,
            to_hex(colors[cluster]),
            stabilities[cluster],
            rules[cluster],
            summary.list_traits(cluster, summary.other_profiles),
            format_typical_rows(study, cluster, rows, label_column),
        )
        for cluster, rows in enumerate(evidence.find_typical_rows(study, clusters))
    ]

    def draw_plot(function: Callable[..., object]) -> str:
        labels = sample.labels if summary.size_limits else None
        return draw_embedded_figure(
            partial(function, sample.table, model, labels=labels, sample_weight=sample.weights)
        )

    has_silhouette = 1 < np.count_nonzero(summary.sizes) < len(sample.table.values)
    return render_template(
        "report.html",
        source=options.example
        or ("standard input" if str(options.file) == "-" else options.file.name),
        study=study,
        summary=summary,
        segments=segments,
        facts=reports.list_dataset_facts(dataset, study.scale),
        notes=dataset.table.notes,
        sample_size=None if sample.is_complete else len(sample.table.values),
        explained_by_k=evidence.compare_explained_variances(study, sample, options.seed),
        moves=study.moves is not None and reports.describe_moves(study.moves, len(dataset.values)),
        move_rows=reports.format_move_rows(study.moves) if study.moves else [],
        cluster_plot=draw_plot(partial(plot.clusters, cells=False)),
        silhouette_plot=has_silhouette and draw_plot(plot.silhouette),
        is_k_given=isinstance(options.k, int),
        seed=options.seed,
        version=pykmeans.__version__,
    )


def format_typical_rows(
    study: Study, cluster: int, rows: Indices, label_column: int | None
) -> list[list[str]]:
    """Return a header and the `rows` as the file has them, in the columns that set `cluster` apart.

    Each row starts with its position in the file, and its cell of `label_column`.
    """
    dataset, table = study.dataset, study.dataset.table
    strengths = np.array([profile.get_strength(cluster) for profile in study.summary.profiles])
    strongest = np.sort(np.argsort(-strengths, kind="stable")[:MAX_TYPICAL_COLUMNS])
    columns = [dataset.column_indices[index] for index in strongest] or dataset.column_indices
    columns = columns if label_column is None else [label_column, *columns]
    lines = [[table.line_unit, *(table.column_names[index] for index in columns)]]
    for row in dataset.get_table_rows(rows).tolist():
        cells = table.read_cells(row, columns)
        lines.append([str(table.line_numbers[row]), *map(format_cell, cells)])
    return lines


def format_cell(cell: object) -> str:
    """Return a cell of the input table as text of limited length."""
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else format_number(float(cell))
    text = "" if cell is None else str(cell).strip()
    return text if len(text) <= MAX_CELL_LENGTH else f"{text[: MAX_CELL_LENGTH - 1]}…"
