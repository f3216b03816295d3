"""`save` and `load`."""

import json
import os
import shutil
import struct
import tokenize
import zipfile
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any, BinaryIO

import numpy as np
from sklearn.base import BaseEstimator

from pykmeans.atomic_write import open_atomically
from pykmeans.storage.decoder import Decoder
from pykmeans.storage.encoder import Encoder
from pykmeans.storage.schema import FORMAT_NAME, FORMAT_VERSION, MANIFEST_NAME, NewerFormatError

# What decoding raises when the content does not follow the format.
DECODING_ERRORS = (
    zipfile.BadZipFile,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    Warning,
    struct.error,
    tokenize.TokenError,
)
# The copy of a stream moves from memory to a temporary file at this size.
MAX_BUFFER_BYTES = 1 << 26

type File = str | os.PathLike[str] | BinaryIO


def save(model: Any, file: File) -> None:
    """Write any pykmeans estimator to a path, atomically, or to an open binary file.

    >>> import io
    >>> from pykmeans import KMeans
    >>> file = io.BytesIO()
    >>> save(KMeans(2, init="first").fit([[0], [9], [1]]), file)
    >>> load(file).cluster_centers_.tolist()
    [[0.5], [9.0]]
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save(model, file) takes an estimator first, not {type(model).__name__}.")
    if isinstance(file, str | os.PathLike):
        with open_atomically(file) as stream:
            return write_archive(model, stream) if stream.seekable() else save(model, stream)
    # zipfile rewrites each header, which a pipe, a gzip stream or a file in append mode cannot do.
    with SpooledTemporaryFile(MAX_BUFFER_BYTES) as buffer:
        write_archive(model, buffer)
        buffer.seek(0)
        shutil.copyfileobj(buffer, file)
    file.flush()


def write_archive(model: Any, file: IO[bytes]) -> None:
    """Write the ZIP archive of `model` to the seekable `file`."""
    encoder = Encoder()
    encoded_model = encoder.encode_value(model, "model")
    manifest = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "model": encoded_model}
    with zipfile.ZipFile(file, "w") as archive:
        # A ZipInfo has a fixed date, so the same model always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(MANIFEST_NAME), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(encoder.arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def load(file: File) -> Any:
    """The estimator that `save` wrote, the same in every bit. Nothing in the file is run."""
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as stream:
            return read_archive(stream, stream.name) if stream.seekable() else load(stream)
    with suppress(AttributeError, OSError):
        file.seek(0)
    # zipfile reads the end first. `seekable()` is no guide: gzip claims it even on a pipe.
    with SpooledTemporaryFile(MAX_BUFFER_BYTES) as buffer:
        shutil.copyfileobj(file, buffer)
        return read_archive(buffer, getattr(file, "name", "The file"))


def read_archive(file: IO[bytes], name: str) -> Any:
    """The estimator in the ZIP archive in the seekable `file`, which errors call `name`."""
    try:
        with zipfile.ZipFile(file) as archive:
            decoder = Decoder(archive)
            manifest = json.load(decoder.open_member(MANIFEST_NAME))
            if manifest["format"] != FORMAT_NAME or (version := manifest["version"]) < 1:
                raise ValueError("it is in another format")
            if version > FORMAT_VERSION:
                raise NewerFormatError(f"it has format {version}, not {FORMAT_VERSION}")
            return decoder.decode_estimator(**manifest["model"]["estimator"])
    except NewerFormatError as error:
        message = f"{name} is from a newer version of pykmeans: {error}. Upgrade to load it."
    except DECODING_ERRORS as error:
        message = f"{name} is truncated, corrupt or not a pykmeans model: {error}."
    raise ValueError(message)
