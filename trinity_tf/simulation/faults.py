"""Ways in which a day's log goes wrong, for the demo, the tests and the gate benchmark."""

from collections.abc import Callable

import numpy as np
import polars as pl

Fault = Callable[[pl.DataFrame, np.random.Generator], pl.DataFrame]


def with_clicks(day: pl.DataFrame, clicked: pl.Series) -> pl.DataFrame:
    """Other labels. A row that is no longer clicked loses its duration and its click's time."""
    outcomes = [name for name in ("duration_s", "click_timestamp") if name in day.columns]
    is_lost = (day["click"] == 1) & ~clicked
    return day.with_columns(
        *(pl.when(~is_lost).then(name).alias(name) for name in outcomes),
        click=clicked.cast(day["click"].dtype),
    )


def on_scenario(fault: Fault, scenario: str) -> Fault:
    """The same fault, on one scenario alone."""

    def confined(day: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        chosen = pl.col("scenario") == scenario
        return pl.concat([day.filter(~chosen), fault(day.filter(chosen), rng)], how="diagonal")

    return confined


def shuffle_labels(day: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """A bad join. Labels stay within their scenario, so no click rate changes."""
    labels = pl.col(name for name in ("click", "duration_s") if name in day.columns)
    order = pl.Series("order", rng.random(day.height))
    shuffled = day.with_columns(order).with_columns(labels.sort_by("order").over("scenario"))
    return shuffled.drop("order", "click_timestamp", strict=False)


def lose_half_the_clicks(day: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """One of two click collectors is down."""
    return day.with_columns(pl.col("click") * (rng.random(day.height) < 0.5).astype(np.int8))


def lose_clicks(day: pl.DataFrame, rng: np.random.Generator, share: float = 1) -> pl.DataFrame:
    """Nothing is left to show that they happened."""
    return with_clicks(day, (day["click"] == 1) & pl.Series(rng.random(day.height) >= share))


def lose_an_afternoon(day: pl.DataFrame, _: np.random.Generator) -> pl.DataFrame:
    """The click collector is down for four hours."""
    return with_clicks(day, (day["click"] == 1) & ~day["timestamp"].dt.hour().is_between(12, 15))


def click_everything(day: pl.DataFrame, _: np.random.Generator) -> pl.DataFrame:
    return day.with_columns(click=pl.lit(1, day["click"].dtype))


def add_false_clicks(day: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """A prefetcher clicks at random, and adds half to each scenario's clicks."""
    rate = day.select(pl.col("click").mean().over("scenario")).to_series()
    is_false = pl.Series(rng.random(day.height)) < 0.5 * rate / (1 - rate)
    return with_clicks(day, (day["click"] == 1) | is_false)


def lose_unclicked_rows(day: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """A sampled export keeps every click, and 40% of the other rows."""
    return day.filter((day["click"] == 1) | pl.Series(rng.random(day.height) < 0.4))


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
    "clicks stop": lose_clicks,
    "no clicks for four hours": lose_an_afternoon,
    "clicks stuck at 1": click_everything,
    "false clicks": add_false_clicks,
    "unclicked rows lost": lose_unclicked_rows,
}
