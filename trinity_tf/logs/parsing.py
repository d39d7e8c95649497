"""A file's cells as typed values, with each unreadable one named by row, column and cause."""

from collections.abc import Callable, Sequence

import polars as pl

from trinity_tf.errors import InputError
from trinity_tf.logs import values
from trinity_tf.logs.attribute_cells import read_attribute
from trinity_tf.logs.tables import ROW, SURPLUS
from trinity_tf.logs.timestamps import INSTANT, as_instant
from trinity_tf.schema import columns
from trinity_tf.schema.log_config import LogConfig
from trinity_tf.schema.tasks import time_column

FAULT = "__fault"  # Why the row cannot be trained on, or null.

MAX_DURATION_S = 30 * 86_400

_NAMES = ("user_id", "item_id", "scenario", "card_type")  # `NA` may be a real one.
_IDS = (*_NAMES, "event_id", "request_id")
_QUOTED_CHARACTERS = 60
_TIME_RULE = (
    "is not a time from 1970 to 2200 that exists in the log's time zone "
    "(use ISO 8601, or epoch s, ms, µs or ns from 1995 on, or set log.timestamp_format)"
)
_FLAG_RULE = "is not 0, 1, true or false"
_SCORE_RULE = "is not a number, which log.baseline says that it is"
_RULES: dict[str | None, str] = {
    "duration_s": f"is not a number of seconds from 0 to {MAX_DURATION_S}, like 1234.5",
}


def interpret(
    table: pl.DataFrame, source: str, config: LogConfig, required: Sequence[str]
) -> pl.DataFrame:
    """Types the columns of `table`. Unreadable cells become null, and `FAULT` says why."""
    faults = []
    if SURPLUS in table.columns:
        surplus = values.as_written(table[SURPLUS]).is_not_null()
        faults.append(_fault(surplus, source, ": more cells than the header has columns"))
    found = [name for name in table.columns if name not in (ROW, SURPLUS)]
    for name in required:
        if name not in found:
            hint = f"its columns are {', '.join(found)}; map names under [log.columns]"
            faults.append(pl.lit(f"{source}: no column {name} ({hint})"))
            table = table.with_columns(pl.lit(None, pl.String).alias(name))

    ours = (*columns.STANDARD, *columns.reactions(config), config.baseline)
    standard = [name for name in ours if name and name in table.columns]
    for name in standard + columns.attributes(found, config):
        try:
            cells, problems = _read_column(table[name], config)
        except (InputError, pl.exceptions.PolarsError) as error:
            raise InputError(f"{source}: column {name}: {error}") from error
        if problems is not None:
            odd = values.keep(table[name], problems.is_not_null())
            shown = values.as_written(odd).str.head(_QUOTED_CHARACTERS)
            words = f", column {name}: '", shown, "' ", problems
            faults.append(_fault(problems.is_not_null(), source, *words))
        if _is_never_empty(name, config, required):
            faults.append(_fault(cells.is_null(), source, f", column {name}: is empty"))
        table = table.with_columns(cells.alias(name))

    if "click_timestamp" in table.columns:
        early = table["click_timestamp"] < table["timestamp"]
        faults.append(_fault(early, source, ", column click_timestamp: is before the impression"))
        table = table.with_columns(values.keep(table["click_timestamp"], ~early.fill_null(False)))
    fault = pl.coalesce(*faults, pl.lit(None, pl.String))
    return table.with_columns(fault.alias(FAULT)).drop(ROW, SURPLUS, strict=False)


def _is_never_empty(name: str, config: LogConfig, required: Sequence[str]) -> bool:
    if name == "click":
        return not config.tables.outcomes
    return name in required and name != "user_id"  # A row with no user is a guest's.


def _read_column(raw: pl.Series, config: LogConfig) -> tuple[pl.Series, pl.Series | None]:
    """The typed cells and, if any are unreadable, the rule that each of those breaks."""
    name = raw.name
    if name in _IDS:
        return values.as_id(raw, may_be_a_word=name in _NAMES)
    if name == columns.VARIANT:
        return values.as_attribute_text(raw), None
    if columns.is_attribute(name) and name != config.baseline:
        return read_attribute(raw, config)
    raw = values.without_placeholders(raw)
    if name == columns.POSITION:
        return values.as_position(raw), None
    cells = _parsers(config)[name](raw)
    unreadable = cells.is_null() & raw.is_not_null()
    if not unreadable.any():
        return cells, None
    rules = _RULES | {config.baseline: _SCORE_RULE}
    rule = _TIME_RULE if cells.dtype == INSTANT else rules.get(name, _FLAG_RULE)
    return cells, pl.select(pl.when(unreadable).then(pl.lit(rule))).to_series()


def _parsers(config: LogConfig) -> dict[str | None, Callable[[pl.Series], pl.Series]]:
    def instant(cells: pl.Series) -> pl.Series:
        return as_instant(cells, config) if cells.count() else cells.cast(pl.Null).cast(INSTANT)

    def duration(cells: pl.Series) -> pl.Series:
        seconds = values.as_number(cells)
        return values.keep(seconds, seconds.is_between(0, MAX_DURATION_S))

    return {
        "timestamp": instant,
        **dict.fromkeys(("click", *config.outcomes), values.as_flag),
        "duration_s": duration,
        config.baseline: values.as_number,
        **dict.fromkeys(map(time_column, ("click", *config.outcomes)), instant),
    }


def _fault(rows: pl.Series, source: str, *words: str | pl.Series) -> pl.Expr:
    if not rows.any():
        return pl.lit(None, pl.String)
    parts = (pl.lit(f"{source}: row "), pl.col(ROW), *map(pl.lit, words))
    return pl.when(rows).then(pl.concat_str(parts))
