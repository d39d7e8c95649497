"""The part of a logit that comes from where an item was shown."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trinity_tf.backend import keras, tf

# The first position of each slot, after slot 0 for an unknown one.
_FIRST_POSITIONS = np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 17, 21, 31, 51, 101])

# Adam moves a weight by about its learning rate a step, and these effects are a logit or two.
_SHARED_GAIN, _OWN_GAIN = 5.0, 5.0


def slots_of(positions: NDArray[np.integer]) -> NDArray[np.int32]:
    """A negative position is unknown."""
    return np.searchsorted(_FIRST_POSITIONS, positions, side="right").astype(np.int32)


class PositionBias(keras.layers.Layer):
    """`Σ steps[:slot] + own[scenario, slot]`, which is added to a logit.

    Without a slot it is `held[scenario]`, the same for every candidate. That is solved for, as the
    value at which the scenario's mean prediction is what it is over the slots really shown.

    Shapes: scenario [batch], slot [batch] or None → [batch, 1].
    """

    def __init__(self, scenarios: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        slots = len(_FIRST_POSITIONS)
        self.steps = self.add_weight("steps", (slots,), initializer="zeros")
        self.own = self.add_weight("own", (scenarios + 1, slots), initializer="zeros")
        self.held = self.add_weight("held", (scenarios + 1, 1), None, "zeros", trainable=False)

    def call(self, scenario: tf.Tensor, slot: tf.Tensor | None = None) -> tf.Tensor:
        if slot is None:
            return tf.gather(self.held, scenario)
        shown = _SHARED_GAIN * tf.cumsum(self.steps) + _OWN_GAIN * self.own
        by_slot = tf.concat([self.held, shown], axis=1)
        return tf.gather(tf.reshape(by_slot, [-1, 1]), scenario * by_slot.shape[1] + slot)
