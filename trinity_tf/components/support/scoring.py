"""Reading stored examples, and scoring them with stored models."""

import polars as pl

from trinity_tf.components.artifacts import Events, Examples, Part
from trinity_tf.components.base import Context
from trinity_tf.logs.repeats import with_outcomes
from trinity_tf.models.ranker import Ranker

_BLOCK_ROWS = 100_000


def scan(context: Context, part: Part) -> pl.LazyFrame:
    """The part's examples, with any outcomes that came on later days."""
    return _amended(context.load(Examples, part.examples).scan(part.share), context, part)


def scan_sample(context: Context, part: Part) -> pl.LazyFrame:
    return _amended(context.load(Examples, part.examples).sample(part.share), context, part)


def _amended(rows: pl.LazyFrame, context: Context, part: Part) -> pl.LazyFrame:
    for later in part.amended_by:
        rows = with_outcomes(rows, context.load(Events, later).outcomes())
    return rows


def score(ranker: Ranker, table: pl.LazyFrame) -> pl.DataFrame:
    """The model's outputs for the rows of `table`, which is read a block at a time."""
    starts = range(0, table.select(pl.len()).collect().item(), _BLOCK_ROWS)
    return pl.concat(ranker.score(table.slice(start, _BLOCK_ROWS).collect()) for start in starts)
