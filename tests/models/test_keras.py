"""Trinity as a Keras library: your own training, network, tasks and counts."""

import os
import re
import runpy
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.ranking.test_service import serving
from tests.support import REPO, artifact, date, make_day, outcomes, write_day, write_days
from trinity_tf import Config, InputError, Ranker, compute_examples, predict
from trinity_tf.backend import keras, tf
from trinity_tf.components.artifacts import Examples, Model
from trinity_tf.evaluation.metrics import Scored, auc, copc
from trinity_tf.models.exported.manifest import Manifest
from trinity_tf.models.exported.requests import flat_request
from trinity_tf.models.exported.servable import Servable
from trinity_tf.models.own_network import describe_network
from trinity_tf.pipeline.replay import lean_pipeline


def python(program):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_the_documented_program_fits_and_exports(tmp_path, monkeypatch):
    write_days(tmp_path / "log", 3, launch=1)
    monkeypatch.chdir(tmp_path)
    page = (REPO / "docs" / "python.md").read_text()
    program = next(b for b in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if ".fit(" in b)
    exec(program, names := {})
    model, test = names["model"], pl.from_pandas(names["test"])
    history = names["history"].history
    assert history["val_click_auc"][-1] > 0.7
    assert history["loss"][-1] < history["loss"][0]
    request = flat_request(Manifest.of(model.spec), test.head(50))
    served = Servable(tmp_path / "models" / "trinity" / "1").predict("serving_default", request)
    in_keras = model.predict(model.dataset(test.head(50)).batch(20), verbose=0)
    assert_allclose(served["score"], in_keras["score"], atol=1e-5)


def test_examples_leave_a_leak_out():
    with pytest.warns(UserWarning, match="item_watched is left out"):
        examples = compute_examples(make_day(0).with_columns(item_watched="click").to_pandas())
    assert "item_watched" not in examples
    assert "pair_30d_item_topic_view" in examples


def test_a_network_of_ones_own_is_trained_grown_gated_and_served(tmp_path):
    write_days(tmp_path / "log", 2, launch=1)
    build = runpy.run_path(REPO / "pipeline" / "own_network.py")["build"]
    for day in range(2):  # Each builds the network anew, under other default names.
        pipeline = build(tmp_path / "log", tmp_path / "run")
        assert outcomes(pipeline.run(date(day))) == ["promoted"]
    assert artifact(pipeline, Model, 1).warm_started
    assert "network/model/3" in np.load(artifact(pipeline, Model, 1).path / "weights.npz")
    rows = pl.from_pandas(predict(tmp_path / "run", make_day(2, launch=1).to_pandas()))
    assert auc(Scored.of(rows["click"], rows["p_click"], rows["user_id"])).value > 0.7


def test_a_network_that_cannot_be_used_is_explained():
    class Unregistered(keras.layers.Dense):
        pass

    with pytest.raises(InputError, match="starts with keras.Input"):
        describe_network(keras.layers.Dense(3))
    with pytest.raises(InputError, match="register_keras_serializable"):
        describe_network(keras.Sequential([keras.Input((4,)), Unregistered(3)]))


def test_a_further_outcome_gets_a_head_an_output_and_a_weight():
    def liked(day):
        rows = make_day(day)
        chance = (pl.col("item_topic") == "film") * 0.6 + 0.1
        draw = pl.Series(np.random.default_rng(100 + day).random(rows.height))
        return rows.with_columns(Like=(pl.col("click") == 1) & (draw < chance))

    config = Config(log={"outcomes": ["like"]}, model={"score": {"satisfied": 0, "like": -2}})
    examples = pl.from_pandas(compute_examples(pl.concat(map(liked, range(2))).to_pandas(), config))
    model = Ranker.for_examples(examples.head(3000), config)
    model.compile(keras.optimizers.legacy.Adam(5e-3))
    model.fit(model.dataset(examples.head(3000)).batch(64), epochs=2, verbose=0)
    model.calibrate(examples.head(3000))
    test = examples.tail(3000)
    scores = model.score(test)
    scored = Scored.of(test["like"], scores["p_like"], test["user_id"])
    assert auc(scored).value > 0.8
    assert copc(scored).value == pytest.approx(1, abs=0.25)
    assert_allclose(scores["score"], scores["p_click"] - 2 * scores["p_like"], atol=1e-6)


def test_the_outputs_by_hand():
    config = Config(model={"duration_classes": 3, "score": {"satisfied": 2, "seconds": 0.1}})
    spec = Ranker.for_examples(compute_examples(make_day(0, 300).to_pandas()), config)
    model = Ranker(spec.spec.model_copy(update={"class_seconds": [1, 10, 100]}), spec.bins)
    model.calibrations["duration"].offsets.assign(tf.constant([[np.log(3), 0]] * 2, tf.float32))
    outputs = model.score(pl.DataFrame({"scenario": ["home"], "card_type": ["news"]})).row(
        0, named=True
    )
    assert_allclose(outputs.pop("p_duration"), [0.25, 0.375, 0.375], rtol=1e-6)
    expected = {"p_click": 0.5, "p_satisfied": 0.1875, "expected_seconds": 20.75, "score": 2.95}
    assert outputs == pytest.approx(expected)


def test_a_fifth_window_is_counted_for_earlier_days_trained_on_and_served(root, tmp_path):
    write_day(tmp_path / "log", 3, make_day(3, launch=2))
    config = Config(features={"windows": ["10m", "1h", "1d", "7d", "30d"]}, gate={"mode": "off"})
    pipeline = lean_pipeline(tmp_path / "log", root, config)
    pipeline.components[-1].saved_model = True
    assert outcomes(pipeline.run()) == ["promoted"]
    assert artifact(pipeline, Examples, 0).scan().collect()["item_10m_all_view"].max() > 0
    row = artifact(pipeline, Examples, 3).scan().collect().sort("item_10m_all_view")[-1]
    offline = predict(root, row.select(make_day(0).columns).to_pandas())["p_click"][0]
    with serving(root) as (_, client):
        now, item = row["timestamp"].to_physical()[0], row["item_id"][0]
        slate = client.rank(
            row["user_id"][0], row["scenario"][0], [item], as_of=now, with_counts=True
        )
    assert slate.counts[item]["item_10m_all_view"] == row["item_10m_all_view"][0]
    assert slate.items[0].p_click == pytest.approx(offline, abs=1e-5)


def test_importing_the_client_changes_nothing_in_its_host():
    done = python(
        "import os, sys; before = dict(os.environ); import trinity_tf.client\n"
        "assert dict(os.environ) == before\n"
        "assert not {'tensorflow', 'numpy', 'polars'} & {*sys.modules}"
    )
    assert done.returncode == 0, done.stderr


def test_importing_trinity_after_keras_3_says_what_to_do():
    done = python("import tensorflow as tf; tf.keras.Model; import trinity_tf.layers")
    assert "ImportError: Trinity builds on" in done.stderr
    assert "TF_USE_LEGACY_KERAS=1" in done.stderr
