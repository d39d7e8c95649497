"""A linear layer over all of a batch's embeddings."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from trinity_tf.backend import keras, tf
from trinity_tf.layers.field_dense import FieldDense


class Blocks(NamedTuple):
    """Embeddings in blocks that can each gain fields. None holds the place of a block to come."""

    user: list[tf.Tensor | None]  # Each is [user, field, dim].
    rows: list[tf.Tensor | None]  # Each is [batch, field, dim].
    owned: Sequence[tf.Tensor] = ()  # The first of the rows' blocks, given once for each user.


def by_row(by_user: tf.Tensor, owner: tf.Tensor | None) -> tf.Tensor:
    """`owner` gives each row's user, or is None where each row has its own."""
    return by_user if owner is None else tf.gather(by_user, owner)


class Projection(keras.layers.Layer):
    """The sum of a `FieldDense` on each block. The users' blocks are projected once per user.

    Shapes: blocks, and owner [batch] or None where each row has its own user → [batch, units].
    """

    def __init__(self, units: int, start_at_zero: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.start_at_zero = units, start_at_zero

    def build(self, shapes: Blocks) -> None:
        self.user = [self._dense(f"user{n}") for n in range(len(shapes.user))]
        self.rows = [self._dense(f"rows{n}") for n in range(len(shapes.owned) + len(shapes.rows))]

    def call(self, blocks: Blocks, owner: tf.Tensor | None = None) -> tf.Tensor:
        owned = len(blocks.owned)
        terms = [tf.add_n(_projected(self.user, blocks.user))]
        terms += _projected(self.rows[:owned], blocks.owned)
        if owner is not None:
            terms = [tf.gather(tf.add_n(terms), owner)]
        return tf.add_n([*terms, *_projected(self.rows[owned:], blocks.rows)])

    def _dense(self, name: str) -> FieldDense:
        return FieldDense(self.units, self.start_at_zero, name=name)


def _projected(layers: list[FieldDense], blocks: Sequence[tf.Tensor | None]) -> list[tf.Tensor]:
    """Leaves out a block with no fields yet."""
    pairs = zip(layers, blocks, strict=True)
    return [layer(block) for layer, block in pairs if block is not None and block.shape[1]]
