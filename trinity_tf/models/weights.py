"""A model's weights by name, which is how they are stored, inherited and frozen."""

from collections.abc import Iterator
from contextlib import contextmanager

from trinity_tf.backend import keras, tf


def named_weights(layer: keras.layers.Layer) -> dict[str, tf.Variable]:
    """By their path through the layers' attributes, such as `network/extractor/gate/kernel`."""
    named = {}
    for name, value in _public_attributes(layer):
        if isinstance(value, tf.Variable):
            named[name] = value
        elif isinstance(value, keras.Model):  # A user's own, whose insides we don't know.
            named |= {f"{name}/{n}": weight for n, weight in enumerate(value.weights)}
        elif isinstance(value, keras.layers.Layer) and not isinstance(value, keras.metrics.Metric):
            named |= {f"{name}/{path}": weight for path, weight in named_weights(value).items()}
    return named


@contextmanager
def frozen(model: keras.Model) -> Iterator[None]:
    """Makes the weights constants, so that a graph traced meanwhile can fold them."""
    layers = [vars(layer) for layer in model.submodules]
    originals = [dict(attributes) for attributes in layers]
    try:
        for attributes in layers:
            for name, value in attributes.items():
                if isinstance(value, tf.Variable):
                    attributes[name] = tf.constant(value.numpy())
                elif _is_list_of_weights(name, value):
                    attributes[name] = [tf.constant(weight.numpy()) for weight in value]
        yield
    finally:
        for attributes, original in zip(layers, originals, strict=True):
            attributes.update(original)


def _public_attributes(layer: keras.layers.Layer) -> Iterator[tuple[str, object]]:
    """A list's members count as attributes with numbered names, and a dict's by their keys."""
    for name, value in vars(layer).items():
        if name.startswith("_"):
            continue
        if isinstance(value, list):
            yield from ((f"{name}{n}", member) for n, member in enumerate(value))
        elif isinstance(value, dict):
            yield from ((f"{name}/{key}", member) for key, member in value.items())
        else:
            yield name, value


def _is_list_of_weights(name: str, value: object) -> bool:
    is_list = isinstance(value, list) and not name.startswith("_")
    return bool(is_list and value and all(isinstance(member, tf.Variable) for member in value))  # type: ignore[attr-defined]
