"""The ranking service on gRPC."""

from collections.abc import Callable
from functools import partial
from typing import Any

import grpc
import numpy as np
from google.protobuf.message_factory import GetMessageClass

from trinity_tf.serving.ranking.calls import SERVICE, Caller, Calls
from trinity_tf.serving.ranking.responses import Fields

_DELIMITED = 2  # Protobuf's wire type for a packed list.


def add_service(server: grpc.Server, calls: Calls) -> None:
    handlers = {
        method.name: grpc.unary_unary_rpc_method_handler(
            partial(_answer, calls.by_name[method.name], GetMessageClass(method.output_type)),
            GetMessageClass(method.input_type).FromString,
            GetMessageClass(method.output_type).SerializeToString,
        )
        for method in SERVICE.methods
    }
    service = grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)
    server.add_generic_rpc_handlers([service])


def _answer(call: Callable[[Any, Caller], Fields], kind: type, request: Any, caller: Caller) -> Any:
    response = kind()
    fill(response, call(request, caller))
    return response


def fill(message: Any, fields: Fields) -> None:
    """Like the message's constructor, but an array is copied whole, not value by value."""
    for name, value in fields.items():
        if isinstance(value, np.ndarray):
            message.MergeFromString(_packed(message.DESCRIPTOR.fields_by_name[name].number, value))
        elif isinstance(value, dict):
            _fill_nested(getattr(message, name), value)
        elif not isinstance(value, list):
            setattr(message, name, value)
        elif value and isinstance(value[0], dict):
            add = getattr(message, name).add
            for member in value:
                add(**member)
        elif value:
            getattr(message, name).extend(value)


def _fill_nested(target: Any, value: dict[str, Any]) -> None:
    if hasattr(target, "DESCRIPTOR"):
        fill(target, value)
    elif hasattr(target, "get_or_create"):  # A map of messages.
        for key, member in value.items():
            fill(target[key], member)
    else:
        target.update(value)


def _packed(number: int, values: np.ndarray) -> bytes:
    """A list of floats or of booleans, as it goes on the wire."""
    data = (values if values.dtype == bool else values.astype("<f4", copy=False)).tobytes()
    return _varint(number << 3 | _DELIMITED) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
