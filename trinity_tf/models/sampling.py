"""Choosing which earlier rows to train on again."""

import numpy as np
import polars as pl


def replay_sample(rows: pl.DataFrame, budget: int, rng: np.random.Generator) -> pl.DataFrame:
    """About `budget` of `rows`, shared evenly among each scenario's clicks and non-clicks.

    Small scenarios and rare clicks are thus kept whole. Adds `weight`, the number of rows that each
    stands for, and `shift`, by which the sampling has raised the click's log-odds.
    """
    sizes = rows.group_by("scenario", "click").len().sort("len", "scenario", "click")
    quota, left = float("inf"), float(budget)
    for position, size in enumerate(sizes["len"]):
        if size * (sizes.height - position) > left:
            quota = left / (sizes.height - position)
            break
        left -= size

    def share(click: int) -> pl.Expr:
        size = (pl.col("click") == click).sum().over("scenario")
        return (quota / size.clip(lower_bound=1)).clip(upper_bound=1)

    kept = pl.when(pl.col("click") == 1).then(share(1)).otherwise(share(0))
    rows = rows.with_columns(weight=1 / kept, shift=(share(1) / share(0)).log())
    return rows.filter(pl.Series(rng.random(rows.height)) * pl.col("weight") < 1)
