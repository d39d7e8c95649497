"""TF Serving's messages, and the memory that a request will take."""

from typing import Any

from trinity_tf.backend import silenced
from trinity_tf.models.exported.refusal import ServingError
from trinity_tf.models.exported.wire import FLOAT, STRING
from trinity_tf.serving import limits

with silenced():
    from tensorflow_serving.apis import (
        get_model_metadata_pb2,
        get_model_status_pb2,
        model_pb2,
        model_service_pb2_grpc,
        predict_pb2,
        prediction_service_pb2_grpc,
    )

__all__ = [
    "ServingError",
    "get_model_metadata_pb2",
    "get_model_status_pb2",
    "model_pb2",
    "model_service_pb2_grpc",
    "predict_pb2",
    "prediction_service_pb2_grpc",
]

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
        if tensor.dtype == FLOAT:
            numbers += size
        elif tensor.dtype == STRING:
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
