"""Starting the gRPC and REST listeners. Each stops when its `ExitStack` closes."""

import asyncio
import socket
import ssl
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import grpc
from aiohttp import web
from google.protobuf.message import DecodeError

from trinity_tf.errors import InputError
from trinity_tf.models.exported.refusal import ServingError
from trinity_tf.serving import limits, sizing
from trinity_tf.serving.access import Access
from trinity_tf.serving.limits import MemoryBudget, Reservation
from trinity_tf.serving.metrics import Metrics

GRACE_SECONDS = 5.0

_OPEN_TO_ALL = "/grpc.health.v1.Health/"
_SMALL_BYTES = 2**17  # A message of this size parses into a few megabytes at most.


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=512)
    except (OSError, OverflowError) as error:
        message = f"cannot listen on {address(host, port)} ({error}); check --host and {flag}"
        raise InputError(message) from error


def grpc_server(
    workers: ThreadPoolExecutor, access: Access, metrics: Metrics, budget: MemoryBudget
) -> grpc.Server:
    options = [
        ("grpc.max_receive_message_length", limits.MAX_REQUEST_BYTES),
        ("grpc.so_reuseport", 0),  # Otherwise a second server would silently share the port.
    ]
    gate = [_Gatekeeper(access, metrics, budget)]
    return grpc.server(workers, None, gate, options, maximum_concurrent_rpcs=limits.MAX_IN_FLIGHT)


class _Gatekeeper(grpc.ServerInterceptor):
    """Checks the token and the request's size, and times each unary call."""

    def __init__(self, access: Access, metrics: Metrics, budget: MemoryBudget) -> None:
        self._access, self._metrics, self._budget = access, metrics, budget

    def intercept_service(self, continuation: Callable, details: Any) -> Any:
        handler = continuation(details)
        if handler is None or details.method.startswith(_OPEN_TO_ALL):
            return handler
        admitted = self._access.admits(dict(details.invocation_metadata).get("authorization"))
        if admitted and handler.unary_unary is None:
            return handler

        def answer(data: bytes, context: Any) -> Any:
            started = time.perf_counter()
            code = grpc.StatusCode.UNKNOWN
            try:
                if not admitted:
                    context.abort(
                        grpc.StatusCode.UNAUTHENTICATED, "a valid bearer token is required"
                    )
                with Reservation(self._budget) as memory:
                    if len(data) > _SMALL_BYTES:
                        _reserve(memory, handler, data, context)
                    response = handler.unary_unary(_parsed(handler, data, context), context)
                code = grpc.StatusCode.OK
                return response
            finally:
                name = details.method.rpartition("/")[2]
                self._metrics.observe(
                    name, (context.code() or code).name, time.perf_counter() - started
                )

        return grpc.unary_unary_rpc_method_handler(answer, None, handler.response_serializer)


def _reserve(memory: Reservation, handler: Any, data: bytes, context: Any) -> None:
    """Refuses a message that would take too much memory once parsed."""
    values = sizing.message_values(data, handler.request_deserializer(b"").DESCRIPTOR)
    if values > limits.MAX_VALUES:
        message = f"the request has more than {limits.MAX_VALUES:,} values"
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, message)
    try:
        memory.add(2 * len(data) + values * limits.WIRE_VALUE_BYTES)  # As sent, and as parsed.
    except ServingError as error:
        context.abort(error.code, str(error))


def _parsed(handler: Any, data: bytes, context: Any) -> Any:
    """gRPC itself would call a message that doesn't parse an internal error."""
    try:
        return handler.request_deserializer(data)
    except DecodeError as error:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"the request is malformed: {error}")


def start_rest(
    app: web.Application, listener: socket.socket, tls: ssl.SSLContext | None, stack: ExitStack
) -> None:
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    stack.callback(loop.close)
    stack.callback(thread.join)
    stack.callback(loop.call_soon_threadsafe, loop.stop)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=GRACE_SECONDS)

    async def start() -> None:
        await runner.setup()
        await web.SockSite(runner, listener, ssl_context=tls).start()

    asyncio.run_coroutine_threadsafe(start(), loop).result()
    stack.callback(lambda: asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result())
