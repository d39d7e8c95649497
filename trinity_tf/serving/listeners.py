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
from trinity_tf.serving import protocol
from trinity_tf.serving.access import Access
from trinity_tf.serving.metrics import Metrics

GRACE_SECONDS = 5.0

_OPEN_TO_ALL = "/grpc.health.v1.Health/"


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=512)
    except (OSError, OverflowError) as error:
        message = f"cannot listen on {address(host, port)} ({error}); check --host and {flag}"
        raise InputError(message) from error


def grpc_server(workers: ThreadPoolExecutor, access: Access, metrics: Metrics) -> grpc.Server:
    options = [
        ("grpc.max_receive_message_length", protocol.MAX_REQUEST_BYTES),
        ("grpc.so_reuseport", 0),  # Otherwise a second server would silently share the port.
    ]
    gate = [_Gatekeeper(access, metrics)]
    return grpc.server(workers, None, gate, options, maximum_concurrent_rpcs=protocol.MAX_IN_FLIGHT)


class _Gatekeeper(grpc.ServerInterceptor):
    """Checks the token, and times each unary call."""

    def __init__(self, access: Access, metrics: Metrics) -> None:
        self._access, self._metrics = access, metrics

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
                response = handler.unary_unary(_parsed(handler, data, context), context)
                code = grpc.StatusCode.OK
                return response
            finally:
                name = details.method.rpartition("/")[2]
                self._metrics.observe(
                    name, (context.code() or code).name, time.perf_counter() - started
                )

        return grpc.unary_unary_rpc_method_handler(answer, None, handler.response_serializer)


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
