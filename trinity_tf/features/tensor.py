"""A log with its count tensor: `trinity features` and its Python twin."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.logs.reader import Data, read_log
from trinity_tf.schema.config import Config, load_config
from trinity_tf.schema.features import WINDOWS, Features

if TYPE_CHECKING:
    import pandas as pd


def tensor_blocks(log: pl.DataFrame, windows: tuple[str, ...] = WINDOWS) -> Iterator[pl.DataFrame]:
    return EventCounter(log, layout_of(log, Features(windows=windows))).tensor()


def by_user(log: pl.DataFrame) -> pl.DataFrame:
    """Each user's rows together and in time order. Their counts then compress far better."""
    return log.sort(pl.col("user_id").hash(), "timestamp").rechunk()


def compute_features(data: Data, config: Config | str | Path | None = None) -> "pd.DataFrame":
    """The log's rows, in their own order, with one column for each cell of the user tensor."""
    settings = load_config(config, data)
    log = read_log(data, settings.log)
    return pl.concat(tensor_blocks(log, settings.features.windows)).to_pandas()
