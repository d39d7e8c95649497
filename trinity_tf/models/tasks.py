"""What the model learns. Each task has its labels, loss, outputs and metrics in one place.

The model gives every task in `tasks_of` a tower and per-scenario calibration. The export, `predict`
and training take what they need from here.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from trinity_tf.backend import keras, tf, tfrs
from trinity_tf.layers.duration_heads import DurationHeads
from trinity_tf.models.spec import Spec
from trinity_tf.schema.tasks import CLICK, DURATION

Outputs = dict[str, tf.Tensor]

_SIDE_TASK_WEIGHT = 0.3  # Of a loss other than the click's.


class Targets(NamedTuple):
    """Each is [row, logit], float32."""

    labels: Any
    weights: Any  # Zero where a row says nothing about a logit.
    shifts: Any  # Added to the logits in training, to undo how the rows were sampled.


class Task(tfrs.tasks.Ranking):
    """Log loss on `units` logits. A subclass gives its `targets` and its `outputs`.

    With `measured`, `fit` and `evaluate` report the task's AUC.
    """

    depends_on_position = True  # Whether its label needs the item to be noticed.

    def __init__(self, name: str, units: int, loss_weight: float, measured: bool) -> None:
        metrics = [keras.metrics.AUC(name=f"{name}_auc", from_logits=True)] if measured else []
        super().__init__(_log_loss, metrics, name=name)
        self.units, self.loss_weight = units, loss_weight

    def targets(self, rows: pl.DataFrame) -> Targets:
        """`rows` are examples. Their `shift` is by how much sampling raised a click's log-odds."""
        raise NotImplementedError

    def outputs(self, logits: tf.Tensor, earlier: Outputs) -> Outputs:
        """What the export returns, given the outputs of the tasks before this one."""
        raise NotImplementedError


class Click(Task):
    def __init__(self, measured: bool) -> None:
        super().__init__(CLICK, 1, 1.0, measured)

    def targets(self, rows: pl.DataFrame) -> Targets:
        clicked = _columns(rows, pl.col(CLICK))
        return Targets(clicked, np.ones_like(clicked), _columns(rows, pl.col("shift")))

    def outputs(self, logits: tf.Tensor, earlier: Outputs) -> Outputs:
        p_click = tf.sigmoid(logits[:, 0])
        return {"p_click": p_click, "p_satisfied": p_click}  # Until durations say more.


class Duration(Task):
    """How long a click lasts. A logit trains on the timed clicks that passed the edge before it."""

    depends_on_position = False

    def __init__(self, spec: Spec, measured: bool) -> None:
        super().__init__(DURATION, len(spec.duration_edges), _SIDE_TASK_WEIGHT, measured)
        self.edges = tuple(spec.duration_edges)
        self.satisfied_class = spec.satisfied_class
        self.heads = DurationHeads(spec.class_seconds)

    def targets(self, rows: pl.DataFrame) -> Targets:
        seconds = pl.when(pl.col(CLICK) == 1).then("duration_s")
        passed = _columns(rows, *(seconds > edge for edge in self.edges))
        reached = _columns(rows, seconds.is_not_null(), *(seconds > e for e in self.edges[:-1]))
        return Targets(passed, reached, np.zeros_like(passed))

    def outputs(self, logits: tf.Tensor, earlier: Outputs) -> Outputs:
        p_click, given_click = earlier["p_click"], self.heads(logits)
        return {
            "p_satisfied": p_click * given_click["p_at_least"][:, self.satisfied_class - 1],
            "p_duration": given_click["p_class"],
            "expected_seconds": p_click * given_click["seconds"],
        }


class Reaction(Task):
    """A further 0/1 column, such as `like`. A row where it is empty doesn't train it."""

    def __init__(self, column: str, satisfies: bool, measured: bool) -> None:
        super().__init__(column, 1, _SIDE_TASK_WEIGHT, measured)
        self.satisfies = satisfies

    def targets(self, rows: pl.DataFrame) -> Targets:
        label = pl.col(self.name) if self.name in rows.columns else pl.lit(None, pl.Int8)
        undo_sampling = (-pl.col("shift") * pl.col(CLICK)).exp()
        weights = _columns(rows, label.is_not_null() * undo_sampling)
        return Targets(_columns(rows, label), weights, np.zeros_like(weights))

    def outputs(self, logits: tf.Tensor, earlier: Outputs) -> Outputs:
        p = tf.sigmoid(logits[:, 0])
        return {f"p_{self.name}": p} | ({"p_satisfied": p} if self.satisfies else {})


def tasks_of(spec: Spec, measured: bool) -> list[Task]:
    tasks: list[Task] = [Click(measured)]
    if spec.duration_edges:
        tasks.append(Duration(spec, measured))
    satisfying = spec.model.satisfied_by
    return tasks + [Reaction(name, name == satisfying, measured) for name in spec.outcomes]


def _columns(rows: pl.DataFrame, *values: pl.Expr) -> Any:
    """[row, value] as floats, with 0 for null."""
    named = {f"__{n}": value.cast(pl.Float32).fill_null(0) for n, value in enumerate(values)}
    return rows.with_columns(**named).select(list(named)).to_numpy(order="c", writable=True)


def _log_loss(y_true: tf.Tensor, y_pred: tf.Tensor, sample_weight: tf.Tensor) -> tf.Tensor:
    losses = (tf.nn.softplus(y_pred) - y_true * y_pred) * sample_weight
    return tf.reduce_mean(tf.reduce_sum(losses, axis=1))
