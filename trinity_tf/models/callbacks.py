"""Keras callbacks for the pipeline's training. Each acts once for a stretch of steps."""

import math
from typing import Any

import numpy as np

from trinity_tf.backend import keras, tf


class LossCurve(keras.callbacks.Callback):
    """Keeps each stretch's mean loss, and stops training when one is not finite."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[int] = []
        self.losses: list[float] = []

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.steps.append(batch + 1)
        self.losses.append(float(logs["loss"]))
        self.model.reset_metrics()
        self.model.stop_training = not math.isfinite(self.losses[-1])


class WeightDecay(keras.callbacks.Callback):
    """Shrinks `weights` by the share `rate` for each step, apart from the optimiser."""

    def __init__(self, weights: list[tf.Variable], rate: float) -> None:
        super().__init__()
        self._weights, self._rate, self._done = weights, rate, 0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        steps, self._done = batch + 1 - self._done, batch + 1
        for weight in self._weights:
            weight.assign(weight * math.exp(-self._rate * steps))


class WeightAverage(keras.callbacks.Callback):
    """Ends training with the mean of the weights over its second half."""

    def __init__(self) -> None:
        super().__init__()
        self._sums: list[np.ndarray] = []
        self._count = 0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if batch + 1 > self.params["steps"] / 2:
            weights = self.model.trainable_weights
            self._sums = self._sums or [np.zeros(weight.shape) for weight in weights]
            for total, weight in zip(self._sums, weights, strict=True):
                total += weight.numpy()
            self._count += 1

    def on_train_end(self, logs: Any = None) -> None:
        for weight, total in zip(self.model.trainable_weights, self._sums, strict=False):
            weight.assign((total / self._count).astype(np.float32))
