"""Seeding the online state from the pipeline's log, and writing recorded events back as one."""

import datetime as dt
from collections.abc import Iterable, Iterator
from pathlib import Path

import orjson
import polars as pl

from trinity_tf import atomic
from trinity_tf.components.support.history import all_events, recent_events
from trinity_tf.features.layout import with_card_type
from trinity_tf.logs.reader import concat
from trinity_tf.logs.timestamps import INSTANT
from trinity_tf.logs.values import as_text
from trinity_tf.runs.events import readable
from trinity_tf.runs.folder import RunFolder
from trinity_tf.schema.columns import is_attribute
from trinity_tf.serving.state.batches import EventBatch, Impression, Outcome
from trinity_tf.serving.state.catalog import NO_ATTRIBUTES
from trinity_tf.serving.state.index import ANONYMOUS

_SEED_ROWS = 5000
_ATTRIBUTES = ("user_attributes", "item_attributes")


def seed_batches(folder: RunFolder, after: int) -> Iterator[EventBatch]:
    """The run folder's events that are later than `after`, and that a window can still reach."""
    stored = {day: e for day, e in all_events(folder).items() if (e.last_instant_ns or 0) > after}
    names = {name for events in stored.values() for name in events.scan().collect_schema()}
    rows = readable(recent_events(stored, sorted(stored)[-1:], names))
    time = pl.col("timestamp").to_physical()
    rows = rows.filter(time > after).sort("timestamp", maintain_order=True)
    # The same rows get the same ids, so replicas that seed at once add nothing twice.
    made_up = pl.concat_str(
        pl.lit(ANONYMOUS), time, pl.int_range(pl.len()).over(time), separator=" "
    )
    rows = rows.with_columns(pl.coalesce("event_id", made_up))
    # An instant is never split, so that seeding can resume after the newest event.
    for _, part in rows.group_by(time.rank("min") // _SEED_ROWS, maintain_order=True):
        yield as_batch(part, seeded=True)
    for events in stored.values():
        if events.amended:  # Their impressions may have been seeded before.
            yield EventBatch(outcomes=_outcomes(events.outcomes().collect()), seeded=True)


def as_batch(log: pl.DataFrame, seeded: bool = False) -> EventBatch:
    """Rows of a log that have an `event_id`."""

    def attributes(side: str) -> pl.Expr:
        columns = [
            as_text(log[n]) for n in sorted(log.columns) if is_attribute(n) and n.startswith(side)
        ]
        return (
            pl.struct(columns).struct.json_encode() if columns else pl.lit(NO_ATTRIBUTES)
        ).alias(side)

    impressions = with_card_type(log).select(
        "event_id",
        pl.col("timestamp").to_physical(),
        pl.col("user_id").fill_null(""),
        *("item_id", "scenario", "card_type"),
        _optional(log, "request_id").fill_null(""),
        *map(attributes, ("user_", "item_")),
    )
    return EventBatch([*map(Impression._make, impressions.rows())], _outcomes(log), seeded)


def _outcomes(log: pl.DataFrame) -> list[Outcome]:
    outcomes = log.select(
        "event_id",
        (pl.col("click") == 1).fill_null(False),
        _optional(log, "click_timestamp").cast(pl.Int64).fill_null(0),
        _optional(log, "duration_s"),
    ).filter(pl.col("click") | pl.col("duration_s").is_not_null())
    return [*map(Outcome._make, outcomes.rows())]


def _optional(log: pl.DataFrame, name: str) -> pl.Expr:
    return pl.col(name) if name in log.columns else pl.lit(None).alias(name)


def write_log(
    batches: Iterable[EventBatch], out: Path, timezone: str, before: int | None = None
) -> int:
    """Writes the recorded impressions, each with its outcome, as one Parquet file a day.

    Rows that a file already has are kept, so a day stays whole after its events have expired.
    Returns the number of rows written, leaving out those from the time `before` on.
    """
    impressions, outcomes = [], []
    for batch in batches:
        if not batch.seeded:
            impressions.append(pl.DataFrame(batch.impressions, _IMPRESSION, orient="row"))
            outcomes.append(pl.DataFrame(batch.outcomes, _OUTCOME, orient="row"))
    if not impressions:
        return 0
    rows = pl.concat(impressions).unique("event_id", keep="first", maintain_order=True)
    followed = (
        pl.concat(outcomes)
        .group_by("event_id")
        .agg(
            pl.col("click").any(),
            pl.col("click_time").filter("click").first(),
            pl.col("duration_s").drop_nulls().first(),
        )
    )
    rows = rows.join(followed, "event_id", "left", maintain_order="left")
    rows = rows.filter(pl.col("time") < before) if before else rows
    day = pl.col("time").cast(INSTANT).dt.convert_time_zone(timezone).dt.date()
    for (date,), part in rows.group_by(day):
        _merge(_as_log(part), out, date)
    return rows.height


_IMPRESSION = {name: pl.Int64 if name == "time" else pl.String for name in Impression._fields}
_OUTCOME = dict(zip(Outcome._fields, (pl.String, pl.Boolean, pl.Int64, pl.Float64), strict=True))


def _as_log(rows: pl.DataFrame) -> pl.DataFrame:
    log = rows.select(
        pl.col("time").cast(INSTANT).alias("timestamp"),
        pl.col("user_id").replace("", None),
        *("item_id", "scenario", "card_type"),
        pl.col("click").fill_null(False).cast(pl.Int8),
        "duration_s",
        pl.when("click")
        .then(pl.max_horizontal("time", "click_time"))
        .cast(INSTANT)
        .alias("click_timestamp"),
        "event_id",
        pl.col("request_id").replace("", None),
    )
    for column in _ATTRIBUTES:
        names = sorted({name for text in rows[column].unique() for name in orjson.loads(text)})
        if names:
            fields = pl.Struct(dict.fromkeys(names, pl.String))
            log = log.hstack(rows[column].str.json_decode(fields).struct.unnest())
    return log


def _merge(rows: pl.DataFrame, out: Path, day: dt.date) -> None:
    path = out / f"recorded-{day}.parquet"
    old = (
        pl.read_parquet(path, glob=False, hive_partitioning=False)
        if path.exists()
        else rows.clear()
    )
    rows = concat([rows, old]).sort("click", descending=True, maintain_order=True)
    rows = rows.unique("event_id", keep="first").sort("timestamp", "event_id")
    if not rows.equals(old):
        with atomic.staged(path) as stage:
            rows.write_parquet(stage)
