"""A model learns from content, context, position and reactions, and its export agrees with it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import trinity_tf as trinity
from trinity_tf.features.attributes import find_attributes
from trinity_tf.logs.content import read_vectors
from trinity_tf.models.dense.form import DenseForm
from trinity_tf.models.exported.graph import export
from trinity_tf.models.exported.requests import (
    flat_request,
    rank_inputs,
    rank_request,
    slate_question,
)
from trinity_tf.models.exported.servable import Servable
from trinity_tf.models.feed import Feed
from trinity_tf.models.ranker import Ranker, as_rows
from trinity_tf.models.spec import Spec
from trinity_tf.models.training import train

ROWS = 6000
CONFIG = trinity.Config(
    log={"outcomes": ["like"], "kinds": {"item_title": "text"}}, model={"satisfied_by": "like"}
)


@pytest.fixture(scope="module")
def examples():
    """Every item is shown once, so only its content can tell."""
    rng = np.random.default_rng(0)
    time = pd.Timestamp("2025-07-14", tz="UTC") + pd.to_timedelta(np.arange(ROWS) * 10, "s")
    tags, vector = rng.random((ROWS, 6)) < 0.4, rng.normal(3, 0.1, (ROWS, 5))
    age, position = rng.uniform(0, 48, ROWS), rng.integers(1, 5, ROWS)
    is_tv, is_big = rng.random((2, ROWS)) < 0.5
    effects = {
        "item_tags": 2 * tags[:, 0],
        "item_vector": 10 * (vector[:, 1] - 3),
        "item_published": -age / 16,
        "context_device": 2 * is_tv,
        "item_title": -2 * is_big,
    }
    click = rng.random(ROWS) < expit(sum(effects.values()) - 1.5 * np.log(position) + 1)
    log = pd.DataFrame(
        {
            "timestamp": time,
            "user_id": rng.integers(50, size=ROWS),
            "item_id": np.arange(ROWS),
            "scenario": "feed",
            "click": click,
            "like": click & (rng.random(ROWS) < 0.5),
            "position": position,
            "item_tags": [[f"t{n}" for n in rng.permutation(row.nonzero()[0])] for row in tags],
            "item_vector": list(vector),
            "item_published": time - pd.to_timedelta(age, "h"),
            "item_title": np.where(is_big, "Une GRANDE—idée 猫", "une idée"),
            "context_device": np.where(is_tv, "tv", "phone"),
        }
    )
    rows = as_rows(trinity.compute_examples(log, CONFIG))
    effects = {f"effect_{name}": pl.Series(values) for name, values in effects.items()}
    return rows.with_columns(age=0, outdated=False, **effects)


@pytest.fixture(scope="module")
def ranker(examples):
    found = find_attributes(examples, CONFIG.log)
    return train(Spec.empty(CONFIG), Feed([examples.lazy()], 0), found, CONFIG)[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("export")


@pytest.fixture(scope="module")
def exported(ranker, folder):
    return export(ranker, folder), Servable(folder)


def logits(outputs):
    return np.log(outputs["p_click"] / (1 - outputs["p_click"]))


@pytest.mark.parametrize(
    "name", ["item_tags", "item_vector", "item_published", "context_device", "item_title"]
)
def test_each_kind_is_learnt(ranker, examples, name):
    assert np.corrcoef(logits(ranker.score(examples)), examples[f"effect_{name}"])[0, 1] > 0.25


def test_position_explains_clicks_and_is_held_equal_in_ranking(ranker, examples):
    top, bottom = (examples.with_columns(position=slot) for slot in (1, 4))
    assert ranker.score(top).equals(ranker.score(bottom))
    gap = logits(ranker.score(top, as_shown=True)) - logits(ranker.score(bottom, as_shown=True))
    assert gap.mean() == pytest.approx(1.5 * np.log(4), rel=0.3)
    for as_shown in (False, True):
        outputs = ranker.score(examples, as_shown)
        assert outputs["p_click"].mean() == pytest.approx(examples["click"].mean(), rel=0.03)
        assert outputs["p_like"].mean() == pytest.approx(examples["like"].mean(), rel=0.05)
        assert outputs["p_satisfied"].equals(outputs["p_like"])


def test_the_export_agrees_on_any_spelling(ranker, examples, exported):
    manifest, servable = exported
    rows = examples.tail(40).with_columns(pl.col("^(user|context)_.*$", "timestamp").first())
    rows = rows.with_columns(pl.col(name).first() for name in manifest.user_cells)
    digits = [", ".join(map(str, row)) for row in read_vectors(rows["item_vector"], 5)]
    respelt = rows.with_columns(
        pl.col("item_tags").str.json_decode(pl.List(pl.String)).list.reverse().list.join(" | ")
        + pl.col("item_tags").str.replace("[", ";unheard of,", literal=True),
        pl.col("item_title").str.to_uppercase(),
        item_vector=pl.Series(digits),
    )
    expected = ranker.score(rows)
    for table in (rows, respelt):
        for name, build in (("serving_default", flat_request), ("rank", rank_request)):
            served = servable.predict(name, build(manifest, table))
            for column in expected:
                np.testing.assert_allclose(served[column.name].ravel(), column, atol=1e-5)


def test_what_cannot_be_read_is_absent_and_fails_no_request(ranker, examples, exported):
    manifest, servable = exported
    junk = ["", "f32:%%%", "f32:" + "=" * 28, "f32:" + "_" * 27 + "=", "1,2", "1,2,3,4,x", "[["]
    rows = examples.tail(len(junk))
    odd = rows.with_columns(pl.Series(name, junk) for name in ("item_vector", "item_published"))
    absent = ranker.score(rows.drop("item_vector", "item_published"))["p_click"]
    np.testing.assert_allclose(ranker.score(odd)["p_click"], absent, atol=1e-6)
    served = servable.predict("serving_default", flat_request(manifest, odd))
    np.testing.assert_allclose(served["p_click"], absent, atol=1e-5)


def test_the_dense_form_agrees_as_the_same_items_age_and_change(examples, exported, folder):
    manifest, servable = exported
    dense, rows = DenseForm(folder, servable), examples.tail(20)
    later = rows.with_columns(pl.col("timestamp") + pl.duration(hours=20))
    edited = rows.with_columns(pl.col("item_tags", "item_vector").reverse())
    unread = rows.with_columns(item_vector=pl.lit("f32:%%%"), item_published=pl.lit(""))
    scores = set()
    for table in (rows, later, edited, unread, rows.drop("item_title", "context_device")):
        question = slate_question(manifest, table)
        outputs, expected = (
            dense.rank(question, 16),
            servable.predict("rank", rank_inputs(question)),
        )
        assert outputs.keys() == expected.keys()
        for name, values in expected.items():
            np.testing.assert_allclose(outputs[name], values, atol=1e-5, err_msg=name)
        scores.add(outputs["score"].sum().round(3))
    assert len(scores) == 5


def test_a_model_gains_content_and_keeps_it_through_storing_and_growing(ranker, examples, tmp_path):
    ranker.store(tmp_path)
    more = examples.with_columns(user_interests=pl.lit('["a"]'), item_tags=pl.lit('["a","t0"]'))
    grown = Ranker.grown(Ranker.load(tmp_path), more, find_attributes(more, CONFIG.log), CONFIG)
    assert len(grown.spec.item.terms) == len(ranker.spec.item.terms) + 1
    before, after = ranker.score(examples)["p_click"], grown.score(examples)["p_click"]
    np.testing.assert_allclose(after, before, atol=0.01)


def test_an_item_that_was_always_on_top_is_not_taken_for_a_good_one():
    """The old ranker favours some items whatever their appeal, which inflates their counts."""
    rng, items, requests = np.random.default_rng(0), 200, 2500
    appeal, favour = rng.normal(-0.5, 0.6, items), rng.normal(0, 1, items)
    slates = np.stack([rng.choice(items, 10, replace=False) for _ in range(requests)])
    order = np.argsort(-favour[slates] + rng.normal(0, 0.5, slates.shape), axis=1)
    item, position = np.take_along_axis(slates, order, 1).ravel(), np.tile(range(1, 11), requests)
    log = pd.DataFrame(
        {
            "timestamp": 1_752_451_200 + 30 * np.arange(requests).repeat(10),
            "user_id": None,
            "item_id": item,
            "scenario": "feed",
            "click": rng.random(len(item)) < expit(appeal[item]) / position**0.8,
            "position": position,
        }
    )
    rows = as_rows(trinity.compute_examples(log)).with_columns(age=0, outdated=False)
    config = trinity.Config()
    found = find_attributes(rows, config.log)
    ranker, _ = train(Spec.empty(config), Feed([rows.lazy()], 0), found, config)
    last, shown = rows.tail(2000), item[-2000:]
    click_rate = last["item_30d_all_click"] / last["item_30d_all_view"]
    ours = logits(ranker.score(last))
    assert (
        np.corrcoef(ours, favour[shown])[0, 1] < np.corrcoef(click_rate, favour[shown])[0, 1] - 0.25
    )
    assert (
        np.corrcoef(ours, appeal[shown])[0, 1] > np.corrcoef(click_rate, appeal[shown])[0, 1] + 0.15
    )
