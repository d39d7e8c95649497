"""The requests that a server replays before it lets a new version take traffic."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from trinity_tf.backend import tf
from trinity_tf.serving.protocol import predict_request, prediction_log_pb2, read_inputs
from trinity_tf.serving.requests import Inputs

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"

_ROWS = 8  # Few, so that a warm-up request fits any sensible max_batch_size.


def write_warmup(folder: Path, requests: Sequence[tuple[str, Inputs]]) -> None:
    """Ids and attribute values are blanked: the graph warms up the same without real people's."""
    with tf.io.TFRecordWriter(str(folder / WARMUP_FILE)) as writer:
        for signature, inputs in requests:
            inputs = {name: array[:_ROWS].copy() for name, array in inputs.items()}
            for name, array in inputs.items():
                if name.endswith(("_id", "attributes")):
                    array[...] = ""
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.CopyFrom(predict_request(signature, inputs))
            writer.write(log.SerializeToString())


def read_warmup(folder: Path) -> Iterator[tuple[str, Inputs]]:
    if (folder / WARMUP_FILE).exists():
        for record in tf.compat.v1.io.tf_record_iterator(str(folder / WARMUP_FILE)):
            request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
            yield request.model_spec.signature_name, read_inputs(request)
