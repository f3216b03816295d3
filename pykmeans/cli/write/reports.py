"""Builds the report of each table command. A `choice` is the result of `pykmeans.choose_k`."""

import shlex
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pykmeans
from pykmeans.arrays.scaling import compute_moments
from pykmeans.cli.read.dataset import Dataset
from pykmeans.cli.study import Study
from pykmeans.cli.write.printing import Report
from pykmeans.formatting import (
    format_count,
    format_list,
    format_numbers,
    format_percent,
    format_table,
)
from pykmeans.segments.numbering import Move
from pykmeans.segments.summary import MAX_CLUSTERS, MAX_COLUMNS, format_weight
from pykmeans.tables.statistics import count_cluster_rows, sum_cluster_weights

MAX_LISTED_MOVES = 10
SCALE_DESCRIPTIONS = {
    "standard": "standardized, so that each column has equal weight (--scale none turns this off)",
    "log": "ln(1 + x), standardized, so a center is a typical value and not an average",
    "sphere": "none: latitude and longitude are clustered on the sphere",
    "none": "none (--scale standard gives each column equal weight)",
}


def list_dataset_facts(dataset: Dataset, scale: str | None = None) -> list[tuple[str, str]]:
    """Return a heading and a text for each fact on how `dataset` was read, apart from its notes."""
    facts = [
        ("Rows", f"{len(dataset.values):,}"),
        ("Columns", format_list(dataset.column_names, MAX_COLUMNS)),
    ]
    if dataset.weight_column:
        facts.append(("Weights", dataset.weight_column.name))
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in dataset.exclusion_reasons.items():
        if not (dataset.weight_column and name == dataset.weight_column.name):
            names_by_reason.setdefault(reason, []).append(name)
    groups = [
        f"{format_list(names, MAX_COLUMNS)} ({why})" for why, names in names_by_reason.items()
    ]
    if groups:
        facts.append(("Left out", "; ".join(groups)))
    if scale and any(column.kind == "number" for column in dataset.columns):
        facts.append(("Scaling", SCALE_DESCRIPTIONS[scale]))
    if scale and (names := dataset.includable_names):
        argument = shlex.quote(names[0] if "," in "".join(names) else ",".join(names[:3]))
        advice = f"name them in --columns with the others, or add --categories {argument}"
        facts.append(("Tip", f"To cluster categories too, {advice}"))
    return facts


def build_dataset_report(dataset: Dataset, scale: str | None = None) -> Report:
    """Return the `Report` of the rows and columns used, with which the other reports begin."""
    fields = {
        "rows": len(dataset.values),
        "rows_left_out": len(dataset.is_kept) - len(dataset.values),
        "columns": dataset.column_names,
        "left_out": dataset.exclusion_reasons,
        "notes": dataset.table.notes,
    }
    facts = list_dataset_facts(dataset, scale) + [("Note", note) for note in dataset.table.notes]
    text = format_table([(f"{heading}:", fact) for heading, fact in facts], left_aligned=(0, 1))
    return Report(
        fields | ({"scale": "none" if scale == "sphere" else scale} if scale else {}), text
    )


def build_fit_report(study: Study) -> Report:
    """Return the `Report` (text and JSON fields) of `pykmeans fit`."""
    summary, estimator, algorithm = study.summary, study.model.model_, study.algorithm
    fields, text, _ = build_dataset_report(study.dataset, study.scale)
    k, statistics = len(summary.sizes), get_fit_statistics(estimator, algorithm)
    fields |= {"k": k, "algorithm": algorithm, "sizes": summary.sizes, "traits": summary.traits}
    fields |= {**statistics, "centers": summary.centers, "explained": summary.explained}
    fields["breakdown"] = {profile.name: profile.get_fields() for profile in summary.other_profiles}
    if summary.weights is not None:
        fields["weights"] = summary.weights
    fields |= summary.size_limits
    if summary.fixed_count:
        fields["fixed"] = summary.fixed_count
    if any(summary.names):
        fields["names"] = [*summary.names, *[None] * (k - len(summary.names))]
    if summary.zones is not None:
        fields |= {"mean_km": summary.zones.mean_km, "max_km": summary.zones.max_km}

    text += f"\n\nclusters: {k:,}  algorithm: {algorithm}  backend: {estimator.backend}\n"
    text += "  ".join(
        f"{name.replace('_', ' ')}: {value:.10g}"
        for name, value in statistics.items()
        if value is not None
    )
    if study.choice is not None:
        fields["choice"] = get_choice_fields(study.choice)
        text += f"\n{explain_choice(study.choice, k)} `pykmeans choose-k` shows the scores."
    text += f"\n\n{summary}"
    if summary.is_truncated:
        text += "\n--json has every cluster and column."
    if study.moves is not None:
        fields["moved"] = sum(move.row_count for move in study.moves)
        fields["moves"] = [move._asdict() for move in study.moves]
        text += f"\n\n{describe_moves(study.moves, len(study.dataset.values))}"
        if study.moves:
            text += f"\n{format_table(format_move_rows(study.moves))}"
    if study.audit is not None:
        fields["audit"] = build_verify_report(study.audit).fields
        text += f"\n\n{study.audit}"
    return Report(fields, text)


def explain_choice(choice: Any, k: int) -> str:
    """Return why the fit has `k` clusters: the `choice` itself, or its number of segments."""
    if k == choice.k:
        return str(choice.format_recommendation())
    reason = "One group has nearly all rows" if choice.has_clusters else "No groups are separate"
    return f"{reason}, so the rows were divided into {k} segments of useful size."


def describe_moves(moves: list[Move], row_count: int) -> str:
    """Return a sentence on how many of `row_count` rows the refit has moved."""
    count = sum(move.row_count for move in moves)
    fraction = format_percent(count / row_count, 1)
    return (
        f"{format_count(count, 'row')} ({fraction}) moved from the old model's cluster to another."
    )


def format_move_rows(moves: list[Move]) -> list[list[str]]:
    """Return a header, and a line for each of the most frequent `moves`."""
    lines = [[f"{number:,}" for number in move] for move in moves[:MAX_LISTED_MOVES]]
    return [["from", "to", "rows"], *lines]


def get_fit_statistics(estimator: Any, algorithm: str) -> dict[str, float | None]:
    """Return the cost and iteration counts of a fitted `estimator`, by JSON key."""
    start_count = getattr(estimator, "n_init", None)
    statistics = {
        "inertia": getattr(estimator, "inertia_", None),
        "steps": getattr(estimator, "n_iter_", None),
        "starts": None if start_count == "auto" else start_count,
    }
    if algorithm == "optimal":
        statistics |= {"lower_bound": estimator.lower_bound_, "gap": estimator.gap_}
    if algorithm == "mixture":
        statistics["log_likelihood"] = estimator.lower_bound_
    return statistics


def get_choice_fields(choice: Any) -> dict[str, Any]:
    """Return the JSON fields of `choice`, the result of `choose_k`, apart from its k."""
    fields = {name: getattr(choice, name) for name in ("has_clusters", "group_count", "segment_k")}
    return fields | {"table": dict(choice.table)}


def build_predict_report(dataset: Dataset, labels: NDArray[np.int32], k: int) -> Report:
    """Return the `Report` of how many of the predicted `labels` each of the `k` clusters has."""
    fields, text, _ = build_dataset_report(dataset)
    sizes = count_cluster_rows(labels, k)
    lines = [["cluster", "rows", "share"]]
    for cluster, size in enumerate(sizes[:MAX_CLUSTERS]):
        lines.append([str(cluster), f"{size:,}", f"{size / len(labels):.1%}"])
    if dataset.weights is not None:
        fields["weights"] = totals = sum_cluster_weights(labels, dataset.weights, k)
        for line, cell in zip(lines, ["weight", *map(format_weight, totals)], strict=False):
            line.append(cell)
    return Report(fields | {"k": k, "sizes": sizes}, f"{text}\n\n{format_table(lines)}")


def build_choose_k_report(dataset: Dataset, scale: str, choice: Any) -> Report:
    """Return the `Report` (text and JSON fields) of each k's scores and the recommended k."""
    fields, text, _ = build_dataset_report(dataset, scale)
    fields |= {"k": choice.k, **get_choice_fields(choice)}
    return Report(fields, f"{text}\n\n{choice}")


def build_breaks_report(dataset: Dataset, edges: NDArray[Any], labels: NDArray[np.intp]) -> Report:
    """Return the `Report` of the range, size and mean of each class between adjacent `edges`."""
    fields, text, _ = build_dataset_report(dataset)
    values, sizes = dataset.values[:, 0], np.bincount(labels)
    means, minima = np.bincount(labels, values / sizes[labels]), np.full(len(sizes), np.inf)
    np.minimum.at(minima, labels, values)
    fields |= {"k": len(sizes), "breaks": edges, "sizes": sizes, "centers": means}
    mean_texts = format_numbers(means.tolist(), compute_moments(dataset.values)[1][0])
    lines = [["class", "from", "to", "rows", "mean"]]
    for label, size in enumerate(sizes):
        bounds = (format_bound(bound, values.dtype) for bound in (minima[label], edges[label + 1]))
        lines.append([str(label), *bounds, f"{size:,}", mean_texts[label]])
    return Report(fields, f"{text}\n\n{format_table(lines)}")


def format_bound(bound: float, dtype: np.dtype[Any]) -> str:
    """Return `bound` with only the digits that a value of `dtype` has, and at most 15."""
    return f"{float(str(np.float32(bound))) if dtype == np.float32 else bound:,.15g}"


def build_verify_report(audit: pykmeans.Report) -> Report:
    """Return the `Report` (text and JSON fields) of `audit`, the result of `pykmeans.verify`."""
    return Report({"ok": audit.ok, **asdict(audit)}, str(audit))
