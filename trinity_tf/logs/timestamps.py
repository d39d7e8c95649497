"""Cells as UTC instants in nanoseconds. A cell that cannot be read gives null."""

import polars as pl

from trinity_tf.config import LogConfig
from trinity_tf.errors import InputError
from trinity_tf.logs.values import as_written, keep

INSTANT = pl.Datetime("ns", "UTC")

_YEARS = (1970, 2200)
_LAST_SECOND = 7_289_654_400  # The end of 2200, safely inside what int64 nanoseconds can hold.
_OFFSET = r"\d:\d\d(\.\d+)?( [AP]M)?[+-]\d\d(:?\d\d)?$|T\d{6}(\.\d+)?[+-]\d+(:\d\d)?$"
_TIMES = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p", "T%H%M%S%.f", "")
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d %B %Y", "%B %d %Y", "%d-%B-%Y")


def as_instant(cells: pl.Series, config: LogConfig) -> pl.Series:
    """Reads epoch numbers and dates. A time with no offset is in the configured time zone."""
    if cells.dtype == pl.Date or cells.dtype == pl.Datetime:
        return _to_utc(cells.cast(pl.Datetime) if cells.dtype == pl.Date else cells, config)
    if config.timestamp_format:
        return _parse(as_written(cells), config.timestamp_format, config)
    if cells.dtype.is_integer() and (cells.drop_nulls().head(1) > 10**8).all():
        instants = _epoch(cells.cast(pl.Int64, strict=False), 0)
        if instants.null_count() == cells.null_count():
            return instants
    text = as_written(cells)
    if text.str.contains(r"^(19|20)\d\d[01]\d[0-3]\d(\d{6})?$").all():
        return _dates(text.str.replace(r"^(\d{8})(\d{6})$", "${1}T${2}"), config)
    is_number = text.str.contains(r"^\d+([.,]\d*)?$")
    if not is_number.any():
        return _dates(text, config)
    return _epoch_text(keep(text, is_number)).fill_null(_dates(keep(text, ~is_number), config))


def _epoch_text(text: pl.Series) -> pl.Series:
    parts = text.str.replace(",", ".").str.split_exact(".", 1).struct.unnest()
    whole, fraction = parts.to_series(0).cast(pl.Int64, strict=False), parts.to_series(1)
    if whole.is_between(30_000, 60_000).all() and fraction.is_not_null().any():
        raise InputError(
            f"{text.drop_nulls()[0]} looks like a spreadsheet's day number; "
            "format the column as a date and time before saving"
        )
    return _epoch(whole, fraction.fill_null("").str.pad_end(9, "0").str.head(9).cast(pl.Int64))


def _epoch(whole: pl.Series, billionths: pl.Series | int) -> pl.Series:
    """The unit follows from the size: any date after 1973 has a different length in each unit."""
    value = pl.lit(whole)
    tick = pl.lit(1, pl.Int64)
    for below, nanoseconds in ((10**17, 10**3), (10**14, 10**6), (10**11, 10**9)):
        tick = pl.when(value < below).then(pl.lit(nanoseconds, pl.Int64)).otherwise(tick)
    in_range = (value >= 0) & (value // (10**9 // tick) < _LAST_SECOND)
    instant = pl.when(in_range).then(value * tick + tick * billionths // 10**9)
    return pl.select(instant.cast(INSTANT)).to_series().alias(whole.name)


def _dates(text: pl.Series, config: LogConfig) -> pl.Series:
    text = (
        text.str.to_uppercase()
        .str.replace(r"\s*(Z|UTC|GMT)$", "+00:00")
        .str.replace(r"(:\d\d),(\d+)", "$1.$2")
        .str.replace(r"(\d)T(\d\d:)", "$1 $2")
        .str.replace(r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? ", "")
        .str.replace_all(r",?\s+", " ")
        .str.replace(r" ([+-]\d)", "$1")
    )
    has_offset = text.str.contains(_OFFSET).fill_null(False)
    result = pl.Series(text.name, [None], INSTANT).new_from_index(0, len(text))
    for offset, rows in (("%#z", has_offset), ("", ~has_offset)):
        todo = keep(text, rows)
        for date in (*_DATES, *_short_dates(todo)):
            for time in _TIMES:
                if todo.null_count() == len(todo):
                    break
                result = result.fill_null(_parse(todo, date + time + offset, config))
                todo = keep(todo, result.is_null())
    return result


def _short_dates(text: pl.Series) -> list[str]:
    """Formats for `25/04/2022` and `04/25/2022`, told apart by a number above 12."""
    pattern = r"^(\d\d?)([/.-])(\d\d?)[/.-](\d{4}|\d\d)\b"
    text = text.filter(text.str.contains(pattern))
    if text.is_empty():
        return []
    parts = text.str.extract_groups(pattern).struct.unnest()
    first, second = (parts.to_series(index).cast(pl.Int8) for index in (0, 2))
    mark, year = parts[0, 1], "%Y" if len(parts[0, 3]) == 4 else "%y"
    day_first, month_first = (first > 12).any() or mark == ".", (second > 12).any()
    if day_first == month_first and (first != second).any():
        raise InputError(
            f"{text.filter(first != second)[0]!r} could be day first or month first; "
            'set log.timestamp_format, such as "%d/%m/%Y %H:%M:%S", or use ISO 8601'
        )
    return [mark.join(("%d", "%m", year) if day_first else ("%m", "%d", year))]


def _parse(text: pl.Series, pattern: str, config: LogConfig) -> pl.Series:
    # A year outside the nanosecond range wraps around silently, so check it in microseconds.
    coarse = text.str.to_datetime(pattern, strict=False, time_unit="us")
    text = keep(text, coarse.dt.year().is_between(*_YEARS))
    return _to_utc(text.str.to_datetime(pattern, strict=False, time_unit="ns"), config)


def _to_utc(times: pl.Series, config: LogConfig) -> pl.Series:
    extremes = times.to_frame().select(pl.first().min().append(pl.first().max())).to_series()
    if not extremes.dt.year().is_between(*_YEARS).fill_null(False).all():
        times = keep(times, times.dt.year().is_between(*_YEARS))
    if getattr(times.dtype, "time_zone", None) is None:
        times = times.dt.replace_time_zone(
            config.timezone, ambiguous="earliest", non_existent="null"
        )
    return times.dt.convert_time_zone("UTC").dt.cast_time_unit("ns")
