"""The types of the standard library and of pandas that can be a category or a class label."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple


class ValueType(NamedTuple):
    """A type that a model file stores as the arguments from which a value is rebuilt."""

    package: str
    class_name: str
    get_arguments: Callable[[Any], list[Any]]
    create_value: Callable[..., Any] = lambda cls, *arguments: cls(*arguments)
    """Takes the class and the arguments."""

    def restore_value(self, arguments: list[Any]) -> Any:
        """The value for which `get_arguments` returned `arguments`."""
        return self.create_value(getattr(import_module(self.package), self.class_name), *arguments)


def get_iso_arguments(value: Any) -> list[str]:
    """A list of one item: the date or time `value` in ISO 8601 format."""
    return [value.isoformat()]


def parse_iso_text(cls: Any, text: str) -> Any:
    """The instance of the date or time class `cls` that the ISO 8601 `text` stands for."""
    return cls.fromisoformat(text)


# By the kind that a model file calls them.
VALUE_TYPES = {
    "bytes": ValueType(
        "builtins", "bytes", lambda value: [value.hex()], lambda cls, text: cls.fromhex(text)
    ),
    "complex": ValueType("builtins", "complex", lambda value: [value.real, value.imag]),
    "frozenset": ValueType("builtins", "frozenset", lambda value: [sorted(value, key=repr)]),
    "decimal": ValueType("decimal", "Decimal", lambda value: [str(value)]),
    "uuid": ValueType("uuid", "UUID", lambda value: [str(value)]),
    "date": ValueType("datetime", "date", get_iso_arguments, parse_iso_text),
    "time": ValueType("datetime", "time", get_iso_arguments, parse_iso_text),
    "datetime": ValueType("datetime", "datetime", get_iso_arguments, parse_iso_text),
    "timedelta": ValueType(
        "datetime", "timedelta", lambda value: [value.days, value.seconds, value.microseconds]
    ),
    "pandas_timestamp": ValueType("pandas", "Timestamp", get_iso_arguments),
    "pandas_timedelta": ValueType("pandas", "Timedelta", lambda value: [value.to_timedelta64()]),
    "pandas_interval": ValueType(
        "pandas", "Interval", lambda value: [value.left, value.right, value.closed]
    ),
    "pandas_period": ValueType(
        "pandas",
        "Period",
        lambda value: [value.ordinal, value.freqstr],
        lambda cls, ordinal, frequency: cls(ordinal=ordinal, freq=frequency),
    ),
}
KIND_BY_CLASS = {(entry.package, entry.class_name): kind for kind, entry in VALUE_TYPES.items()}


def find_value_kind(cls: type) -> str | None:
    """The key of `cls` in `VALUE_TYPES`, or None. This imports no package."""
    return KIND_BY_CLASS.get((cls.__module__.partition(".")[0], cls.__name__))
