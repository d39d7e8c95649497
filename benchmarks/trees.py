"""LightGBM, refitted before each test day on every earlier row."""

import datetime as dt
from typing import Literal

import lightgbm
import numpy as np
import polars as pl
from scipy.special import expit, logit

from benchmarks.tree_content import content_columns, content_table
from trinity_tf import Config, Ranker
from trinity_tf.features.attributes import features_to_count, find_attributes
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.logs.values import as_text
from trinity_tf.schema.features import DURATIONS, HISTORY, Count, Features

# `same inputs` has Trinity's signals. `live offset` adds an offset for each scenario, updated
# after every instant. `relative` is never told the scenario: it starts from that scenario's click
# rate so far, and reads lifts over it.
Form = Literal["usual", "same inputs", "live offset", "relative"]

TREES = 300
SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.04,
    "num_leaves": 31,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.4,
    "lambda_l2": 10,
    "verbose": -1,
}

_WINDOWS = ("10m", "1h", "4h", "1d", "7d", HISTORY)
_PRIOR_VIEWS = 5
_FEW_VALUES = 64
_OFFSET_SPREAD = 1.5
_KEYS = {
    "user": ("user_id",),
    "item": ("item_id",),
    "pair": ("user_id", "item_id"),
    "user_here": ("user_id", "scenario"),
    "item_here": ("item_id", "scenario"),
    "surface": ("scenario",),
    "all": ("everything",),
}


def predict(log: pl.DataFrame, config: Config, first: dt.date, form: Form) -> np.ndarray:
    """Scores the rows of `log`, which is in time order, whose `day` is `first` or later."""
    inputs, categorical, start = _inputs(log, config, first, form)
    click, scores = log["click"].to_numpy(), []
    for day in log["day"].filter(log["day"] >= first).unique().sort():
        before, today = (log["day"] < day).to_numpy(), (log["day"] == day).to_numpy()
        data = lightgbm.Dataset(
            inputs[before], click[before], init_score=start[before], categorical_feature=categorical
        )
        trees = lightgbm.train(SETTINGS, data, TREES)
        logits = start[today] + trees.predict(inputs[today], raw_score=True)
        if form == "live offset":
            logits += _live_offsets(log.filter(today), logits)
        scores.append(expit(logits))
    return np.concatenate(scores)


def _inputs(
    log: pl.DataFrame, config: Config, first: dt.date, form: Form
) -> tuple[np.ndarray, list[int], np.ndarray]:
    """The table, its categorical columns, and each row's starting log-odds."""
    content = content_table(log, config, log["day"] < first)
    attributes = find_attributes(log, config.log)
    plain = attributes.without(content_columns(log, config))
    log = log.with_columns(as_text(log[name]) for name in attributes.names)
    layout = layout_of(log, features_to_count(attributes, config))
    rows = pl.concat(EventCounter(log, layout).features())
    counts = _peer_counts(log)

    overall = pl.lit(log.filter(pl.col("day") < first)["click"].mean())
    rate = _smoothed("surface", HISTORY, overall) if form == "relative" else overall
    start = logit(counts.with_columns(rate=rate)["rate"].to_numpy())
    if form == "same inputs":
        ranker = Ranker.for_examples(rows.filter(pl.col("day") < first), config)
        derived = ranker.encode(rows)["signals"].reshape(rows.height, -1)
    else:
        derived = counts.select(_derived(rate, config)).to_numpy()

    codes, tensor = [*plain.categorical, "card_type"], layout.tensor_cells
    if form == "relative":
        tensor = [name for name in tensor if "_all_" in name]
    else:
        codes.append("scenario")
    table = rows.select(*(pl.col(name).rank("dense") for name in codes), *plain.numeric, *tensor)
    few = [position for position, name in enumerate(codes) if rows[name].n_unique() < _FEW_VALUES]
    parts = [table.cast(pl.Float32).to_numpy(), derived, content]
    return np.hstack(parts, dtype=np.float32), few, start


def _peer_counts(log: pl.DataFrame) -> pl.DataFrame:
    """Batch counting takes keys and measures that the ranking service could not keep live."""
    counts = []
    for name, key in _KEYS.items():
        counts.append(Count.model_construct(key=key, prefix=f"{name}:", ages=True))
        if name in ("user", "item", "pair"):
            dwell = {"measures": DURATIONS, "windows": (HISTORY,)}
            counts.append(Count.model_construct(key=key, prefix=f"{name}:", **dwell))
    log = log.with_columns(everything=pl.lit(""))
    counter = EventCounter(log, layout_of(log, Features(windows=_WINDOWS)))
    return pl.concat(counter.features(counts=counts))


def _smoothed(name: str, window: str, prior: pl.Expr) -> pl.Expr:
    views, clicks = pl.col(f"{name}:{window}_view"), pl.col(f"{name}:{window}_click")
    return ((clicks + _PRIOR_VIEWS * prior) / (views + _PRIOR_VIEWS)).clip(1e-4, 1 - 1e-4)


def _derived(rate: pl.Expr, config: Config) -> list[pl.Expr]:
    """Rates within the scenario are smoothed towards `rate`, and given as lifts over it."""
    overall = _smoothed("all", HISTORY, pl.lit(0.1))

    def log_odds(p: pl.Expr) -> pl.Expr:
        return (p / (1 - p)).log()

    features = []
    for window in _WINDOWS:
        for name in ("user", "item", "user_here", "item_here"):
            prior = rate if name.endswith("here") else overall
            lift = log_odds(_smoothed(name, window, prior)) - log_odds(prior)
            features += [pl.col(f"{name}:{window}_view"), lift]
        features.append(pl.col(f"item:{window}_view") / (pl.col(f"all:{window}_view") + 1))
        features += [pl.col(f"pair:{window}_view"), pl.col(f"pair:{window}_click")]
    for name in ("user", "item", "pair"):
        since_last = pl.col(f"{name}:since_last_s")
        features.append(pl.when(since_last > 0).then(since_last))
        features.append(pl.col(f"{name}:{HISTORY}_dwell") / pl.col(f"{name}:{HISTORY}_timed"))
    features.append(pl.col("item:since_first_s"))
    features.append(pl.col("timestamp").dt.convert_time_zone(config.log.timezone).dt.hour())
    return [feature.cast(pl.Float32).alias(str(n)) for n, feature in enumerate(features)]


def _live_offsets(rows: pl.DataFrame, logits: np.ndarray) -> np.ndarray:
    """For each row, the most probable offset of its scenario given the day's earlier instants."""
    offsets, grid = np.zeros(rows.height), np.linspace(-6, 6, 241)
    for _, own in rows.with_row_index().group_by("scenario"):
        position, time = own["index"].to_numpy(), own["timestamp"].to_physical().to_numpy()
        shifted = logits[position, None] + grid
        fit = own["click"].to_numpy()[:, None] * shifted - np.logaddexp(0, shifted)
        so_far = np.vstack([np.zeros_like(grid), fit.cumsum(axis=0)])[np.searchsorted(time, time)]
        offsets[position] = grid[np.argmax(so_far - (grid / _OFFSET_SPREAD) ** 2 / 2, axis=1)]
    return offsets
