"""From logits to what the export returns."""

from collections.abc import Sequence
from typing import Any

from trinity_tf.backend import keras, tf
from trinity_tf.config import ScoreConfig


class Heads(keras.layers.Layer):
    """Click probability, ordered duration classes, and what follows from the two.

    Logit 0 is the click's. Logit `k` is the log-odds of lasting past edge `k` given a click that
    lasted past the edge before it, so the classes are ordered and sum to 1 by construction.

    Shapes: logits [batch, 1 + edges] → [batch] each, and `p_duration` [batch, classes].
    """

    def __init__(
        self,
        class_seconds: Sequence[float],
        satisfied_class: int,
        score: ScoreConfig,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.class_seconds, self.score = tuple(class_seconds), score
        self.satisfied_class = min(satisfied_class, len(class_seconds))

    def call(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        steps = tf.sigmoid(logits)
        outputs = {"p_click": steps[:, 0], "p_satisfied": steps[:, 0]}
        score = self.score.click * outputs["p_click"]
        if self.class_seconds:
            reached = tf.math.cumprod(tf.pad(steps[:, 1:], [[0, 0], [1, 0]], constant_values=1), 1)
            classes = reached - tf.pad(reached[:, 1:], [[0, 0], [0, 1]])
            outputs["p_duration"] = classes
            outputs["p_satisfied"] = steps[:, 0] * reached[:, self.satisfied_class - 1]
            seconds = tf.reduce_sum(classes * self.class_seconds, axis=1)
            outputs["expected_seconds"] = steps[:, 0] * seconds
            score += self.score.seconds * outputs["expected_seconds"]
        return outputs | {"score": score + self.score.satisfied * outputs["p_satisfied"]}
