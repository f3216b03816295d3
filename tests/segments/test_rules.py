"""Rules on tables whose segments were defined by known conditions."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import accuracy_score, precision_score, recall_score

from pykmeans.segments.conditions import format_threshold
from pykmeans.segments.rules import Rule, find_rules
from pykmeans.tables.schema import CodedTable, ColumnFormat

PLAN = ColumnFormat("Plan", "category", ["Basic", "Plus", "Pro", "Team", "Free", None])


def create_table(values):
    """A table of the numeric columns x0, x1 and so on."""
    return CodedTable(values, [ColumnFormat(f"x{index}") for index in range(values.shape[1])])


def find_conditions(table, is_member, weights=None):
    """The conditions of the rule for the rows `is_member`."""
    return find_rules(table, is_member.astype(np.int32), weights, 2)[1].conditions


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_defining_conditions_are_recovered(rng):
    milk, plan, is_active, noise = rng.integers(0, [20_000, 4, 2, 99], (30_000, 4)).T
    columns = [ColumnFormat("Milk"), PLAN, ColumnFormat("Active", "boolean"), ColumnFormat("Noise")]
    table = CodedTable(np.column_stack([milk, plan, is_active, noise]).astype(float), columns)
    conditions = find_conditions(table, (milk >= 7503) & (plan < 2) & (is_active == 0))
    assert sorted(conditions) == ["Active is no", "Milk ≥ 7,500", "Plan is Basic or Plus"]
    assert find_conditions(table, abs(milk - 9000) < 1000) == ["Milk is between 8,000 and 10,000"]


def test_setosa_has_short_petals():
    X, species = load_iris(return_X_y=True)
    assert find_rules(create_table(X), species, None, 3)[0] == Rule(["x2 ≤ 2"], 1, 1, 1)


def test_measures_are_those_of_the_printed_rule_on_all_rows(rng):
    X, weights = rng.normal(size=(40_000, 2)), rng.exponential(size=40_000)
    labels = (X[:, 0] + rng.normal(size=len(X)) / 2 > 0.4).astype(np.int32)
    X[::9, 0] = np.nan
    rule = find_rules(create_table(X[:, :1]), labels, weights, 2)[1]
    [(name, threshold)] = [condition.split(" ≥ ") for condition in rule.conditions]
    is_matched = X[:, 0] >= float(threshold)
    scores = (precision_score, recall_score, accuracy_score)
    expected = [score(labels, is_matched, sample_weight=weights) for score in scores]
    assert (name, rule[1:]) == ("x0", pytest.approx(expected))


def test_weights_move_the_threshold():
    table, is_member = create_table(np.arange(5.0)[:, None]), np.array([0, 1, 0, 1, 1])
    assert find_conditions(table, is_member, np.array([1.0, 9, 1, 9, 9])) == ["x0 ≥ 1"]
    assert find_conditions(table, is_member, np.array([9.0, 1, 9, 9, 9])) == ["x0 ≥ 3"]


def test_single_outlier_gets_a_threshold_on_its_extreme_column(rng):
    X = rng.uniform(0, 100, (50_000, 3))
    X[777, 2] = 1900
    rules = find_rules(create_table(X), (np.arange(len(X)) == 777).astype(np.int32), None, 2)
    assert rules[1] == Rule(["x2 ≥ 1,000"], 1, 1, 1)


def test_informative_column_is_found_among_many(rng):
    X = rng.uniform(0, 9, (1500, 400))
    assert find_conditions(create_table(X), abs(X[:, 321] - 4.5) < 1.5) == [
        "x321 is between 3 and 6"
    ]


def test_long_list_of_categories_is_negated_and_fails_on_missing_cells():
    codes = np.tile([0, 1, 2, 3, 4, 5, 6, np.nan], 10)
    is_member = (codes > 0).astype(np.int32)
    rule = find_rules(CodedTable(codes[:, None], [PLAN]), is_member, None, 2)[1]
    assert rule == Rule(["Plan is not Basic"], 1, 1, 1)


def test_numeric_code_is_compared_for_equality():
    regions = np.tile([1.0, 2, 3], 10)
    assert find_conditions(create_table(regions[:, None]), regions == 3) == ["x0 is 3"]


def test_unrelated_columns_give_no_condition(rng):
    assert find_conditions(create_table(rng.random((5000, 4))), rng.random(5000) < 0.5) == []


def test_empty_segment_and_unlabeled_rows_are_ignored():
    table = create_table(np.array([[1.0, np.nan], [2, np.nan], [np.nan, np.nan]]))
    assert find_rules(table, np.array([0, 0, -1]), None, 2) == [
        Rule([], 1, 1, 1),
        Rule([], 0, 0, 0),
    ]


@pytest.mark.parametrize("value", [0.1 + 0.2, -1234567.5, 1e-300, 1.5e308, 7500.0])
def test_threshold_reads_back_exactly(value):
    assert float(format_threshold(value).replace(",", "")) == value
