"""Scoring a log with the serving model: `trinity predict` and its Python twin."""

import datetime as dt
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from trinity_tf.components.support.history import all_events, had_own_clicks, recent_events
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.logs.joins import Joins
from trinity_tf.logs.reader import Data, concat, read_log
from trinity_tf.logs.repeats import with_later_outcomes
from trinity_tf.logs.values import as_text
from trinity_tf.models.loading import load_ranker
from trinity_tf.runs.events import readable, unmatched, with_known_labels, without
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.inbox import DAY
from trinity_tf.runs.withheld import Withheld, withheld_before
from trinity_tf.schema.columns import attributes
from trinity_tf.schema.config import Config, load_config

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
    folder = RunFolder.open(root)
    model = folder.root / folder.require_serving().model
    settings = load_config(config, data, folder.config()).log
    joins = Joins(settings, had_own_clicks(all_events(folder)))
    log = read_log(data, settings, labelled=False, joins=joins)
    ranker = load_ranker(model)
    features = ranker.spec.features

    day = pl.col("timestamp").dt.convert_time_zone(settings.timezone).dt.date()
    days = log.select(day.unique()).to_series()
    stored = readable(recent_events(all_events(folder), days, features.history_columns))
    log, stored = _outcomes_moved(log, joins.amend(stored), settings.outcomes)
    events = log.with_columns(as_text(log[name]) for name in attributes(log.columns, settings))
    if "click" not in log.columns:
        events = with_known_labels(events, stored)
    elif "event_id" in log.columns:
        events = with_later_outcomes(events, stored, settings.outcomes)
    events = concat([events, unmatched(stored, events)])
    events = events.with_columns(day.alias(DAY))

    # Days that began with the same scenario-days withheld are counted together.
    records = folder.days()
    groups: dict[Withheld, list[dt.date]] = {}
    for one in events[DAY].head(log.height).unique().sort():
        groups.setdefault(withheld_before(records, one), []).append(one)
    positions, outputs = [], []
    for withheld, members in groups.items() or [(frozenset(), [])]:
        is_asked = pl.col(DAY).is_in(members) & (pl.int_range(pl.len()) < log.height)
        asked = events.select(is_asked).to_series()
        counted = events
        if withheld or len(groups) > 1:
            counted = pl.concat([events.filter(asked), without(events.filter(~asked), withheld)])
        counter = EventCounter(counted.drop(DAY), layout_of(events, features))
        outputs += [_flat(ranker.score(block)) for block in counter.features(0, int(asked.sum()))]
        positions.append(asked.arg_true())
    scores = pl.concat(outputs)[pl.concat(positions).arg_sort()]
    yield log.drop(scores.columns, strict=False).hstack(scores)


def _flat(outputs: pl.DataFrame) -> pl.DataFrame:
    if "p_duration" not in outputs.columns:
        return outputs
    classes = outputs["p_duration"].to_numpy().T
    columns = [pl.Series(f"p_duration_{n}", p) for n, p in enumerate(classes, 1)]
    return outputs.drop("p_duration").hstack(columns)


def _outcomes_moved(
    log: pl.DataFrame, stored: pl.DataFrame, reactions: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row that repeats a stored `event_id` at a later time is that impression's outcome."""
    if "event_id" not in log.columns:
        return log, stored
    shown = stored.select("event_id", shown="timestamp").unique("event_id")
    times = log.select("event_id", "timestamp").join(
        shown, "event_id", "left", maintain_order="left"
    )
    is_outcome = (times["timestamp"] > times["shown"]).fill_null(False)
    return log.filter(~is_outcome), with_later_outcomes(stored, log.filter(is_outcome), reactions)
