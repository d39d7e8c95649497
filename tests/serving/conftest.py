import os

import pytest

from trinity_tf import Server


@pytest.fixture(scope="session")
def embedded(trained):
    with Server(trained.folder.root, port=0, rest_port=0) as server:
        yield server.address(server.port), server.address(server.rest_port)


@pytest.fixture(scope="session", params=["embedded", "stock"])
def addresses(request):
    """The gRPC and REST addresses of `trinity serve`, and then of a TF Serving if one is given."""
    if request.param == "embedded":
        return request.getfixturevalue("embedded")
    if "TF_SERVING_GRPC" not in os.environ:
        pytest.skip("set TF_SERVING_GRPC and TF_SERVING_REST to test a stock TF Serving")
    return os.environ["TF_SERVING_GRPC"], os.environ["TF_SERVING_REST"]
