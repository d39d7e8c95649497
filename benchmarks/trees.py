"""LightGBM, refitted before each test day on every earlier row."""

import datetime as dt

import lightgbm
import numpy as np
import polars as pl

from trinity_tf import Config
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.logs.values import as_text
from trinity_tf.models.ranker import Ranker
from trinity_tf.schema import columns
from trinity_tf.schema.features import ITEM_ACTIONS, TENSOR, WINDOWS, Features, cross

TREES = 300
SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.03,
    "min_data_in_leaf": 50,
    "feature_fraction": 0.6,
    "max_bin": 63,
    "lambda_l2": 10,
    "verbose": -1,
}


def predict(log: pl.DataFrame, config: Config, first: dt.date, same_inputs: bool) -> np.ndarray:
    """Scores the rows whose `day` is `first` or later.

    Both forms get the count tensor and the attributes. The usual one adds view counts and click
    rates by user, item, user × scenario and item × scenario; `same_inputs` adds Trinity's signals.
    """
    names = columns.attributes(log.columns, config.log)
    numeric = {n for n in names if log[n].dtype.is_numeric() and not columns.is_code(n, config.log)}
    log = log.with_columns(as_text(log[name]) for name in names)
    crosses = [cross(n) for n in names if n.startswith("item_") and n not in numeric]
    layout = layout_of(log, Features().adding(crosses))
    rows = pl.concat(EventCounter(log, layout).features())
    if same_inputs:
        ranker = Ranker.for_examples(rows.filter(pl.col("day") < first), config)
        derived = ranker.encode(rows)["signals"].reshape(rows.height, -1)
    else:
        derived = rows.select(_rates(layout.scenarios, layout.card_types)).to_numpy()
    codes = [n for n in (*names, "scenario", "card_type") if n not in numeric]
    table = rows.select(
        *(pl.col(name).rank("dense") for name in codes), *sorted(numeric), *layout.tensor_cells
    )
    inputs = np.hstack([table.cast(pl.Float32).to_numpy(), derived], dtype=np.float32)
    few = [position for position, name in enumerate(codes) if rows[name].n_unique() < 64]
    click, scores = rows["click"].to_numpy(), []
    for day in rows["day"].filter(rows["day"] >= first).unique().sort():
        before, today = (rows["day"] < day).to_numpy(), (rows["day"] == day).to_numpy()
        data = lightgbm.Dataset(inputs[before], click[before], categorical_feature=few)
        scores.append(lightgbm.train(SETTINGS, data, TREES).predict(inputs[today]))
    return np.concatenate(scores)


def _rates(scenarios: list[str], card_types: list[str]) -> list[pl.Expr]:
    def user(window: str, scenario: str | None, action: str) -> pl.Expr:
        return pl.sum_horizontal(
            TENSOR.cell(window, (scenario, card), action) for card in card_types
        )

    def item(window: str, scenario: str | None, action: str) -> pl.Expr:
        return pl.col(ITEM_ACTIONS.cell(window, (scenario,), action))

    features = []
    for count in (user, item):
        for window in WINDOWS:
            everywhere = [count(window, None, action) for action in ("view", "click")]
            here = [
                pl.sum_horizontal(
                    count(window, s, action) * (pl.col("scenario") == s) for s in scenarios
                )
                for action in ("view", "click")
            ]
            for views, clicks in (everywhere, here):
                features += [views, (clicks + 1) / (views + 2)]
    return [feature.cast(pl.Float32).alias(str(n)) for n, feature in enumerate(features)]
