"""The ranking service on a model server that batches and pads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.serving.batching_server import BatchingServer, Graph
from trinity_tf import Server
from trinity_tf.errors import UnavailableError
from trinity_tf.models.exported.warmup import read_warmup
from trinity_tf.serving.ranking import scorers
from trinity_tf.serving.ranking.audience import Search
from trinity_tf.serving.ranking.scorers import RemoteScorer
from trinity_tf.serving.state.catalog import ItemDetails

NOW = 1_709_510_400 * 10**9  # The end of the third day.


@pytest.fixture(scope="module")
def export(trained):
    return trained.folder.models / str(trained.folder.serving().version)


@pytest.fixture(scope="module")
def graph(export):
    return Graph(export)


@pytest.fixture(scope="module")
def service(trained, tmp_path_factory):
    state = tmp_path_factory.mktemp("state") / "s.sqlite"
    with Server(trained.folder.root, 0, 0, state=state) as server:
        yield server.ranking


@pytest.fixture
def batching(graph):
    return BatchingServer(graph)


@pytest.fixture
def remote(batching, monkeypatch):
    monkeypatch.setattr(scorers, "_TIMEOUT_S", 60)  # This server has had no warm-up.
    with batching.listening() as address:
        scorer = RemoteScorer(address)
        with scorer.channel:
            yield scorer


def slate(export, candidates):
    request = dict(read_warmup(export))["rank"]
    return {
        n: x if x.ndim == 1 or "user" in n else x[:, [0] * candidates] for n, x in request.items()
    }


def both(service, remote, call):
    """What `call` gives in this process, and through the model server."""
    with pytest.MonkeyPatch.context() as patch:
        local = call()
        patch.setattr(service, "scorer", remote)
        return local, call()


def test_an_audience_is_not_padded_to_a_slate(export, service, batching, remote):
    batching.enqueue("rank", slate(export, 500))
    details = ItemDetails("video", {"item_topic": "film"})
    local, batched = both(
        service, remote, lambda: Search(service, "i20", details, "home", 300, NOW).run()
    )
    assert batching.scored == [(200,), (100,)]
    expected = {user: p for user, p, _ in local.users}
    assert {user: p for user, p, _ in batched.users} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("candidates", "shape"), [(3, (2, 40)), (256, (2, 256)), (257, (3, 129)), (5000, (21, 250))]
)
def test_a_long_slate_does_not_lengthen_others(
    export, service, batching, remote, candidates, shape
):
    batching.enqueue("rank", slate(export, 40))
    items = [f"i{n}" for n in range(candidates)]
    local, batched = both(service, remote, lambda: service.rank("u1", "home", items, as_of=NOW))
    assert batching.scored == [shape]
    for name, values in local.outputs.items():
        expected = values[np.argsort(local.order)]
        assert_allclose(batched.outputs[name][np.argsort(batched.order)], expected, rtol=1e-4)


def test_a_reply_padded_past_4_mib_arrives(export, graph, remote, monkeypatch):
    request = {name: x.repeat(60, axis=0) for name, x in slate(export, 2).items()}
    scores = graph.run("rank", request)["score"]
    padded = np.pad(scores, [(0, 0), (0, 20_000)])  # Scoring so many would take seconds.
    assert padded.nbytes > 4 * 2**20
    monkeypatch.setattr(graph, "run", lambda *_: {"score": padded})
    assert_allclose(remote.predict("rank", request)[1]["score"], scores)


def test_nan_from_the_model_server_is_never_ranked(export, remote):
    request = slate(export, 2)
    request["item_counts"][0, 1, 0] = -1
    with pytest.raises(UnavailableError, match="NaN"):
        remote.predict("rank", request)
