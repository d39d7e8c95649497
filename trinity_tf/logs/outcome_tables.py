"""The table of outcomes, as rows that repeat their impression's `event_id`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from trinity_tf.logs import values
from trinity_tf.logs.delimited import Sought
from trinity_tf.logs.parsing import FAULT, interpret
from trinity_tf.logs.repeats import outcome_schema, with_later_outcomes
from trinity_tf.logs.stacking import filled
from trinity_tf.logs.tables import ROW, SURPLUS, keyed_tables, no_key
from trinity_tf.logs.timestamps import INSTANT
from trinity_tf.schema.log_config import LogConfig
from trinity_tf.schema.tasks import CLICK, time_column

# The row's file has durations or reactions and no `click`. It is a click if the log has none.
_IMPLIED = "__implied"
_SOUGHT = Sought(frozenset({"event_id"}), enough=1, certain=1)
_KIND_HEADERS = ("event", "eventtype", "eventname", "action", "outcome")


@dataclass
class OutcomeFile:
    rows: pl.DataFrame  # As `table_schema`. A reaction is null only if its file doesn't have it.
    ignored_columns: list[str] = field(default_factory=list)


def table_schema(reactions: Sequence[str]) -> pl.Schema:
    further = {"timestamp": INSTANT, _IMPLIED: pl.Boolean(), FAULT: pl.String()}
    return pl.Schema({**outcome_schema(reactions), **further})


def read_outcomes(file: Path, config: LogConfig) -> OutcomeFile:
    """Unreadable cells are null, and `FAULT` says why."""
    schema = table_schema(config.outcomes)
    parts, ignored = [schema.to_frame()], []
    for source, table in keyed_tables(file, config, _SOUGHT):
        if "event_id" not in table.columns:
            raise no_key(source, "event_id", table)
        table = _with_kinds_as_flags(table, config.outcomes)
        ignored += [name for name in table.columns if name not in (*schema, ROW, SURPLUS)]
        parts.append(_with_flags(_interpreted(table, str(source), config), config.outcomes))
    return OutcomeFile(pl.concat(parts, how="diagonal"), ignored)


def describe_ignored(files: Sequence[OutcomeFile]) -> list[str]:
    names = dict.fromkeys(name for file in files for name in file.ignored_columns)
    return [f"Ignored columns of the outcomes table: {', '.join(names)}."] if names else []


def _with_kinds_as_flags(table: pl.DataFrame, reactions: Sequence[str]) -> pl.DataFrame:
    """Turns a column such as `event_type`, which holds `click` or `like`, into 0/1 columns."""
    headers = (n for n in table.columns if "".join(filter(str.isalpha, n)).lower() in _KIND_HEADERS)
    header = next(headers, None)
    if header is None or CLICK in table.columns:
        return table
    kind = values.as_written(table[header]).str.to_lowercase()
    absent = (name for name in (CLICK, *reactions) if name not in table.columns)
    return table.drop(header).with_columns((kind == name).alias(name) for name in absent)


def _interpreted(table: pl.DataFrame, source: str, config: LogConfig) -> pl.DataFrame:
    """The row's own time is read apart. It is no impression's, so a click may come before it."""
    no_time = pl.lit(None, INSTANT).alias("timestamp")
    names = (ROW, SURPLUS, *outcome_schema(config.outcomes))
    labels = table.select(name for name in names if name in table.columns).with_columns(no_time)
    rows = interpret(labels, source, config, ["event_id"])
    if "timestamp" not in table.columns:
        return rows
    times = interpret(table.select(ROW, "timestamp"), source, config, ())
    return rows.with_columns(times["timestamp"], filled(rows[FAULT], times[FAULT]))


def _with_flags(rows: pl.DataFrame, reactions: Sequence[str]) -> pl.DataFrame:
    """An empty flag is 0, unless its time is given. With no flags at all, a row is a click."""
    for name in (CLICK, *reactions):
        signs = [pl.col(name)] if name in rows.columns else []
        if time_column(name) in rows.columns:
            signs.append(pl.col(time_column(name)).is_not_null().cast(pl.Int8))
        if signs:
            rows = rows.with_columns(pl.coalesce(signs).fill_null(0).alias(name))
    if CLICK in rows.columns:
        return rows
    says_more = any(name in rows.columns for name in ("duration_s", *reactions))
    if says_more:
        return rows.with_columns(pl.lit(True).alias(_IMPLIED))
    return rows.with_columns(click=pl.lit(1, pl.Int8))


def has_clicks(log: pl.DataFrame) -> bool:
    """Whether the log has a `click` column of its own."""
    return CLICK in log.columns and log[CLICK].count() > 0


@dataclass(frozen=True)
class Outcomes:
    """The table's rows, as they apply to one log."""

    rows: pl.LazyFrame
    reactions: list[str]  # Those of `log.outcomes` that the table has.

    @classmethod
    def of(cls, rows: pl.LazyFrame, config: LogConfig, log_has_clicks: bool) -> "Outcomes":
        if not log_has_clicks:
            rows = rows.with_columns(pl.when(_IMPLIED).then(1).otherwise(CLICK).alias(CLICK))
        names = [name for name in config.outcomes if name in rows.collect_schema()]
        counts = rows.select(pl.col(names).count()).collect()
        rows = rows.with_columns(pl.col(CLICK).cast(pl.Int8))
        return cls(rows, [name for name in names if counts[name].item()])

    def for_events(self, ids: pl.Series) -> pl.DataFrame:
        """The rows with these ids, in order of time."""
        rows = self.rows.filter(pl.col("event_id").is_in(ids.drop_nulls().implode()))
        return rows.collect().sort("timestamp", maintain_order=True, nulls_last=True)

    def join(self, log: pl.DataFrame) -> tuple[pl.DataFrame, str]:
        """`log`, which has no repeats, with its outcomes; and a note.

        An impression with no row gets zeros, and one whose row is faulty gets the fault.
        """
        own = self.for_events(log["event_id"])
        for name in (CLICK, *self.reactions):
            cells = pl.col(name).fill_null(0) if name in log.columns else pl.lit(0, pl.Int8)
            log = log.with_columns(cells.alias(name))
        log = with_later_outcomes(log, own, self.reactions)
        faults = own.select("event_id", FAULT).drop_nulls().unique("event_id", keep="first")
        if faults.height:
            theirs = log.select("event_id").join(faults, "event_id", "left", maintain_order="left")
            log = log.with_columns(filled(log[FAULT], theirs[FAULT]))
        unmatched = log.height - log["event_id"].is_in(own["event_id"].implode()).sum()
        return log, f"{unmatched:,} of {log.height:,} rows found no match in the outcomes table."


def describe_orphans(orphans: int, rows: int) -> str:
    return f"{orphans:,} of {rows:,} rows read from the outcomes table match no impression."
