"""TF Serving's PredictionService and ModelService, on the official stubs."""

from typing import Any

import grpc

from trinity_tf.models.exported import wire
from trinity_tf.models.exported.servable import DEFAULT_SIGNATURE
from trinity_tf.serving.limits import MemoryBudget, Reservation
from trinity_tf.serving.predict import protocol
from trinity_tf.serving.predict.manager import ModelManager
from trinity_tf.serving.predict.protocol import ServingError, get_model_metadata_pb2, predict_pb2

SIGNATURE_DEF = "signature_def"


class PredictionService(protocol.prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, manager: ModelManager, budget: MemoryBudget) -> None:
        self._manager, self._budget = manager, budget

    def Predict(self, request: Any, context: grpc.ServicerContext) -> Any:
        with Reservation(self._budget) as memory:
            version, servable = self._manager.find(request.model_spec)
            memory.add(protocol.input_bytes(request))
            signature = request.model_spec.signature_name or DEFAULT_SIGNATURE
            outputs = servable.predict(signature, wire.read_inputs(request), request.output_filter)
        response = predict_pb2.PredictResponse(model_spec=_spec(request, version))
        response.model_spec.signature_name = signature
        for name, array in outputs.items():
            wire.fill_proto(response.outputs[name], array)
        return response

    def GetModelMetadata(self, request: Any, context: grpc.ServicerContext) -> Any:
        if set(request.metadata_field) != {SIGNATURE_DEF}:
            raise ServingError(f"metadata_field must be {SIGNATURE_DEF}")
        version, servable = self._manager.find(request.model_spec)
        response = get_model_metadata_pb2.GetModelMetadataResponse(
            model_spec=_spec(request, version)
        )
        signatures = get_model_metadata_pb2.SignatureDefMap(signature_def=servable.signatures)
        response.metadata[SIGNATURE_DEF].Pack(signatures)
        return response


class ModelService(protocol.model_service_pb2_grpc.ModelServiceServicer):
    def __init__(self, manager: ModelManager) -> None:
        self._manager = manager

    def GetModelStatus(self, request: Any, context: grpc.ServicerContext) -> Any:
        return self._manager.status(request.model_spec)


def add_services(server: grpc.Server, manager: ModelManager, budget: MemoryBudget) -> list[str]:
    """Adds both services, and returns their names."""
    prediction, model = protocol.prediction_service_pb2_grpc, protocol.model_service_pb2_grpc
    prediction.add_PredictionServiceServicer_to_server(PredictionService(manager, budget), server)
    model.add_ModelServiceServicer_to_server(ModelService(manager), server)
    return ["tensorflow.serving.PredictionService", "tensorflow.serving.ModelService"]


def _spec(request: Any, version: int) -> Any:
    return protocol.model_pb2.ModelSpec(name=request.model_spec.name, version={"value": version})
