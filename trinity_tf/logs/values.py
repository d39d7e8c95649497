"""Cells as text, numbers and flags. Each parser gives null for a cell that it cannot read."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from trinity_tf.schema import lists, spelling

_FLAGS = {"1": 1, "true": 1, "t": 1, "yes": 1, "y": 1, "0": 0, "false": 0, "f": 0, "no": 0, "n": 0}
_EXACT_FLOAT32S = 2**24
_LONGEST_PLACEHOLDER = 4
_LIST_ROWS = 2000


def as_text(cells: pl.Series) -> pl.Series:
    """Ids and labels in their one spelling."""
    return _spelt(cells, spelling.spell)


def as_attribute_text(cells: pl.Series) -> pl.Series:
    return _spelt(cells, spelling.spell_attribute)


def as_written(cells: pl.Series) -> pl.Series:
    """Trimmed text in the file's own spelling, to parse or to quote in a message."""
    text = _strings(cells)
    if cells.dtype.is_float():
        return text.str.strip_suffix(".0")
    return text if cells.dtype.is_integer() else text.str.strip_chars().replace("", None)


def as_id(cells: pl.Series, may_be_a_word: bool = True) -> tuple[pl.Series, pl.Series | None]:
    """The ids and, if any cell can't be one, why for each. `may_be_a_word` keeps `NA` an id."""
    text = _strings(cells)
    if cells.dtype.is_integer():
        return text, None
    odd = _irregular(text)
    problems = {value: why for value in odd if (why := spelling.why_not_an_id(value))}
    if cells.dtype == pl.Float32:
        inexact = text.filter(cells.abs() >= _EXACT_FLOAT32S).unique()
        problems |= dict.fromkeys(inexact, "is a 32-bit float too large to be an exact id")
    rule = spelling.spell if may_be_a_word else spelling.spell_attribute
    ids = _replaced(text, {value: rule(value) for value in odd} | dict.fromkeys(problems, ""))
    if not problems:
        return ids, None
    return ids, text.replace_strict(problems, default=None, return_dtype=pl.String)


def without_placeholders(cells: pl.Series) -> pl.Series:
    """Turns `NULL`, `NaN`, `N/A` and the like into real nulls."""
    if cells.dtype.is_float():
        return cells.fill_nan(None)
    if cells.dtype != pl.String:
        return cells
    short = cells.filter(cells.str.strip_chars().str.len_bytes() <= _LONGEST_PLACEHOLDER)
    absent = [value for value in _irregular(short) if not spelling.spell_attribute(value)]
    return _replaced(cells, dict.fromkeys(absent, ""))


def is_list(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested()


def _spelt_lists(cells: pl.Series) -> pl.Series:
    """Rows with equal lists share one text in memory."""
    cells = cells.arr.to_list() if cells.dtype == pl.Array else cells
    _, first, numbers = np.unique(cells.hash().to_numpy(), return_index=True, return_inverse=True)
    texts: list[str | None] = []
    for block in cells.gather(first).to_frame().iter_slices(_LIST_ROWS):
        texts += _spell_each(block.to_series())
    return pl.Series(cells.name, texts, pl.String).replace("", None).gather(numbers)


def _spell_each(cells: pl.Series) -> list[str]:
    """Vectors of one size are packed straight from an array, twenty times as fast."""
    sizes = cells.list.len()
    if cells.dtype.inner.is_float() and not cells.has_nulls() and sizes.n_unique() == 1:  # type: ignore[attr-defined]
        vectors = cells.list.to_array(sizes[0]).cast(pl.Array(pl.Float32, sizes[0])).to_numpy()
        if (vectors != np.floor(vectors)).any(axis=1).all():
            return [lists.pack(vector.tobytes()) for vector in vectors]
    return [lists.spell_list(cell or ()) for cell in cells.to_list()]


def _spelt(cells: pl.Series, rule: Callable[[Any], str]) -> pl.Series:
    if is_list(cells.dtype):
        return _spelt_lists(cells)
    text = _strings(cells)
    if cells.dtype.is_integer():
        return text
    return _replaced(text, {value: rule(value) for value in _irregular(text)})


def _strings(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Binary:
        texts = {value: spelling.spell(value) for value in cells.drop_nulls().unique()}
        return cells.replace_strict(texts, default=None, return_dtype=pl.String)
    if cells.dtype.is_nested() or cells.dtype in (pl.Duration, pl.Object):
        printed = [None if cell is None else str(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, printed, pl.String)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)


def _irregular(text: pl.Series) -> list[str]:
    """The distinct values that may need respelling, found on every core."""
    odd = text.to_frame().lazy().filter(pl.first().str.contains(spelling.IRREGULAR)).unique()
    return odd.collect(engine="streaming").to_series().to_list()


def _replaced(text: pl.Series, spellings: dict[str, str]) -> pl.Series:
    changes = {old: new or None for old, new in spellings.items() if new != old or not new}
    return text.replace(changes) if changes else text


def as_number(cells: pl.Series) -> pl.Series:
    """Floats. `1,5` and `1,234.5` are read when the column shows which mark is the decimal one."""
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64)
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    text = as_written(cells)
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count():
        return plain
    text = text.str.replace_all(r"(\d)[\s'’](\d{3})", "$1$2").str.replace("−", "-")
    comma = text.str.contains(r"^[+-]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}|\d+(\.\d{3})+),\d+)$").any()
    point = text.str.contains(r"^[+-]?(\d+\.(\d{1,2}|\d{4,})|(0|\d{4,}|\d+(,\d{3})+)\.\d+)$").any()
    if comma and not point:
        text = text.str.replace_all(".", "", literal=True).str.replace(",", ".")
    elif point:
        text = text.str.replace_all(r",(\d{3})\b", "$1")
    return text.cast(pl.Float64, strict=False)


def as_flag(cells: pl.Series) -> pl.Series:
    """0 or 1, from numbers, booleans or their usual spellings."""
    if cells.dtype.is_numeric():
        return keep(cells, (cells == 0) | (cells == 1)).cast(pl.Int8)
    text = as_written(cells).str.to_lowercase().str.replace(r"[.,]0+$", "")
    return text.replace_strict(_FLAGS, default=None, return_dtype=pl.Int8)


def as_position(cells: pl.Series) -> pl.Series:
    """Slots from 0 or 1. Anything else, such as -1, is an unknown slot."""
    slots = as_number(cells)
    return keep(slots, (slots >= 0) & (slots == slots.floor())).cast(pl.Int32, strict=False)


def as_attribute(cells: pl.Series) -> pl.Series:
    """Numbers if every cell is one and none is a code (`007`, a 19-digit id), else text."""
    if isinstance(cells.dtype, pl.Decimal) and cells.dtype.scale:
        return cells.cast(pl.String).cast(pl.Float64)  # As its text in a CSV file would be read.
    if cells.dtype.is_numeric():
        return without_placeholders(cells)
    text = as_attribute_text(cells)
    if text.str.contains(r"^0\d|^\d{16,}$").any():
        return text
    for numbers in (text.cast(pl.Int64, strict=False), as_number(text)):
        if numbers.null_count() == text.null_count():
            return numbers
    return text


def keep(cells: pl.Series, condition: pl.Series) -> pl.Series:
    """`cells` where `condition` is true, and null elsewhere."""
    if condition.all() and condition.null_count() <= cells.null_count():
        return cells
    return pl.select(pl.when(condition).then(cells)).to_series().alias(cells.name)
