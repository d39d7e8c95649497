"""Cells as text, numbers and flags. Each parser gives null for a cell that it cannot read."""

import polars as pl

_MISSING = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n"]
_FLAGS = {"1": 1, "true": 1, "t": 1, "yes": 1, "y": 1, "0": 0, "false": 0, "f": 0, "no": 0, "n": 0}
_EXACT_FLOATS = 2**53
_LONG = 50_000


def as_text(cells: pl.Series) -> pl.Series:
    """Trimmed text. A whole float loses its `.0`, as pandas turns integers with gaps to floats."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
        return cells.cast(pl.String).str.strip_suffix(".0")
    if cells.dtype.is_nested() or cells.dtype == pl.Duration:
        return pl.Series(cells.name, [None if c is None else str(c) for c in cells.to_list()])
    text = cells.cast(pl.String)
    if cells.dtype.is_integer() or _is_trimmed(text):
        return text
    return text.str.strip_chars().replace("", None)


def _is_trimmed(text: pl.Series) -> bool:
    """Checking a long column on every core costs far less than copying it."""
    if len(text) < _LONG:
        return False
    size = pl.first().str.len_bytes()
    trimmed = (size > 0) & (size == pl.first().str.strip_chars().str.len_bytes())
    return text.to_frame().lazy().select(trimmed.all()).collect(engine="streaming").item()


def as_id(cells: pl.Series) -> pl.Series:
    """Like `as_text`, but null where a float has lost the id's last digits."""
    if cells.dtype.is_float():
        exact = _EXACT_FLOATS if cells.dtype == pl.Float64 else 2**24
        cells = keep(cells, cells.abs() < exact)
    return as_text(cells)


def without_placeholders(cells: pl.Series) -> pl.Series:
    """Turns `NULL`, `NaN`, `N/A` and the like into real nulls."""
    if cells.dtype.is_float():
        return cells.fill_nan(None)
    if cells.dtype != pl.String:
        return cells
    return keep(cells, ~cells.str.strip_chars().str.to_lowercase().is_in(_MISSING))


def as_number(cells: pl.Series) -> pl.Series:
    """Floats. `1,5` and `1,234.5` are read when the column shows which mark is the decimal one."""
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64)
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    text = as_text(cells)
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
    text = as_text(cells).str.to_lowercase().str.replace(r"[.,]0+$", "")
    return text.replace_strict(_FLAGS, default=None, return_dtype=pl.Int8)


def as_attribute(cells: pl.Series) -> pl.Series:
    """Numbers if every cell is one and none is a code (`007`, a 19-digit id), else text."""
    cells = without_placeholders(cells)
    if cells.dtype.is_numeric():
        return cells
    text = as_text(cells)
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
