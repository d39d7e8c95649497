"""Running the model's signatures, in this process or on a TF Serving."""

import math
from collections.abc import Sequence
from typing import Protocol

import grpc
import numpy as np

from trinity_tf.errors import InputError, UnavailableError
from trinity_tf.models.exported import wire
from trinity_tf.models.exported.manifest import Manifest
from trinity_tf.models.exported.requests import Inputs, Question, flat_inputs, rank_inputs
from trinity_tf.models.exported.signatures import BY_CANDIDATE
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
    """Each method returns the version that answered, and its outputs.

    Version 0 is the serving one. A version that is not kept raises `InputError`.
    """

    def predict(self, signature: str, inputs: Inputs, version: int = 0) -> tuple[int, Inputs]:
        """One of the SavedModel's signatures."""

    def rank(self, question: Question, version: int = 0) -> tuple[int, Inputs]:
        """One user's candidates. The outputs are [1, candidate], as those of `rank` are."""
        return self.predict("rank", rank_inputs(question), version)

    def score_each(self, questions: Sequence[Question], version: int = 0) -> tuple[int, Inputs]:
        """Questions that have one candidate each. The outputs are [question]."""
        return self.predict("serving_default", flat_inputs(questions), version)


def describe(scorer: Scorer, version: int = 0) -> tuple[int, Manifest]:
    version, outputs = scorer.predict("describe", {"request": np.array([b""], object)}, version)
    return version, Manifest.model_validate_json(outputs["manifest"][0])


class LocalScorer(Scorer):
    def __init__(self, manager: ModelManager) -> None:
        self._manager = manager

    def predict(self, signature: str, inputs: Inputs, version: int = 0) -> tuple[int, Inputs]:
        version, model = self._manager.kept(version)
        return version, model.servable.predict(signature, inputs)

    def rank(self, question: Question, version: int = 0) -> tuple[int, Inputs]:
        version, model = self._manager.kept(version)
        return version, model.rank(question)


class RemoteScorer(Scorer):
    """The server may batch, and then pads every row of a batch to the longest."""

    def __init__(self, address: str) -> None:
        self.channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        self._address = address
        self._stub = protocol.prediction_service_pb2_grpc.PredictionServiceStub(self.channel)

    def predict(self, signature: str, inputs: Inputs, version: int = 0) -> tuple[int, Inputs]:
        if signature == "rank":
            version, outputs = self._rank(inputs, version)
        else:
            version, outputs = self._call(signature, inputs, version)
        if "score" in outputs and np.isnan(outputs["score"]).any():
            raise UnavailableError(f"the model server at {self._address} gave NaN for a score")
        return version, outputs

    def _rank(self, inputs: Inputs, version: int) -> tuple[int, Inputs]:
        """Sends a long slate as several short rows, so that no other request is padded to it."""
        users, candidates = inputs["item_id"].shape
        rows = math.ceil(candidates / _ROW_CANDIDATES)
        width = math.ceil(candidates / rows)
        folded = _folded(inputs, rows, width) if rows > 1 else inputs
        version, outputs = self._call("rank", folded, version)
        return version, {
            name: x[:, :width].reshape(users, rows * width, *x.shape[2:])[:, :candidates]
            for name, x in outputs.items()
        }

    def _call(self, signature: str, inputs: Inputs, version: int) -> tuple[int, Inputs]:
        request = wire.predict_request(signature, inputs)
        if version:
            request.model_spec.version.value = version
        try:
            response = self._stub.Predict(request, _TIMEOUT_S)
        except grpc.RpcError as error:
            if version and error.code() == grpc.StatusCode.NOT_FOUND:
                raise InputError(
                    f"the model server at {self._address} has not loaded version {version}; "
                    "its model_version_policy says which it loads"
                ) from error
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
