"""TF Serving's REST routes: predict, status and metadata; and Prometheus metrics."""

import asyncio
import re
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from aiohttp import web
from google.protobuf import json_format
from prometheus_client import generate_latest

from trinity_tf.serving import limits
from trinity_tf.serving.access import Access
from trinity_tf.serving.limits import MemoryBudget, Reservation
from trinity_tf.serving.metrics import Metrics
from trinity_tf.serving.predict import protocol, rest_json
from trinity_tf.serving.predict.manager import ModelManager
from trinity_tf.serving.predict.protocol import ServingError

_ROUTE = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(/versions/(?P<version>\d{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<action>:predict|/metadata|)",
    re.IGNORECASE,
)
_HTTP_STATUS = {
    grpc.StatusCode.UNAUTHENTICATED: 401,
    grpc.StatusCode.NOT_FOUND: 404,
    grpc.StatusCode.RESOURCE_EXHAUSTED: 429,
}


class RestApi:
    def __init__(
        self,
        manager: ModelManager,
        workers: ThreadPoolExecutor,
        access: Access,
        metrics: Metrics,
        budget: MemoryBudget,
    ) -> None:
        self._manager = manager
        self._workers = workers
        self._access = access
        self._metrics = metrics
        self._budget = budget
        self._in_flight = 0

    def application(self) -> web.Application:
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        return app

    async def _handle(self, request: web.Request) -> web.Response:
        started = time.perf_counter()
        response = await self._guarded(request)
        self._metrics.observe("REST", str(response.status), time.perf_counter() - started)
        return response

    async def _guarded(self, request: web.Request) -> web.Response:
        self._in_flight += 1
        try:
            if not self._access.admits(request.headers.get("Authorization")):
                raise ServingError(
                    "a valid bearer token is required", grpc.StatusCode.UNAUTHENTICATED
                )
            if self._in_flight > limits.MAX_IN_FLIGHT:
                message = f"more than {limits.MAX_IN_FLIGHT} requests are in flight"
                raise ServingError(message, grpc.StatusCode.RESOURCE_EXHAUSTED)
            return await self._answer(request)
        except ServingError as error:
            traceback.clear_frames(error.__traceback__)  # They hold the body, in a reference cycle.
            return web.json_response(
                {"error": str(error)}, status=_HTTP_STATUS.get(error.code, 400)
            )
        except web.HTTPRequestEntityTooLarge as error:
            return web.json_response({"error": error.text}, status=error.status)
        finally:
            self._in_flight -= 1

    async def _answer(self, request: web.Request) -> web.Response:
        if request.path == "/metrics":
            return web.Response(
                body=generate_latest(self._metrics.registry), content_type="text/plain"
            )
        route = _ROUTE.fullmatch(request.path)
        action = route["action"].lower() if route else None
        if not route or request.method != ("POST" if action == ":predict" else "GET"):
            raise ServingError(f"Malformed request: {request.method} {request.path}")
        spec = protocol.model_pb2.ModelSpec(name=route["name"], version_label=route["label"])
        if route["version"]:
            spec.version.value = int(route["version"])
        if not action:
            statuses = self._manager.status(spec).model_version_status
            return web.json_response({"model_version_status": [_status(s) for s in statuses]})
        version, servable = self._manager.find(spec)
        if action == "/metadata":
            signatures = {name: _as_json(s) for name, s in servable.signatures.items()}
            described = {"name": spec.name, "signature_name": "", "version": str(version)}
            metadata = {"signature_def": {"signature_def": signatures}}
            return web.json_response({"model_spec": described, "metadata": metadata})
        with Reservation(self._budget) as memory:
            body = await _read_body(request, memory)
            work = self._workers.submit(rest_json.predict, servable, body, memory)
            answer = await asyncio.wrap_future(work)
        return web.Response(body=answer, content_type="application/json")


async def _read_body(request: web.Request, memory: Reservation) -> bytearray:
    """A piece at a time, so that a compressed body is refused as soon as it passes the limit."""
    body = bytearray()
    _check_length(request.content_length or 0)
    try:
        async with asyncio.timeout(limits.MAX_BODY_SECONDS):
            async for piece in request.content.iter_any():
                _check_length(len(body) + len(piece))
                memory.add(len(piece))
                body += piece
    except TimeoutError as error:
        raise ServingError(f"the body took over {limits.MAX_BODY_SECONDS} s to arrive") from error
    except web.RequestPayloadError as error:
        raise ServingError(f"the body cannot be read: {error}") from error
    return body


def _check_length(size: int) -> None:
    if size > limits.MAX_REQUEST_BYTES:
        raise web.HTTPRequestEntityTooLarge(limits.MAX_REQUEST_BYTES, size)


def _as_json(message: Any) -> dict[str, Any]:
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


def _status(status: Any) -> dict[str, Any]:
    return _as_json(status) | {
        "status": {"error_code": "OK", "error_message": ""} | _as_json(status.status)
    }
