"""A linear layer over all of a batch's embeddings."""

from typing import Any

from trinity_tf.backend import keras, tf
from trinity_tf.layers.field_dense import FieldDense


class Projection(keras.layers.Layer):
    """The sum of a `FieldDense` on each block. The users' blocks are projected once per user.

    Shapes: user blocks [user, field, dim], row blocks [batch, field, dim], and owner [batch] or
    None where each row has its own user → [batch, units].
    """

    def __init__(self, units: int, start_at_zero: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.start_at_zero = units, start_at_zero

    def build(self, shapes: tuple[list[tf.TensorShape], list[tf.TensorShape]]) -> None:
        self.user, self.rows = (
            [
                FieldDense(self.units, self.start_at_zero, name=f"{name}{n}")
                for n in range(len(blocks))
            ]
            for name, blocks in zip(("user", "rows"), shapes, strict=True)
        )

    def call(
        self, blocks: tuple[list[tf.Tensor], list[tf.Tensor]], owner: tf.Tensor | None = None
    ) -> tf.Tensor:
        user, rows = (
            [layer(x) for layer, x in zip(layers, side, strict=True) if x.shape[1]]
            for layers, side in zip((self.user, self.rows), blocks, strict=True)
        )
        by_user = tf.add_n(user)
        return tf.add_n([by_user if owner is None else tf.gather(by_user, owner), *rows])
