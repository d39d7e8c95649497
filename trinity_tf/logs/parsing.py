"""A file's cells as typed values, with each unreadable one named by row, column and cause."""

from collections.abc import Callable, Sequence

import polars as pl

from trinity_tf.config import LogConfig
from trinity_tf.errors import InputError
from trinity_tf.logs import columns, values
from trinity_tf.logs.tables import ROW, SURPLUS
from trinity_tf.logs.timestamps import INSTANT, as_instant

FAULT = "__fault"  # Why the row cannot be trained on, or null.

MAX_DURATION_S = 30 * 86_400

_ALWAYS_TEXT = ("user_id", "item_id", "scenario", "card_type")  # `NA` may be a real name.
_ID_RULE = "is a float too large to be an exact id; store ids as text or integers"
_TIME_RULE = (
    "is not a time from 1970 to 2200 that exists in the log's time zone "
    "(use ISO 8601 or epoch s, ms, µs or ns, or set log.timestamp_format)"
)
_RULES = {
    "timestamp": _TIME_RULE,
    "click_timestamp": _TIME_RULE,
    "click": "is not 0, 1, true or false",
    "duration_s": f"is not a number of seconds from 0 to {MAX_DURATION_S}, like 1234.5",
}


def interpret(
    table: pl.DataFrame, source: str, config: LogConfig, required: Sequence[str]
) -> pl.DataFrame:
    faults = []
    if SURPLUS in table.columns:
        surplus = values.as_text(table[SURPLUS]).is_not_null()
        faults.append(_fault(surplus, source, ": more cells than the header has columns"))
    found = [name for name in table.columns if name not in (ROW, SURPLUS)]
    for name in required:
        if name not in found:
            hint = f"its columns are {', '.join(found)}; map names under [log.columns]"
            faults.append(pl.lit(f"{source}: no column {name} ({hint})"))
            table = table.with_columns(pl.lit(None, pl.String).alias(name))

    typed = []
    for name, parse in _parsers(config).items():
        if name not in table.columns:
            continue
        raw = table[name] if name in _ALWAYS_TEXT else values.without_placeholders(table[name])
        try:
            cells = parse(raw).alias(name)
        except (InputError, pl.exceptions.PolarsError) as error:
            raise InputError(f"{source}: column {name}: {error}") from error
        typed.append(cells)
        if cells.has_nulls():
            shown = values.as_text(raw)
            rule = f"' {_RULES.get(name, _ID_RULE)}"
            bad = cells.is_null() & shown.is_not_null()
            faults.append(_fault(bad, source, f", column {name}: '", shown.str.head(60), rule))
            if name in columns.REQUIRED:
                faults.append(_fault(cells.is_null(), source, f", column {name}: is empty"))
    for name in columns.attributes(found, config):
        is_code = columns.is_code(name, config)
        cells = values.without_placeholders(table[name])
        typed.append(values.as_text(cells) if is_code else values.as_attribute(cells))
    table = table.with_columns(typed)

    if "click_timestamp" in table.columns:
        early = table["click_timestamp"] < table["timestamp"]
        faults.append(_fault(early, source, ", column click_timestamp: is before the impression"))
        table = table.with_columns(values.keep(table["click_timestamp"], ~early.fill_null(False)))
    fault = pl.coalesce(*faults, pl.lit(None, pl.String))
    return table.with_columns(fault.alias(FAULT)).drop(ROW, SURPLUS, strict=False)


def _parsers(config: LogConfig) -> dict[str, Callable[[pl.Series], pl.Series]]:
    def instant(cells: pl.Series) -> pl.Series:
        return as_instant(cells, config) if cells.count() else cells.cast(pl.Null).cast(INSTANT)

    def duration(cells: pl.Series) -> pl.Series:
        seconds = values.as_number(cells)
        return values.keep(seconds, seconds.is_between(0, MAX_DURATION_S))

    return {
        "timestamp": instant,
        **dict.fromkeys((*_ALWAYS_TEXT, "event_id", "request_id"), values.as_id),
        "click": values.as_flag,
        "duration_s": duration,
        "click_timestamp": instant,
    }


def _fault(rows: pl.Series, source: str, *words: str | pl.Series) -> pl.Expr:
    if not rows.any():
        return pl.lit(None, pl.String)
    parts = (pl.lit(f"{source}: row "), pl.col(ROW), *map(pl.lit, words))
    return pl.when(rows).then(pl.concat_str(parts))
