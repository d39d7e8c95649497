import json
import shutil

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.serving.batching_server import Graph, batched
from tests.support import NEW_SCENARIO, artifact
from trinity_tf.components.artifacts import Examples
from trinity_tf.models.exported.manifest import MANIFEST_FILE, Manifest
from trinity_tf.models.exported.requests import flat_request, rank_request
from trinity_tf.models.exported.servable import Servable
from trinity_tf.models.exported.warmup import read_warmup
from trinity_tf.models.loading import load_ranker
from trinity_tf.serving.predict.protocol import ServingError


class Version:
    def __init__(self, trained, release):
        self.path = trained.folder.models / str(release.version)
        self.manifest = Manifest.model_validate_json((self.path / MANIFEST_FILE).read_bytes())
        self.servable = Servable(self.path)
        self.ranker = load_ranker(trained.folder.root / release.model)

    def flat(self, request):
        return self.servable.predict("serving_default", request)["p_click"]


@pytest.fixture(scope="module")
def old(trained):
    return Version(trained, trained.folder.releases()[0])


@pytest.fixture(scope="module")
def new(trained):
    return Version(trained, trained.folder.releases()[-1])


@pytest.fixture(scope="module")
def graph(new, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    shutil.copy(new.path / "saved_model.pb", folder)
    return Graph(folder)


def examples(trained, day):
    return artifact(trained, Examples, day).scan().collect().tail(40)


def test_the_export_lists_its_cells_and_warms_up_without_ids(new):
    described = new.servable.predict("describe", {"request": np.array([""], object)})["manifest"]
    assert json.loads(described[0]) == new.manifest.model_dump(mode="json")
    assert "7d_home_news_click" in new.manifest.user_cells
    warmup = dict(read_warmup(new.path))
    assert list(warmup) == ["serving_default", "rank"]
    assert set(warmup["serving_default"]["user_id"]) == {b""}


def test_a_request_built_before_the_launch_is_right_after_it(trained, old, new):
    assert NEW_SCENARIO in set(new.manifest.scenarios) - set(old.manifest.scenarios)
    rows = examples(trained, 1)
    expected = new.ranker.score(rows)["p_click"]
    assert_allclose(new.flat(flat_request(old.manifest, rows)), expected, atol=1e-6)


def test_a_request_built_after_the_launch_is_right_after_a_rollback(trained, old, new):
    rows = examples(trained, 2)
    expected = old.ranker.score(rows)["p_click"]
    assert_allclose(old.flat(flat_request(new.manifest, rows)), expected, atol=1e-6)


def test_unseen_and_unreadable_values_score_as_in_training(trained, new):
    ages = ["", "unknown", "1e2", "-.5", "nan", "1e999", "+33", "inf"]
    rows = (
        examples(trained, 2)
        .head(8)
        .with_columns(
            user_age=pl.Series(ages),
            user_id=pl.lit("nobody"),
            item_topic=pl.lit("?"),
            card_type=pl.lit("?"),
        )
    )
    expected = new.ranker.score(rows)["p_click"]
    assert_allclose(new.flat(flat_request(new.manifest, rows)), expected, atol=1e-6)


def test_batching_with_padding_changes_no_answer(trained, new):
    rows = examples(trained, 2)
    sparse = rows.tail(3).select("user_id", "item_id", "scenario", "card_type", "30d_all_news_view")
    for signature, build in (("serving_default", flat_request), ("rank", rank_request)):
        requests = [build(new.manifest, part) for part in (sparse, rows.head(7))]
        together, row = new.servable.predict(signature, batched(requests)), 0
        for request in requests:
            for name, alone in new.servable.predict(signature, request).items():
                assert_allclose(
                    together[name][row:][tuple(map(slice, alone.shape))], alone, rtol=1e-5
                )
            row += len(request["user_id"])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("counts", lambda x: x - 1, "finite and not negative"),
        ("counts", lambda x: x * np.nan, "finite and not negative"),
        ("counts", lambda x: x[:, :2], "longer than its list of values"),
        ("scenario", lambda x: x[:1], "same size in dimension 0"),
    ],
)
def test_bad_values_are_refused(trained, new, name, change, message):
    request = flat_request(new.manifest, examples(trained, 2))
    with pytest.raises(ServingError, match=message):
        new.flat(request | {name: change(request[name])})


def test_the_graph_serves_without_the_other_files(trained, new, graph):
    """A push to an object store relies on this."""
    rows = examples(trained, 2)
    served = graph.run("serving_default", flat_request(new.manifest, rows))
    assert_allclose(served["p_click"], new.ranker.score(rows)["p_click"], atol=1e-6)


@pytest.mark.parametrize(
    ("signature", "name", "place", "spoilt"),
    [
        ("serving_default", "counts", (1, 2), [False, True, False]),
        ("rank", "item_counts", (0, 1, 2), [[False, True, False]]),
        ("rank", "user_counts", (0, 2), [[True, True, True]]),
    ],
)
@pytest.mark.parametrize("value", [-1, np.nan, np.inf, -np.inf, 1e38])
def test_a_bad_count_spoils_only_its_own_row(
    trained, new, graph, signature, name, place, spoilt, value
):
    build = rank_request if signature == "rank" else flat_request
    good, bad = (build(new.manifest, examples(trained, 2).head(3)) for _ in range(2))
    bad[name][place] = value
    theirs, ours = graph.run_batch(signature, [bad, good])
    spoilt = np.array(spoilt)
    for output, alone in new.servable.predict(signature, good).items():
        assert_allclose(ours[output], alone, rtol=1e-5)
        assert_allclose(theirs[output][~spoilt], alone[~spoilt], rtol=1e-5)
        assert np.isnan(theirs[output][spoilt]).all()
    with pytest.raises(ServingError, match=f"{name} must be finite"):
        new.servable.predict(signature, bad)


@pytest.mark.parametrize(
    ("name", "change", "spoilt", "message"),
    [
        ("user_count_names", lambda x: x + ",more" * 500, slice(None), "longer than its list"),
        ("item_attribute_names", lambda x: x + ",a,b", slice(None), "longer than its list"),
        ("card_type", lambda x: x[:, :4], slice(4, None), "same size in dimension 1"),
    ],
)
def test_lists_of_the_wrong_length_fail_no_other_caller(
    trained, new, graph, name, change, spoilt, message
):
    good, bad = (rank_request(new.manifest, examples(trained, 2).head(size)) for size in (3, 6))
    bad[name] = change(bad[name])
    theirs, ours = graph.run_batch("rank", [bad, good])
    assert_allclose(ours["score"][:, :3], new.servable.predict("rank", good)["score"], rtol=1e-5)
    assert theirs["score"].shape == (1, 6)
    assert np.isnan(theirs["score"][0, spoilt]).all()
    with pytest.raises(ServingError, match=message):
        new.servable.predict("rank", bad)
