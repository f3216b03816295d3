"""Atomic file replacement: a failed write leaves the existing file unchanged."""

import os
import secrets
import shutil
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

# By default, these end the process without running any `finally` block.
TERMINATION_SIGNALS = (signal.SIGTERM, signal.SIGHUP) if os.name == "posix" else ()


@contextmanager
def open_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` if the `with` block ends without an error.

    The content is synced before the rename. An existing file keeps its permissions, owner and
    group, and a symbolic link at `path` is followed.
    """
    if Path(path).exists() and not Path(path).is_file():
        # A device or a pipe cannot be replaced, and has no content to preserve.
        with name_os_errors(path), open(path, "wb") as file:
            yield file
        return
    target_path = Path(os.path.realpath(path))
    temporary_path = target_path.with_name(f".pykmeans-{secrets.token_hex(8)}")
    is_replacement = os.path.lexists(target_path)
    # No other user may open a replacement before it has the permissions of the target.
    opener = partial(os.open, mode=0o600 if is_replacement else 0o666)
    with unwind_on_termination(), name_os_errors(path, temporary_path):
        try:
            with open(temporary_path, "xb", opener=opener) as file:
                if is_replacement:
                    # Raises if the target is read-only, which a rename would ignore.
                    open(path, "ab").close()
                    copy_permissions(target_path, temporary_path)
                yield file
                sync_file(file)
            temporary_path.replace(target_path)
        finally:
            temporary_path.unlink(missing_ok=True)
    sync_directory(target_path.parent)


def copy_permissions(source: Path, destination: Path) -> None:
    """Give `destination` the owner, group, mode and access control list of `source`.

    Only root may set the owner, and only a member may set the group. If the group cannot be set,
    the destination's own group gets no permission that all other users lack.
    """
    status = source.stat()
    if os.name == "posix":
        for user_id, group_id in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(destination, user_id, group_id)
    shutil.copystat(source, destination)
    if destination.stat().st_gid != status.st_gid:
        group_only_bits = stat.S_IRWXG & ~(status.st_mode << 3)
        destination.chmod(stat.S_IMODE(status.st_mode) & ~group_only_bits)


def sync_file(file: BinaryIO) -> None:
    """Flush `file` and, if it is a regular file, wait until its content is on the disk."""
    file.flush()
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        os.fsync(file.fileno())


def sync_directory(path: Path) -> None:
    """Wait until the entries of the directory `path` are on the disk, if it can be synced."""
    # The file is already replaced, so an unreadable directory must not fail the write.
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def name_os_errors(
    path: str | os.PathLike[str], temporary_path: Path | None = None
) -> Iterator[None]:
    """Make `path` the file name of an `OSError` that names no file, or names `temporary_path`."""
    try:
        yield
    except OSError as error:
        if error.filename is None or str(error.filename) == str(temporary_path):
            raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
        raise


@contextmanager
def unwind_on_termination() -> Iterator[None]:
    """Make SIGTERM or SIGHUP run the cleanup code of the `with` block before it ends the process.

    A signal that the program handles or ignores is left as it is. So is every signal outside the
    main thread, where Python cannot set a handler.
    """
    received_signals = []

    def raise_system_exit(signal_number: int, frame: object) -> None:
        """Record the signal. Only the first one raises, so that the cleanup is not interrupted."""
        received_signals.append(signal_number)
        if len(received_signals) == 1:
            raise SystemExit(128 + signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    handled_signals = [
        number
        for number in TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(number) == signal.SIG_DFL
    ]
    try:
        for number in handled_signals:
            signal.signal(number, raise_system_exit)
        yield
    finally:
        for number in handled_signals:
            signal.signal(number, signal.SIG_DFL)
        if received_signals:
            signal.raise_signal(received_signals[0])
