"""Loading a corrupt file raises ValueError, or gives a model whose methods do not panic or hang."""

import functools
import io
import json
import warnings
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from public_calls import ESTIMATORS, fit_estimator, list_method_calls

from pykmeans import load, save

ROWS = np.random.default_rng(0).normal(size=(20, 3))
EXTREME_ROWS = np.vstack([ROWS, [[1e300, 1e-300, 0]]])
TABLE = pd.DataFrame({"a": list("xyzz") * 5, "b": ROWS[:, 0]})
# The estimator's name, its training data and its options.
MODELS = [
    *((name, ROWS, {}) for name in ESTIMATORS),
    ("KModes", TABLE, {"categorical": range(1)}),
    ("KMedoids", abs(ROWS[:, :1] - ROWS[:, 0]), {"metric": "precomputed"}),
    ("GaussianMixture", ROWS, {"covariance_type": "tied"}),
    ("GaussianMixture", ROWS, {"covariance_type": "spherical"}),
    ("MiniBatchKMeans", ROWS, {"backend": "reference"}),
    ("MiniBatchKMeans", EXTREME_ROWS, {"reassignment_ratio": 0.9}),
    *(
        ("MiniBatchKMeans", ROWS, {"random_state": np.random.Generator(bit_generator(0))})
        for bit_generator in (np.random.PCG64, np.random.Philox, np.random.SFC64)
    ),
]
# Replacements for the integers, any values and the dtypes in a file.
INTEGERS = [0, 1, -1, 2, 9, 899, -899, 10**8, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63), 10**30]
JSON_VALUES = [
    *INTEGERS,
    *(None, True, 0.5, 1e308, "", "-1", "0", "9" * 400, "rust", "reference", "full", "modes"),
    *([], {}, [[]], {"tuple": []}, {"dict": []}, {"float": "7ff8" + "0" * 12}),
    *({"range": [0, end, 1]} for end in (3, 10**9, 10**18)),
    {"fraction": ["0x1", "0x0"]},
    {"fraction": ["-0x" + "f" * 900, "0x3"]},
    {"objects": {"shape": [10**12, 0], "items": []}},
]
DTYPES = ["<f4", ">f8", "<f2", "<i8", "u1", "?", "<c16", "<U2", "<U0", "V0", "<M8[s]", "i4,i4", "O"]


@functools.cache
def build_archive_members(model_index):
    """Fit and save `MODELS[model_index]`, and return the bytes of each ZIP member by name."""
    name, X, options = MODELS[model_index]
    with warnings.catch_warnings(action="ignore"):
        save(fit_estimator(name, X, **options), file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def build_archive(members):
    """The bytes of a ZIP archive of `members`."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return file.getvalue()


def draw_item(rng, items):
    """Unlike `rng.choice`, this does not convert `items` to an array."""
    return items[rng.integers(len(items))]


def corrupt_bytes(rng, data):
    """`data` with a short range replaced. In half the cases the range is in the header."""
    start = rng.integers(draw_item(rng, [len(data), min(128, len(data))]))
    length, copy_start = draw_item(rng, [0, 1, 1, 2, 4, 8, 50]), rng.integers(len(data))
    copied_bytes = data[copy_start : copy_start + length]
    replacements = [rng.bytes(length), b"\xff" * length, bytes(length), b"", b"9", copied_bytes]
    return data[:start] + draw_item(rng, replacements) + data[start + length :]


def iterate_entries(node):
    """Yield the container and the key or index of each value nested in the JSON value `node`."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from iterate_entries(node[key])


def corrupt_manifest(rng, data):
    """The JSON `data` with one entry deleted, renamed, duplicated or replaced."""
    entries = list(iterate_entries(manifest := json.loads(data)))
    (node, key), (other_node, other_key) = draw_item(rng, entries), draw_item(rng, entries)
    match rng.integers(8):
        case 0:
            del node[key]
        case 1:
            node[key] = json.loads(json.dumps(other_node[other_key]))
        case 2 if isinstance(node, dict):
            new_key = draw_item(rng, [str(other_key), "predict", "__class__", "_solve"])
            node[new_key] = node.pop(key)
        case 2:
            node.append(node[key])
        case _ if isinstance(node[key], int) and rng.random() < 0.7:
            node[key] = draw_item(rng, INTEGERS)
        case _:
            node[key] = draw_item(rng, ESTIMATORS if key == "name" else JSON_VALUES)
    return json.dumps(manifest).encode()


def corrupt_array(rng, data):
    """The NPY file `data` with another dtype, another shape, or some extreme values."""
    array = np.load(io.BytesIO(data))
    header = np.lib.format.header_data_from_array_1_0(array)
    match rng.integers(4):
        case 0:
            header["descr"] = draw_item(rng, DTYPES)
            content = bytes(array.size * np.dtype(header["descr"]).itemsize)
        case 1:
            shapes = [(), (0,), (10**12, 0), (-1,), (array.size, 1), (1, 3)]
            header["shape"] = draw_item(rng, shapes)
            content = np.resize(array, max(0, int(np.prod(header["shape"])))).tobytes()
        case _:
            value = np.array(draw_item(rng, [np.nan, np.inf, 1e308, 5e-324, *INTEGERS[:-1]]))
            with np.errstate(all="ignore"):
                value = value.astype(array.dtype)
            content = np.where(rng.random(array.shape) < 0.3, value, array).tobytes()
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue() + content


def build_corrupt_archive(rng, members):
    """In most cases a member is corrupted before its checksum is computed, so it is decoded."""
    name, members = draw_item(rng, list(members)), dict(members)
    match rng.integers(10):
        case 0:
            return corrupt_bytes(rng, build_archive(members))
        case 1 | 2:
            members[name] = corrupt_bytes(rng, members[name])
        case 3 | 4 if name.endswith(".npy"):
            members[name] = corrupt_array(rng, members[name])
        case _:
            for _ in range(draw_item(rng, [1, 1, 2])):
                members["model.json"] = corrupt_manifest(rng, members["model.json"])
    return build_archive(members)


@pytest.mark.corruption
@settings(max_examples=4 * settings().max_examples)
@given(st.integers(0, 2**32))
@example(38410)
def test_corrupt_file_is_rejected_or_gives_a_model_that_does_not_panic(seed):
    rng = np.random.default_rng(seed)
    model_index = rng.integers(len(MODELS))
    data = build_corrupt_archive(rng, build_archive_members(model_index))
    try:
        model = load(io.BytesIO(data))
    except ValueError as error:
        message = str(error)
    else:
        with warnings.catch_warnings(action="ignore"):
            for call_method in list_method_calls(model, MODELS[model_index][1]):
                with suppress(ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
                    call_method()
        return
    assert message.startswith(("The file is truncated, corrupt", "The file is from a newer"))
