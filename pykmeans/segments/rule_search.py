"""Searches a sample of rows for the conjunction of conditions that best describes one segment."""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple, Self

import numpy as np

from pykmeans.arrays.types import FloatArray, Indices
from pykmeans.segments.conditions import CategorySet, Condition, Interval, Mask, list_category_names
from pykmeans.tables.schema import ColumnFormat

MAX_CONDITIONS = 3
MAX_LISTED_CATEGORIES = 3
# A numeric column with at most this many values, which repeat, is taken to hold codes.
MAX_CODE_COUNT = 10
# The F1 score that each of several conditions must add.
MIN_CONDITION_GAIN = 0.02
# The fraction of the gap to a perfect F1 score that a single condition must close.
MIN_ERROR_REDUCTION = 0.05
# A simplification may cost this fraction of the F1 score, and this of what its condition adds.
MAX_SCORE_LOSS, MAX_GAIN_LOSS = 0.005, 0.05
# A smaller increase of the F1 score is a rounding error.
SCORE_TOLERANCE = 1e-9


class SampleColumn(NamedTuple):
    """One column of the sampled rows."""

    format: ColumnFormat
    values: FloatArray
    order: Indices
    """The rows whose cell is not missing, by increasing value."""
    distinct_values: FloatArray

    @classmethod
    def from_values(cls, column_format: ColumnFormat, values: FloatArray) -> Self:
        """Sort `values` once for all segments."""
        observed_rows = np.flatnonzero(~np.isnan(values))
        order = observed_rows[np.argsort(values[observed_rows])]
        return cls(column_format, values, order, np.unique(values[order]))


class Histogram(NamedTuple):
    """The distinct values of a column in ascending order, and the weight of each."""

    values: FloatArray
    member_weights: FloatArray
    """The weight of the segment's rows."""
    weights: FloatArray


class RuleSearch:
    """Maximizes the F1 score of a rule for the rows `is_member`, on the given `columns`."""

    def __init__(
        self, columns: Mapping[int, SampleColumn], is_member: Mask, weights: FloatArray
    ) -> None:
        self.columns, self.weights, self.member_weights = columns, weights, weights * is_member
        self.segment_weight = self.member_weights.sum()

    def find_conditions(self) -> list[Condition]:
        """Add conditions greedily, remove those that add little, and simplify the others."""
        conditions: list[Condition] = []
        while len(conditions) < MAX_CONDITIONS and (condition := self.find_addition(conditions)):
            conditions = self.refit_conditions([*conditions, condition])
        while conditions:
            scores = [self.score_rule(others) for _, others in iterate_splits(conditions)]
            score = max(scores)
            min_gain = MIN_CONDITION_GAIN if conditions[1:] else MIN_ERROR_REDUCTION * (1 - score)
            if self.score_rule(conditions) - score >= min_gain:
                break
            del conditions[scores.index(score)]
            conditions = self.refit_conditions(conditions)
        for index, (condition, others) in enumerate(iterate_splits(conditions)):
            conditions[index] = self.simplify_condition(condition, others)
        return conditions

    def match_rows(self, conditions: Sequence[Condition]) -> Mask:
        """Whether each row meets all `conditions`."""
        is_matched = np.full(len(self.weights), True)
        for condition in conditions:
            is_matched &= condition.match_values(self.columns[condition.column_index].values)
        return is_matched

    def score_rule(self, conditions: Sequence[Condition]) -> float:
        """The F1 score of the conjunction of `conditions`."""
        return self.score_selection(self, self.match_rows(conditions))

    def score_selection(self, source: Self | Histogram, selection: Mask | slice) -> float:
        """The F1 score of a rule that matches the rows or values `selection` of `source`."""
        true_positives = source.member_weights[selection].sum()
        return float(2 * true_positives / (self.segment_weight + source.weights[selection].sum()))

    def compute_histogram(self, column_index: int, is_matched: Mask) -> Histogram:
        """The histogram of the column `column_index` over the rows `is_matched`."""
        column = self.columns[column_index]
        rows = column.order.compress(is_matched.take(column.order))
        values = column.values.take(rows)
        member_weights, weights = self.member_weights.take(rows), self.weights.take(rows)
        if (is_distinct := values[1:] != values[:-1]).all():
            return Histogram(values, member_weights, weights)
        starts = np.flatnonzero(np.append(True, is_distinct))
        return Histogram(
            values[starts],
            np.add.reduceat(member_weights, starts),
            np.add.reduceat(weights, starts),
        )

    def find_addition(self, conditions: Sequence[Condition]) -> Condition | None:
        """The condition on another column that improves `conditions` most, if any does."""
        is_matched, best_condition = self.match_rows(conditions), None
        used_columns = {condition.column_index for condition in conditions}
        histograms = {
            index: self.compute_histogram(index, is_matched)
            for index in self.columns
            if index not in used_columns
        }
        score = self.score_selection(self, is_matched)
        for is_two_sided in (False, True):
            for index, histogram in histograms.items():
                condition, score = self.optimize_column(index, histogram, score, is_two_sided)
                best_condition = condition or best_condition
            # A narrow interval around a few rows fits them by chance, so it must be clearly better.
            score *= 1 + MIN_CONDITION_GAIN
        return best_condition

    def refit_conditions(self, conditions: list[Condition]) -> list[Condition]:
        """Replace each of `conditions` by the best one on its column, given the others."""
        for index, (condition, others) in enumerate(iterate_splits(conditions)):
            histogram = self.compute_histogram(condition.column_index, self.match_rows(others))
            score = self.score_condition(condition, histogram)
            improved, _ = self.optimize_column(condition.column_index, histogram, score, True)
            conditions[index] = improved or condition
        return conditions

    def optimize_column(
        self, column_index: int, histogram: Histogram, score: float, is_two_sided: bool
    ) -> tuple[Condition | None, float]:
        """The best condition on the rows of a column's `histogram`, and its F1 score.

        They are None and `score` unless it exceeds `score`. This is Dinkelbach's method: if any
        condition does, then so does the one with the greatest sum of `gains`.
        """
        column, best_condition = self.columns[column_index].format, None
        while len(histogram.values):
            gains = 2 * histogram.member_weights - score * histogram.weights
            condition = (
                select_interval(column_index, histogram.values, gains, is_two_sided)
                if column.kind == "number"
                else select_categories(column_index, column, histogram.values, gains)
            )
            new_score = self.score_condition(condition, histogram) if condition else 0
            if new_score <= score + SCORE_TOLERANCE:
                break
            best_condition, score = condition, new_score
        return best_condition, score

    def score_condition(self, condition: Condition, histogram: Histogram) -> float:
        """The F1 score of the rows in `histogram` that meet `condition`."""
        return self.score_selection(histogram, condition.match_values(histogram.values))

    def simplify_condition(self, condition: Condition, others: Sequence[Condition]) -> Condition:
        """`condition` with the roundest bounds or the fewest categories that cost little."""
        histogram = self.compute_histogram(condition.column_index, self.match_rows(others))
        score = self.score_condition(condition, histogram)
        gain = max(score - self.score_rule(others), 0)
        max_loss = min(MAX_SCORE_LOSS * score, MAX_GAIN_LOSS * gain) + SCORE_TOLERANCE
        for part in ("lower", "upper") if isinstance(condition, Interval) else condition.codes:
            min_score = self.score_condition(condition, histogram) - max_loss
            for candidates in iterate_simplifications(condition, part, histogram.values):
                scores = [self.score_condition(candidate, histogram) for candidate in candidates]
                if max(scores) >= min_score:
                    condition = candidates[scores.index(max(scores))]
                    break
        if isinstance(condition, Interval):
            # On a column of codes, "Region is 3" reads better than "Region ≥ 3".
            values = self.columns[condition.column_index].distinct_values
            matches = values[condition.match_values(values)].tolist()
            if len(matches) == 1 and len(values) <= min(MAX_CODE_COUNT, len(self.weights) / 5):
                return condition._replace(lower=matches[0], upper=matches[0])
        return condition


def iterate_splits(conditions: list[Condition]) -> Iterator[tuple[Condition, list[Condition]]]:
    """Yield each of `conditions` with the others. The caller may replace items meanwhile."""
    for index, condition in enumerate(conditions):
        yield condition, conditions[:index] + conditions[index + 1 :]


def select_interval(
    column_index: int, values: FloatArray, gains: FloatArray, is_two_sided: bool
) -> Interval:
    """The interval of the ascending `values` that has the greatest sum of `gains`.

    Unless it `is_two_sided`, it includes the first or the last value.
    """
    sums = gains.cumsum()
    preceding_sums = np.append(0, sums[:-1])
    if is_two_sided:
        last = int(np.argmax(sums - np.minimum.accumulate(preceding_sums)))
        first = int(np.argmin(preceding_sums[: last + 1]))
    else:
        first, last = int(preceding_sums.argmin()), int(sums.argmax())
        is_upper_bound = sums[last] >= sums[-1] - preceding_sums[first]
        first, last = (0, last) if is_upper_bound else (first, len(values) - 1)
    return Interval(column_index, float(values[first]), float(values[last]))


def select_categories(
    column_index: int, column: ColumnFormat, codes: FloatArray, gains: FloatArray
) -> CategorySet | None:
    """The short list of `codes`, or its negation, that has the greatest sum of `gains`."""
    names = list_category_names(column)
    named = np.flatnonzero(
        [code < len(names) and names[code] is not None for code in map(int, codes)]
    )
    named = named[np.argsort(gains[named], kind="stable")]
    included = named[gains[named] > 0][-MAX_LISTED_CATEGORIES:]
    excluded = named[gains[named] < 0][:MAX_LISTED_CATEGORIES]
    # A negation is harder to read, so it is used only if the list cannot express the same rows.
    advantage = gains.sum() - gains[excluded].sum() - gains[included].sum()
    is_negated = bool(len(excluded) and advantage > SCORE_TOLERANCE * abs(gains).sum())
    listed_codes = tuple(sorted(map(int, codes[excluded if is_negated else included])))
    return CategorySet(column_index, listed_codes, is_negated) if listed_codes else None


def iterate_simplifications(
    condition: Condition, part: str | int, values: FloatArray
) -> Iterator[Sequence[Condition]]:
    """Yield groups of equally simple variants of `condition`, the simplest first.

    They change `part`: the name of a bound, or a category's code. `values` are the column's
    distinct values, in ascending order.
    """
    if isinstance(condition, CategorySet):
        if codes := tuple(code for code in condition.codes if code != part):
            yield [condition._replace(codes=codes)]
        return
    if part == "lower":
        yield [condition._replace(lower=-math.inf)]
        neighbor = values[values < condition.lower].max(initial=values[0])
        for bounds in iterate_roundings(condition.lower / 2 + neighbor / 2):
            yield [condition._replace(lower=bound) for bound in bounds]
    else:
        yield [condition._replace(upper=math.inf)]
        neighbor = values[values > condition.upper].min(initial=values[-1])
        for bounds in iterate_roundings(condition.upper / 2 + neighbor / 2):
            yield [condition._replace(upper=bound) for bound in bounds]


def iterate_roundings(value: float) -> Iterator[list[float]]:
    """Yield the two multiples of a step around `value`, the nearer first.

    The steps decrease as in 100, 50, 10, 5, 1, 0.5, from above `value` to its last digit.
    """
    exact = Decimal(value)
    for exponent in range(exact.adjusted() + 1, exact.adjusted() - 16, -1):
        for step in (Decimal(1).scaleb(exponent), Decimal(5).scaleb(exponent - 1)):
            lower = math.floor(exact / step) * step
            multiples = (lower, lower + step)
            yield [float(bound) for bound in sorted(multiples, key=lambda x: abs(x - exact))]
