"""Gradient descent, on one device or under a `tf.distribute` strategy."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from trinity_tf.backend import keras, tf
from trinity_tf.config import TrainingConfig
from trinity_tf.models.encoder import Batch
from trinity_tf.models.networks import Network

_STEPS_PER_CALL = 16
_TARGET_STEPS = 200
_MAX_EPOCHS = 3


@dataclass(frozen=True)
class Curve:
    """The mean loss over each stretch of steps."""

    batch_size: int
    steps: list[int]
    losses: list[float]


@dataclass(frozen=True)
class Chunks:
    """The encoded rows. `rows` counts every worker's, and `load` gives a chunk of this one's."""

    rows: int
    count: int
    load: Callable[[int], Batch]
    workers: int = 1


def descend(
    network: Network, chunks: Chunks, config: TrainingConfig, rng: np.random.Generator
) -> Curve:
    """The workers share each batch, so their number changes neither its size nor the steps."""
    rows, replicas = chunks.rows, network.distribute_strategy.num_replicas_in_sync
    size = config.batch_size or int(np.clip(2 ** int(math.log2(rows / _TARGET_STEPS)), 64, 4096))
    size = max(min(size, rows) // replicas, 1) * replicas
    epochs = config.epochs or float(np.clip(_TARGET_STEPS * size / rows, 1, _MAX_EPOCHS))
    steps = math.ceil(epochs * rows / size)
    visits = 1 if chunks.count == 1 else math.ceil(epochs * chunks.count)

    curve, run, done, averaged = Curve(size, [], []), None, 0, 0
    for stretch in _stretches(chunks, visits, steps, size // chunks.workers, rng):
        if run is None:
            run, means = _compile(network, stretch, replicas // chunks.workers, config)
        done += len(stretch["card"])
        # The mean of the weights over the second half of training is what gets kept.
        averaged = averaged + 1 if config.average_weights and done > steps / 2 else 0
        curve.steps.append(done)
        curve.losses.append(float(run(stretch, np.float32(1 / max(averaged, 1)))))
        if not math.isfinite(curve.losses[-1]):
            return curve
    for weight, mean in zip(network.trainable_weights, means, strict=True):
        weight.assign(mean)
    return curve


def _stretches(
    chunks: Chunks, visits: int, steps: int, size: int, rng: np.random.Generator
) -> Iterator[Batch]:
    """Shuffled rows shaped [step, row, ...]. The next chunk loads while this one trains."""
    with ThreadPoolExecutor(1) as loader:
        coming = loader.submit(chunks.load, 0)
        for visit in range(visits):
            batch = coming.result()
            if visit + 1 < visits:
                coming = loader.submit(chunks.load, (visit + 1) % chunks.count)
            rows = len(batch["card"])
            wanted = steps * (visit + 1) // visits - steps * visit // visits
            passes = [rng.permutation(rows) for _ in range(math.ceil(wanted * size / rows) or 1)]
            order = np.concatenate(passes)[: wanted * size].reshape(wanted, size)
            for first in range(0, wanted, _STEPS_PER_CALL):
                stretch = order[first : first + _STEPS_PER_CALL]
                yield {name: x.take(stretch, axis=0) for name, x in batch.items()}


def _compile(
    network: Network, like: Batch, devices: int, config: TrainingConfig
) -> tuple[Any, list[tf.Variable]]:
    """A function that takes a stretch of steps, then decays and averages the weights once."""
    weights, strategy = network.trainable_weights, network.distribute_strategy
    with strategy.scope():
        # The legacy Adam has fused kernels, which matter when a step is this small.
        adam = keras.optimizers.legacy.Adam(config.learning_rate, epsilon=config.epsilon)
    means = [tf.Variable(weight.numpy(), trainable=False) for weight in weights]
    # Its own variables cannot be made inside the loop, so a step that moves nothing makes them.
    strategy.run(lambda: adam.apply_gradients(((w * 0, w) for w in weights), None, False))
    network.optimizer = adam
    shapes = {name: tf.TensorSpec([None, *x.shape[1:]], x.dtype) for name, x in like.items()}

    def learn(batch: Batch) -> tf.Tensor:
        if devices > 1:
            own = tf.distribute.get_replica_context().replica_id_in_sync_group % devices
            batch = {name: tf.stack(tf.split(x, devices))[own] for name, x in batch.items()}
        return network.train_step(batch)["loss"]

    @tf.function(input_signature=[shapes, tf.TensorSpec([])], autograph=False)
    def run(stretch: Batch, share: tf.Tensor) -> tf.Tensor:
        def step(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            loss = strategy.run(learn, [{name: x[index] for name, x in stretch.items()}])
            return index + 1, total + strategy.reduce("SUM", loss, None)

        steps = tf.shape(stretch["card"])[0]
        _, total = tf.while_loop(lambda i, _: i < steps, step, (0, 0.0), parallel_iterations=1)
        count = tf.cast(steps, tf.float32)
        for weight in network.decayed_weights:
            weight.assign(weight * tf.exp(-config.learning_rate * config.weight_decay * count))
        for weight, mean in zip(weights, means, strict=True):
            mean.assign_add(share * (weight - mean))
        return total / count

    return run, means
