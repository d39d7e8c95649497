import re
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import yaml
from google.protobuf import text_format

from tests.support import REPO, metric, wait_until
from trinity_tf import InputError, Server, rollback
from trinity_tf.models.exported import wire
from trinity_tf.models.exported.warmup import read_warmup
from trinity_tf.serving.predict import protocol


def stub(channel):
    return protocol.prediction_service_pb2_grpc.PredictionServiceStub(channel)


def test_versions_swap_under_load_and_a_damaged_one_is_passed_over(root):
    said, seen, stop = [], set(), threading.Event()
    with Server(root, 0, 0, announce=said.append) as server, ThreadPoolExecutor(4) as clients:
        first = server.folder.serving()
        export = server.folder.models / str(first.version)
        request = wire.predict_request(*next(read_warmup(export)))

        def call():
            with grpc.insecure_channel(server.address(server.port)) as channel:
                while not stop.wait(0.005):
                    seen.add(stub(channel).Predict(request, 30).model_spec.version.value)

        calls = [clients.submit(call) for _ in range(4)]
        try:
            wait_until(lambda: seen)
            restored = rollback(root, to=1).version
            wait_until(lambda: restored in seen)
            page = server.gate.metrics.as_text().decode()
            assert metric(page, "trinity_model_version") == restored
            (server.folder.models / "99").mkdir()
            wait_until(lambda: any("Version 99 failed to load" in line for line in said))
        finally:
            stop.set()
        assert [call.exception() for call in calls] == [None] * 4
        assert seen == {first.version, restored}


def test_it_binds_loopback_and_refuses_a_port_in_use(trained, embedded):
    host, port = embedded[0].split(":")
    assert host == "127.0.0.1"
    with pytest.raises(InputError, match=f"cannot listen on {embedded[0]}"):
        Server(trained.folder.root, int(port), 0).__enter__()


@pytest.mark.parametrize(
    ("size", "message"), [(10**10, "values"), (30_000, "rows"), (-1, "negative")]
)
def test_a_small_message_cannot_claim_a_huge_shape(embedded, size, message):
    request = wire.predict_request("describe", {"request": np.array([""], object)})
    request.inputs["request"].tensor_shape.dim[0].size = size
    with grpc.insecure_channel(embedded[0]) as channel, pytest.raises(grpc.RpcError, match=message):
        stub(channel).Predict(request, 5)


def test_the_compose_file_points_at_a_valid_model_config():
    from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

    service = yaml.safe_load((REPO / "serving" / "compose.yaml").read_text())["services"]["trinity"]
    assert all(port.startswith("127.0.0.1:") for port in service["ports"])
    config = text_format.Parse(
        (REPO / "serving" / "models.config").read_text(), ModelServerConfig()
    )
    (model,) = config.model_config_list.config
    assert (model.name, model.base_path) == ("trinity", "/models/trinity")
    assert service["volumes"][0].endswith("/models:/models:ro")


@pytest.mark.parametrize("batching", ["", "false", "true"])
def test_compose_gives_batching_flags_together_and_leaves_our_ports_free(batching):
    text = (REPO / "serving" / "compose.yaml").read_text()
    values = {"BATCHING": batching}
    text = re.sub(r"\$\{(\w+):-([^}]*)}", lambda found: values.get(found[1]) or found[2], text)
    service = yaml.safe_load(text)["services"]["trinity"]
    base = yaml.safe_load((REPO / "serving" / service["extends"]["file"]).read_text())
    flags = ["--enable_batching=true", "--batching_parameters_file=/config/batching.config"]
    assert base["services"][service["extends"]["service"]]["command"] == [
        "--model_config_file=/config/models.config",
        *(flags if batching == "true" else []),
    ]
    published = {int(port.split(":")[1]) for port in service["ports"]}
    assert published.isdisjoint({Server.port, Server.rest_port})
