"""TF Serving's messages, its errors, and tensors to and from the wire."""

import math
from typing import Any

import grpc
import numpy as np
from numpy.typing import NDArray

from trinity_tf.backend import silenced, tf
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
    "get_model_metadata_pb2",
    "get_model_status_pb2",
    "model_pb2",
    "model_service_pb2_grpc",
    "predict_pb2",
    "prediction_log_pb2",
    "prediction_service_pb2_grpc",
]

MAX_REQUEST_BYTES = 64 * 2**20
MAX_ROWS = 20_000  # Rows, or users × candidates.
MAX_IN_FLIGHT = 256  # For each of gRPC and REST.

_MAX_VALUES = MAX_REQUEST_BYTES // 4


class ServingError(Exception):
    """A refusal, with the gRPC status that TF Serving gives for it."""

    def __init__(
        self, message: str, code: grpc.StatusCode = grpc.StatusCode.INVALID_ARGUMENT
    ) -> None:
        super().__init__(message)
        self.code = code


def read_inputs(request: Any) -> Inputs:
    shapes = [[d.size for d in tensor.tensor_shape.dim] for tensor in request.inputs.values()]
    if any(size < 0 for shape in shapes for size in shape):
        raise ServingError("tensor parsing error: a dimension is negative")
    # A short list of values is repeated to fill the shape, so a small message can be huge.
    if sum(math.prod(max(size, 1) for size in shape) for shape in shapes) > _MAX_VALUES:
        raise ServingError(f"the inputs have more than {_MAX_VALUES:,} values")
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
        tensor.dtype = tf.float32.as_datatype_enum
        tensor.float_val.extend(values)
    else:
        tensor.dtype = tf.string.as_datatype_enum
        tensor.string_val.extend(v.encode() if isinstance(v, str) else v for v in values)


def predict_request(signature: str, inputs: Inputs) -> Any:
    request = predict_pb2.PredictRequest()
    request.model_spec.name, request.model_spec.signature_name = MODEL_NAME, signature
    for name, array in inputs.items():
        fill_proto(request.inputs[name], array)
    return request
