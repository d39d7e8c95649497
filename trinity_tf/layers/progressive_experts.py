"""Progressive Layered Extraction (Tang et al., 2020), the paper's baseline backbone."""

from typing import Any

from trinity_tf.backend import keras, tf


class ProgressiveExperts(keras.layers.Layer):
    """Two levels, each with one expert per task and one shared expert.

    A task's gate mixes its own expert with the shared one; the shared gate mixes them all. The
    first level's linear part is the caller's, so that it can be summed over growing inputs.

    Shapes: [batch, input_width] → a [batch, units] for each task.
    """

    def __init__(self, tasks: int, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tasks = tasks
        self.widths = [units] * (tasks + 1) + [2] * tasks + [tasks + 1]
        self.input_width = sum(self.widths)
        dense = keras.layers.Dense
        self.experts = [dense(units, "elu", name=f"expert{n}") for n in range(tasks + 1)]
        self.gates = [dense(2, name=f"gate{n}") for n in range(tasks)]

    def call(self, projected: tf.Tensor) -> list[tf.Tensor]:
        parts = tf.split(projected, self.widths, axis=1)
        experts, gates = [tf.nn.elu(p) for p in parts[: self.tasks + 1]], parts[self.tasks + 1 :]
        mixed = [*self._by_task(experts, gates), _mix(experts, gates[-1])]
        experts = [expert(x) for expert, x in zip(self.experts, mixed, strict=True)]
        return self._by_task(experts, [gate(x) for gate, x in zip(self.gates, mixed, strict=False)])

    def _by_task(self, experts: list[tf.Tensor], gates: list[tf.Tensor]) -> list[tf.Tensor]:
        return [_mix([experts[task], experts[-1]], gates[task]) for task in range(self.tasks)]


def _mix(experts: list[tf.Tensor], logits: tf.Tensor) -> tf.Tensor:
    weights = tf.split(tf.nn.softmax(logits), len(experts), axis=1)
    return tf.add_n([expert * weight for expert, weight in zip(experts, weights, strict=True)])
