"""What the exported layers share: registration for saving, and checks of their arguments."""

from typing import Any

from trinity_tf.backend import keras, tf

serializable = keras.saving.register_keras_serializable(package="trinity")


def require_axes(layer: keras.layers.Layer, shape: Any, *axes: str) -> list[int]:
    """Checks that `shape` is [batch, *axes] with known sizes, and returns those."""
    known = tf.TensorShape(shape)
    if known.rank != 1 + len(axes) or not known[1:].is_fully_defined():
        raise ValueError(
            f"{type(layer).__name__} takes a tensor of shape [batch, {', '.join(axes)}] "
            f"with every size but the first known, not {known}"
        )
    return known[1:].as_list()


def require_positive(**sizes: int) -> None:
    for name, size in sizes.items():
        if size < 1:
            raise ValueError(f"{name} must be 1 or more, not {size}")
