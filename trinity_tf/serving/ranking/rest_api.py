"""The ranking service as JSON: POST /v1/rank, and so on for each call."""

from functools import partial
from typing import Any

import orjson
from aiohttp import web

from trinity_tf.errors import InputError
from trinity_tf.serving.ranking.calls import SERVICE, Caller, Calls
from trinity_tf.serving.ranking.json_requests import read_message
from trinity_tf.serving.rest_front import JSON, Work


class JsonRoutes:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self.methods = {f"/v1/{method.name.lower()}": method.name for method in SERVICE.methods}

    def route(self, request: web.Request) -> Work:
        if request.method != "POST":
            raise InputError(f"{request.path} takes POST with a JSON body, not {request.method}")
        # Any web page can post a form to a server on loopback. It cannot post JSON unasked.
        if "Origin" in request.headers and request.content_type != JSON:
            raise InputError(f"a request from a browser must have Content-Type: {JSON}")
        return partial(self._answer, self.methods[request.path], _HttpCaller(request))

    def _answer(self, method: str, caller: Caller, body: Any) -> bytes:
        request = read_message(SERVICE.methods_by_name[method].input_type, body)
        fields = self._calls.by_name[method](request, caller)
        if "as_of_ns" in fields:  # JavaScript would round the number.
            fields["as_of_ns"] = str(fields["as_of_ns"])
        return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)


class _HttpCaller:
    def __init__(self, request: web.Request) -> None:
        self._connection = request.protocol

    def is_active(self) -> bool:
        return self._connection.transport is not None

    def time_remaining(self) -> None:
        return None
