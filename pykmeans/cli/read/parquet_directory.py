"""Combines the part files of a Parquet directory, as Dask, Spark and Hive write it."""

import re
from pathlib import Path
from urllib.parse import unquote

import polars as pl

PARTITION = re.compile(r"([^/=]+)=([^/]*)/")
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def scan_part_files(directory: Path, paths: list[Path]) -> list[pl.LazyFrame]:
    """Return a lazy frame of each path, with a column for each `key=value` below `directory`.

    Raises ValueError with the name of a file that is invalid or differs in its columns.
    """
    names = [path.relative_to(directory) for path in paths]
    partitions = parse_partitions(names)
    parts: list[pl.LazyFrame] = []
    # By column, its first type other than Null, and the file that has it.
    first_types: dict[str, tuple[pl.DataType, Path]] = {}
    for index, (path, name) in enumerate(zip(paths, names, strict=True)):
        # polars would also take partitions from the directories above `directory`.
        part = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        try:
            stored_schema = part.collect_schema()
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"{name} is not a valid Parquet file: {error}") from None
        part = part.with_columns(
            pl.lit(values[index], values.dtype).alias(values.name)
            for values in partitions
            if values.name not in stored_schema
        )
        schema = part.collect_schema()
        first_schema = parts[0].collect_schema() if parts else schema
        for column in sorted(schema.keys() ^ first_schema.keys())[:1]:
            owner, other = (name, names[0]) if column in schema else (names[0], name)
            raise ValueError(f'{owner} has the column "{column}", but {other} does not.')
        for column, dtype in schema.items():
            if dtype != pl.Null:
                first_dtype, first_name = first_types.setdefault(column, (dtype, name))
                if not are_compatible(dtype, first_dtype):
                    raise ValueError(
                        f'column "{column}" is {first_dtype} in {first_name}, '
                        f"but {dtype} in {name}."
                    )
        parts.append(part.select(pl.nth(list(map(schema.names().index, first_schema)))))
    return parts


def parse_partitions(names: list[Path]) -> list[pl.Series]:
    """Return a series for each key of the `key=value` directories, with each file's value."""
    partitions = [
        {unquote(key): unquote(value) for key, value in PARTITION.findall(name.as_posix())}
        for name in names
    ]
    columns = []
    for key in dict.fromkeys(key for partition in partitions for key in partition):
        for name, partition in zip(names, partitions, strict=True):
            if key not in partition:
                raise ValueError(f"{name} is in no directory {key}=..., but other files are.")
        texts = pl.Series(key, [partition[key] for partition in partitions])
        texts = texts.replace(NULL_PARTITION, None)
        integers = texts.cast(pl.Int64, strict=False)
        columns.append(integers if integers.cast(pl.String).equals(texts) else texts)
    return columns


def are_compatible(dtype: pl.DataType, other: pl.DataType) -> bool:
    """Whether columns of the two types hold the same kind of value.

    pandas, for one, stores integers as floats in only those parts that have a missing cell.
    """
    text_types = (pl.String, pl.Categorical, pl.Enum)
    return (
        dtype.base_type() == other.base_type()
        or (dtype.is_numeric() and other.is_numeric())
        or (dtype in text_types and other in text_types)
    )
