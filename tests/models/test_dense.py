"""The dense form equals the SavedModel, and a server moves from one to the other unnoticed."""

import shutil
import threading
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import NEW_SCENARIO, artifact, wait_until
from trinity_tf import InputError
from trinity_tf.components.artifacts import Examples
from trinity_tf.models.dense import served
from trinity_tf.models.dense.contents import CONTENTS_FILE
from trinity_tf.models.dense.form import BLOCK_SIZES, DenseForm, block_size
from trinity_tf.models.dense.served import REQUESTS_BEFORE_COMPILING, ServedModel
from trinity_tf.models.dense.shares import Shares
from trinity_tf.models.exported.refusal import ServingError
from trinity_tf.models.exported.requests import Named, Question, rank_inputs, slate_question
from trinity_tf.serving.predict import manager as manager_module
from trinity_tf.serving.predict.manager import MAX_EARLIER_VERSIONS, ModelManager
from trinity_tf.serving.ranking.scorers import LocalScorer, describe


@pytest.fixture(scope="module")
def rows(trained):
    return artifact(trained, Examples, 2).scan().collect().tail(300)


@pytest.fixture(scope="module")
def server(trained, rows, tmp_path_factory):
    """Version 1 gets requests until it is compiled, and then version 2 takes over."""
    models, said = tmp_path_factory.mktemp("models"), []
    (models / "1").symlink_to(trained.folder.models / str(trained.folder.releases()[0].version))
    manager = ModelManager(models, said.append)
    scorer = LocalScorer(manager)
    question = slate_question(describe(scorer)[1], rows.head(10))
    answers = [scorer.rank(question, 1)[1] for _ in range(REQUESTS_BEFORE_COMPILING)]
    wait_until(lambda: manager.kept()[1].sizes)
    export = trained.folder.models / str(trained.folder.serving().version)
    (models / "2").symlink_to(export)
    wait_until(lambda: manager.kept()[0] == 2)
    manager.stop()
    assert said == ["Serving version 1.", "Serving version 2."]
    return SimpleNamespace(
        manager=manager,
        scorer=scorer,
        model=manager.kept()[1],
        manifest=describe(scorer)[1],
        export=export,
        question=question,
        first_answer=answers[0],
    )


def assert_same(outputs, expected):
    assert outputs.keys() == expected.keys()
    for name, values in expected.items():
        assert outputs[name].shape == values.shape
        assert_allclose(outputs[name], values, rtol=1e-5, atol=1e-6, err_msg=name)


def test_a_new_version_takes_over_compiled_and_a_named_one_stays_so(server):
    assert server.model.sizes == server.manager.kept(1)[1].sizes == (16,)
    version, outputs = server.scorer.rank(server.question, 1)
    assert version == 1
    assert_same(outputs, server.first_answer)
    assert NEW_SCENARIO in server.manifest.scenarios
    assert NEW_SCENARIO not in describe(server.scorer, 1)[1].scenarios


@pytest.mark.parametrize("candidates", [1, 16, 17, 300])
@pytest.mark.parametrize(
    "changes",
    [
        {"scenario": "home"},
        {"scenario": NEW_SCENARIO, "card_type": ""},
        {"scenario": "unheard of", "card_type": "poll"},
        {"user_id": "", "user_age": "old", "item_topic": " film ", "item_30d_all_view": 0},
    ],
)
def test_it_gives_the_saved_models_outputs(server, rows, candidates, changes):
    changed = rows.with_columns(pl.lit(value).alias(name) for name, value in changes.items())
    question = slate_question(server.manifest, changed.head(candidates))
    expected = server.model.servable.predict("rank", rank_inputs(question))
    assert_same(server.model._dense.rank(question, 16), expected)


def test_names_may_come_in_any_order_and_be_unknown(server):
    def shuffled(named):
        return Named(
            ["unknown", *named.cells[::-1]],
            np.insert(named.counts[..., ::-1], 0, 7, axis=-1),
            ["unknown", *named.attribute_names[::-1]],
            np.insert(named.attributes[..., ::-1], 0, "7", axis=-1),
        )

    question = server.question
    reordered = question._replace(user=shuffled(question.user), items=shuffled(question.items))
    assert_same(server.model.rank(reordered), server.model.rank(question))


@pytest.mark.parametrize("count", [-1, np.nan, np.inf])
def test_a_bad_count_is_refused_as_by_the_saved_model(server, count):
    items = server.question.items
    bad = items._replace(counts=np.full(items.counts.shape, count))
    with pytest.raises(ServingError, match="item_counts must be finite"):
        server.model.rank(server.question._replace(items=bad))


def test_a_request_never_compiles(server, rows, monkeypatch):
    compilers = []
    monkeypatch.setattr(DenseForm, "rank", lambda *_: compilers.append(threading.current_thread()))
    question = slate_question(server.manifest, rows.head(20))
    for _ in range(REQUESTS_BEFORE_COMPILING):
        assert server.model.rank(question)["score"].shape == (1, 20)
    wait_until(lambda: compilers)
    assert threading.current_thread() not in compilers


def test_blocks_waste_little():
    assert [block_size(n) for n in (1, 200, 256, 257, 5000)] == [16, 208, 256, 160, 256]
    assert {block_size(n) for n in range(1, 5001)} == set(BLOCK_SIZES)


@pytest.mark.parametrize("fault", ["absent", "damaged", "wrong"])
def test_the_saved_model_answers_for_a_dense_form_that_is(fault, server, tmp_path, monkeypatch):
    monkeypatch.setattr(served, "Servable", lambda _: server.model.servable)
    folder, said = shutil.copytree(server.export, tmp_path / "7"), []
    expected = server.model.rank(server.question)
    if fault == "absent":
        (folder / CONTENTS_FILE).unlink()
    elif fault == "damaged":
        (folder / CONTENTS_FILE).write_text("{")
    else:
        wrong = SimpleNamespace(rank=lambda *_: expected | {"score": expected["score"] + 1e-4})
        monkeypatch.setattr(served, "DenseForm", lambda *_: wrong)
    model = ServedModel(folder, said.append)
    model.prepare_like(server.model)
    assert model.sizes == ()
    assert_same(model.rank(server.question), expected)
    assert ["Version 7 ranks with its SavedModel" in line for line in said] == (
        [] if fault == "absent" else [True]
    )


def test_earlier_versions_load_once_and_few_stay(tmp_path, monkeypatch):
    loaded = []

    def load(folder, _announce):
        loaded.append(int(folder.name))
        if folder.name == "8":
            raise OSError("no graph")
        return object()

    monkeypatch.setattr(manager_module, "ServedModel", load)
    for version in range(1, 10):
        (tmp_path / str(version)).mkdir()
    manager = ModelManager(tmp_path, lambda _: None)
    manager.stop()
    assert MAX_EARLIER_VERSIONS == 3
    asked = [0, 9, 1, 2, 3, 1, 4, 1, 3, 2]
    assert [manager.kept(version)[0] for version in asked] == [9, *asked[1:]]
    for _ in range(2):
        with pytest.raises(InputError, match="version 8 does not load: OSError: no graph"):
            manager.kept(8)
    assert loaded == [9, 1, 2, 3, 4, 2, 8]
    with pytest.raises(InputError, match="no model version 12; those kept are 1, 2, 3"):
        manager.kept(12)


class TestShares:
    """With a reader whose share is the length of the item's title, and a place for its age."""

    def shares(self, **options):
        self.read = []

        def read(text):
            self.read += text[:, 0].tolist()
            return np.float32([[len(title), 0] for title in text[:, 3]])

        contents = SimpleNamespace(item_attributes=["age_s", "title"], age_columns={"age_s": 1})
        return Shares(contents, read, **options)

    def ask(self, shares, **items):
        named = Named([], None, ["title", "age_s"], np.array([*items.values()], object))
        return shares(Question("", "", None, [*items], [""] * len(items), named), len(items))

    def test_text_is_read_again_only_when_it_changes(self):
        shares = self.shares()
        first = self.ask(shares, a=("x", "5"), b=("yy", ""))
        assert_array_equal(first, [[1, 5], [2, np.nan]])
        second = self.ask(shares, a=(b"x", b"-6"), b=("zzz", "7"))
        assert_array_equal(second, [[1, -6], [3, 7]])
        assert self.read == ["a", "b", "b"]

    @pytest.mark.parametrize("age", ["1.5", "1_0", "1,2", " 1", "٣", "inf", "-", "9" * 40])
    def test_any_other_age_is_left_to_the_saved_model(self, age):
        assert self.ask(self.shares(), a=("x", "5"), b=("y", age)) is None

    def test_an_item_is_read_again_once_many_others_have_come(self):
        shares = self.shares(max_bytes=5000)
        for n in [*range(100), 0]:
            self.ask(shares, hot=("x", "1"), **{f"cold{n}": ("y", "1")})
        assert self.read.count("cold0") == 2
        assert self.read.count("hot") < 10
