"""Keras's `fit` on a feed, on one device or under a `tf.distribute` strategy."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from trinity_tf.backend import keras, tf
from trinity_tf.models import callbacks
from trinity_tf.models.calibration import Offsets, shift_rows
from trinity_tf.models.encoder import Batch
from trinity_tf.models.feed import Feed
from trinity_tf.models.ranker import Ranker
from trinity_tf.schema.config import TrainingConfig

_STEPS_PER_CALL = 16
_TARGET_STEPS = 200
_MAX_EPOCHS = 3
_BATCH_SIZES = (64, 4096)


@dataclass(frozen=True)
class Curve:
    """The mean loss over each stretch of steps."""

    batch_size: int
    steps: list[int]
    losses: list[float]


@dataclass(frozen=True)
class _Plan:
    """Workers share each batch, so their number changes neither its size nor the steps."""

    batch_size: int
    steps: int
    visits: int  # To a chunk of the feed.

    @classmethod
    def of(cls, feed: Feed, config: TrainingConfig, replicas: int) -> "_Plan":
        power_of_two = 2 ** int(math.log2(feed.rows / _TARGET_STEPS))
        size = config.batch_size or int(np.clip(power_of_two, *_BATCH_SIZES))
        size = max(min(size, feed.rows) // replicas, 1) * replicas
        epochs = config.epochs or float(np.clip(_TARGET_STEPS * size / feed.rows, 1, _MAX_EPOCHS))
        visits = 1 if feed.chunks == 1 else math.ceil(epochs * feed.chunks)
        return cls(size, math.ceil(epochs * feed.rows / size), visits)


def descend(
    ranker: Ranker,
    feed: Feed,
    shifts: Offsets,
    config: TrainingConfig,
    only_chunk: Batch | None = None,
) -> Curve:
    """Trains `ranker` in place. `shifts` apply to the logits of the outdated rows.

    `only_chunk` saves encoding again a feed that has just one.
    """
    strategy = ranker.distribute_strategy
    plan = _Plan.of(feed, config, strategy.num_replicas_in_sync)

    @lru_cache(maxsize=1)
    def load(number: int) -> Batch:
        if only_chunk:
            return only_chunk
        rows = feed.chunk(number)
        batch = ranker.encode_labelled(
            rows, np.random.default_rng([feed.seed, feed.worker, number])
        )
        shift_rows(batch, rows["outdated"].to_numpy(), shifts)
        return batch

    devices = strategy.num_replicas_in_sync // feed.workers
    stretches = _stretches(load, feed, plan, devices)
    specs = tf.nest.map_structure(
        lambda array: tf.TensorSpec([None, None, *array.shape[1:]], array.dtype), load(0)
    )

    def batches(_: tf.distribute.InputContext) -> tf.data.Dataset:
        stacked = tf.data.Dataset.from_generator(lambda: stretches, output_signature=specs)
        # `unbatch` crashes on a tensor with no columns, as for a log with no numeric attribute.
        return stacked.flat_map(tf.data.Dataset.from_tensor_slices)

    dataset = strategy.distribute_datasets_from_function(batches)
    _compile(ranker, config)
    curve = callbacks.LossCurve()
    decay_rate = config.learning_rate * config.weight_decay
    hooks = [curve, callbacks.WeightDecay(ranker.embeddings.decayed_weights, decay_rate)]
    if config.average_weights:
        hooks.append(callbacks.WeightAverage())
    ranker.fit(dataset, steps_per_epoch=plan.steps, callbacks=hooks, verbose=0)
    return Curve(plan.batch_size, curve.steps, curve.losses)


def _stretches(
    load: Callable[[int], Batch], feed: Feed, plan: _Plan, devices: int
) -> Iterator[Batch]:
    """Shuffled rows shaped [batch, row, ...]. The next chunk loads while this one trains."""
    rng = np.random.default_rng(feed.seed)
    size = plan.batch_size // feed.workers // devices
    with ThreadPoolExecutor(1) as loader:
        coming = loader.submit(load, 0)
        for visit in range(plan.visits):
            chunk = coming.result()
            if visit + 1 < plan.visits:
                coming = loader.submit(load, (visit + 1) % feed.chunks)
            steps = plan.steps * (visit + 1) // plan.visits - plan.steps * visit // plan.visits
            order = _shuffled(len(chunk["scenario"]), steps * devices * size, rng).reshape(-1, size)
            for first in range(0, len(order), _STEPS_PER_CALL):
                rows = order[first : first + _STEPS_PER_CALL]
                yield tf.nest.map_structure(lambda array, rows=rows: array.take(rows, 0), chunk)


def _shuffled(rows: int, wanted: int, rng: np.random.Generator) -> np.ndarray:
    passes = [rng.permutation(rows) for _ in range(wanted // rows + 1)]
    return np.concatenate(passes)[:wanted]


def _compile(ranker: Ranker, config: TrainingConfig) -> None:
    strategy, weights = ranker.distribute_strategy, ranker.trainable_weights
    with strategy.scope():
        # The legacy Adam has fused kernels, which matter when a step is this small.
        adam = keras.optimizers.legacy.Adam(config.learning_rate, epsilon=config.epsilon)
        ranker.compile(adam, steps_per_execution=_STEPS_PER_CALL)
    # A step that moves nothing makes Adam's own variables now, which saves tracing the model twice.
    strategy.run(lambda: adam.apply_gradients(((w * 0, w) for w in weights), None, False))
