"""Rows that share an `event_id`: the first is the impression, and the rest bring its outcome.

`reactions` are the names in `log.outcomes`.
"""

from collections.abc import Sequence

import polars as pl

from trinity_tf.logs.parsing import FAULT
from trinity_tf.logs.timestamps import INSTANT
from trinity_tf.schema.tasks import CLICK, time_column

OUTCOME_SCHEMA = pl.Schema(
    {
        "event_id": pl.String(),
        "click": pl.Int8(),
        "click_timestamp": INSTANT,
        "duration_s": pl.Float64(),
    }
)

_LATER = "__later_"


def outcome_schema(reactions: Sequence[str]) -> pl.Schema:
    schema = pl.Schema(OUTCOME_SCHEMA)
    for name in reactions:
        schema[name] = pl.Int8()
        schema[time_column(name)] = INSTANT
    return schema


def without_repeats(log: pl.DataFrame, reactions: Sequence[str]) -> pl.DataFrame:
    """Keeps the earliest row of each `event_id`, with its repeats' outcome, and each with no id.

    A faulty row is never taken for a repeat, nor a sound row for the repeat of a faulty one.
    """
    if "event_id" not in log.columns:
        return log
    event = pl.when(_is_sound(log)).then("event_id")
    position = pl.int_range(pl.len())
    if not log.select(event.drop_nulls().is_duplicated().any()).item():
        return log
    is_first = event.is_null() | (position == pl.col("timestamp").arg_min()).over(event)
    first = log.select(is_first).to_series()
    return with_later_outcomes(log.filter(first), log.filter(~first), reactions)


def with_later_outcomes(
    impressions: pl.DataFrame, repeats: pl.DataFrame, reactions: Sequence[str]
) -> pl.DataFrame:
    """The `impressions` gain a column only if some row has a value for it."""
    outcomes = new_outcomes(repeats, impressions, reactions)
    filled = [column.name for column in outcomes if column.count()]
    rows = _with_columns(impressions, outcomes.select(filled).schema)
    return with_outcomes(rows.lazy(), outcomes.lazy()).collect()


def new_outcomes(
    repeats: pl.DataFrame, impressions: pl.DataFrame, reactions: Sequence[str]
) -> pl.DataFrame:
    """What `repeats` add to `impressions`: `OUTCOME_SCHEMA`, and the reactions that gain a value.

    A 1 stands, from the earliest time that it was given. With no time of its own it happened at
    its row's time. The first duration stands.
    """
    schema = outcome_schema(reactions)
    repeats = _with_columns(repeats.filter(_is_sound(repeats)), schema)
    known = _with_columns(impressions.filter(_is_sound(impressions)), schema)

    seconds = pl.col("duration_s")
    latest = [pl.coalesce(seconds.filter(seconds > 0).first(), seconds.drop_nulls().first())]
    for name in (CLICK, *reactions):
        time = pl.coalesce(time_column(name), "timestamp")
        latest += [pl.col(name).max(), time.filter(pl.col(name) == 1).min()]
    brought = repeats.group_by("event_id", maintain_order=True).agg(latest)
    both = brought.select("event_id", pl.exclude("event_id").name.prefix(_LATER)).join(
        known.select("timestamp", *schema), "event_id", maintain_order="left"
    )

    # An impression's own row often holds 0 in place of a duration that is not yet known.
    lacks_duration = seconds.is_null() | (_turns_on(CLICK) & (seconds == 0))
    gains = {"duration_s": pl.when(lacks_duration).then(_later("duration_s"))}
    for name in (CLICK, *reactions):
        time = _later(time_column(name))
        gains[name] = pl.when(_turns_on(name) | pl.col(name).is_null()).then(_later(name))
        gains[time_column(name)] = pl.when(_turns_on(name) & (time > pl.col("timestamp"))).then(
            time
        )
    added = both.select("event_id", **gains)
    added = added.filter(pl.any_horizontal(pl.exclude("event_id").is_not_null()))
    return added.select(name for name in schema if name in OUTCOME_SCHEMA or added[name].count())


def with_outcomes(rows: pl.LazyFrame, outcomes: pl.LazyFrame) -> pl.LazyFrame:
    """Writes `outcomes`, which has each `event_id` once, into `rows`.

    They gain the columns of any reaction that they lack, and no other.
    """
    names = rows.collect_schema().names()
    given = outcomes.collect_schema().names()
    labels = [name for name in given if name != "event_id" and name in names]
    gained = [name for name in given if name not in OUTCOME_SCHEMA and name not in names]
    later = outcomes.select("event_id", *gained, pl.col(labels).name.prefix(_LATER))
    joined = rows.join(later, "event_id", "left", maintain_order="left")
    updated = (pl.coalesce(_later(name), name).alias(name) for name in labels)
    return joined.with_columns(updated).select(*names, *gained)


def _later(name: str) -> pl.Expr:
    return pl.col(_LATER + name)


def _turns_on(name: str) -> pl.Expr:
    return _later(name).eq_missing(1) & pl.col(name).ne_missing(1)


def _is_sound(rows: pl.DataFrame) -> pl.Expr:
    return pl.col(FAULT).is_null() if FAULT in rows.columns else pl.col("timestamp").is_not_null()


def _with_columns(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    missing = {name: dtype for name, dtype in schema.items() if name not in rows.columns}
    return rows.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in missing.items())
