"""Reading stored examples, and scoring them with stored models."""

import polars as pl

from trinity_tf.components.artifacts import Events, Examples, Part
from trinity_tf.components.base import Context
from trinity_tf.components.support.lost_reactions import without_reactions
from trinity_tf.logs.repeats import with_outcomes
from trinity_tf.models.ranker import Ranker

_BLOCK_ROWS = 100_000


def scan(context: Context, part: Part) -> pl.LazyFrame:
    """The part's examples, with any outcomes that came on later days."""
    return _of_part(context.load(Examples, part.examples).scan(part.share), context, part)


def scan_sample(context: Context, part: Part) -> pl.LazyFrame:
    return _of_part(context.load(Examples, part.examples).sample(part.share), context, part)


def _of_part(rows: pl.LazyFrame, context: Context, part: Part) -> pl.LazyFrame:
    rows = part.select(rows)
    for later in part.amended_by:
        outcomes = context.load(Events, later).outcomes()
        if names := part.unamended.get(later):
            suspect = rows.filter(pl.col("scenario").is_in(names)).select("event_id")
            outcomes = outcomes.join(suspect, "event_id", how="anti")
        rows = with_outcomes(rows, outcomes)
    return without_reactions(rows, part.lost_reactions)


def score(ranker: Ranker, table: pl.LazyFrame) -> pl.DataFrame:
    """The model's outputs for the rows of `table`, which is read a block at a time.

    `p_click` is as served, at the row's own position. `STEADY` leaves out any calibration within
    the day, which would hide a fault in the labels or in the model from a check of COPC.
    """
    starts = range(0, table.select(pl.len()).collect().item(), _BLOCK_ROWS)
    blocks = (table.slice(start, _BLOCK_ROWS).collect() for start in starts)
    return pl.concat(ranker.score(block, as_shown=True) for block in blocks)
