"""Rewriting text that does not conform to RFC 4180."""

import polars as pl
import pytest

from pykmeans.cli.read import rfc_4180


@pytest.mark.parametrize(
    ("text", "separator", "expected"),
    [
        ("a,b\rc,d\r\ne", ",", "a,b\nc,d\ne\n"),
        (" a,  b \n  c", ",", "a,b \nc\n"),
        ("  a   b  \n c d", " ", "a b\nc d\n"),
        ('12" pizza|a""b', "|", '"12"" pizza"|"a""""b"\n'),
        ('a; "b;  c\r";""', ";", 'a;"b;  c\r";\n'),
        ('"Big" survey,"open', ",", '"Big survey","open\n"\n'),
    ],
)
def test_normalized_text_conforms(text, separator, expected):
    normalized = rfc_4180.normalize_text(pl.Series([text]), separator)
    assert normalized.item() == expected
    assert rfc_4180.is_conforming(normalized, separator)


def test_chunks_end_at_record_boundaries_for_every_chunk_size():
    records = ['é,"a\n""\nb"\r\n', '12" x,y\r', "z\n", "\n", ' "€,\r\n",c\r\n'] * 2
    boundaries = {"".join(records[:count]) for count in range(len(records) + 1)}
    content = "".join(records).encode()
    for chunk_size in range(1, len(content) + 2):
        text = ""
        for chunk in rfc_4180.iter_chunks([content[:20], content[20:]], ",", chunk_size):
            text += chunk.decode()
            assert text in boundaries
        assert text.encode() == content
