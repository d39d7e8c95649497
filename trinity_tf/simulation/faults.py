"""Ways in which a day's log goes wrong, for the demo, the tests and the gate benchmark."""

from collections.abc import Callable

import numpy as np
import polars as pl

Fault = Callable[[pl.DataFrame, np.random.Generator], pl.DataFrame]


def shuffle_labels(day: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """A bad join. Labels stay within their scenario, so no click rate changes."""
    labels = pl.col(name for name in ("click", "duration_s") if name in day.columns)
    order = pl.Series("order", rng.random(day.height))
    shuffled = day.with_columns(order).with_columns(labels.sort_by("order").over("scenario"))
    return shuffled.drop("order", "click_timestamp", strict=False)


def lose_half_the_clicks(day: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """One of two click collectors is down."""
    return day.with_columns(pl.col("click") * (rng.random(day.height) < 0.5).astype(np.int8))


def add_bot_clicks(day: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Twenty bots click on the smallest scenario with 3% of the rows, doubling its clicks."""
    sizes = day.group_by("scenario").agg(pl.len(), pl.col("click").sum())
    sizes = sizes.filter(pl.col("len") >= 0.03 * day.height).sort("len", "scenario")
    scenario, _, clicks = sizes.row(0)
    rows = day.filter(pl.col("scenario") == scenario)
    bots = rows[rng.integers(rows.height, size=max(clicks, 50))]
    names = pl.Series("user_id", [f"bot{n}" for n in rng.integers(20, size=bots.height)])
    return pl.concat([day, bots.with_columns(names, click=pl.lit(1, day["click"].dtype))])


def duplicate(day: pl.DataFrame, _: np.random.Generator) -> pl.DataFrame:
    """The export ran twice."""
    return pl.concat([day, day])


FAULTS: dict[str, Fault] = {
    "shuffled labels": shuffle_labels,
    "half the clicks lost": lose_half_the_clicks,
    "bot clicks": add_bot_clicks,
    "duplicated day": duplicate,
}
