"""The labels that a model's outputs other than `p_click` are measured against."""

from collections.abc import Iterable

import polars as pl

from trinity_tf.models.spec import Spec
from trinity_tf.schema.tasks import is_satisfied


def with_reactions(table: pl.LazyFrame, reactions: Iterable[str]) -> pl.LazyFrame:
    """Adds those that the table lacks, as empty columns."""
    known = table.collect_schema()
    return table.with_columns(pl.lit(None, pl.Int8).alias(n) for n in reactions if n not in known)


def satisfied_label(spec: Spec) -> pl.Expr | None:
    """What `p_satisfied` predicts, empty where unknown. None if it only repeats `p_click`."""
    if spec.model.satisfied_by in spec.outcomes:
        return pl.col(spec.model.satisfied_by) == 1
    if not spec.duration_edges:
        return None
    return is_satisfied(pl.col("click") == 1, pl.col("duration_s"), spec.satisfied_after_s)
