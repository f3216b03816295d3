"""Checks of single parameters. Each returns the value, or raises ValueError with its name."""

import math
import os
import sys
import warnings
from collections.abc import Collection
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from pykmeans.backends.factory import BACKEND_NAMES, select_backend
from pykmeans.backends.protocol import LocalBackend
from pykmeans.thread_limit import MAX_THREADS

PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep


def warn_at_call_site(warning: Warning) -> None:
    """Issue `warning`, attributed to the innermost caller outside pykmeans."""
    warnings.warn(warning, stacklevel=2, skip_file_prefixes=(PACKAGE_DIRECTORY,))


def raise_parameter_error(name: str, value: object, expected: str) -> NoReturn:
    """Raise ValueError saying that the parameter `name` must be `expected`, but is `value`."""
    raise ValueError(f"The {name!r} parameter must be {expected}. Got {value!r} instead.")


def validate_count(name: str, value: Any, minimum: int = 1, maximum: int = sys.maxsize) -> int:
    """Return the parameter `name` if an integer from `minimum` to `maximum`; else raise."""
    is_integer = isinstance(value, (int, np.integer)) and not isinstance(value, bool)
    if not is_integer or not minimum <= value <= maximum:
        is_unbounded = maximum == sys.maxsize and not (is_integer and value > maximum)
        bounds = f"of at least {minimum}" if is_unbounded else f"from {minimum} to {maximum}"
        raise_parameter_error(name, value, f"an integer {bounds}")
    return int(value)


def validate_optional_count(
    name: str, value: object, *, minimum: int = 1, maximum: int = sys.maxsize
) -> int | None:
    """Return the parameter `name` if None or an integer from `minimum` to `maximum`; else raise."""
    return None if value is None else validate_count(name, value, minimum, maximum)


def convert_to_real(value: object) -> float:
    """`value` as a float, or NaN unless it is a real number within the range of floats."""
    try:
        return float(value) if isinstance(value, (float, Real)) else math.nan
    except OverflowError:
        return math.nan


def validate_non_negative(name: str, value: object) -> float:
    """Return the parameter `name` if it is a finite number of at least 0; else raise ValueError."""
    if not 0 <= (number := convert_to_real(value)) < math.inf:
        raise_parameter_error(name, value, "a finite number of at least 0")
    return number


def validate_positive(name: str, value: object) -> float:
    """Return the parameter `name` if it is a finite number above 0; else raise ValueError."""
    if not 0 < (number := convert_to_real(value)) < math.inf:
        raise_parameter_error(name, value, "a positive number")
    return number


def validate_number(
    name: str, value: object, minimum: float, maximum: float, *, exclude_minimum: bool = False
) -> float:
    """Return the parameter `name` if a real number from `minimum` to `maximum`; else raise."""
    number = math.nan if isinstance(value, bool) else convert_to_real(value)
    if not minimum <= number <= maximum or (exclude_minimum and number == minimum):
        lower = f"above {minimum:g} and at most" if exclude_minimum else f"from {minimum:g} to"
        raise_parameter_error(name, value, f"a number {lower} {maximum:g}")
    return number


def validate_string_option(name: str, value: object, options: Collection[str]) -> str:
    """Return the parameter `name` if its `value` is one of `options`; else raise ValueError."""
    if not isinstance(value, str) or value not in options:
        raise_parameter_error(name, value, "one of " + ", ".join(map(repr, options)))
    return value


def validate_flag(name: str, value: object) -> bool:
    """Return the parameter `name` as a bool. Raises ValueError unless `value` is a boolean."""
    if not isinstance(value, (bool, np.bool_)):
        raise_parameter_error(name, value, "True or False")
    return bool(value)


def validate_verbose(value: object) -> bool:
    """Whether `verbose`, a boolean or a non-negative integer, asks for output."""
    is_flag = isinstance(value, (bool, np.bool_))
    return bool(value if is_flag else validate_count("verbose", value, minimum=0))


def validate_backend(name: object, n_threads: object) -> LocalBackend:
    """Validate the parameters `backend` and `n_threads`, and return the backend they select."""
    thread_count = validate_optional_count("n_threads", n_threads, maximum=MAX_THREADS)
    return select_backend(validate_string_option("backend", name, BACKEND_NAMES), thread_count)
