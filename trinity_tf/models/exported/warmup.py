"""The requests that a server replays before it lets a new version take traffic."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from trinity_tf.backend import tf
from trinity_tf.models.exported.manifest import Manifest
from trinity_tf.models.exported.requests import Inputs, flat_request, rank_request
from trinity_tf.models.exported.wire import predict_request, prediction_log_pb2, read_inputs

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"

_ROWS = 8  # Few, so that a warm-up request fits any sensible max_batch_size.


def write_warmup(folder: Path, manifest: Manifest) -> None:
    """The rows are made up: the graph warms up the same without real people's values."""
    texts = (
        "user_id",
        "item_id",
        "card_type",
        *manifest.request_attributes,
        *manifest.item_attributes,
    )
    row = dict.fromkeys(manifest.user_cells + manifest.item_cells, 1) | dict.fromkeys(texts, "")
    rows = pl.DataFrame([row | {"scenario": manifest.scenarios[0]}] * _ROWS)
    requests = {
        "serving_default": flat_request(manifest, rows),
        "rank": rank_request(manifest, rows),
    }
    with tf.io.TFRecordWriter(str(folder / WARMUP_FILE)) as writer:
        for signature, inputs in requests.items():
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.CopyFrom(predict_request(signature, inputs))
            writer.write(log.SerializeToString())


def read_warmup(folder: Path) -> Iterator[tuple[str, Inputs]]:
    if (folder / WARMUP_FILE).exists():
        for record in tf.compat.v1.io.tf_record_iterator(str(folder / WARMUP_FILE)):
            request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
            yield request.model_spec.signature_name, read_inputs(request)
