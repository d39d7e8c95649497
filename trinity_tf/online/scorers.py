"""Running the `rank` signature, in this process or on a TF Serving."""

from typing import Protocol

import grpc
import numpy as np

from trinity_tf.errors import UnavailableError
from trinity_tf.models.manifest import Manifest
from trinity_tf.serving import protocol
from trinity_tf.serving.manager import ModelManager
from trinity_tf.serving.requests import Inputs
from trinity_tf.store.folder import MODEL_NAME

OUTPUTS = ("score", "p_click", "p_satisfied", "expected_seconds")

_TIMEOUT_S = 2.0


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
    def __init__(self, address: str) -> None:
        # gRPC's default wait between reconnections grows to two minutes.
        self.channel = grpc.insecure_channel(address, [("grpc.max_reconnect_backoff_ms", 1000)])
        self._address = address
        self._stub = protocol.prediction_service_pb2_grpc.PredictionServiceStub(self.channel)

    def predict(self, signature: str, inputs: Inputs) -> tuple[int, Inputs]:
        try:
            response = self._stub.Predict(protocol.predict_request(signature, inputs), _TIMEOUT_S)
        except grpc.RpcError as error:
            cause = f"{error.code().name}: {error.details()}"
            raise UnavailableError(
                f"the model server at {self._address} failed: {cause}"
            ) from error
        outputs = {
            name: protocol.from_proto(name, tensor) for name, tensor in response.outputs.items()
        }
        return response.model_spec.version.value, outputs
