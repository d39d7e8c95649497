"""What both servers must do, with any Trinity model loaded."""

import base64
import json
import runpy
import urllib.error
import urllib.request

import grpc
import numpy as np
import pytest
from grpc import StatusCode

from tests.support import REPO
from trinity_tf.backend import tf
from trinity_tf.serving.predict import protocol

ROWS = {
    "user_id": ["u1", "nobody"],
    "item_id": ["i1", "nothing"],
    "scenario": ["home", "nowhere"],
    "card_type": ["news", ""],
    "count_names": ["30d_all_news_view,no_such_cell", ""],
    "counts": [[4.0, 9.0], [0.0, 0.0]],
    "attribute_names": ["user_age", ""],
    "attributes": [["31"], [""]],
}
INSTANCES = [dict(zip(ROWS, values, strict=True)) for values in zip(*ROWS.values(), strict=True)]


@pytest.fixture
def channel(addresses):
    with grpc.insecure_channel(addresses[0]) as channel:
        yield channel


@pytest.fixture
def predict(channel):
    def call(inputs=ROWS, outputs=(), **spec):
        request = protocol.predict_pb2.PredictRequest(
            model_spec={"name": "trinity"} | spec, output_filter=outputs
        )
        for name, values in inputs.items():
            request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
        return protocol.prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(
            request, 10
        )

    return call


@pytest.fixture
def rest(addresses):
    def call(path, body=None):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            with urllib.request.urlopen(
                f"http://{addresses[1]}/v1/models/{path}", data, 10
            ) as reply:
                return reply.status, json.load(reply)
        except urllib.error.HTTPError as error:
            return error.code, json.load(error)

    return call


def test_predict_over_grpc(predict):
    response = predict()
    assert response.model_spec.signature_name == "serving_default"
    assert len(response.outputs["p_click"].float_val) == 2
    assert all(0 < p < 1 for p in response.outputs["p_click"].float_val)
    only = predict(outputs=["score"], version={"value": response.model_spec.version.value})
    assert dict(only.outputs) == {"score": response.outputs["score"]}


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"name": "other"}, StatusCode.NOT_FOUND),
        ({"version": {"value": 9999}}, StatusCode.NOT_FOUND),
        ({"signature_name": "other"}, StatusCode.FAILED_PRECONDITION),
        ({"outputs": ["other"]}, StatusCode.INVALID_ARGUMENT),
        ({"inputs": {"user_id": ["u"]}}, StatusCode.INVALID_ARGUMENT),
        ({"inputs": ROWS | {"extra": ["u", "v"]}}, StatusCode.INVALID_ARGUMENT),
        ({"inputs": ROWS | {"user_id": [1, 2]}}, StatusCode.INVALID_ARGUMENT),
        ({"inputs": ROWS | {"user_id": ["u"]}}, StatusCode.INVALID_ARGUMENT),
    ],
)
def test_grpc_error_codes(predict, arguments, code):
    with pytest.raises(grpc.RpcError) as error:
        predict(**arguments)
    assert error.value.code() == code


def test_metadata_and_status_over_grpc(channel):
    spec, messages = {"name": "trinity"}, protocol.get_model_metadata_pb2
    request = messages.GetModelMetadataRequest(model_spec=spec, metadata_field=["signature_def"])
    metadata = protocol.prediction_service_pb2_grpc.PredictionServiceStub(channel).GetModelMetadata(
        request
    )
    signatures = messages.SignatureDefMap()
    assert metadata.metadata["signature_def"].Unpack(signatures)
    assert set(signatures.signature_def["serving_default"].inputs) == set(ROWS)

    status = protocol.model_service_pb2_grpc.ModelServiceStub(channel).GetModelStatus
    messages = protocol.get_model_status_pb2
    states = status(messages.GetModelStatusRequest(model_spec=spec)).model_version_status
    available = [s.version for s in states if s.state == messages.ModelVersionStatus.AVAILABLE]
    assert available == [metadata.model_spec.version.value]
    with pytest.raises(grpc.RpcError) as error:
        status(messages.GetModelStatusRequest(model_spec={"name": "other"}))
    assert error.value.code() == StatusCode.NOT_FOUND


def test_rest_rows_and_columns_agree_with_grpc(rest, predict):
    expected = pytest.approx(list(predict().outputs["p_click"].float_val), rel=1e-5)
    status, by_row = rest("trinity:predict", {"instances": INSTANCES})
    assert status == 200
    assert [row["p_click"] for row in by_row["predictions"]] == expected
    encoded = [{"b64": base64.b64encode(name.encode()).decode()} for name in ROWS["user_id"]]
    _, by_column = rest("trinity:predict", {"inputs": ROWS | {"user_id": encoded}})
    assert by_column["outputs"]["p_click"] == expected


def test_rest_status_metadata_and_describe(rest):
    states = rest("trinity")[1]["model_version_status"]
    (state,) = (state for state in states if state["state"] == "AVAILABLE")
    assert state["status"] == {"error_code": "OK", "error_message": ""}
    metadata = rest(f"trinity/versions/{state['version']}/metadata")[1]
    signatures = metadata["metadata"]["signature_def"]["signature_def"]
    assert signatures["rank"]["inputs"]["item_counts"]["dtype"] == "DT_FLOAT"
    described = rest("trinity:predict", {"signature_name": "describe", "instances": [""]})[1]
    assert json.loads(described["predictions"][0])["user_cells"]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("other", None, 404),
        ("other:predict", {"inputs": ROWS}, 404),
        ("trinity/versions/9999:predict", {"inputs": ROWS}, 404),
        ("trinity:explain", {"inputs": ROWS}, 400),
        ("trinity:predict", b"{", 400),
        ("trinity:predict", {"instances": []}, 400),
        ("trinity:predict", {"inputs": ROWS, "instances": INSTANCES}, 400),
        ("trinity:predict", {"inputs": ROWS, "signature_name": "other"}, 400),
        ("trinity:predict", {"inputs": ROWS | {"user_id": [1, 2]}}, 400),
        ("trinity:predict", {"inputs": ROWS | {"counts": [[1, 2], [3]]}}, 400),
    ],
)
def test_rest_error_codes(rest, path, body, status):
    code, reply = rest(path, body)
    assert (code, list(reply)) == (status, ["error"])


@pytest.mark.parametrize("count", [-1.0, np.nan])
def test_a_bad_count_gets_no_score(request, predict, rest, count):
    """`trinity serve` refuses the request. TF Serving runs the graph, which gives NaN."""
    inputs = ROWS | {"counts": [[4.0, 9.0], [count, 0.0]]}
    if request.node.callspec.params["addresses"] == "stock":
        assert np.isnan(predict(inputs).outputs["score"].float_val).tolist() == [False, True]
        return
    with pytest.raises(grpc.RpcError, match="finite and not negative") as error:
        predict(inputs)
    assert error.value.code() == StatusCode.INVALID_ARGUMENT
    assert rest("trinity:predict", {"inputs": inputs})[0] == 400


def test_the_example_client(channel):
    module = runpy.run_path(REPO / "serving" / "client.py")
    client = module["Client"](channel)
    own = json.loads((REPO / "serving" / "request.json").read_text())
    for request in (own, module["example"](client.describe())):
        ranked = client.rank(request)
        assert {item["id"] for item in ranked} == {item["id"] for item in request["candidates"]}
        assert ranked[0]["score"] > ranked[-1]["score"] > 0
