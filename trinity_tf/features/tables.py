"""A log with its count tensor: `trinity features` and its Python twin."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from trinity_tf.config import Config, load_config
from trinity_tf.features.counter import Counter, layout_of
from trinity_tf.logs.reader import Data, read_log

if TYPE_CHECKING:
    import pandas as pd


def tensor_blocks(log: pl.DataFrame) -> Iterator[pl.DataFrame]:
    return Counter(log, layout_of(log)).tensor()


def compute_features(data: Data, config: Config | str | Path | None = None) -> "pd.DataFrame":
    """The log's rows, in their own order, with one column for each cell of the user tensor."""
    log = read_log(data, load_config(config, data).log)
    return pl.concat(tensor_blocks(log)).to_pandas()
