"""A log as the rows that a model trains on, for those who train it themselves."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from trinity_tf.evaluation.leaks import find_leaks
from trinity_tf.features.attributes import features_to_count, find_attributes
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.logs.reader import Data, read_log
from trinity_tf.logs.values import as_text
from trinity_tf.schema.config import Config, load_config

if TYPE_CHECKING:
    import pandas as pd


def compute_examples(data: Data, config: Config | str | Path | None = None) -> "pd.DataFrame":
    """The log's rows in time order, with every count that a model takes.

    An attribute that gives the click away is left out, with a warning.
    """
    settings = load_config(config, data)
    log = read_log(data, settings.log).sort("timestamp", maintain_order=True)
    attributes = find_attributes(log, settings.log)
    log = log.with_columns(as_text(log[name]) for name in attributes.names)
    # A total that covers the day's clicks shows within one day; the pipeline looks at each.
    day = pl.col("timestamp").dt.convert_time_zone(settings.log.timezone).dt.date()
    leaks: dict[str, str] = {}
    for _, rows in log.group_by(day, maintain_order=True):
        leaks = find_leaks(rows, attributes, settings.log.trusted, leaks)
    for name, how in leaks.items():
        warnings.warn(f"Column {name} is left out, as {how}; see log.trusted.", stacklevel=2)
    features = features_to_count(attributes.without(leaks), settings)
    counter = EventCounter(log.drop(list(leaks)), layout_of(log, features))
    return pl.concat(counter.features()).to_pandas()
