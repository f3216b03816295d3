"""Reads the column names of a data frame, and compares columns with those of a fit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays.frames import get_column_names
from pykmeans.validation.parameters import warn_at_call_site

type FeatureNames = NDArray[np.object_] | None

MAX_LISTED_NAMES = 5


def read_feature_names(X: Any) -> FeatureNames:
    """The column names of `X` if all are strings. Raises TypeError if only some are."""
    return convert_to_feature_names(get_column_names(X))


def convert_to_feature_names(column_names: list[Any] | None) -> FeatureNames:
    """`column_names` as an array if all are strings. Raises TypeError if only some are."""
    if column_names is None or str not in (name_types := set(map(type, column_names))):
        return None
    if len(name_types) > 1:
        # The first sentence is scikit-learn's.
        raise TypeError(
            "Feature names are only supported if all input features have string names, but your "
            f"input has {sorted(name_type.__qualname__ for name_type in name_types)} as feature "
            "name / column name types. Convert them with X.columns = X.columns.astype(str)."
        )
    return np.array(column_names, object)


def check_feature_names(names: FeatureNames, fitted_names: FeatureNames, model_name: str) -> None:
    """Raise ValueError if `names` differ from the fitted ones. Warn if only one side has names."""
    if names is not None and fitted_names is not None:
        if names.tolist() != np.asarray(fitted_names).tolist():
            raise ValueError(describe_name_mismatch(names, fitted_names))
    # Warning filters written for scikit-learn match these two messages.
    elif names is not None:
        message = f"X has feature names, but {model_name} was fitted without feature names"
        warn_at_call_site(UserWarning(message))
    elif fitted_names is not None:
        message = f"X does not have valid feature names, but {model_name} was fitted with"
        warn_at_call_site(UserWarning(f"{message} feature names"))


def describe_name_mismatch(names: NDArray[np.object_], fitted_names: NDArray[np.object_]) -> str:
    """The error message for `names` that differ from `fitted_names`, in scikit-learn's words."""
    lines = ["The feature names should match those that were passed during fit."]
    for heading, differing_names in (
        ("Feature names unseen at fit time:", sorted({*names} - {*fitted_names})),
        ("Feature names seen at fit time, yet now missing:", sorted({*fitted_names} - {*names})),
    ):
        if differing_names:
            lines += [heading, *(f"- {name}" for name in differing_names[:MAX_LISTED_NAMES])]
            lines += ["- ..."] * (len(differing_names) > MAX_LISTED_NAMES)
    if len(lines) == 1:
        lines.append("Feature names must be in the same order as they were in fit.")
    for index, (name, expected) in enumerate(zip(names, fitted_names, strict=False)):
        if name != expected:
            lines.append(f"Column {index} (counting from 0) is {name!r}, not {expected!r}.")
            break
    return "\n".join(lines) + "\n"


def require_feature_count(count: int, expected_count: int, model_name: str) -> None:
    """Raise ValueError unless X's column `count` equals the `expected_count` from the fit."""
    if count != expected_count:
        raise ValueError(
            f"X has {count} features, but {model_name} is expecting {expected_count} features "
            "as input."
        )
