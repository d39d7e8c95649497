"""A stand-in for TF Serving with batching on. It runs the graph with no checks of its own."""

import queue
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np

from trinity_tf.backend import tf
from trinity_tf.models.exported import wire
from trinity_tf.serving.predict import protocol

MAX_BATCH_SIZE = 256


class Graph:
    """Loads saved_model.pb alone, as TF Serving does when there is no checkpoint."""

    def __init__(self, folder):
        from tensorflow.python.saved_model.loader_impl import SavedModelLoader

        loader, tags = SavedModelLoader(str(folder)), [tf.saved_model.SERVING]
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        with self.session.graph.as_default():
            loader.load_graph(self.session.graph, tags)
            loader.run_init_ops(self.session, tags)
        self.signatures = loader.get_meta_graph_def_from_tags(tags).signature_def

    def run(self, signature, inputs):
        definition = self.signatures[signature]
        feeds = {definition.inputs[name].name: array for name, array in inputs.items()}
        return self.session.run({n: info.name for n, info in definition.outputs.items()}, feeds)

    def run_batch(self, signature, requests):
        """Each request's rows of the outputs, still padded."""
        outputs = self.run(signature, batched(requests))
        ends = np.cumsum([rows_of(request) for request in requests])
        return [
            {name: x[end - rows_of(request) : end] for name, x in outputs.items()}
            for request, end in zip(requests, ends, strict=True)
        ]


def rows_of(request):
    (rows,) = {len(array) for array in request.values()}
    return rows


def batched(requests):
    """Each tensor is padded with copies of its own first element, so an empty one fails."""
    result = {}
    for name in requests[0]:
        shape = np.max([request[name].shape[1:] for request in requests], axis=0).astype(int)
        parts = []
        for array in (request[name] for request in requests):
            parts.append(np.full((len(array), *shape), array.flat[0], array.dtype))
            parts[-1][tuple(map(slice, array.shape))] = array
        result[name] = np.concatenate(parts)
    return result


class BatchingServer(protocol.prediction_service_pb2_grpc.PredictionServiceServicer):
    """Each signature has its own queue. Requests put in `waiting` join its next batch."""

    def __init__(self, graph):
        self.graph = graph
        self.waiting = {signature: queue.SimpleQueue() for signature in graph.signatures}
        self.scored = []  # The shape of item_id in each batch.

    def enqueue(self, signature, inputs):
        answer = Future()
        self.waiting[signature].put((inputs, answer))
        return answer

    def Predict(self, request, context):
        signature, inputs = request.model_spec.signature_name, wire.read_inputs(request)
        if rows_of(inputs) > MAX_BATCH_SIZE:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "larger than maximum batch size")
        own, waiting = self.enqueue(signature, inputs), self.waiting[signature]
        requests, answers = zip(*(waiting.get() for _ in range(waiting.qsize())), strict=True)
        for answer, outputs in zip(answers, self.graph.run_batch(signature, requests), strict=True):
            answer.set_result(outputs)
        if "score" in own.result():
            self.scored.append((sum(map(rows_of, requests)), *own.result()["score"].shape[1:]))
        response = protocol.predict_pb2.PredictResponse(model_spec={"version": {"value": 1}})
        for name, array in own.result().items():
            wire.fill_proto(response.outputs[name], array)
        return response

    @contextmanager
    def listening(self):
        with ThreadPoolExecutor(1) as worker:
            server = grpc.server(worker, options=[("grpc.max_receive_message_length", -1)])
            stubs = protocol.prediction_service_pb2_grpc
            stubs.add_PredictionServiceServicer_to_server(self, server)
            port = server.add_insecure_port("127.0.0.1:0")
            server.start()
            try:
                yield f"127.0.0.1:{port}"
            finally:
                server.stop(0).wait()
