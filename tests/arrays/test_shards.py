"""A directory of shards is read as one table, and an error names the file and its row."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from assertions import serialize_array, serialize_fit_result

from pykmeans import KMeans, ProductQuantizer, open_shards, train_codebook
from pykmeans.arrays import blocks, parquet_shards

X = np.random.default_rng(0).integers(-100, 100, (600, 4)).astype(np.float32)


def write_npy(path, rows, dtype=np.float16):
    np.save(path.with_suffix(".npy"), np.asarray(rows, dtype))


def write_lists(path, rows, list_type=None):
    vectors = pa.array(list(rows), list_type or pa.list_(pa.float32()))
    table = pa.table({"id": range(len(rows)), "embedding": vectors})
    pq.write_table(table, path.with_suffix(".parquet"), row_group_size=20)


WRITERS = {
    "npy": write_npy,
    "lists": write_lists,
    "fixed-size lists": lambda path, rows: write_lists(path, rows, pa.list_(pa.float32(), 4)),
    "float16 lists": lambda path, rows: write_lists(
        path, rows.astype(np.float16), pa.list_(pa.float16())
    ),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "MIN_BLOCK_VALUES", 64)
    monkeypatch.setattr(blocks, "MAX_BLOCK_VALUES", 64)
    monkeypatch.setattr(blocks, "MAX_COPY_BYTES", 1000)
    monkeypatch.setattr(parquet_shards, "VALUES_PER_BATCH", 120)


def write_shards(directory, write, rows=X):
    """Write 13 shards, of which the last is empty."""
    for index in range(13):
        write(directory / f"part-{index}", rows[50 * index : 50 * index + 50])
    (directory / "_SUCCESS").touch()
    return directory


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_shards_give_the_results_of_one_array(tmp_path, write):
    def compute_results(rows):
        model = train_codebook(rows, 70, effort=0.1, random_state=0)
        quantizer = ProductQuantizer(2, 4, random_state=0).fit(rows)
        arrays = (
            model.cluster_centers_,
            model.predict(rows),
            *model.find_nearest_centers(rows, 2),
            quantizer.transform(rows),
        )
        return *map(serialize_array, arrays), serialize_fit_result(
            KMeans(3, random_state=0).fit(rows)
        )

    assert compute_results(write_shards(tmp_path, write)) == compute_results(X)


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize(
    "call",
    [
        lambda X: train_codebook(X, 2, effort=0.01),
        KMeans(2).fit,
        KMeans.from_centers(X[:2]).predict,
    ],
    ids=["train_codebook", "fit", "predict"],
)
def test_nan_is_refused_with_its_file_and_row(tmp_path, write, call):
    rows = X.copy()
    rows[547, 1] = np.nan
    with pytest.raises(ValueError, match=r"part-10\.\w+ contains NaN at row 47, column 1"):
        call(write_shards(tmp_path, write, rows))


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        (None, r"part-3\.parquet has no vector at row 41"),
        ([1, 2], r"part-3\.parquet differ .* row 41 .* 2 values"),
        ([1, None, 3, 4], r"part-3\.parquet contains NaN at row 41, column 1"),
    ],
)
@pytest.mark.parametrize("element_type", [pa.float32(), pa.int8()], ids=str)
def test_an_invalid_vector_is_refused_with_its_file_and_row(
    tmp_path, vector, message, element_type
):
    rows = X.astype(int).tolist()
    rows[191] = vector
    write_shards(tmp_path, lambda path, rows: write_lists(path, rows, pa.list_(element_type)), rows)
    with pytest.raises(ValueError, match=message):
        train_codebook(str(tmp_path), 2)


@pytest.mark.parametrize("write", [write_npy, write_lists])
def test_shards_of_different_widths_are_refused(tmp_path, write):
    write(write_shards(tmp_path, write) / "part-7", X[:5, :3])
    with pytest.raises(
        ValueError, match=r"row 0 of .*part-7\.\w+ has 3 values, .*part-0\.\w+ have 4"
    ):
        open_shards(tmp_path)


def test_shards_of_different_types_are_read_in_their_common_type(tmp_path):
    write_npy(tmp_path / "0", X[:9], np.int8)
    write_npy(tmp_path / "1", X[9:] / 4, np.float64)
    centers = KMeans(1).fit(tmp_path).cluster_centers_
    assert (
        centers.tolist()
        == KMeans(1).fit(np.r_[X[:9], X[9:] / 4].astype(float)).cluster_centers_.tolist()
    )


def test_a_parquet_file_without_vectors_is_a_table_of_named_columns(tmp_path):
    pl.DataFrame(X, list("abcd")).write_parquet(path := tmp_path / "table.parquet")
    model = train_codebook(path, 3, random_state=0)
    assert model.feature_names_in_.tolist() == list("abcd")
    assert model.predict(path).tolist() == model.predict(pl.read_parquet(path)).tolist()


def test_one_of_several_vector_columns_must_be_named(tmp_path):
    pl.DataFrame({"title": X, "body": X[:, :2]}).write_parquet(path := tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=r"several columns of vectors, \['title', 'body'\]"):
        open_shards(path)
    with pytest.raises(ValueError, match="no column of vectors named 'text'"):
        open_shards(path, "text")
    assert open_shards(path, "body").shape == (600, 2)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "without Parquet files or .npy files"),
        ({"a.npy": b"text"}, r"a\.npy is not a valid \.npy file"),
        ({"a.parquet": b"text"}, r"a\.parquet is not a valid Parquet file"),
        ({"a.npy": b"", "b.parquet": b""}, "both .npy and Parquet files"),
    ],
    ids=range(4),
)
def test_an_unreadable_directory_is_refused(tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        open_shards(tmp_path)


def test_a_model_does_not_open_a_file_that_a_string_names(tmp_path):
    with pytest.raises(ValueError, match=r"pass a pathlib\.Path"):
        KMeans.from_centers(X[:2]).predict(str(write_shards(tmp_path, write_npy)))
