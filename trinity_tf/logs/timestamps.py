"""Cells as UTC instants in nanoseconds. A cell that cannot be read gives null."""

import datetime as dt
import re

import polars as pl

from trinity_tf.errors import InputError
from trinity_tf.logs.values import as_written, keep
from trinity_tf.schema.log_config import LogConfig

INSTANT = pl.Datetime("ns", "UTC")

_YEARS = (1970, 2200)
_LAST_SECOND = 7_289_654_400  # The end of 2200, safely inside what int64 nanoseconds can hold.
# A smaller number is as likely a date's digits, a count of days, or ticks since another epoch.
_FIRST_SECOND = 788_918_400  # The start of 1995.
_EPOCH_SECONDS = "%s"
_SAMPLE = 1000
_MONTH, _DAY, _HOUR = r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])", r"([01]\d|2[0-3])"
_COMPACT_DATE = rf"^(19|20)\d\d{_MONTH}{_DAY}(\d{{6}})?$"
# Digits of a date and time that would also pass for an epoch, by the format that reads them.
_STAMPS = {
    "%Y%m%d%H": rf"^20\d\d{_MONTH}{_DAY}{_HOUR}$",
    "%Y%m%d%H%M": rf"^20\d\d{_MONTH}{_DAY}{_HOUR}[0-5]\d$",
    "%y%m%d%H%M": rf"^[2-9]\d{_MONTH}{_DAY}{_HOUR}[0-5]\d$",
    "%y%m%d%H": rf"^[1-9]\d{_MONTH}{_DAY}{_HOUR}$",
    "%d%m%Y%H": rf"^{_DAY}{_MONTH}20[1-3]\d{_HOUR}$",
    "%m%d%Y%H": rf"^{_MONTH}{_DAY}20[1-3]\d{_HOUR}$",
}
_OFFSET = r"\d:\d\d(\.\d+)?( [AP]M)?[+-]\d\d(:?\d\d)?$|T\d{6}(\.\d+)?[+-]\d+(:\d\d)?$"
_TIMES = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p", "T%H%M%S%.f", "")
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d %B %Y", "%B %d %Y", "%d-%B-%Y")


def as_instant(cells: pl.Series, config: LogConfig) -> pl.Series:
    """Reads epoch numbers and dates. A time with no offset is in the configured time zone."""
    if cells.dtype == pl.Date or cells.dtype == pl.Datetime:
        return _to_utc(cells.cast(pl.Datetime) if cells.dtype == pl.Date else cells, config)
    if cells.dtype == pl.Float32:
        raise InputError("32-bit floats round a time by minutes; store times as integers or text")
    if config.timestamp_format:
        return _formatted(as_written(cells), config.timestamp_format, config)
    _check_not_stamps(cells)
    if cells.dtype.is_integer():
        instants = _epoch(cells.cast(pl.Int64, strict=False), 0)
        if instants.null_count() == cells.null_count():
            return instants
    text = as_written(cells)
    is_number = text.str.contains(r"^[1-9]\d*([.,]\d*)?$") & ~text.str.contains(_COMPACT_DATE)
    if not is_number.any():
        return _dates(text, config)
    return _epoch(*_split(keep(text, is_number))).fill_null(_dates(keep(text, ~is_number), config))


def _check_not_stamps(cells: pl.Series) -> None:
    """Refuses a column whose numbers nearly all spell a date, which epochs do only by chance."""
    cells = cells.drop_nulls()
    sample = as_written(cells.gather_every(len(cells) // _SAMPLE + 1)).drop_nulls()
    numbers = sample.filter(sample.str.contains(r"^\d+([.,]\d*)?$"))
    if len(numbers) <= len(sample) / 2 or numbers.str.contains(_COMPACT_DATE).all():
        return
    for pattern, digits in _STAMPS.items():
        fitting = numbers.filter(numbers.str.contains(digits))
        if len(fitting) >= 0.9 * len(numbers):
            raise InputError(
                f"{fitting[0]} could be a date's digits or an epoch; set log.timestamp_format, "
                f'such as "{pattern}", or "{_EPOCH_SECONDS}" for epoch seconds'
            )
    if numbers.str.contains(r"^[3-5]\d{4}([.,]\d*)?$").all():
        raise InputError(
            f"{numbers[0]} looks like a spreadsheet's day number; "
            "format the column as a date and time before saving"
        )


def _formatted(text: pl.Series, pattern: str, config: LogConfig) -> pl.Series:
    if pattern == _EPOCH_SECONDS:
        seconds, billionths = _split(keep(text, text.str.contains(r"^\d+([.,]\d*)?$")))
        return (keep(seconds, seconds < _LAST_SECOND) * 10**9 + billionths).cast(INSTANT)
    if re.fullmatch(r"(%[YymdHMS])+", pattern):
        # Digits alone are read by position. Stored as a number, they lose a leading zero.
        width = len(dt.datetime(2000, 1, 1).strftime(pattern))
        text = (
            text if pattern.startswith("%Y") else text.str.replace(rf"^\d{{{width - 1}}}$", "0$0")
        )
        text = keep(text, text.str.len_bytes() == width)
    if re.search("%-?[HIkl]", pattern) and not re.search("%-?M", pattern):
        text, pattern = text + " 00", pattern + " %M"  # Polars reads no hour without its minute.
    try:
        return _parse(text, pattern, config)
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"log.timestamp_format {config.timestamp_format!r} cannot be used: {cause}"
        ) from error


def _split(numbers: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The whole part and the billionths of decimal text, which a float would round."""
    parts = numbers.str.replace(",", ".").str.split_exact(".", 1).struct.unnest()
    whole = parts.to_series(0).cast(pl.Int64, strict=False).alias(numbers.name)
    fraction = parts.to_series(1).fill_null("").str.pad_end(9, "0").str.head(9)
    return whole, fraction.cast(pl.Int64, strict=False)


def _epoch(whole: pl.Series, billionths: pl.Series | int) -> pl.Series:
    """The unit follows from the size: a date from 1995 on has a different length in each unit."""
    value = pl.lit(whole)
    tick = pl.lit(1, pl.Int64)
    for below, nanoseconds in ((10**17, 10**3), (10**14, 10**6), (10**11, 10**9)):
        tick = pl.when(value < below).then(pl.lit(nanoseconds, pl.Int64)).otherwise(tick)
    in_range = (value // (10**9 // tick)).is_between(_FIRST_SECOND, _LAST_SECOND, closed="left")
    instant = pl.when(in_range).then(value * tick + tick * billionths // 10**9)
    return pl.select(instant.cast(INSTANT)).to_series().alias(whole.name)


def _dates(text: pl.Series, config: LogConfig) -> pl.Series:
    text = (
        text.str.to_uppercase()
        .str.replace(r"^(\d{8})(\d{6})$", "${1}T${2}")
        .str.replace(r"\s*(Z|UTC|GMT)$", "+00:00")
        .str.replace(r"(:\d\d),(\d+)", "$1.$2")
        .str.replace(r"(\d)T(\d\d:)", "$1 $2")
        .str.replace(r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? ", "")
        .str.replace_all(r",?\s+", " ")
        .str.replace(r" ([+-]\d)", "$1")
    )
    text = keep(text, ~text.str.contains(r"^(\d{1,7}|\d{9,}|0\d*)$"))  # Fits %Y%m%d only loosely.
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
