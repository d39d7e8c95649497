"""TF Serving's messages, and tensors to and from the wire."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trinity_tf.backend import silenced, tf
from trinity_tf.serving import limits
from trinity_tf.serving.refusal import ServingError
from trinity_tf.serving.requests import Inputs
from trinity_tf.store.folder import MODEL_NAME

with silenced():
    from tensorflow_serving.apis import (
        get_model_metadata_pb2,
        get_model_status_pb2,
        model_pb2,
        model_service_pb2_grpc,
        predict_pb2,
        prediction_log_pb2,
        prediction_service_pb2_grpc,
    )

__all__ = [
    "ServingError",
    "get_model_metadata_pb2",
    "get_model_status_pb2",
    "model_pb2",
    "model_service_pb2_grpc",
    "predict_pb2",
    "prediction_log_pb2",
    "prediction_service_pb2_grpc",
]

_FLOAT, _STRING = tf.float32.as_datatype_enum, tf.string.as_datatype_enum
_MAX_DIMENSIONS = 8
_MAX_INPUTS = 64


def input_bytes(request: Any) -> int:
    """The memory that the request's tensors will take. Refuses those that are past the limits.

    A short list of values fills its shape by repeating the last, so a small message can be huge.
    """
    if len(request.inputs) > _MAX_INPUTS:
        raise ServingError(f"the request has more than {_MAX_INPUTS} inputs")
    numbers = texts = repeated_bytes = 0
    for name, tensor in request.inputs.items():
        size = _size(name, tensor)
        if tensor.dtype == _FLOAT:
            numbers += size
        elif tensor.dtype == _STRING:
            sent = tensor.string_val
            texts += max(size, len(sent))
            if 0 < len(sent) < size:
                repeated_bytes += (size - len(sent)) * len(sent[-1])
        else:
            raise ServingError(f"input {name} must be float32 or string")
    if numbers + texts > limits.MAX_VALUES:
        raise ServingError(f"the inputs have more than {limits.MAX_VALUES:,} values")
    if texts > limits.MAX_TEXT_VALUES:
        raise ServingError(f"the inputs have more than {limits.MAX_TEXT_VALUES:,} text values")
    if repeated_bytes > limits.MAX_REQUEST_BYTES:
        raise ServingError(f"the inputs repeat over {limits.MAX_REQUEST_BYTES:,} bytes of text")
    return numbers * limits.WIRE_VALUE_BYTES + texts * limits.TEXT_VALUE_BYTES + repeated_bytes


def _size(name: str, tensor: Any) -> int:
    dimensions, size = tensor.tensor_shape.dim, 1
    if len(dimensions) > _MAX_DIMENSIONS:
        raise ServingError(f"input {name} has more than {_MAX_DIMENSIONS} dimensions")
    for dimension in dimensions:
        if dimension.size < 0:
            raise ServingError("tensor parsing error: a dimension is negative")
        size *= dimension.size or 1
    return size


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
        tensor.dtype = _FLOAT
        tensor.float_val.extend(values)
    else:
        tensor.dtype = _STRING
        tensor.string_val.extend(v.encode() if isinstance(v, str) else v for v in values)


def predict_request(signature: str, inputs: Inputs) -> Any:
    request = predict_pb2.PredictRequest()
    request.model_spec.name, request.model_spec.signature_name = MODEL_NAME, signature
    for name, array in inputs.items():
        fill_proto(request.inputs[name], array)
    return request
