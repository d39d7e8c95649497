"""Tags, words, vectors and times as plain columns, the way a team would hand them to trees."""

import numpy as np
import polars as pl

from trinity_tf import Config
from trinity_tf.schema.columns import attributes

_COMMON_TERMS = 100


def content_columns(log: pl.DataFrame, config: Config) -> list[str]:
    return [
        name
        for name in attributes(log.columns, config.log)
        if isinstance(log[name].dtype, pl.List | pl.Datetime)
        or config.log.kinds.get(name) == "text"
    ]


def content_table(log: pl.DataFrame, config: Config, is_training: pl.Series) -> np.ndarray:
    """[row, column]: ages, vector components, and a flag for each common tag or word."""
    parts = [np.empty((log.height, 0), np.float32)]
    for name in content_columns(log, config):
        cells = log[name]
        if cells.dtype == pl.Datetime:
            parts.append((log["timestamp"] - cells).dt.total_seconds().to_numpy()[:, None])
        elif cells.dtype == pl.String:
            parts.append(_flags(cells.str.to_lowercase().str.extract_all(r"\w+"), is_training))
        elif cells.explode().dtype.is_float():
            parts.append(cells.list.to_array(cells.list.len().max()).to_numpy())
        else:
            parts.append(_flags(cells, is_training))
    return np.hstack(parts, dtype=np.float32)


def _flags(lists: pl.Series, is_training: pl.Series) -> np.ndarray:
    counts = lists.filter(is_training).explode().drop_nulls().rename("term").value_counts()
    common = counts.sort("count", "term", descending=True)["term"].head(_COMMON_TERMS)
    return np.column_stack([lists.list.contains(term).fill_null(False) for term in common])
