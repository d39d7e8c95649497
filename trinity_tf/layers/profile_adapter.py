"""The User Profile Adapter (Trinity, section 2.2.2), after PPNet (Chang et al., 2023)."""

from trinity_tf.backend import keras, tf
from trinity_tf.layers.base import require_axes, serializable
from trinity_tf.layers.projection import by_row


@serializable
class UserProfileAdapter(keras.layers.Layer):
    """Rescales a tower's units: `hidden * 2·sigmoid(profile @ W + b)`.

    `profile` sums up the user's attributes, the scenario and the card type. `W` and `b` start at
    zero, so the layer starts as the identity.

    Shapes: hidden [batch, units], profile [batch, width] → [batch, units]. Rows may share
    profiles; `owner` [batch] then says which is each one's.

    >>> UserProfileAdapter()(tf.constant([[1.0, 2.0]]), tf.ones([1, 4])).numpy().tolist()
    [[1.0, 2.0]]
    """

    def build(self, shape: tf.TensorShape) -> None:
        (units,) = require_axes(self, shape, "units")
        self.gate = keras.layers.Dense(units, "sigmoid", kernel_initializer="zeros", name="gate")

    def call(
        self, hidden: tf.Tensor, profile: tf.Tensor, owner: tf.Tensor | None = None
    ) -> tf.Tensor:
        require_axes(self, profile.shape, "width")
        return hidden * by_row(2 * self.gate(profile), owner)
