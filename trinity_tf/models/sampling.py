"""Sampling rows so that the rare ones are kept: for replay, and for calibration."""

from collections.abc import Sequence

import numpy as np
import polars as pl

SAMPLE_ROWS = 100_000

_MAX_CELLS = 2**27  # A sample of a very wide tensor is cut to half a gigabyte.


def unsampled(table: pl.LazyFrame) -> pl.LazyFrame:
    return table.with_columns(weight=1.0, shift=0.0)


def sample_of(
    tables: Sequence[pl.LazyFrame], budget: int, rng: np.random.Generator
) -> list[pl.DataFrame]:
    """`stratified` over `tables`, which have a `weight` and `shift` from any earlier sampling.

    It chooses on two narrow columns, so that only the chosen rows are ever held whole.
    """
    if not tables or not budget:
        return []
    index = pl.concat(
        table.select("scenario", "click", table=number).with_row_index("row").collect()
        for number, table in enumerate(tables)
    )
    width = max(len(table.collect_schema()) for table in tables)
    chosen = stratified(index, min(budget, _MAX_CELLS // width), rng)
    return [
        tables[number]
        .with_row_index("row")
        .filter(pl.col("row").is_in(rows["row"].implode()))
        .drop("row")
        .collect(engine="streaming")
        .with_columns(pl.col("weight") * rows["weight"], pl.col("shift") + rows["shift"])
        for (number,), rows in chosen.group_by("table", maintain_order=True)
    ]


def stratified(rows: pl.DataFrame, budget: int, rng: np.random.Generator) -> pl.DataFrame:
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
