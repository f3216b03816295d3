"""The names that a model file may contain."""

from typing import Any

from sklearn.base import BaseEstimator

from pykmeans.migrations import STORED_CLASSES
from pykmeans.public_names import PUBLIC_NAMES, import_public_name

FORMAT_NAME, FORMAT_VERSION, MANIFEST_NAME = "pykmeans-model", 1, "model.json"
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
# Besides the public estimators, a file can name these classes and no others.
RECORDS = {
    entry.stored_name: entry
    for entry in STORED_CLASSES
    if entry.stored_name in ("ColumnFormat", "Precision", "Scaling", "Stream", "Tree", "Variant")
}


class NewerFormatError(ValueError):
    """The file is valid, but holds something that this version does not know."""


def find_stored_class(name: str) -> Any:
    """The record or estimator class that a model file calls `name`, or None if there is none."""
    if name in RECORDS:
        return RECORDS[name].import_class()
    member = import_public_name(name) if name in PUBLIC_NAMES else None
    return member if isinstance(member, type) and issubclass(member, BaseEstimator) else None


def find_stored_name(cls: type) -> str | None:
    """The name of `cls` in a model file, or None if a model file cannot hold it."""
    stored_names = {entry.current_name: name for name, entry in RECORDS.items()}
    name = stored_names.get(cls.__name__, cls.__name__)
    return name if find_stored_class(name) is cls else None
