"""`save` and `load`: exact round trips, and the errors for content that is not supported."""

import dataclasses
import datetime
import enum
import gzip
import io
import json
import os
import pickle
import uuid
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from public_calls import ESTIMATORS, create_default_estimator, label_rows
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline

import pykmeans
from pykmeans import KMeans, MiniBatchKMeans, load, save

IRIS, SPECIES = load_iris(return_X_y=True)
FORMAT_1_PATH = Path(__file__).parents[1] / "fixtures" / "format-1.model"


def save_to_bytes(model):
    save(model, file := io.BytesIO())
    return file.getvalue()


def save_and_load(model):
    return load(io.BytesIO(save_to_bytes(model)))


def describe_bits(value):
    """A form of `value` that compares equal only if the types and the bits are the same."""
    if isinstance(value, BaseEstimator) or dataclasses.is_dataclass(value):
        return type(value), describe_bits(vars(value))
    if isinstance(value, dict):
        return {name: describe_bits(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), list(map(describe_bits, value))
    if isinstance(value, np.ndarray):
        return (
            value.dtype,
            value.shape,
            value.tolist() if value.dtype == object else value.tobytes(),
        )
    if isinstance(value, np.random.RandomState):
        return describe_bits(value.get_state())
    return pickle.dumps(value)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_round_trips_bit_for_bit(name):
    X = pd.DataFrame(IRIS[::10].astype(np.float32), columns=["a", "ж", "$", "d"])
    model = create_default_estimator(name)
    assert describe_bits(save_and_load(model)) == describe_bits(model)
    loaded = save_and_load(model.fit(X, SPECIES[::10]))
    assert describe_bits(loaded) == describe_bits(model)
    assert describe_bits(label_rows(loaded, X)) == describe_bits(label_rows(model, X))
    assert save_to_bytes(loaded) == save_to_bytes(model)


def test_string_and_boolean_categories_round_trip():
    X = pd.DataFrame({"color": ["red", "red", "blue"], "on": [True, True, False], "x": [1, 2.5, 9]})
    model = pykmeans.KModes(2, init=X[1:], n_init=1).fit(X)
    assert save_and_load(model).cluster_centers_.tolist() == [
        ["red", True, 1.75],
        ["blue", False, 9],
    ]
    assert save_and_load(model).predict(X).tolist() == [0, 0, 1]


@pytest.mark.parametrize("backend", ["rust", "reference"])
@pytest.mark.parametrize("create_random_state", [int, np.random.RandomState, np.random.default_rng])
def test_partial_fit_resumes_identically_after_loading(backend, create_random_state):
    batches = np.random.default_rng(0).permutation(IRIS).reshape(5, 30, 4)
    random_state = create_random_state(1)
    model = MiniBatchKMeans(4, reassignment_ratio=0.9, random_state=random_state, backend=backend)
    loaded = save_and_load(model.partial_fit(batches[0]).partial_fit(batches[1]))
    for batch in batches[2:]:
        expected_centers = model.partial_fit(batch).cluster_centers_
        assert describe_bits(loaded.partial_fit(batch).cluster_centers_) == describe_bits(
            expected_centers
        )
    assert loaded.fit(batches[0]).inertia_ == model.fit(batches[0]).inertia_


def test_edge_case_values_round_trip():
    model = KMeans(np.int8(2), init=np.asfortranarray(IRIS[:2]), tol=-0.0)
    model.extra_ = {1: (np.inf, -np.nan, 5e-324, 2**80), "float": [np.float32(0.1), np.str_("é")]}
    assert describe_bits(save_and_load(model)) == describe_bits(model)


@pytest.mark.parametrize(
    "value",
    [
        b"\x00\xff",
        1 - 2j,
        frozenset(["a", 1]),
        Decimal("1.10"),
        uuid.UUID(int=7),
        datetime.date(2024, 2, 29),
        datetime.time(23, 59, 1, 5),
        datetime.datetime(2024, 2, 29, 1, 2, 3, 4, datetime.UTC),
        datetime.timedelta(-1, 2, 3),
        pd.Timestamp("2024-02-29 01:02:03.000000004+01:00"),
        pd.Timedelta(5, "ns"),
        pd.Interval(0.5, 2.0, "left"),
        pd.Interval(pd.Timestamp("2024"), pd.Timestamp("2025")),
        pd.Period("2024Q1"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_category_of_a_library_type_round_trips(value):
    frame = pd.DataFrame({"key": pd.Series([value, value, "other"], dtype=object)})
    loaded = save_and_load(pykmeans.KModes(2, init=frame[1:], categorical="all").fit(frame))
    center = loaded.cluster_centers_[0, 0]
    assert (type(center), center) == (type(value), value)
    assert loaded.transform(frame).tolist() == [[0, 1], [0, 1], [1, 0]]


def test_string_dtype_classes_round_trip():
    classes = np.array(["left", "größer"], np.dtypes.StringDType())
    labels = save_and_load(pykmeans.NearestCentroid().fit([[0], [9]], classes)).predict([[8], [1]])
    assert (labels.dtype, labels.tolist()) == (classes.dtype, ["größer", "left"])


def test_parameters_of_other_types_load_as_their_equivalent():
    algorithm = enum.StrEnum("Algorithm", ["lloyd"]).lloyd
    init = sparse.csr_array([[0.0, 1], [2, 0]])
    loaded = save_and_load(KMeans(2, init=init, algorithm=algorithm, random_state=np.random))
    assert loaded.init.tolist() == [[0, 1], [2, 0]]
    assert (loaded.algorithm, loaded.random_state) == ("lloyd", None)
    with pytest.raises(TypeError, match=r"model\.init has masked cells"):
        save_to_bytes(KMeans(1, init=np.ma.masked_equal([[0, 1]], 1)))


def test_metadata_request_and_output_setting_apply_after_loading():
    with sklearn.config_context(enable_metadata_routing=True):
        model = KMeans(1).set_fit_request(sample_weight="mass").set_output(transform="pandas")
    loaded = save_and_load(model)
    assert save_to_bytes(loaded) == save_to_bytes(model)
    with sklearn.config_context(enable_metadata_routing=True):
        make_pipeline(loaded).fit([[0], [4]], mass=[1, 3])
    assert loaded.transform([[0]]).to_dict("list") == {"kmeans0": [3]}


@pytest.mark.parametrize("wrap_stream", [lambda pipe, mode: pipe, gzip.open], ids=["plain", "gzip"])
def test_model_passes_through_a_pipe(wrap_stream):
    model = KMeans(2, init="first").fit([[0], [9], [1]])
    read_descriptor, write_descriptor = os.pipe()
    with open(write_descriptor, "wb") as pipe, wrap_stream(pipe, "wb") as stream:
        save(model, stream)
    with open(read_descriptor, "rb") as pipe, wrap_stream(pipe, "rb") as stream:
        assert load(stream).cluster_centers_.tolist() == [[0.5], [9]]


def test_file_in_append_mode_gets_the_same_bytes(tmp_path):
    with (tmp_path / "m").open("ab") as file:
        save(model := KMeans(1).fit([[1]]), file)
    assert (tmp_path / "m").read_bytes() == save_to_bytes(model)


def test_format_1_file_loads():
    model = load(FORMAT_1_PATH)
    assert model.cluster_centers_.tolist() == [[1.5], [8.0]]
    # The first center was the mean of two rows, so it becomes the mean of 1, 2 and 3.
    assert model.partial_fit([[3]]).cluster_centers_.tolist() == [[2.0], [8.0]]


def test_saving_a_callable_or_subclass_fails_and_keeps_the_existing_file(tmp_path):
    class CustomKMeans(KMeans):
        pass

    (path := tmp_path / "m").write_text("old")
    with pytest.raises(TypeError, match=r"model\.init is a builtins\.function"):
        save(KMeans(init=lambda X, k, random_state: X[:k]), path)
    with pytest.raises(TypeError, match="CustomKMeans"):
        save(CustomKMeans(), path)
    with pytest.raises(TypeError, match="an estimator first"):
        save(path, KMeans())
    assert (os.listdir(tmp_path), path.read_text()) == (["m"], "old")


def test_every_truncation_is_rejected_and_no_altered_byte_changes_the_model():
    data = save_to_bytes(model := KMeans(2, random_state=0).fit(IRIS[:4]))
    for offset in range(len(data)):
        with pytest.raises(ValueError, match="truncated"):
            load(io.BytesIO(data[:offset]))
        try:
            loaded = load(
                io.BytesIO(data[:offset] + bytes([data[offset] ^ 0x41]) + data[offset + 1 :])
            )
        except ValueError:
            continue
        assert describe_bits(loaded) == describe_bits(model)


def encode_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("model.json", (b'"version": 1', b'"version": 2'), "newer version.*format 2"),
        ("model.json", (b'"MiniBatchKMeans"', b'"Unknown"'), "newer version.*Unknown"),
        ("model.json", (b'"Stream"', b'"save"'), "newer version.*save"),
        ("model.json", (b'"batch_size"', b'"unknown"'), "newer version.*unknown"),
        ("model.json", (b'"MT19937"', b'"seed"'), "newer version.*seed"),
        ("model.json", (b'"sums": [2, 1', b'"sums": [9, 1'), "corrupt"),
        ("model.json", (b'["pos", ', b'["pos", 9'), "corrupt"),
        ("model.json", (b'{"array": 1}', b'{"array": 0}'), "corrupt"),
        ("model.json", (b'"n_steps_"', b'"predict"'), "corrupt.*hide"),
        ("model.json", (b'{"array": 1}', b'{"range": [0, 9999999999, 1]}'), "corrupt.*too long"),
        ("model.json", (b'["2", 0]', b'["2", 2000000000]'), "corrupt.*out of range"),
        ("0.npy", encode_npy(np.zeros((10**12, 0))), "corrupt.*too long"),
        ("0.npy", encode_npy(np.zeros(3)).replace(b"}", b"("), "corrupt"),
        ("model.json", json.dumps([]).encode(), "corrupt"),
        ("model.json", b"[" * 100_000, "corrupt"),
        ("0.npy", encode_npy(np.array([None])), "corrupt"),
        (
            "0.npy",
            encode_npy(np.zeros(3)).replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }"),
            "corrupt",
        ),
    ],
    ids=range(17),
)
def test_unknown_or_corrupt_content_is_rejected_with_its_cause(tmp_path, member, change, message):
    """`change` is the new content of `member`, or a pair of old and new bytes to replace in it."""
    path = tmp_path / "altered"
    with zipfile.ZipFile(FORMAT_1_PATH) as original, zipfile.ZipFile(path, "w") as altered:
        for name in original.namelist():
            data = original.read(name)
            if name == member:
                data = data.replace(*change) if isinstance(change, tuple) else change
            altered.writestr(name, data)
    with pytest.raises(ValueError, match=f"altered is .*{message}"):
        load(path)
