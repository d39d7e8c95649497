"""Tensors to and from TF Serving's messages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trinity_tf.backend import silenced, tf
from trinity_tf.models.exported.refusal import ServingError
from trinity_tf.models.exported.requests import Inputs
from trinity_tf.models.exported.signatures import MODEL_NAME

with silenced():
    from tensorflow_serving.apis import predict_pb2, prediction_log_pb2

__all__ = ["prediction_log_pb2"]

FLOAT, STRING = tf.float32.as_datatype_enum, tf.string.as_datatype_enum


def read_inputs(request: Any) -> Inputs:
    return {name: from_proto(name, tensor) for name, tensor in request.inputs.items()}


def from_proto(name: str, tensor: Any) -> NDArray[Any]:
    try:
        return tf.make_ndarray(tensor)
    except (TypeError, ValueError) as error:
        raise ServingError(f"tensor parsing error: {name}: {error}") from error


def fill_proto(tensor: Any, array: NDArray[Any]) -> None:
    """Uses the typed value fields, as TF Serving does; clients read `float_val`."""
    for size in array.shape:
        tensor.tensor_shape.dim.add(size=size)
    values = array.ravel().tolist()
    if array.dtype == np.float32:
        tensor.dtype = FLOAT
        tensor.float_val.extend(values)
    else:
        tensor.dtype = STRING
        tensor.string_val.extend(v.encode() if isinstance(v, str) else v for v in values)


def predict_request(signature: str, inputs: Inputs) -> Any:
    request = predict_pb2.PredictRequest()
    request.model_spec.name, request.model_spec.signature_name = MODEL_NAME, signature
    for name, array in inputs.items():
        fill_proto(request.inputs[name], array)
    return request
