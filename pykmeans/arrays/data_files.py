"""Lists the files of a directory that holds one table, as Dask, Spark and Hive write it."""

import re
from pathlib import Path

PARQUET_SUFFIXES = (".parquet", ".pq")
# The magic number and the first byte of a page header, since PAR1 alone may be a column name.
PARQUET_SIGNATURE = b"PAR1\x15"
# These formats keep the files of deleted rows, and list the current files in a log.
LOG_PATTERNS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}


def list_data_files(directory: Path) -> list[Path]:
    """The .npy or Parquet files below `directory`, sorted so that part.10 follows part.2.

    Raises ValueError unless it has files of exactly one of those formats.
    """
    for format_name, pattern in LOG_PATTERNS.items():
        if any(directory.glob(pattern)):
            raise ValueError(
                f"this is a table in the {format_name} format, whose files may hold deleted rows. "
                "Export it as plain Parquet."
            )

    def raise_error(error: OSError) -> None:
        """Stop at an unreadable directory, which `Path.walk` would skip with all its rows."""
        raise error

    paths: list[Path] = []
    for parent, subdirectories, names in directory.walk(on_error=raise_error, follow_symlinks=True):
        subdirectories[:] = filter(is_data_name, subdirectories)
        paths += (parent / name for name in names if is_data_name(name))
    paths.sort(key=lambda path: re.sub("[0-9]+", lambda match: match[0].zfill(20), str(path)))
    npy_paths, parquet_paths = (
        list(filter(is_npy_file, paths)),
        list(filter(is_parquet_file, paths)),
    )
    if npy_paths and parquet_paths:
        raise ValueError(
            f"this directory has both .npy and Parquet files, such as {npy_paths[0].name} and "
            f"{parquet_paths[0].name}. Keep each table in a directory of its own."
        )
    if not (npy_paths or parquet_paths):
        raise ValueError("this is a directory without Parquet files or .npy files. Name one file.")
    return npy_paths or parquet_paths


def is_data_name(name: str) -> bool:
    """Whether `name` is not that of a marker, checksum or temporary file, such as _SUCCESS."""
    return not name.startswith(".") and (not name.startswith("_") or "=" in name)


def is_npy_file(path: Path) -> bool:
    """Whether `path` has the suffix of NumPy's array files."""
    return path.suffix.lower() == ".npy"


def is_parquet_file(path: Path) -> bool:
    """Whether `path` is a Parquet file by its suffix or its content. Hive writes no suffix."""
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(PARQUET_SIGNATURE)) == PARQUET_SIGNATURE
