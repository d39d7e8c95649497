"""Takes the day's rows, and any late ones, from the inbox."""

import datetime as dt
from collections.abc import Collection
from pathlib import Path

import polars as pl

from trinity_tf.components.artifacts import OUTCOMES_FILE, Events
from trinity_tf.components.base import Component, Context
from trinity_tf.components.support.amendments import (
    describe_new_rows,
    find_amendments,
    labelled_at_last,
    new_to_the_day,
)
from trinity_tf.components.support.corrections import late_rows
from trinity_tf.components.support.history import had_own_clicks
from trinity_tf.components.support.new_scenarios import announce
from trinity_tf.errors import InputError
from trinity_tf.evaluation.ab_test import MAX_ARMS
from trinity_tf.features.layout import Layout, layout_of, with_card_type
from trinity_tf.logs.outcome_tables import has_clicks
from trinity_tf.logs.reader import FAULT, concat
from trinity_tf.logs.repeats import without_repeats
from trinity_tf.logs.writer import scan_file
from trinity_tf.runs.events import last_instant, readable, unmatched
from trinity_tf.runs.inbox import DAY, EVENT_SCHEMA, Piece
from trinity_tf.runs.withheld import in_order
from trinity_tf.schema.columns import VARIANT
from trinity_tf.schema.features import HISTORY, Features, window_seconds

_MONTH = dt.timedelta(seconds=window_seconds(HISTORY), days=2)


class Ingest(Component):
    """Stores each row once, however often its file is rewritten, renamed or appended to."""

    label = "reading"

    def run(self, context: Context, out: Path) -> Events:
        batches = context.past(Events)
        rows = _current_rows(context.pieces)
        rows, notes = _without_expired(rows, context)
        earlier, own = (
            rows.filter(pl.col(DAY) < context.day),
            rows.filter(pl.col(DAY) == context.day),
        )
        log = context.config.log
        is_broken = rows[FAULT].count() == rows.height
        has_own_clicks = had_own_clicks(batches) if is_broken else has_clicks(rows)
        tables = context.tables.on(context.day, log, has_own_clicks)
        late, replaced = late_rows(earlier, context, tables)
        recent = {day: batch for day, batch in batches.items() if day > context.day - _MONTH}
        news = new_to_the_day(tables.outcomes, context) if tables.outcomes else None
        if news:
            again = labelled_at_last(news, context, context.day - _MONTH, replaced)
            late, replaced = concat([late, *again.values()]), in_order([*replaced, *again])
        amendments = find_amendments(rows, news, recent, replaced, log.outcomes)
        rows = without_repeats(concat([late, own]), log.outcomes)
        rows = rows.filter(~pl.col("event_id").is_in(amendments.ids.implode()).fill_null(False))
        rows, matches = tables.join(rows)
        notes += matches + (describe_new_rows(news, context, recent) if news else [])
        features = Features(windows=context.config.features.windows)
        rows = _within_limits(rows, recent.values(), features).sort(
            "timestamp", maintain_order=True
        )
        rows.write_parquet(out / "events.parquet")
        if amendments.days:
            amendments.outcomes.write_parquet(out / OUTCOMES_FILE)
            what = "a click, a duration or a reaction" if log.outcomes else "a click or a duration"
            notes.append(f"{amendments.outcomes.height:,} earlier rows gained {what}.")

        own, late = (rows.filter((pl.col(DAY) == context.day) == x) for x in (True, False))
        notes += [f"{late.height:,} rows of earlier days arrived late."] if late.height else []
        notes += [f"The corrected rows of {one} replace the withheld ones." for one in replaced]
        if count := late[FAULT].count():
            notes.append(f"{count:,} of the late rows are faulty: {late[FAULT].drop_nulls()[0]}.")
        layout = layout_of(readable(rows), features)
        known = {name for batch in batches.values() for name in batch.scenarios}
        notes += announce(dict(readable(rows)["scenario"].value_counts().iter_rows()), known)
        sources = [piece.source for piece in context.pieces if piece.day == context.day]
        return Events(
            rows=own.height,
            faults=own[FAULT].count(),
            first_fault=next(iter(own[FAULT].drop_nulls().head(1)), None),
            unreadable_files=[source.unreadable for source in sources if source.unreadable],
            late_rows=late.height,
            days=sorted(rows[DAY].unique()),
            repaired=[one.day for one in replaced if one.scenario is None],
            corrected=[one for one in replaced if one.scenario is not None],
            last_instant_ns=last_instant(rows, log.outcomes),
            scenarios=list(layout.scenarios),
            card_types=list(layout.card_types),
            sources=sorted({str(piece.source.path) for piece in context.pieces}),
            amended=amendments.days,
            arms=_arms(own),
            has_own_clicks=has_own_clicks,
            notes=notes,
        )


def _arms(rows: pl.DataFrame) -> list[str]:
    if VARIANT not in rows.columns:
        return []
    arms = rows[VARIANT].filter(rows[FAULT].is_null()).drop_nulls()
    return arms.unique().sort().head(MAX_ARMS + 1).to_list()


def _current_rows(pieces: list[Piece]) -> pl.DataFrame:
    """A file that has since been moved or deleted adds only the rows that no other file has."""

    listed = (scan_file(piece.file).collect() for piece in pieces if piece.listed)
    rows = concat([EVENT_SCHEMA.to_frame(), *listed])
    for gone in (piece for piece in pieces if not piece.listed):
        rows = concat([rows, unmatched(scan_file(gone.file).collect(), rows)])
    return rows


def _without_expired(rows: pl.DataFrame, context: Context) -> tuple[pl.DataFrame, list[str]]:
    """A row whose history has been deleted can be neither counted nor told from a repeat."""
    expired = [record.day for record in context.history if record.expired]
    first = min(expired[-1] + _MONTH, context.day) if expired else dt.date.min
    kept = rows.filter(pl.col(DAY) >= first)
    note = (
        f"Passed over {rows.height - kept.height:,} rows from before {first}; see retention.days."
    )
    return kept, [note] if kept.height < rows.height else []


def _within_limits(
    rows: pl.DataFrame, recent: Collection[Events], features: Features
) -> pl.DataFrame:
    """If new scenarios or card types would overflow the tensor, their rows become faults."""
    scenarios = sorted({name for batch in recent for name in batch.scenarios})
    card_types = sorted({name for batch in recent for name in batch.card_types})
    labels = with_card_type(readable(rows))
    try:
        Layout(
            list({*scenarios, *labels["scenario"].unique()}),
            list({*card_types, *labels["card_type"].unique()}),
            features,
        )
    except InputError as error:
        labels = with_card_type(rows)
        known = labels["scenario"].is_in(scenarios) & labels["card_type"].is_in(card_types)
        return rows.with_columns(
            pl.when(known).then("scenario").alias("scenario"),
            pl.when(known).then(FAULT).otherwise(pl.lit(str(error))).alias(FAULT),
        )
    return rows
