"""Requests that would take too much memory are refused before they do."""

import gzip
import json
import tracemalloc
import urllib.error
import urllib.request

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from hypothesis import given
from hypothesis import strategies as st

from tests.serving.test_conformance import INSTANCES, ROWS
from trinity_tf import Server
from trinity_tf.models.exported import wire
from trinity_tf.serving import limits, sizing
from trinity_tf.serving.ranking import ranking_pb2

MIB = 2**20
PREDICT = "/tensorflow.serving.PredictionService/Predict"
RECORD = "/trinity.v1.Ranking/Record"


def post(address, body, **headers):
    request = urllib.request.Request(f"http://{address}/v1/models/trinity:predict", body, headers)
    try:
        with urllib.request.urlopen(request, timeout=30) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)["error"]


def call(address, method, data, **options):
    with grpc.insecure_channel(address) as channel:
        try:
            channel.unary_unary(method)(data, 30, **options)
        except grpc.RpcError as error:
            return error.code(), error.details()
    return StatusCode.OK, ""


def flat(rows):
    arrays = {n: np.array(x, np.float32 if n == "counts" else object) for n, x in ROWS.items()}
    inputs = {name: x[[0] * rows] for name, x in arrays.items()}
    return wire.predict_request("serving_default", inputs)


@pytest.mark.parametrize(
    ("value", "times", "message"),
    [
        (b"{},", 20 * MIB, "1,000,000 lists and objects"),
        (b"0,", 30 * MIB, "5,000,000 values"),
        (b"[", 5000, "16 levels"),
    ],
)
def test_json_is_refused_before_it_is_parsed(embedded, value, times, message):
    body = b'{"instances": [' + value * times + b"{}]}"
    tracemalloc.start()
    status, error = post(embedded[1], body)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert status == 400
    assert message in error
    assert peak < 100 * MIB


def test_a_compressed_body_counts_at_its_full_size(embedded):
    zipped = {"Content-Encoding": "gzip"}
    body = json.dumps({"instances": INSTANCES}).encode()
    assert post(embedded[1], gzip.compress(body), **zipped) == post(embedded[1], body)
    assert post(embedded[1], gzip.compress(b" " * 65 * MIB, 1), **zipped)[0] == 413
    assert post(embedded[1], body, **zipped)[0] == 400
    code, _ = call(embedded[0], PREDICT, bytes(65 * MIB), compression=grpc.Compression.Gzip)
    assert code == StatusCode.RESOURCE_EXHAUSTED


def test_the_most_rows_are_still_served(embedded):
    row = INSTANCES[0] | {"counts": [4.0] * 100}
    status, reply = post(embedded[1], json.dumps({"instances": [row] * 20_000}).encode())
    assert (status, len(reply["predictions"])) == (200, 20_000)
    assert call(embedded[0], PREDICT, flat(20_000).SerializeToString())[0] == StatusCode.OK


def test_a_message_of_empty_events_is_refused_before_it_is_parsed(embedded):
    empty = ranking_pb2.RecordRequest(impressions=[{}]).SerializeToString()
    expected = StatusCode.RESOURCE_EXHAUSTED, "the request has more than 16,777,216 values"
    assert call(embedded[0], RECORD, empty * 2 * MIB) == expected


@pytest.mark.parametrize(
    ("signature", "shape", "text", "message"),
    [
        ("serving_default", [20_000], b"x" * MIB, "bytes of text"),
        ("serving_default", [20_000, 300], b"", "text values"),
        ("serving_default", [1] * 100, b"", "dimensions"),
        ("describe", [1000], b"", "64 rows"),
    ],
    ids=["bytes", "values", "dimensions", "describe"],
)
def test_one_value_cannot_fill_the_memory(embedded, signature, shape, text, message):
    request = wire.predict_request(signature, {"request": np.array(text, object)})
    for size in shape:
        request.inputs["request"].tensor_shape.dim.add(size=size)
    code, details = call(embedded[0], PREDICT, request.SerializeToString())
    assert code == StatusCode.INVALID_ARGUMENT
    assert message in details


def test_large_requests_share_one_budget_and_small_ones_need_none(trained, tmp_path, monkeypatch):
    budget = limits.MemoryBudget()
    monkeypatch.setattr("trinity_tf.serving.server.MemoryBudget", lambda: budget)

    def answers(rows):
        body = json.dumps({"instances": INSTANCES[:1] * rows}).encode()
        code, _ = call(server.address(server.port), PREDICT, flat(rows).SerializeToString())
        return post(server.address(server.rest_port), body)[0], code

    with Server(trained.folder.root, 0, 0, seed=False, state=tmp_path / "state") as server:
        with limits.Reservation(budget) as others:
            others.add(limits.SHARED_BYTES + limits.OWN_BYTES)
            assert answers(8000) == (429, StatusCode.RESOURCE_EXHAUSTED)
            assert answers(200) == (200, StatusCode.OK)
        assert answers(8000) == (200, StatusCode.OK)
    assert budget.free == limits.SHARED_BYTES


TEXT = st.text('a,:[]{}"\\é', max_size=6)
JSON = st.recursive(
    st.integers() | TEXT,
    lambda inner: st.lists(inner, min_size=1) | st.dictionaries(TEXT, inner, min_size=1),
    max_leaves=15,
)


def plain_size(value):
    if not isinstance(value, list | dict):
        return 1, 0, 0
    members = value if isinstance(value, list) else [*value, *value.values()]
    values, containers, depths = zip(*map(plain_size, members), strict=True)
    return 1 + sum(values), 1 + sum(containers), 1 + max(depths)


@given(JSON)
def test_the_scan_of_json_agrees_with_its_parsed_form(value):
    assert sizing.json_size(json.dumps(value).encode()) == plain_size(value)


def test_the_scan_of_a_message_counts_values_and_room_for_them():
    event = {"event_id": "e" * 300, "timestamp_ns": 2**62, "attributes": {"user_age": "34"}}
    outcome = {"click": True, "duration_s": 1.5}
    record = ranking_pb2.RecordRequest(impressions=[event], outcomes=[outcome])
    in_event, in_entry, in_outcome = 1 + 11 + 2, 1 + 2 + 2, 1 + 5 + 2  # Itself, room, values.
    values = sizing.message_values(record.SerializeToString(), record.DESCRIPTOR)
    assert values == in_event + in_entry + in_outcome


@given(st.binary(max_size=40))
def test_the_scan_of_any_bytes_ends_within_them(data):
    values = sizing.message_values(data, ranking_pb2.RecordRequest.DESCRIPTOR)
    assert bool(data) <= values <= 9 * len(data)
