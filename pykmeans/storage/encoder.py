"""Turns an estimator into JSON values and a list of arrays."""

import math
import struct
from dataclasses import fields, is_dataclass
from enum import Enum
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

from pykmeans import reference
from pykmeans.algorithms.generators import get_generator_state
from pykmeans.arrays.frames import get_column_names, is_frame, iterate_columns
from pykmeans.backends.factory import detach_labels
from pykmeans.backends.rust.minibatch import NativeRunningSums
from pykmeans.migrations import rename_to_stored
from pykmeans.storage.metadata_requests import REQUEST_ATTRIBUTE, get_metadata_requests
from pykmeans.storage.schema import BIT_GENERATORS, find_stored_name
from pykmeans.storage.value_types import VALUE_TYPES, find_value_kind
from pykmeans.validation.categories import convert_frame_to_array


class Encoder:
    """In the output, a JSON object has one key: the kind of value that it stands for."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self.generator_numbers: dict[int, int] = {}

    def encode_value(self, value: Any, path: str) -> Any:
        """`value` in the JSON form of a model file, which refers to arrays by number.

        Raises TypeError if `value` cannot be saved. The message locates it by `path`.
        """

        def encode_items(items: Any) -> list[Any]:
            return [self.encode_value(item, path) for item in items]

        def encode_fields(items: dict[str, Any]) -> dict[str, Any]:
            return {name: self.encode_value(item, f"{path}.{name}") for name, item in items.items()}

        cls = type(value)
        if value is None or cls in (bool, int, str):
            return value
        if cls is float:
            return value if math.isfinite(value) else {"float": struct.pack(">d", value).hex()}
        if cls is list:
            return encode_items(value)
        if cls is tuple:
            return {"tuple": encode_items(value)}
        if cls is dict:
            return {"dict": [encode_items(pair) for pair in value.items()]}
        if cls is range:
            return {"range": [value.start, value.stop, value.step]}
        if cls is Fraction:
            return {"fraction": [hex(value.numerator), hex(value.denominator)]}
        if kind := find_value_kind(cls):
            return {kind: encode_items(VALUE_TYPES[kind].get_arguments(value))}
        if isinstance(value, Enum) and value == value.value:
            return self.encode_value(value.value, path)
        if np.ma.is_masked(value):
            raise TypeError(f"{path} has masked cells, which cannot be saved. Fill them in.")
        if isinstance(value, np.ndarray) and value.dtype.names and value.dtype.hasobject:
            value = convert_frame_to_array(value)
        if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
            cells = {"shape": list(value.shape), "items": encode_items(value.flat)}
            return {"objects" if value.dtype == object else "strings": cells}
        if isinstance(value, np.ndarray | np.generic):
            self.arrays.append(np.asarray(value))
            return {"array" if isinstance(value, np.ndarray) else "scalar": len(self.arrays) - 1}
        if value is np.random:
            # As `random_state`, both mean NumPy's global generator.
            return None
        if cls in (np.random.RandomState, np.random.Generator):
            # A model can refer to one generator twice, and must still do so after loading.
            number = self.generator_numbers.setdefault(id(value), len(self.generator_numbers))
            is_legacy = cls is np.random.RandomState
            state = get_generator_state(value)
            if state["bit_generator"] in BIT_GENERATORS:
                content = {"number": number, "legacy": is_legacy, "state": state}
                return {"random": encode_fields(content)}
        elif cls is NativeRunningSums:
            return {"sums": encode_items(value.__reduce__()[1])}
        elif cls is reference.RunningSums:
            return {"reference_sums": encode_fields(vars(value))}
        elif stored_name := find_stored_name(cls):
            if isinstance(value, BaseEstimator):
                parameters = value.get_params(deep=False)
                attributes = detach_labels(vars(value))
                state = {name: item for name, item in attributes.items() if name not in parameters}
                if REQUEST_ATTRIBUTE in state:
                    state[REQUEST_ATTRIBUTE] = get_metadata_requests(value)
                content = {
                    "name": stored_name,
                    "parameters": self.encode_parameters(parameters, path),
                    "state": encode_fields(rename_to_stored(cls, state)),
                }
                return {"estimator": content}
            names = [field.name for field in fields(value)] if is_dataclass(value) else cls._fields
            values = rename_to_stored(cls, {name: getattr(value, name) for name in names})
            return {"record": {"name": stored_name, "values": encode_fields(values)}}
        elif isinstance(value, tuple):
            return self.encode_value(tuple(value), path)
        elif is_frame(value):
            return self.encode_value(convert_frame_to_array(value), path)
        elif issparse(value):
            return self.encode_value(value.toarray(), path)
        elif hasattr(value, "__array__"):
            return self.encode_value(np.asarray(value), path)
        raise TypeError(
            f"{path} is a {cls.__module__}.{cls.__qualname__}, which cannot be saved: "
            "a model file holds data and pykmeans estimators, and no code."
        )

    def encode_parameters(self, parameters: dict[str, Any], path: str) -> dict[str, Any]:
        """An estimator's `parameters` in JSON form. A frame keeps its names if a fit uses them."""

        def encode_parameter(name: str, value: Any) -> Any:
            name_types = set(map(type, get_column_names(value) or ()))
            if name != "fixed_centers" or name_types != {str}:
                return self.encode_value(value, f"{path}.{name}")
            columns = [(column.name, column.values) for column in iterate_columns(value, name)]
            return {"columns": self.encode_value(columns, f"{path}.{name}")}

        return {name: encode_parameter(name, value) for name, value in parameters.items()}
