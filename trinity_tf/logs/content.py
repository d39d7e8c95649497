"""Attribute text as tags, words, vectors and times. What cannot be read is absent."""

import datetime as dt
import math
import re
import string
import zoneinfo
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trinity_tf.logs.packed import unpack_into
from trinity_tf.schema import lists

# The export reads words by the same patterns, which RE2 and Polars both understand.
WORD_SEPARATORS = string.punctuation + string.whitespace
FOREIGN_SEPARATOR = r"[^\x00-\x7f\pL\pN\pM]"
WORD_IN_ITSELF = r"(\p{Han})"  # Chinese and Japanese put no spaces between words.

_EPOCH = re.compile(r"[0-9]{9,19}(\.[0-9]*)?")
_LARGEST_EPOCH_S = 10**11
_BLOCK = 64  # Vectors: few enough that their text stays in the processor's cache.


def distinct(text: pl.Series) -> tuple[pl.Series, NDArray[np.int64]]:
    """The column's values, each once, and every row's place among them from 1; 0 if it has none."""
    values = text.drop_nulls().unique(maintain_order=True)
    numbered = values.to_frame("value").with_row_index("number", 1)
    found = text.to_frame("value").join(numbered, "value", "left", maintain_order="left")
    return values, found["number"].fill_null(0).cast(pl.Int64).to_numpy()


def read_terms(text: pl.Series, kind: Literal["tags", "text"]) -> pl.DataFrame:
    """Each `row` with each of its distinct tags or words, as `term`."""
    value, separators = pl.col("term"), lists.TAG_SEPARATORS
    if kind == "text":
        value = value.str.to_lowercase().str.replace_all(FOREIGN_SEPARATOR, " ")
        value, separators = value.str.replace_all(WORD_IN_ITSELF, " $1 "), WORD_SEPARATORS
    inside = "".join(f"\\x{ord(character):02x}" for character in separators)
    rows = text.to_frame("term").lazy().with_row_index("row")
    terms = rows.with_columns(value.str.extract_all(f"[^{inside}]+")).explode("term")
    terms = terms.with_columns(pl.col("term").str.strip_chars(string.whitespace))
    return terms.filter(pl.col("term") != "").unique(maintain_order=True).collect()


def vector_sizes(text: pl.Series) -> pl.Series:
    """How many numbers each cell has; 0 if one of them is not finite, or if it is no vector."""
    values, numbers = distinct(text)
    vectors = (np.frombuffer(lists.unpack(value), "<f4") for value in values)
    sizes = np.array([0, *(len(v) if np.isfinite(v).all() else 0 for v in vectors)])
    return pl.Series(text.name, sizes[numbers]).set(text.is_null(), None)


def read_vectors(text: pl.Series, size: int) -> NDArray[np.float32]:
    """[row, size]. A row is NaN unless it has `size` finite numbers."""
    values, numbers = distinct(text)
    vectors = np.full((len(values) + 1, size), np.nan, np.float32)
    for start in range(0, len(values), _BLOCK):
        block = values.slice(start, _BLOCK).cast(pl.Binary).to_list()
        unpack_into(vectors[1 + start : 1 + start + len(block)], block)
    vectors[~np.isfinite(vectors).all(axis=1)] = np.nan
    return vectors[numbers]


def read_time(text: str, timezone: str) -> float:
    """Seconds since 1970, from ISO 8601 or an epoch in any unit; else NaN."""
    if _EPOCH.fullmatch(text):
        seconds = float(text)
        while seconds >= _LARGEST_EPOCH_S:
            seconds /= 1000
        return seconds
    try:
        time = dt.datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or zoneinfo.ZoneInfo(timezone)).timestamp()
    except (ValueError, OverflowError):
        return math.nan


def read_times(text: pl.Series, timezone: str) -> NDArray[np.float64]:
    values, numbers = distinct(text)
    return np.array([math.nan, *(read_time(value, timezone) for value in values)])[numbers]
