"""Keeping the highest version in a model folder loaded, and answering for it."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc

from trinity_tf.errors import InputError
from trinity_tf.models.dense.served import ServedModel
from trinity_tf.models.exported.servable import Servable
from trinity_tf.models.exported.signatures import MODEL_NAME
from trinity_tf.runs.folder import versions
from trinity_tf.serving.predict.protocol import ServingError, get_model_status_pb2

MAX_EARLIER_VERSIONS = 3  # Those that stay loaded beside the serving one.

_POLL_SECONDS = 1.0
_Status = get_model_status_pb2.ModelVersionStatus


class ModelManager:
    """A new version is loaded and warmed up beside the old one, and then takes over at once.

    Requests in flight finish on the version they started with. A version that fails to load is
    reported in the model's status, and the one before it keeps serving.
    """

    def __init__(self, models: Path, announce: Callable[[str], None]) -> None:
        self._models, self._announce = models, announce
        self._current: tuple[int, ServedModel] | None = None
        self._earlier: dict[int, ServedModel] = {}
        self._last_named: dict[int, float] = {}
        self._loading = threading.Lock()
        self._statuses: dict[int, Any] = {}
        self._failed: dict[int, tuple[object, str]] = {}  # The files tried, and the cause.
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
        return current[0], current[1].servable

    def kept(self, version: int = 0) -> tuple[int, ServedModel]:
        """Any version in the folder, or for 0 the serving one. Its first callers wait for it."""
        current = self._current
        if current and not version:
            return current
        if current and version == current[0]:
            model = current[1]
        else:
            model = self._earlier.get(version) or self._load_earlier(version)
        self._last_named[version] = time.monotonic()
        return version, model

    def status(self, spec: Any) -> Any:
        _check(spec)
        known = sorted(self._statuses.items(), reverse=True) if spec.name == MODEL_NAME else []
        found = [s for v, s in known if not spec.HasField("version") or v == spec.version.value]
        if not found:
            which = f"version {spec.version.value}" if spec.HasField("version") else "any versions"
            message = f"Could not find {which} of model {spec.name}"
            raise ServingError(message, grpc.StatusCode.NOT_FOUND)
        return get_model_status_pb2.GetModelStatusResponse(model_version_status=found)

    def _load_earlier(self, version: int) -> ServedModel:
        if version not in (known := versions(self._models)):
            kept = ", ".join(map(str, known))
            raise InputError(f"there is no model version {version}; those kept are {kept}")
        with self._loading:
            if not (model := self._earlier.get(version) or self._open(version)):
                cause = self._failed[version][1]
                raise InputError(f"model version {version} does not load: {cause}")
            self._keep(version, model)
        return model

    def _keep(self, version: int, model: ServedModel) -> None:
        """Makes room by unloading the version that was named longest ago."""
        others = sorted(self._earlier.keys() - {version}, key=lambda v: -self._last_named.get(v, 0))
        staying = {other: self._earlier[other] for other in others[: MAX_EARLIER_VERSIONS - 1]}
        self._earlier = staying | {version: model}

    def _watch(self) -> None:
        while not self._stopped.wait(_POLL_SECONDS):
            try:
                self._refresh()
            except OSError as error:
                self._announce(f"Cannot read {self._models}: {error}")

    def _refresh(self) -> None:
        known = versions(self._models)
        if self._earlier.keys() - known:
            with self._loading:
                self._earlier = {v: model for v, model in self._earlier.items() if v in known}
        for version in reversed(known):
            if (self._current and self._current[0] == version) or self._take_over(version):
                return

    def _take_over(self, version: int) -> bool:
        if not (model := self._earlier.get(version) or self._open(version)):
            return False
        if previous := self._current:
            model.prepare_like(previous[1])
            if previous[0] in self._last_named:  # Those who name it must not wait for it to load.
                with self._loading:
                    self._keep(*previous)
        self._current = version, model
        self._report(version, _Status.AVAILABLE)
        if previous:
            self._report(previous[0], _Status.END)
        self._announce(f"Serving version {version}.")
        return True

    def _open(self, version: int) -> ServedModel | None:
        """Tries a failed version again only once its files have changed."""
        folder = self._models / str(version)
        contents = sorted((str(path), path.stat().st_mtime_ns) for path in folder.rglob("*"))
        if version in self._failed and self._failed[version][0] == contents:
            return None
        try:
            return ServedModel(folder, self._announce)
        except Exception as error:  # TensorFlow raises many types for a damaged export.
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            self._failed[version] = contents, cause
            self._report(version, _Status.END, cause)
            self._announce(f"Version {version} failed to load: {cause}")
            return None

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
