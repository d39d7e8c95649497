"""One day's training: calibrate, descend, average the weights, and calibrate again."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from trinity_tf.config import TrainingConfig
from trinity_tf.models.descent import Chunks, Curve, descend
from trinity_tf.models.encoder import Batch
from trinity_tf.models.feed import Feed
from trinity_tf.models.offsets import fit_offsets
from trinity_tf.models.ranker import Ranker

_HALF_LIFE_DAYS = 3  # Of a row's say in the final calibration.
_WIDE, _NARROW = 3.0, 0.5  # Prior widths of an offset that is unknown, and of one that is known.

# Trains a ranker in place, given the shifts [scenario, head] of the outdated rows' logits.
Descent = Callable[[Ranker, np.ndarray], Curve]


def train(
    ranker: Ranker,
    rows: pl.DataFrame,
    config: TrainingConfig,
    rng: np.random.Generator,
    descent: Descent | None = None,
) -> Curve:
    """Trains `ranker` in place on `rows`; or with `descent`, which `rows` are a sample for.

    Beside the examples' own columns, `rows` has the sampling's `shift`, each row's `age` in days,
    and `outdated` for rows from before a lasting change in click rates.
    """
    shifts = np.zeros(ranker.network.calibration.offsets.shape, np.float32)
    batch, outdated = _encoded(ranker, rows, shifts), rows["outdated"].to_numpy()
    calibrated = ranker.network.variant.extras
    if calibrated:
        # Settle the offsets first, or the shared weights would be bent to make up for them.
        is_new = ~ranker.network.calibration.offsets.numpy().any(axis=1)[batch["scenario"]]
        _calibrate(ranker, batch, ~outdated if outdated.any() else is_new, _WIDE)
        shifts = _offsets(ranker, batch, outdated, _WIDE)
        _shift(batch, outdated, shifts)
    if descent:
        curve = descent(ranker, shifts)
    else:
        curve = descend(ranker.network, Chunks(rows.height, 1, lambda _: batch), config, rng)
    if calibrated and np.isfinite(curve.losses).all():
        recency = 0.5 ** (rows["age"].to_numpy() / _HALF_LIFE_DAYS)
        _calibrate(ranker, batch, recency * ~outdated, _NARROW)
    return curve


def descend_through(
    feed: Feed, config: TrainingConfig, rng: np.random.Generator, ranker: Ranker, shifts: np.ndarray
) -> Curve:
    return descend(ranker.network, encoded_chunks(ranker, feed, shifts), config, rng)


def encoded_chunks(ranker: Ranker, feed: Feed, shifts: np.ndarray) -> Chunks:
    def load(number: int) -> Batch:
        return _encoded(ranker, feed.chunk(number), shifts)

    return Chunks(feed.rows, feed.chunks, load, feed.workers)


def _encoded(ranker: Ranker, rows: pl.DataFrame, shifts: np.ndarray) -> Batch:
    batch = ranker.encode(rows) | _targets(rows, ranker.spec.duration_edges)
    _shift(batch, rows["outdated"].to_numpy(), shifts)
    return batch


def _shift(batch: Batch, outdated: np.ndarray, shifts: np.ndarray) -> None:
    batch["shift"][outdated] += shifts[batch["scenario"][outdated]]


def _targets(rows: pl.DataFrame, edges: list[float]) -> Batch:
    """A duration head trains on the timed clicks that lasted past the edge before its own."""
    click = rows["click"].to_numpy() == 1
    seconds = rows["duration_s"].to_numpy()[:, None]
    labels = np.column_stack([click, seconds > np.array(edges)])
    reached = click[:, None] & (seconds > np.array([-1, *edges])[:-1])
    mask = np.column_stack([np.ones_like(click), reached])
    shift = np.zeros(labels.shape, np.float32)
    shift[:, 0] = rows["shift"].to_numpy()
    return {"labels": labels.astype(np.float32), "mask": mask.astype(np.float32), "shift": shift}


def _offsets(ranker: Ranker, batch: Batch, weight: Any, spread: float) -> Any:
    """What each scenario's offsets lack, judged on the rows with a `weight`."""
    if not weight.any():
        return np.zeros(ranker.network.calibration.offsets.shape, np.float32)
    used = batch if weight.all() else {name: x[weight > 0] for name, x in batch.items()}
    logits = ranker.logits(used) + used["shift"]
    weight = used["mask"] * weight[weight > 0, None].astype(np.float32)
    spreads = np.full(len(ranker.spec.scenarios) + 1, spread)
    return fit_offsets(logits, used["labels"], weight, used["scenario"], spreads)


def _calibrate(ranker: Ranker, batch: Batch, weight: Any, spread: float) -> None:
    variable = ranker.network.calibration.offsets
    offsets = variable.numpy() + _offsets(ranker, batch, weight, spread)
    # An unseen scenario is taken for an average one.
    rows = np.bincount(batch["scenario"], minlength=len(offsets))
    offsets[0] = np.average(offsets, axis=0, weights=rows)
    variable.assign(offsets)
