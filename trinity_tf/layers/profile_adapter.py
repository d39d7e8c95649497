"""The User Profile Adapter (Trinity, section 2.2.2), after PPNet (Chang et al., 2023)."""

from typing import Any

from trinity_tf.backend import keras, tf


class UserProfileAdapter(keras.layers.Layer):
    """Rescales a tower's units: `hidden * 2·sigmoid(W profile)`.

    `profile` sums up the user's attributes, the scenario and the card type. `W` starts at zero, so
    the gate starts at 1.

    Shapes: hidden [batch, units], profile [batch, width] → [batch, units].
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gate = keras.layers.Dense(units, "sigmoid", kernel_initializer="zeros", name="gate")

    def call(self, hidden: tf.Tensor, profile: tf.Tensor) -> tf.Tensor:
        return hidden * (2 * self.gate(profile))
