"""Shields public calls from a floating-point mode that another library has set.

Flush-to-zero and the rounding direction affect Python's and NumPy's arithmetic, and not only the
extension's, so the mode is switched for a whole call.
"""

import functools
from collections.abc import Callable
from types import FunctionType

from pykmeans._native import call_in_default_float_mode


def use_default_float_mode[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Wrap `function` to run in IEEE 754's default mode, and to restore the caller's afterwards."""

    @functools.wraps(function)
    def call_function(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return call_in_default_float_mode(function, args, kwargs)

    return call_function


def wrap_public_methods(cls: type) -> None:
    """Apply `use_default_float_mode` to each public method that `cls` itself defines."""
    for name, member in list(vars(cls).items()):
        if isinstance(member, FunctionType) and not name.startswith("_"):
            setattr(cls, name, use_default_float_mode(member))
