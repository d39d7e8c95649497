"""Keeping the highest version in a model folder loaded, and answering for it."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc

from trinity_tf.errors import InputError
from trinity_tf.models.exported.servable import Servable
from trinity_tf.models.exported.signatures import MODEL_NAME
from trinity_tf.runs.folder import versions
from trinity_tf.serving.predict.protocol import ServingError, get_model_status_pb2

_POLL_SECONDS = 1.0
_Status = get_model_status_pb2.ModelVersionStatus


class ModelManager:
    """A new version is loaded and warmed up beside the old one, and then takes over at once.

    Requests in flight finish on the version they started with. A version that fails to load is
    reported in the model's status, and the one before it keeps serving.
    """

    def __init__(self, models: Path, announce: Callable[[str], None]) -> None:
        self._models, self._announce = models, announce
        self._current: tuple[int, Servable] | None = None
        self._statuses: dict[int, Any] = {}
        self._failed: dict[int, object] = {}
        self._stopped = threading.Event()
        self._refresh()
        if self._current is None:
            raise InputError(f"{models}: holds no version that loads")
        self._thread: threading.Thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def find(self, spec: Any) -> tuple[int, Servable]:
        """The version and model that a request's `ModelSpec` asks for."""
        _check(spec)
        current = self._current
        wanted = spec.version.value if spec.HasField("version") else None
        if current is None or spec.name != MODEL_NAME or wanted not in (None, current[0]):
            which = f"Latest({spec.name})" if wanted is None else f"Specific({spec.name}, {wanted})"
            raise ServingError(
                f"Servable not found for request: {which}", grpc.StatusCode.NOT_FOUND
            )
        return current

    def status(self, spec: Any) -> Any:
        _check(spec)
        known = sorted(self._statuses.items(), reverse=True) if spec.name == MODEL_NAME else []
        found = [s for v, s in known if not spec.HasField("version") or v == spec.version.value]
        if not found:
            which = f"version {spec.version.value}" if spec.HasField("version") else "any versions"
            message = f"Could not find {which} of model {spec.name}"
            raise ServingError(message, grpc.StatusCode.NOT_FOUND)
        return get_model_status_pb2.GetModelStatusResponse(model_version_status=found)

    def _watch(self) -> None:
        while not self._stopped.wait(_POLL_SECONDS):
            try:
                self._refresh()
            except OSError as error:
                self._announce(f"Cannot read {self._models}: {error}")

    def _refresh(self) -> None:
        for version in reversed(versions(self._models)):
            if (self._current and self._current[0] == version) or self._load(version):
                return

    def _load(self, version: int) -> bool:
        """Tries a failed version again only once its files have changed."""
        folder = self._models / str(version)
        contents = sorted((str(path), path.stat().st_mtime_ns) for path in folder.rglob("*"))
        if self._failed.get(version) == contents:
            return False
        try:
            servable = Servable(folder)
        except Exception as error:  # TensorFlow raises many types for a damaged export.
            self._failed[version] = contents
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            self._report(version, _Status.END, cause)
            self._announce(f"Version {version} failed to load: {cause}")
            return False
        previous, self._current = self._current, (version, servable)
        self._report(version, _Status.AVAILABLE)
        if previous:
            self._report(previous[0], _Status.END)
        self._announce(f"Serving version {version}.")
        return True

    def _report(self, version: int, state: int, error: str = "") -> None:
        code = grpc.StatusCode.UNKNOWN if error else grpc.StatusCode.OK
        status = {"error_code": code.value[0], "error_message": error}
        self._statuses = self._statuses | {
            version: _Status(version=version, state=state, status=status)
        }


def _check(spec: Any) -> None:
    if not spec.name:
        raise ServingError("Missing ModelSpec or its name")
    if spec.HasField("version_label"):
        raise ServingError(f"Unrecognized servable version label: {spec.version_label}")
