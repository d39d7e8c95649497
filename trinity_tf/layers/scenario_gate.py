"""Feature modulation by scenario and card type (Trinity, section 2.2.1)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from trinity_tf.backend import keras, tf
from trinity_tf.layers.base import require_axes, require_positive, serializable
from trinity_tf.layers.sparse_groups import SparseGroups


class Choice(NamedTuple):
    """An embedding table [value, dim], and the value that each row of a batch has."""

    table: tf.Tensor
    index: tf.Tensor


@serializable
class ScenarioGate(keras.layers.Layer):
    """Factors to multiply features by: `2·sigmoid(context @ W)`. The 2 centres them on 1.

    Args:
        units: The number of factors for each group.
        groups: The number of groups of features.

    Shapes: context [batch, width], such as scenario embeddings → [batch, groups, units].

    >>> ScenarioGate(units=2)(tf.zeros([1, 8])).numpy().tolist()
    [[[1.0, 1.0]]]
    """

    def __init__(self, units: int, groups: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(units=units, groups=groups)
        self.units, self.groups = units, groups

    def build(self, shape: tf.TensorShape) -> None:
        (width,) = require_axes(self, shape, "width")
        normal = keras.initializers.RandomNormal(stddev=0.5)
        self.kernel = self.add_weight("kernel", (width, self.groups, self.units), None, normal)
        self.input_spec = keras.layers.InputSpec(shape=(None, width))
        self.built = True

    def call(self, context: tf.Tensor) -> tf.Tensor:
        return 2 * tf.sigmoid(tf.tensordot(context, self.kernel, 1))

    def sparse(self, groups: SparseGroups, choices: Sequence[Choice]) -> SparseGroups:
        """Values [active, units] times their factors, where the context joins the `choices`.

        Scenarios and card types are few, so the product is taken once for each and looked up.
        """
        kernel = tf.reshape(self.kernel, [-1, self.groups * self.units])
        parts = tf.split(kernel, [choice.table.shape[1] for choice in choices])
        logits = []
        for choice, part in zip(choices, parts, strict=True):
            by_value_and_group = tf.reshape(choice.table @ part, [-1, self.units])
            value = tf.gather(choice.index, groups.row)
            logits.append(tf.gather(by_value_and_group, value * self.groups + groups.group))
        factors = 2 * tf.sigmoid(tf.add_n(logits))
        return groups.with_values(groups.values * factors)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units, "groups": self.groups}
