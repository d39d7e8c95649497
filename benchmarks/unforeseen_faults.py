"""Faults of kinds and strengths for which the validator has no rule of its own.

The list was fixed before the rules were written, and no threshold was chosen on it. Keep it so: a
fault that gains a rule moves to `trinity_tf.simulation.faults`.
"""

from functools import partial

import numpy as np
import polars as pl

from trinity_tf.simulation.faults import Fault, lose_clicks, shuffle_labels, with_clicks

Rng = np.random.Generator


def _some(values: pl.Series, share: float, rng: Rng) -> pl.Series:
    """Whether each row has one of a random share of the distinct values."""
    distinct = values.unique().sort()
    return values.is_in(distinct.filter(rng.random(len(distinct)) < share).implode())


def _lose_clicks_by(column: str, day: pl.DataFrame, rng: Rng) -> pl.DataFrame:
    return with_clicks(day, (day["click"] == 1) & ~_some(day[column], 1 / 3, rng))


def _slip_labels(day: pl.DataFrame, _: Rng) -> pl.DataFrame:
    return with_clicks(day, day["click"].shift(1, fill_value=0) == 1)


def _shuffle_half(day: pl.DataFrame, rng: Rng) -> pl.DataFrame:
    chosen = pl.Series(rng.random(day.height) < 0.5)
    parts = [day.filter(~chosen), shuffle_labels(day.filter(chosen), rng)]
    return pl.concat(parts, how="diagonal")


def _invert(day: pl.DataFrame, _: Rng) -> pl.DataFrame:
    return with_clicks(day, day["click"] == 0)


def _repeat_clicks(day: pl.DataFrame, _: Rng) -> pl.DataFrame:
    again = day.filter(click=1).with_columns(pl.col("timestamp").dt.offset_by("1ms"))
    return pl.concat([day, again])


def _repeat_some(day: pl.DataFrame, rng: Rng) -> pl.DataFrame:
    return pl.concat([day, day.filter(rng.random(day.height) < 0.15)])


def _add_careful_bots(day: pl.DataFrame, rng: Rng) -> pl.DataFrame:
    """They add a third to the rows, ten each, and click at random at twice the usual rate."""
    bots = day[rng.integers(day.height, size=day.height // 3)]
    names = pl.Series("user_id", [f"bot{n // 10}" for n in range(bots.height)], pl.String)
    clicked = pl.Series(rng.random(bots.height) < min(2 * day["click"].mean(), 0.7))
    return pl.concat([day, with_clicks(bots.with_columns(names), clicked)])


def _farm_items(day: pl.DataFrame, rng: Rng) -> pl.DataFrame:
    return with_clicks(day, (day["click"] == 1) | _some(day["item_id"], 0.1, rng))


def _scramble(side: str, day: pl.DataFrame, rng: Rng) -> pl.DataFrame:
    order = rng.permutation(day.height)
    return day.with_columns(day[name][order] for name in day.columns if name.startswith(side))


def _durations_in_ms(day: pl.DataFrame, _: Rng) -> pl.DataFrame:
    return day.with_columns(pl.col("duration_s") * 1000)


UNFORESEEN: dict[str, Fault] = {
    "15% of the clicks lost": partial(lose_clicks, share=0.15),
    "30% of the clicks lost": partial(lose_clicks, share=0.3),
    "80% of the clicks lost": partial(lose_clicks, share=0.8),
    "a third of the users lose their clicks": partial(_lose_clicks_by, "user_id"),
    "a third of the items lose their clicks": partial(_lose_clicks_by, "item_id"),
    "labels slip by one row": _slip_labels,
    "half the labels shuffled": _shuffle_half,
    "labels inverted": _invert,
    "clicked rows logged again 1 ms later": _repeat_clicks,
    "15% of the rows repeated": _repeat_some,
    "bots that click like people": _add_careful_bots,
    "a tenth of the items always clicked": _farm_items,
    "items on the wrong rows": partial(_scramble, "item_"),
    "users on the wrong rows": partial(_scramble, "user_"),
    "durations in milliseconds": _durations_in_ms,
}
