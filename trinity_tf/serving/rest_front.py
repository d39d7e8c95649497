"""The REST port: its routes, and what the calls on them have in common."""

import asyncio
import codecs
import socket
import ssl
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Protocol

import orjson
from aiohttp import web
from grpc import StatusCode

from trinity_tf.errors import LimitError
from trinity_tf.models.exported.refusal import ServingError
from trinity_tf.serving import limits, sizing
from trinity_tf.serving.gate import REFUSALS, Gate, as_refusal
from trinity_tf.serving.health import Health
from trinity_tf.serving.lanes import Lane
from trinity_tf.serving.limits import Reservation

JSON = "application/json"

_OTHER = "REST"  # In the metrics, for TF Serving's routes. These go by their HTTP status.
_HTTP_STATUS = {
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.NOT_FOUND: 404,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.CANCELLED: 499,
    StatusCode.UNAVAILABLE: 503,
}
_TOO_LARGE = 413  # Unlike 429, it doesn't invite the same request again.

Work = Callable[[Any], bytes]  # From the parsed body to the answer's JSON.


class Routes(Protocol):
    def route(self, request: web.Request) -> Work | web.Response:
        """What to do with the body on a thread, or else the whole answer."""


class RankingRoutes(Routes, Protocol):
    methods: dict[str, str]  # By path.


class RestFront:
    def __init__(self, gate: Gate, health: Health, ranking: RankingRoutes, models: Routes) -> None:
        self._gate, self._health, self._ranking, self._models = gate, health, ranking, models

    async def handle(self, request: Any) -> web.Response:
        if request.path == "/healthz" and request.method in ("GET", "HEAD"):
            return self._healthz(request)
        started, method = time.perf_counter(), self._ranking.methods.get(request.path)
        code, status = StatusCode.UNKNOWN, 500
        try:
            response = await self._answer(request, method)
            code, status = StatusCode.OK, response.status
            return response
        except REFUSALS as error:
            traceback.clear_frames(error.__traceback__)  # They hold the body, in a reference cycle.
            refusal = as_refusal(error)
            code = refusal.code
            status = _TOO_LARGE if isinstance(error, LimitError) else _HTTP_STATUS.get(code, 400)
            return web.json_response({"error": str(refusal)}, status=status)
        finally:
            ending = code.name if method else str(status)
            self._gate.metrics.observe(method or _OTHER, ending, time.perf_counter() - started)

    def _healthz(self, request: web.Request) -> web.Response:
        """The cause may name hosts and files, so it takes the token."""
        problem = self._health.problem
        if problem is None:
            return web.json_response({"status": "SERVING"})
        answer = {"status": "NOT_SERVING"}
        if self._gate.access.admits(request.headers.get("Authorization")):
            answer["error"] = problem
        return web.json_response(answer, status=503)

    async def _answer(self, request: web.Request, method: str | None) -> web.Response:
        gate, authorization = self._gate, request.headers.get("Authorization")
        if request.path == "/metrics":  # It is wanted most when the lanes are full.
            gate.admit(authorization)
            return web.Response(body=gate.metrics.as_text(), content_type="text/plain")
        lane = gate.lanes.of(method or _OTHER)
        gate.admit(authorization, lane)
        work = (self._ranking if method else self._models).route(request)
        if isinstance(work, web.Response):
            return work
        with Reservation(gate.budget) as memory:
            body = await _read_body(request, lane, memory)
            answer = await asyncio.wrap_future(lane.submit(lambda: work(_parsed(body, memory))))
        return web.Response(body=answer, content_type=JSON)


def start_rest(
    front: RestFront, listener: socket.socket, tls: ssl.SSLContext | None, stack: ExitStack
) -> None:
    """Serves until `stack` closes."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    stack.callback(loop.close)
    stack.callback(thread.join)
    stack.callback(loop.call_soon_threadsafe, loop.stop)

    async def start() -> web.ServerRunner:
        server = web.Server(front.handle, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=limits.GRACE_SECONDS)
        await runner.setup()
        await web.SockSite(runner, listener, ssl_context=tls, backlog=limits.BACKLOG).start()
        return runner

    runner = asyncio.run_coroutine_threadsafe(start(), loop).result()
    stack.callback(lambda: asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result())


async def _read_body(request: web.Request, lane: Lane, memory: Reservation) -> bytearray:
    """A piece at a time, so that a compressed body is refused as soon as it passes the limit."""
    body = bytearray()
    _check_length(request.content_length or 0)
    try:
        with lane.place():
            if request.headers.get("Expect", "").lower() == "100-continue":
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                request.writer.output_size = 0  # Or aiohttp takes the answer for begun.
            async with asyncio.timeout(limits.MAX_BODY_SECONDS):
                async for piece in request.content.iter_any():
                    _check_length(len(body) + len(piece))
                    memory.add(len(piece))
                    body += piece
    except TimeoutError as error:
        raise ServingError(f"the body took over {limits.MAX_BODY_SECONDS} s to arrive") from error
    except web.RequestPayloadError as error:
        raise ServingError(f"the body cannot be read: {error}") from error
    except ConnectionError as error:
        raise ServingError("the request did not arrive", StatusCode.CANCELLED) from error
    return body


def _check_length(size: int) -> None:
    if size > limits.MAX_REQUEST_BYTES:
        raise LimitError(f"the body has more than {limits.MAX_REQUEST_BYTES:,} bytes")


def _parsed(body: bytearray, memory: Reservation) -> Any:
    """Refuses a body that is past the limits before it takes the memory."""
    size = sizing.json_size(body)
    for found, limit, what in (
        (size.depth, limits.MAX_JSON_DEPTH, "levels of nesting"),
        (size.containers, limits.MAX_JSON_CONTAINERS, "lists and objects"),
        (size.values, limits.MAX_JSON_VALUES, "values"),
    ):
        if found > limit:
            raise ServingError(f"the body has more than {limit:,} {what}")
    text_bytes = 3 * len(body)  # In the parser, in Python, and in the tensors or the message.
    memory.add(text_bytes + size.values * limits.JSON_VALUE_BYTES)
    if body.startswith(codecs.BOM_UTF8):  # Windows puts it at the start of a saved file.
        del body[: len(codecs.BOM_UTF8)]
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise ServingError(f"JSON Parse error: {error}") from error
