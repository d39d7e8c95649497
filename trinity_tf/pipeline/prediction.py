"""Scoring a log with the serving model: `trinity predict` and its Python twin."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from trinity_tf.components.support.history import all_events, recent_events
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.logs.reader import Data, concat, read_log
from trinity_tf.logs.repeats import with_later_outcomes
from trinity_tf.logs.values import as_text
from trinity_tf.models.loading import load_ranker
from trinity_tf.runs.events import readable, unmatched, with_known_labels
from trinity_tf.runs.folder import RunFolder
from trinity_tf.schema.config import Config, load_config

if TYPE_CHECKING:
    import pandas as pd


def predict(
    root: str | Path, data: Data, config: Config | str | Path | None = None
) -> "pd.DataFrame":
    """The rows of `data` with the serving model's outputs. `click` may be absent.

    A row's counts come from the earlier rows of `data` and from the events stored in the run
    folder, so one new day can be scored without its history.
    """
    return pl.concat(prediction_blocks(root, data, config)).to_pandas()


def prediction_blocks(
    root: str | Path, data: Data, config: Config | str | Path | None
) -> Iterator[pl.DataFrame]:
    folder = RunFolder.open(root)
    model = folder.root / folder.require_serving().model
    settings = load_config(config, data, folder.config()).log
    log = read_log(data, settings, labelled=False)
    ranker = load_ranker(model)
    features = ranker.spec.features

    days = log["timestamp"].dt.convert_time_zone(settings.timezone).dt.date().unique()
    stored = readable(recent_events(all_events(folder), days, features.attributes))
    log, stored = _outcomes_moved(log, stored)
    events = log.with_columns(as_text(log[name]) for name in features.attributes if name in log)
    if "click" not in log.columns:
        events = with_known_labels(events, stored)
    elif "event_id" in log.columns:
        events = with_later_outcomes(events, stored)
    events = concat([events, unmatched(stored, events)])

    start = 0
    for block in EventCounter(events, layout_of(events, features)).features(0, log.height):
        outputs = ranker.score(block)
        if "p_duration" in outputs.columns:
            classes = outputs.drop_in_place("p_duration").to_numpy().T
            outputs = outputs.hstack(
                [pl.Series(f"p_duration_{n}", p) for n, p in enumerate(classes, 1)]
            )
        yield log.slice(start, block.height).drop(outputs.columns, strict=False).hstack(outputs)
        start += block.height


def _outcomes_moved(log: pl.DataFrame, stored: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row that repeats a stored `event_id` at a later time is that impression's outcome."""
    if "event_id" not in log.columns:
        return log, stored
    shown = stored.select("event_id", shown="timestamp").unique("event_id")
    times = log.select("event_id", "timestamp").join(
        shown, "event_id", "left", maintain_order="left"
    )
    is_outcome = (times["timestamp"] > times["shown"]).fill_null(False)
    return log.filter(~is_outcome), with_later_outcomes(stored, log.filter(is_outcome))
