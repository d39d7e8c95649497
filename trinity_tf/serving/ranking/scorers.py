"""Running the model's signatures, in this process or on a TF Serving."""

import math
from typing import Protocol

import grpc
import numpy as np

from trinity_tf.errors import UnavailableError
from trinity_tf.models.exported import wire
from trinity_tf.models.exported.manifest import Manifest
from trinity_tf.models.exported.requests import Inputs
from trinity_tf.models.exported.signatures import BY_CANDIDATE, MODEL_NAME
from trinity_tf.serving.predict import protocol
from trinity_tf.serving.predict.manager import ModelManager

OUTPUTS = ("score", "p_click", "p_satisfied", "expected_seconds")

_TIMEOUT_S = 2.0
_ROW_CANDIDATES = 256
_CHANNEL_OPTIONS = [
    ("grpc.max_reconnect_backoff_ms", 1000),  # By default the wait grows to two minutes.
    ("grpc.max_receive_message_length", 256 * 2**20),  # Others' requests can lengthen our reply.
]


class Scorer(Protocol):
    def predict(self, signature: str, inputs: Inputs) -> tuple[int, Inputs]:
        """The model's version and its outputs."""


def describe(scorer: Scorer) -> Manifest:
    _, outputs = scorer.predict("describe", {"request": np.array([b""], object)})
    return Manifest.model_validate_json(outputs["manifest"][0])


class LocalScorer:
    def __init__(self, manager: ModelManager) -> None:
        self._manager, self._latest = manager, protocol.model_pb2.ModelSpec(name=MODEL_NAME)

    def predict(self, signature: str, inputs: Inputs) -> tuple[int, Inputs]:
        version, servable = self._manager.find(self._latest)
        return version, servable.predict(signature, inputs)


class RemoteScorer:
    """The server may batch, and then pads every row of a batch to the longest."""

    def __init__(self, address: str) -> None:
        self.channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        self._address = address
        self._stub = protocol.prediction_service_pb2_grpc.PredictionServiceStub(self.channel)

    def predict(self, signature: str, inputs: Inputs) -> tuple[int, Inputs]:
        if signature == "rank":
            version, outputs = self._rank(inputs)
        else:
            version, outputs = self._call(signature, inputs)
        if "score" in outputs and np.isnan(outputs["score"]).any():
            raise UnavailableError(f"the model server at {self._address} gave NaN for a score")
        return version, outputs

    def _rank(self, inputs: Inputs) -> tuple[int, Inputs]:
        """Sends a long slate as several short rows, so that no other request is padded to it."""
        users, candidates = inputs["item_id"].shape
        rows = math.ceil(candidates / _ROW_CANDIDATES)
        width = math.ceil(candidates / rows)
        version, outputs = self._call("rank", _folded(inputs, rows, width) if rows > 1 else inputs)
        return version, {
            name: x[:, :width].reshape(users, rows * width, *x.shape[2:])[:, :candidates]
            for name, x in outputs.items()
        }

    def _call(self, signature: str, inputs: Inputs) -> tuple[int, Inputs]:
        try:
            response = self._stub.Predict(wire.predict_request(signature, inputs), _TIMEOUT_S)
        except grpc.RpcError as error:
            cause = f"{error.code().name}: {error.details()}"
            raise UnavailableError(
                f"the model server at {self._address} failed: {cause}"
            ) from error
        outputs = {name: wire.from_proto(name, tensor) for name, tensor in response.outputs.items()}
        return response.model_spec.version.value, outputs


def _folded(inputs: Inputs, rows: int, width: int) -> Inputs:
    """Each user's candidates in `rows` rows of `width`. The last candidate fills what is left."""
    users, candidates = inputs["item_id"].shape
    positions = np.minimum(np.arange(rows * width), candidates - 1)
    return {
        name: x[:, positions].reshape(users * rows, width, *x.shape[2:])
        if name in BY_CANDIDATE
        else x.repeat(rows, axis=0)
        for name, x in inputs.items()
    }
