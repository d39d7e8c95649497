"""One day's training: calibrate, descend, average the weights, and calibrate again."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from trinity_tf.backend import keras, tf
from trinity_tf.config import TrainingConfig
from trinity_tf.models.encoder import Batch
from trinity_tf.models.networks import Network
from trinity_tf.models.offsets import fit_offsets
from trinity_tf.models.ranker import Ranker

_STEPS_PER_CALL = 16
_TARGET_STEPS = 200
_MAX_EPOCHS = 3
_HALF_LIFE_DAYS = 3  # Of a row's say in the final calibration.
_WIDE, _NARROW = 3.0, 0.5  # Prior widths of an offset that is unknown, and of one that is known.


@dataclass(frozen=True)
class Curve:
    """The mean loss over each stretch of steps."""

    batch_size: int
    steps: list[int]
    losses: list[float]


def train(
    ranker: Ranker, rows: pl.DataFrame, config: TrainingConfig, rng: np.random.Generator
) -> Curve:
    """Trains `ranker` in place.

    Beside the examples' own columns, `rows` has the sampling's `shift`, each row's `age` in days,
    and `outdated` for rows from before a lasting change in click rates.
    """
    batch = ranker.encode(rows) | _targets(rows, ranker.spec.duration_edges)
    outdated = rows["outdated"].to_numpy()
    calibrated = ranker.network.variant.extras
    if calibrated:
        # Settle the offsets first, or the shared weights would be bent to make up for them.
        is_new = ~ranker.network.calibration.offsets.numpy().any(axis=1)[batch["scenario"]]
        _calibrate(ranker, batch, ~outdated if outdated.any() else is_new, _WIDE)
        shifts = _offsets(ranker, batch, outdated, _WIDE)
        batch["shift"][outdated] += shifts[batch["scenario"][outdated]]
    curve = _descend(ranker.network, batch, config, rng)
    if calibrated and np.isfinite(curve.losses).all():
        recency = 0.5 ** (rows["age"].to_numpy() / _HALF_LIFE_DAYS)
        _calibrate(ranker, batch, recency * ~outdated, _NARROW)
    return curve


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
    used = {name: values[weight > 0] for name, values in batch.items()}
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


def _descend(
    network: Network, batch: Batch, config: TrainingConfig, rng: np.random.Generator
) -> Curve:
    rows = len(batch["card"])
    size = config.batch_size or int(np.clip(2 ** int(math.log2(rows / _TARGET_STEPS)), 64, 4096))
    size = min(size, rows)
    epochs = config.epochs or float(np.clip(_TARGET_STEPS * size / rows, 1, _MAX_EPOCHS))
    steps = math.ceil(epochs * rows / size)
    order = np.concatenate([rng.permutation(rows) for _ in range(math.ceil(steps * size / rows))])
    order = order[: steps * size].reshape(steps, size)

    run, means = _compile(network, batch, size, config)
    curve = Curve(size, [], [])
    averaged = 0
    for first in range(0, steps, _STEPS_PER_CALL):
        stretch = order[first : first + _STEPS_PER_CALL]
        done = first + len(stretch)
        # The mean of the weights over the second half of training is what gets kept.
        averaged = averaged + 1 if config.average_weights and done > steps / 2 else 0
        share = np.float32(1 / max(averaged, 1))
        loss = float(run({name: x.take(stretch, axis=0) for name, x in batch.items()}, share))
        curve.steps.append(done)
        curve.losses.append(loss)
        if not math.isfinite(loss):
            return curve
    for weight, mean in zip(network.trainable_weights, means, strict=True):
        weight.assign(mean)
    return curve


def _compile(
    network: Network, batch: Batch, size: int, config: TrainingConfig
) -> tuple[Any, list[tf.Variable]]:
    """A function that takes a stretch of steps, then decays and averages the weights once."""
    weights = network.trainable_weights
    # The legacy Adam has fused kernels, which matter when a step is this small.
    network.optimizer = keras.optimizers.legacy.Adam(config.learning_rate, epsilon=config.epsilon)
    network.optimizer.apply_gradients((tf.zeros_like(weight), weight) for weight in weights)
    means = [tf.Variable(weight, trainable=False) for weight in weights]
    shapes = {n: tf.TensorSpec([None, size, *x.shape[1:]], x.dtype) for n, x in batch.items()}

    @tf.function(input_signature=[shapes, tf.TensorSpec([])], autograph=False)
    def run(stretch: Batch, share: tf.Tensor) -> tf.Tensor:
        def step(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            metrics = network.train_step({name: x[index] for name, x in stretch.items()})
            return index + 1, total + metrics["loss"]

        steps = tf.shape(stretch["card"])[0]
        _, total = tf.while_loop(lambda i, _: i < steps, step, (0, 0.0), parallel_iterations=1)
        count = tf.cast(steps, tf.float32)
        for weight in network.decayed_weights:
            weight.assign(weight * tf.exp(-config.learning_rate * config.weight_decay * count))
        for weight, mean in zip(weights, means, strict=True):
            mean.assign_add(share * (weight - mean))
        return total / count

    return run, means
