"""TF Serving's REST routes: predict, status and metadata."""

import re
from functools import partial
from typing import Any

from aiohttp import web
from google.protobuf import json_format

from trinity_tf.serving.predict import protocol, rest_json
from trinity_tf.serving.predict.manager import ModelManager
from trinity_tf.serving.predict.protocol import ServingError
from trinity_tf.serving.rest_front import Work

_ROUTE = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(/versions/(?P<version>\d{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<action>:predict|/metadata|)",
    re.IGNORECASE,
)


class ModelRoutes:
    def __init__(self, manager: ModelManager) -> None:
        self._manager = manager

    def route(self, request: web.Request) -> Work | web.Response:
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
        return partial(rest_json.predict, servable)


def _as_json(message: Any) -> dict[str, Any]:
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


def _status(status: Any) -> dict[str, Any]:
    return _as_json(status) | {
        "status": {"error_code": "OK", "error_message": ""} | _as_json(status.status)
    }
