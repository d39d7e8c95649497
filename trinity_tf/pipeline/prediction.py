"""Scoring a log with the serving model: `trinity predict` and its Python twin."""

import datetime as dt
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from trinity_tf.components.artifacts import Events
from trinity_tf.components.support.history import (
    COUNTED,
    all_events,
    had_own_clicks,
    stored_events,
    within_reach,
)
from trinity_tf.logs.joins import Joins
from trinity_tf.logs.reader import FAULT, Data, concat, refuse_faults
from trinity_tf.logs.repeats import with_later_outcomes
from trinity_tf.models.loading import load_ranker
from trinity_tf.models.ranker import Ranker
from trinity_tf.pipeline.counted_days import CountedDays
from trinity_tf.pipeline.spool import ROW, Pile, Spool
from trinity_tf.runs.events import readable, unmatched, with_known_labels
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.inbox import DAY, as_stored
from trinity_tf.runs.withheld import withheld_before
from trinity_tf.schema.config import Config, load_config
from trinity_tf.schema.features import Features
from trinity_tf.schema.log_config import LogConfig

if TYPE_CHECKING:
    import pandas as pd


def predict(
    root: str | Path, data: Data, config: Config | str | Path | None = None
) -> "pd.DataFrame":
    """The rows of `data` with the serving model's outputs. `click` may be absent.

    A row's counts come from the earlier rows of `data` and from the events stored in the run
    folder, so one new day can be scored without its history. They leave out what stood withheld
    when the row's day began.
    """
    return pl.concat(prediction_blocks(root, data, config)).to_pandas()


def prediction_blocks(
    root: str | Path, data: Data, config: Config | str | Path | None
) -> Iterator[pl.DataFrame]:
    """It keeps a copy of the log in the system's temporary folder while it works."""
    folder = RunFolder.open(root)
    model = folder.root / folder.require_serving().model
    settings, batches = load_config(config, data, folder.config()), all_events(folder)
    joins = Joins(settings.log, had_own_clicks(batches))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        log = Spool(data, settings.log, joins, scratch, labelled=False)
        refuse_faults(log.pile.scan(FAULT).drop_nulls().sort(ROW))
        ranker = load_ranker(model)
        features = ranker.spec.features
        days = CountedDays(scratch / "counted", settings.scale.shard_rows)
        for day, events in _with_stored(log, batches, joins, settings.log, features):
            days.add(day, events, settings.log.outcomes)

        scores = Pile(scratch / "scores")
        scores.add(_scores(ranker, log.pile.empty.with_columns(card_type=pl.lit(""))))
        asked = [day for day in days.days if day in log.days]
        for withheld, alike in groupby(asked, partial(withheld_before, folder.days())):
            for stretch in days.stretches(list(alike)):
                for counting in days.count(stretch, withheld, features):
                    scores.add(pl.concat(_scores(ranker, block) for block in counting.blocks()))
        yield from log.with_columns(scores)


def _with_stored(
    log: Spool,
    batches: Mapping[dt.date, Events],
    joins: Joins,
    config: LogConfig,
    features: Features,
) -> Iterator[tuple[dt.date, pl.DataFrame]]:
    """Each day's rows of the log, and then the stored events that are not among them."""
    arrivals = within_reach(batches, log.days)
    stored_days = {day for arrival in arrivals for day in batches[arrival].days}
    names, outcome_rows = {*COUNTED, *features.history_columns}, pl.Series(dtype=pl.Int64)
    for day in sorted(stored_days.union(log.days)):
        stored = joins.amend(readable(stored_events(batches, [day], names)))
        for later in _later_outcomes(log, stored):
            stored = with_later_outcomes(stored, later, config.outcomes)
            outcome_rows = pl.concat([outcome_rows, later[ROW]])
        events = as_stored(log.day(day), config, ROW)
        events = events.filter(~pl.col(ROW).is_in(outcome_rows.implode()))
        if "click" not in events.columns:
            events = with_known_labels(events, stored)
        elif "event_id" in events.columns:
            events = with_later_outcomes(events, stored, config.outcomes)
        yield day, concat([events, unmatched(stored, events)])


def _later_outcomes(log: Spool, stored: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """A row that repeats a stored `event_id` at a later time is that impression's outcome."""
    if "event_id" not in log.pile.empty.columns or not stored["event_id"].count():
        return
    shown = stored.lazy().select("event_id", shown="timestamp").unique("event_id")
    repeats = log.pile.scan("event_id", "timestamp", DAY).join(shown, "event_id")
    later = repeats.filter(pl.col("timestamp") > pl.col("shown")).collect(engine="streaming")
    for day in later[DAY].unique().sort():
        yield log.day(day).filter(pl.col(ROW).is_in(later[ROW].implode()))


def _scores(ranker: Ranker, rows: pl.DataFrame) -> pl.DataFrame:
    outputs = ranker.score(rows).with_columns(rows[ROW])
    if "p_duration" not in outputs.columns:
        return outputs
    classes = outputs["p_duration"].to_numpy().T
    columns = [pl.Series(f"p_duration_{n}", p) for n, p in enumerate(classes, 1)]
    return outputs.drop("p_duration").hstack(columns)
