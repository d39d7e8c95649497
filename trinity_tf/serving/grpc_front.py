"""The gRPC server, which takes each call through the gate and onto its lane."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc import StatusCode

from trinity_tf.errors import LimitError
from trinity_tf.models.exported.refusal import ServingError
from trinity_tf.serving import limits, sizing
from trinity_tf.serving.gate import REFUSALS, Gate, as_refusal
from trinity_tf.serving.limits import Reservation

_OPEN_TO_ALL = "/grpc.health.v1.Health/"
_SMALL_BYTES = 2**17  # A message of this size parses into a few megabytes at most.
_CONNECTION_AGE_MS = 60_000


def grpc_server(gate: Gate, shares_port: bool) -> grpc.Server:
    options = [
        ("grpc.max_receive_message_length", limits.MAX_REQUEST_BYTES),
        ("grpc.so_reuseport", int(shares_port)),  # It is on by default.
    ]
    if shares_port:  # Callers reconnect between calls, and so find a worker that was replaced.
        options.append(("grpc.max_connection_age_ms", _CONNECTION_AGE_MS))
    return grpc.server(gate.lanes.instant, None, [_Gatekeeper(gate)], options)


class _Gatekeeper(grpc.ServerInterceptor):
    """gRPC's own limit on calls in flight would refuse health checks too, and count nothing."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def intercept_service(self, continuation: Callable, details: Any) -> Any:
        """Runs on the one thread that accepts calls, so it must not wait."""
        started, lanes = time.perf_counter(), self._gate.lanes
        handler = continuation(details)
        if handler and details.method.startswith(_OPEN_TO_ALL):
            return handler
        method = details.method.rpartition("/")[2] if handler else "unknown"
        lane = lanes.streams if handler and handler.stream_stream else lanes.of(method)
        try:
            self._gate.admit(dict(details.invocation_metadata).get("authorization"), lane)
            if handler is None:
                raise ServingError("there is no such method", StatusCode.UNIMPLEMENTED)
        except ServingError as refusal:
            refuse = partial(_refuse, refusal)
            return grpc.stream_unary_rpc_method_handler(
                partial(self._counted, method, started, refuse)
            )
        if handler.stream_stream:
            return handler._replace(stream_stream=_on(lane, handler.stream_stream))
        answer = partial(self._counted, method, started, partial(self._answer, handler))
        # Taken as a stream of one message, so that a call is counted even if that never arrives.
        return grpc.stream_unary_rpc_method_handler(
            _on(lane, answer), None, handler.response_serializer
        )

    def _counted(
        self, method: str, started: float, answer: Callable, messages: Iterator[bytes], context: Any
    ) -> Any:
        code = StatusCode.UNKNOWN
        try:
            response = answer(messages, context)
            code = StatusCode.OK
            return response
        except REFUSALS as error:
            refusal = as_refusal(error)
            code = refusal.code
            context.abort(code, str(refusal))
        finally:
            self._gate.metrics.observe(method, code.name, time.perf_counter() - started)

    def _answer(self, handler: Any, messages: Iterator[bytes], context: Any) -> Any:
        try:
            data = next(messages)
        except (grpc.RpcError, StopIteration) as error:
            raise ServingError("the request did not arrive", StatusCode.CANCELLED) from error
        with Reservation(self._gate.budget) as memory:
            if len(data) > _SMALL_BYTES:
                memory.add(_parsed_bytes(data, handler.request_deserializer(b"").DESCRIPTOR))
            try:
                request = handler.request_deserializer(data)
            except DecodeError as error:  # gRPC itself would call this an internal error.
                raise ServingError(f"the request is malformed: {error}") from error
            return handler.unary_unary(request, context)


def _on(lane: ThreadPoolExecutor, behaviour: Callable) -> Callable:
    placed: Any = partial(behaviour)
    placed.experimental_thread_pool = lane
    return placed


def _refuse(refusal: ServingError, *_: object) -> None:
    raise refusal


def _parsed_bytes(data: bytes, descriptor: Any) -> int:
    """The memory that a message will take, as sent and as parsed. Refuses one past the limit."""
    values = sizing.message_values(data, descriptor)
    if values > limits.MAX_VALUES:
        raise LimitError(f"the request has more than {limits.MAX_VALUES:,} values")
    return 2 * len(data) + values * limits.WIRE_VALUE_BYTES
