"""Describes each segment by a short rule on the table's columns, and measures that rule."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.arrays.types import Weights
from pykmeans.segments.conditions import Condition
from pykmeans.segments.rule_search import RuleSearch, SampleColumn
from pykmeans.segments.sampling import StratifiedSampler
from pykmeans.tables.schema import CodedTable

# The expected size of a sample, and the least that it takes from each segment.
SEARCH_ROW_COUNT, MIN_SEARCH_SEGMENT_ROWS = 10_000, 200
RANKING_ROW_COUNT, MIN_RANKING_SEGMENT_ROWS = 1000, 50
MAX_SEARCHED_COLUMNS = 16
RANKING_BIN_COUNT = 8
MEASURED_BLOCK_ROWS = 1 << 14


class Rule(NamedTuple):
    """A conjunction of conditions, and how well it identifies one segment, by weight."""

    conditions: list[str]
    """It is empty if no condition helps. The rule then matches every row."""
    precision: float
    """The fraction of the matching rows that are in the segment."""
    recall: float
    """The fraction of the segment's rows that match."""
    accuracy: float
    """The fraction of all rows that either match and are in the segment, or do neither."""


def find_rules(
    table: CodedTable, labels: NDArray[Any], weights: Weights, cluster_count: int
) -> list[Rule]:
    """For each segment, a rule of at most three conditions that has a high F1 score.

    The search uses a fixed sample, and the rule as printed is measured on all rows. A missing cell
    fails a condition. Rows with the label -1 are ignored.
    """
    sampler = StratifiedSampler(labels, weights, cluster_count)
    rows, row_weights = sampler.draw_sample(SEARCH_ROW_COUNT, MIN_SEARCH_SEGMENT_ROWS)

    @cache
    def read_column(index: int) -> SampleColumn:
        values = np.asarray(table.values[rows, index], np.float64)
        return SampleColumn.from_values(table.columns[index], values)

    conjunctions: list[list[Condition]] = []
    for label, column_indices in enumerate(select_columns(table.values, sampler)):
        columns = {index: read_column(index) for index in column_indices}
        is_member = labels[rows] == label
        search = RuleSearch(columns, is_member, row_weights)
        conjunctions.append(search.find_conditions() if is_member.any() else [])
    return measure_rules(table, conjunctions, sampler)


def select_columns(values: NDArray[Any], sampler: StratifiedSampler) -> list[list[int]]:
    """For each segment, the indices of the `MAX_SEARCHED_COLUMNS` most promising columns.

    On those, its histogram over quantile bins differs most from that of all rows.
    """
    cluster_count, column_count = len(sampler.segment_weights), values.shape[1]
    if column_count <= MAX_SEARCHED_COLUMNS or not sampler.segment_weights.any():
        return [list(range(min(column_count, MAX_SEARCHED_COLUMNS)))] * cluster_count
    rows, weights = sampler.draw_sample(RANKING_ROW_COUNT, MIN_RANKING_SEGMENT_ROWS)
    labels = sampler.labels[rows]
    # Its product with a 0/1 column gives the fraction of each segment, and last of all rows.
    averaging = np.vstack([labels == np.arange(cluster_count)[:, None], labels >= 0]) * weights
    averaging /= averaging.sum(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    distances = np.zeros((cluster_count, column_count))
    for block in scratch.iterate_blocks((column_count, len(rows)), 1 << 19):
        columns = np.ascontiguousarray(values[rows, block].T)
        ranks = (~np.isnan(columns)).sum(axis=1, keepdims=True) * np.arange(RANKING_BIN_COUNT)
        edges = np.take_along_axis(np.sort(columns), ranks // RANKING_BIN_COUNT, 1)
        fractions = np.array([averaging @ (columns > edge[:, None]).T for edge in edges.T])
        differences = fractions[:, :-1] - fractions[:, -1:]
        distances[:, block] = abs(np.diff(differences, axis=0, prepend=0, append=0)).sum(axis=0)
    # Rounding keeps the order of equal columns independent of BLAS.
    order = np.argsort(-distances.round(9), axis=1, kind="stable")
    return [sorted(indices) for indices in order[:, :MAX_SEARCHED_COLUMNS].tolist()]


def measure_rules(
    table: CodedTable, conjunctions: Sequence[Sequence[Condition]], sampler: StratifiedSampler
) -> list[Rule]:
    """Each segment's conjunction as a `Rule`, measured on all rows."""
    used_columns = {item.column_index for conditions in conjunctions for item in conditions}
    true_positives, false_positives, false_negatives = np.zeros((3, len(conjunctions)))
    for block in scratch.iterate_blocks(sampler.labels.shape, MEASURED_BLOCK_ROWS):
        labels, weights = sampler.labels[block], sampler.read_weights(block)
        columns = {index: np.array(table.values[block, index], float) for index in used_columns}
        matches_own_rule = np.full(len(labels), False)
        for label, conditions in enumerate(conjunctions):
            is_matched, is_member = np.full(len(labels), True), labels == label
            for condition in conditions:
                is_matched &= condition.match_values(columns[condition.column_index])
            matches_own_rule |= is_matched & is_member
            false_positives[label] += weights.compress(is_matched & ~is_member).sum()
        sums = np.bincount(
            2 * labels.clip(0).astype(np.intp) + matches_own_rule, weights, 2 * len(conjunctions)
        )
        false_negatives += sums[::2]
        true_positives += sums[1::2]

    total_weight = sampler.segment_weights.sum()
    return [
        Rule(
            [item.format_text(table.columns[item.column_index]) for item in conditions],
            precision=divide_weights(true_positive, true_positive + false_positive),
            recall=divide_weights(true_positive, true_positive + false_negative),
            accuracy=max(0.0, 1 - divide_weights(false_positive + false_negative, total_weight)),
        )
        for conditions, true_positive, false_positive, false_negative in zip(
            conjunctions, true_positives, false_positives, false_negatives, strict=True
        )
    ]


def divide_weights(part: float, total: float) -> float:
    """`part / total`, or 0 if `total` is 0."""
    return float(part / total) if total else 0.0
