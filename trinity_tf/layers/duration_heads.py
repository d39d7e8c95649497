"""The duration classes t₁…tₙ (Trinity, figure 2)."""

from collections.abc import Sequence
from typing import Any

from trinity_tf.backend import keras, tf
from trinity_tf.layers.base import require_axes, serializable


@serializable
class DurationHeads(keras.layers.Layer):
    """Ordered duration classes, from one logit for each edge between two of them.

    Logit `k` is the log-odds of lasting past edge `k`, given that the edge before it was passed. So
    the classes are ordered, and sum to 1, by construction.

    Args:
        class_seconds: The mean duration of each class, shortest first.

    Shapes: logits [batch, classes - 1] → `p_class` and `p_at_least` [batch, classes], and the mean
    `seconds` [batch].

    >>> outputs = DurationHeads([10, 100])(tf.zeros([1, 1]))
    >>> outputs["p_class"].numpy().tolist(), outputs["seconds"].numpy().tolist()
    ([[0.5, 0.5]], [55.0])
    """

    def __init__(self, class_seconds: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if len(class_seconds) < 2:
            raise ValueError(f"class_seconds needs two classes or more, not {list(class_seconds)}")
        self.class_seconds = tuple(map(float, class_seconds))

    def build(self, shape: tf.TensorShape) -> None:
        (edges,), classes = require_axes(self, shape, "edge"), len(self.class_seconds)
        if edges != classes - 1:
            raise ValueError(f"{classes} duration classes take {classes - 1} logits, not {edges}")

    def call(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        past_edge = tf.math.cumprod(tf.sigmoid(logits), axis=1)
        at_least = tf.pad(past_edge, [[0, 0], [1, 0]], constant_values=1)
        p_class = at_least - tf.pad(past_edge, [[0, 0], [0, 1]])
        seconds = tf.reduce_sum(p_class * self.class_seconds, axis=1)
        return {"p_class": p_class, "p_at_least": at_least, "seconds": seconds}

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"class_seconds": list(self.class_seconds)}
