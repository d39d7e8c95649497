"""A user's Keras model as text, so that any later process can build it again."""

import json
from typing import Any

from trinity_tf.backend import keras
from trinity_tf.errors import InputError


def describe_network(model: keras.Model) -> str:
    """The model's architecture, without its weights. Equal architectures give equal text."""
    shapes = [getattr(model, name, None) for name in ("input_shape", "output_shape")]
    is_flat = all(isinstance(shape, tuple) and len(shape) == 2 and shape[1] for shape in shapes)
    if not (isinstance(model, keras.Model) and is_flat):
        raise InputError(
            "network must be a Sequential or functional Keras 2 model that starts with "
            "keras.Input((width,)) and returns one tensor [batch, units]"
        )
    stored = json.loads(model.to_json())
    # Keras numbers default names by how many layers the process has made before.
    names = {name: f"layer{n}" for n, name in enumerate(dict.fromkeys(_layer_names(stored)))}
    description = json.dumps(
        _renamed({key: stored[key] for key in ("class_name", "config")}, names)
    )
    rebuild_network(description)
    return description


def rebuild_network(description: str) -> keras.Model:
    try:
        return keras.models.model_from_json(description)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"the model's own network cannot be built: {str(error).splitlines()[0][:200]} "
            "Mark your layers with keras.saving.register_keras_serializable, and import them first"
        ) from error


def _layer_names(layer: dict[str, Any]) -> list[str]:
    inner = layer["config"].get("layers", [])
    return [layer["config"]["name"], *(name for one in inner for name in _layer_names(one))]


def _renamed(value: Any, names: dict[str, str], key: str = "") -> Any:
    """Names stand under the key `name`, and in the lists that say which layer feeds which."""
    if isinstance(value, dict):
        return {key: _renamed(inner, names, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [_renamed(inner, names, "name") for inner in value]
    return names.get(value, value) if key == "name" else value
