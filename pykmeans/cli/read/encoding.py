"""Reads a stream of text in blocks, and converts them to UTF-8."""

import codecs
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np


def count_line_feeds(content: bytes) -> int:
    """Return the number of line feeds in `content`, several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))


def iter_utf8_blocks(
    file: BinaryIO, encoding: str, first_size: int, later_size: int
) -> Iterator[bytes]:
    """Yield the text of `file` as UTF-8, from `first_size` bytes and then from `later_size` each.

    Text that is not valid in `encoding` raises `ValueError`.
    """
    block = file.read(first_size)
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    while True:
        next_block = file.read(later_size)
        try:
            # ASCII needs no conversion, unless it follows an incomplete character.
            if not (is_utf8 and block.isascii() and not decoder.getstate()[0]):
                block = decoder.decode(block, final=not next_block).encode()
        except UnicodeError as error:
            line += getattr(error, "object", b"")[: getattr(error, "start", 0)].count(b"\n")
            raise ValueError(
                f"line {line} is not {encoding} text. Save the file as UTF-8, or name its "
                "encoding, as in --encoding cp1252 or --encoding utf-16."
            ) from None
        yield block
        if not next_block:
            return
        line, block = line + count_line_feeds(block), next_block
