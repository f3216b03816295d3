"""Validates output paths, and writes either all output files or none."""

import errno
import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from pykmeans.atomic_write import name_os_errors, open_atomically, sync_file
from pykmeans.cli.errors import STANDARD_OUTPUT, CommandError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".npy", "")
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
IMAGE_SUFFIXES = (".png",)

type Writer = Callable[[BinaryIO], object]


def validate_outputs(
    inputs: Sequence[Path | None], **outputs: tuple[Path | None, Sequence[str] | None]
) -> None:
    """Reject an output that cannot be written, or would overwrite an input or another output.

    Each keyword is the name of an option. Its value is the option's path, or None if there is no
    file to write, and the allowed suffixes, or None to allow any.
    """
    used_paths = [path for path in inputs if path]
    for option, (path, suffixes) in outputs.items():
        if path is None:
            continue
        if suffixes and path.suffix.lower() not in suffixes:
            allowed = ", ".join(filter(None, suffixes))
            raise CommandError(f"{path}: --{option} writes {allowed}. Use one of these suffixes.")
        if path.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
        directory = path.resolve().parent if path.is_symlink() else path.parent
        if not (path.exists() or directory.is_dir()):
            raise CommandError(f"{path}: there is no directory {directory}.")
        if not is_writable(path):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        for other in used_paths:
            if str(other) != "-" and other.is_dir() and is_in_directory(path, other):
                raise CommandError(
                    f"{path}: --{option} would change the input directory {other}. "
                    "Write the file outside it."
                )
        if any(is_same_file(path, other) for other in used_paths):
            raise CommandError(f"{path}: --{option} would overwrite another file of this command.")
        used_paths.append(path)


def is_writable(path: Path) -> bool:
    """Whether `open_atomically` has the permissions that it needs for `path`."""
    if path.exists() and not os.access(path, os.W_OK):
        return False
    is_device_or_pipe = path.exists() and not path.is_file()
    return is_device_or_pipe or os.access(path.resolve().parent, os.W_OK | os.X_OK)


def is_in_directory(path: Path, directory: Path) -> bool:
    """Whether writing to `path` would add or replace a file below `directory`, or linked there."""
    links = filter(Path.is_symlink, directory.rglob("*"))
    return any(path.resolve().is_relative_to(root.resolve()) for root in (directory, *links))


def is_same_file(path: Path, other: Path) -> bool:
    """Whether writing to `path` would overwrite `other`, which is `-` for standard input."""
    if str(other) == "-":
        try:
            return path.is_file() and os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
        except OSError:
            return False
    if path.exists() and other.exists():
        return path.is_file() and path.samefile(other)
    return path.resolve() == other.resolve()


def write_outputs(*outputs: tuple[Path | None, Writer]) -> None:
    """Write each output file by calling its writer, skipping paths that are None.

    No file is replaced until all are written and synced.
    """
    with ExitStack() as stack:
        for path, write in outputs:
            if str(path) == "-":
                with name_os_errors(STANDARD_OUTPUT):
                    run_writer(write, sys.stdout.buffer)
            elif path is not None:
                file = stack.enter_context(open_atomically(path))
                run_writer(write, file)
                sync_file(file)


def run_writer(write: Writer, file: BinaryIO) -> None:
    """Call `write` on `file` and flush it. An `OSError` from polars gets its `errno`."""
    try:
        write(file)
        file.flush()
    except OSError as error:
        if error.errno is None and (match := re.search(r"\(os error (\d+)\)", str(error))):
            raise OSError(int(match[1]), os.strerror(int(match[1]))) from None
        raise
