"""A linear layer over all of a batch's embeddings."""

from typing import Any, NamedTuple

from trinity_tf.backend import keras, tf
from trinity_tf.layers.field_dense import FieldDense


class Blocks(NamedTuple):
    """Embeddings in blocks that can each gain fields."""

    user: list[tf.Tensor]  # Each is [user, field, dim].
    rows: list[tf.Tensor]  # Each is [batch, field, dim].


class Projection(keras.layers.Layer):
    """The sum of a `FieldDense` on each block. The users' blocks are projected once per user.

    Shapes: blocks, and owner [batch] or None where each row has its own user → [batch, units].
    """

    def __init__(self, units: int, start_at_zero: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.start_at_zero = units, start_at_zero

    def build(self, shapes: Blocks) -> None:
        self.user = [self._dense(f"user{n}") for n in range(len(shapes.user))]
        self.rows = [self._dense(f"rows{n}") for n in range(len(shapes.rows))]

    def call(self, blocks: Blocks, owner: tf.Tensor | None = None) -> tf.Tensor:
        by_user = tf.add_n(_projected(self.user, blocks.user))
        if owner is not None:
            by_user = tf.gather(by_user, owner)
        return tf.add_n([by_user, *_projected(self.rows, blocks.rows)])

    def _dense(self, name: str) -> FieldDense:
        return FieldDense(self.units, self.start_at_zero, name=name)


def _projected(layers: list[FieldDense], blocks: list[tf.Tensor]) -> list[tf.Tensor]:
    """Leaves out a block with no fields yet."""
    return [layer(block) for layer, block in zip(layers, blocks, strict=True) if block.shape[1]]
