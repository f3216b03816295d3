"""Rebuilds an estimator from an untrusted archive, in memory proportional to its size."""

import math
import struct
import zipfile
from fractions import Fraction
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from pykmeans import reference
from pykmeans.algorithms.generators import set_generator_state
from pykmeans.arrays import scratch
from pykmeans.backends.rust.minibatch import NativeRunningSums
from pykmeans.migrations import rename_to_current
from pykmeans.storage.metadata_requests import REQUEST_ATTRIBUTE, set_metadata_requests
from pykmeans.storage.schema import BIT_GENERATORS, NewerFormatError, find_stored_class
from pykmeans.storage.value_types import VALUE_TYPES

PRECISIONS = (reference.FLOAT32, reference.FLOAT64)
# No sum of products of two floats has a bit further than this from the binary point.
MAX_SUM_EXPONENT = 2400
# Ranges and empty arrays take no space in a file, whatever their length. This limits their total.
MAX_UNSTORED_ITEMS = 1 << 20


def is_valid_sum(number: tuple[str, int]) -> bool:
    """Whether a saved mini-batch running sum, as (mantissa, binary exponent), is in range."""
    mantissa, exponent = number
    top_exponent = int(mantissa).bit_length() + exponent
    return abs(exponent) < MAX_SUM_EXPONENT and top_exponent < MAX_SUM_EXPONENT


def require_stored_class(name: str) -> Any:
    """The class that a model file calls `name`. Raises NewerFormatError if there is none."""
    if cls := find_stored_class(name):
        return cls
    raise NewerFormatError(f"it holds a {name!r}")


class Decoder:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.generators: dict[int, Any] = {}
        self.opened_members: set[str] = set()
        self.unstored_item_count = 0

    def open_member(self, name: str) -> IO[bytes]:
        """Open the ZIP member `name` for reading. Raises ValueError if compressed or reused.

        This ensures that a small file cannot fill memory.
        """
        info = self.archive.getinfo(name)
        if info.compress_type != zipfile.ZIP_STORED or name in self.opened_members:
            raise ValueError(f"{name} is compressed or used twice")
        if info.header_offset + info.file_size > self.archive.start_dir:
            raise ValueError(f"{name} is longer than the file")
        self.opened_members.add(name)
        return self.archive.open(name)

    def count_unstored_items(self, count: int) -> None:
        """Add `count` to the total length of ranges and empty arrays; raise if over the limit."""
        self.unstored_item_count += count
        if self.unstored_item_count > MAX_UNSTORED_ITEMS:
            raise ValueError("a range or an empty array is too long")

    def reshape_array(
        self, values: NDArray[Any], shape: Any, fortran_order: bool = False
    ) -> NDArray[Any]:
        """`values` in `shape`. An empty array's shape counts toward `MAX_UNSTORED_ITEMS`."""
        array = values.reshape(shape, order="F" if fortran_order else "C")
        self.count_unstored_items(0 if array.nbytes else math.prod(filter(None, array.shape)))
        return array

    def decode_value(self, value: Any) -> Any:
        """The Python object for the JSON `value` that `Encoder.encode_value` produced."""
        if isinstance(value, list):
            return [self.decode_value(item) for item in value]
        if not isinstance(value, dict):
            return value
        [(kind, content)] = value.items()
        match kind:
            case "float":
                return struct.unpack(">d", bytes.fromhex(content))[0]
            case "tuple":
                return tuple(self.decode_value(content))
            case "dict":
                return dict(self.decode_value(content))
            case "range":
                self.count_unstored_items(len(range(*content)))
                return range(*content)
            case "fraction":
                return Fraction(*(int(part, 16) for part in content))
            case "objects" | "strings":
                items = np.fromiter(self.decode_value(content["items"]), object)
                items = items.astype(np.dtypes.StringDType()) if kind == "strings" else items
                return self.reshape_array(items, content["shape"])
            case "columns":
                names, columns = zip(*self.decode_value(content), strict=True)
                return np.rec.fromarrays(columns, names=names)
            case "array":
                return self.read_array(content)
            case "scalar":
                return self.read_array(content)[()]
            case "random":
                return self.restore_generator(**self.decode_fields(content))
            case "sums":
                k, column_count, is_single, clusters = self.decode_value(content)
                if k != len(clusters):
                    raise ValueError("the running sums are incomplete")
                for weight, _, spill in clusters:
                    if weight[0].startswith("-") or not all(map(is_valid_sum, [weight, *spill])):
                        raise ValueError("a running sum is out of range")
                return NativeRunningSums(k, column_count, is_single, clusters)
            case "reference_sums":
                sums = reference.RunningSums(0, 0, reference.FLOAT64)
                if content.keys() != vars(sums).keys():
                    raise ValueError("the running sums are incomplete")
                vars(sums).update(self.decode_fields(content))
                return sums
            case "record":
                cls = require_stored_class(content["name"])
                record = cls(**rename_to_current(cls, self.decode_fields(content["values"])))
                if isinstance(record, reference.Precision) and record not in PRECISIONS:
                    raise ValueError("a precision is neither float32 nor float64")
                return record
            case "estimator":
                return self.decode_estimator(**content)
            case _ if kind in VALUE_TYPES:
                return VALUE_TYPES[kind].restore_value(self.decode_value(content))
        raise NewerFormatError(f"it holds a value of kind {kind!r}")

    def decode_fields(self, items: dict[str, Any]) -> dict[str, Any]:
        """The JSON object `items` as a dictionary with the same keys and decoded values."""
        return {name: self.decode_value(item) for name, item in items.items()}

    def decode_estimator(self, name: str, parameters: dict[str, Any], state: dict[str, Any]) -> Any:
        """An estimator of the class `name`, from its JSON `parameters` and fitted `state`."""
        cls = require_stored_class(name)
        if unknown := parameters.keys() - set(cls._get_param_names()):
            raise NewerFormatError(f"its {name} has the parameter {min(unknown)!r}")
        state = rename_to_current(cls, state)
        if shadowed := [key for key in state if callable(getattr(cls, key, None))]:
            raise ValueError(f"the state of its {name} would hide the method {shadowed[0]!r}")
        model = cls(**self.decode_fields(parameters))
        attributes = self.decode_fields(state)
        if REQUEST_ATTRIBUTE in attributes:
            set_metadata_requests(model, attributes.pop(REQUEST_ATTRIBUTE))
        vars(model).update(attributes)
        model._migrate_state()
        return model

    def read_array(self, number: int) -> NDArray[Any]:
        """The NumPy array in the model file's ZIP member `<number>.npy`."""
        member = self.open_member(name := f"{number}.npy")
        np.lib.format.read_magic(member)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(member)
        # Unlike `np.load`, this allocates only what the file holds. `frombuffer` rejects objects.
        data = np.empty(self.archive.getinfo(name).file_size - member.tell(), np.uint8)
        for block in scratch.iterate_blocks(data.shape, 1 << 20):
            data.data[block] = member.read(block.stop - block.start)
        return self.reshape_array(np.frombuffer(data.data, dtype), shape, fortran_order)

    def restore_generator(self, number: int, legacy: bool, state: dict[str, Any]) -> Any:
        """A NumPy random generator in the saved `state`. Equal `number`s give the same object."""
        if (name := state["bit_generator"]) not in BIT_GENERATORS:
            raise NewerFormatError(f"it holds the generator {name!r}")
        # NumPy reads memory at these positions without a bounds check.
        if not (0 <= state["state"].get("pos", 0) <= 624 and state.get("buffer_pos", 0) >= 0):
            raise ValueError("a generator's position is out of range")
        bit_generator = getattr(np.random, name)(0)
        generator = (np.random.RandomState if legacy else np.random.Generator)(bit_generator)
        set_generator_state(generator, state)
        return self.generators.setdefault(number, generator)
