"""One task's top layers."""

from typing import Any

from trinity_tf.backend import keras, tf
from trinity_tf.layers.profile_adapter import UserProfileAdapter


class Tower(keras.layers.Layer):
    """An ELU layer and a linear output, with the adapter between them if there is a profile.

    Shapes: shared [batch, width], profile and owner as for the adapter, or None →
    logits [batch, outputs].
    """

    def __init__(self, units: int, outputs: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden = keras.layers.Dense(units, "elu", name="hidden")
        self.adapter = UserProfileAdapter(name="adapter")
        self.logits = keras.layers.Dense(outputs, kernel_initializer="zeros", name="logits")

    def call(
        self, shared: tf.Tensor, profile: tf.Tensor | None = None, owner: tf.Tensor | None = None
    ) -> tf.Tensor:
        hidden = self.hidden(shared)
        return self.logits(hidden if profile is None else self.adapter(hidden, profile, owner))
