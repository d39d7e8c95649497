"""Tastes, reactions and slots, against the plain way of working them out."""

import numpy as np
import polars as pl
import pytest

from trinity_tf.features import taste
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.logs.timestamps import INSTANT
from trinity_tf.schema.features import (
    ITEM_SLOTS,
    TASTE_UNIT,
    TASTE_ZERO,
    Features,
    Taste,
    is_cell,
    reaction_counts,
)

START, HOUR = 1_750_000_000 * 10**9, 3600 * 10**9
MONTH = 720 * HOUR


def counted(columns, features):
    log = pl.DataFrame(columns).with_columns(
        pl.col("^.*timestamp$").cast(INSTANT), scenario=pl.lit("s")
    )
    return pl.concat(EventCounter(log, layout_of(log, features)).features())


def latest(times, limit):
    times = np.array(times)
    return times >= np.sort(times)[-limit:][0]


@pytest.mark.parametrize("kind", ["tags", "vector"])
def test_tastes_equal_the_plain_sums(kind, monkeypatch):
    monkeypatch.setattr(taste, "MAX_VIEWS", 12)
    monkeypatch.setattr(taste, "MAX_CLICKS", 4)
    rng, size = np.random.default_rng(0), 400
    time = START + rng.integers(0, 200, size) * 8 * HOUR
    click_time = time + rng.integers(0, 3, size) * 8 * HOUR
    user, click = rng.integers(0, 5, size), rng.random(size) < 0.4
    dense = rng.normal(size=(size, 6)) if kind == "vector" else 1.0 * (rng.random((size, 6)) < 0.3)
    dense[rng.random(size) < 0.1] = 0
    values = [
        row.tolist() if kind == "vector" else [f"t{n}" for n in row.nonzero()[0]] for row in dense
    ]
    wanted = Taste(attribute="item_x", kind=kind, size=6 * (kind == "vector"))
    rows = counted(
        {
            "timestamp": time,
            "click_timestamp": click_time,
            "user_id": [str(n) if n else None for n in user],
            "item_id": "i",
            "click": click.astype(np.int8),
            "item_x": values,
        },
        Features(tastes=(wanted,)),
    )

    has = dense.any(axis=1)
    unit = dense / np.maximum(np.linalg.norm(dense, axis=1, keepdims=True), 1e-9)
    expected = np.zeros((size, 2))
    for row in np.flatnonzero(has & (user > 0)):
        own = has & (user == user[row])
        seen = np.flatnonzero(own & (time < time[row]) & (time >= time[row] - MONTH))
        clicked = np.flatnonzero(
            own & click & (click_time < time[row]) & (click_time >= time[row] - MONTH)
        )
        if len(seen) and len(clicked):
            seen, clicked = seen[latest(time[seen], 12)], clicked[latest(click_time[clicked], 4)]
            c, s = unit[clicked].mean(axis=0), unit[seen].mean(axis=0)
            closeness = unit[row] @ c
            contrast = (unit[row] - s) @ (c - s) * len(clicked) / (len(clicked) + 30)
            expected[row] = TASTE_ZERO + TASTE_UNIT * np.array([closeness, contrast])
    assert (expected > 0).mean() > 0.5
    np.testing.assert_allclose(rows.select(wanted.cells).to_numpy(), expected, atol=1)


def test_a_reaction_counts_from_its_own_time_or_else_from_the_end_of_the_visit():
    rows = counted(
        {
            "timestamp": [START + n * HOUR for n in range(5)],
            "user_id": "u",
            "item_id": "i",
            "click": [1, 0, 0, 0, 0],
            "duration_s": [5400.0, None, None, None, None],
            "like": [1, 1, 0, None, 0],
            "like_timestamp": [None, START + 3 * HOUR, None, None, None],
            "position": [1, None, 4, 0, 1],
        },
        Features().adding([*reaction_counts("like"), ITEM_SLOTS]),
    )
    assert rows["30d_reacted_like"].to_list() == [0, 0, 1, 1, 2]
    assert rows["item_30d_reacted_like"].to_list() == [0, 0, 1, 1, 2]
    assert rows["item_30d_placed"].to_list() == [0, 1, 1, 2, 3]
    assert rows["item_30d_depth"].to_list() == [0, 7, 7, 23, 23]
    assert all(map(is_cell, ("30d_reacted_like", "item_30d_depth", "taste_item_x_contrast")))
