"""A new count is one definition: every engine and the model follow from it."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.support import artifact, make_day, untrained, write_days
from trinity_tf import Config, InputError, Ranker
from trinity_tf.components import example_gen
from trinity_tf.components.artifacts import Examples
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.logs.reader import read_log
from trinity_tf.models import spec
from trinity_tf.schema.config import parse_config
from trinity_tf.schema.features import COUNTS, DURATIONS, Count, Features
from trinity_tf.schema.log_config import LogConfig
from trinity_tf.serving.state.event_log import as_batch
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.replica import State
from trinity_tf.serving.state.stores import open_store

NEW = (
    Count(key=("item_topic",), prefix="item_", label="topic"),
    Count(key=("item_topic",), prefix="item_", label="topic", measures=DURATIONS),
    Count(key=("scenario",), label="surface"),
)
FEATURES = Features(windows=("10m", "4h", "30d")).adding(NEW)


@pytest.fixture(scope="module")
def log():
    days = pl.concat(make_day(day, 600, launch=1) for day in range(2))
    return read_log(days.with_columns(event_id=pl.int_range(pl.len())).to_pandas(), LogConfig())


@pytest.fixture(scope="module")
def counted(log):
    return pl.concat(EventCounter(log, layout_of(log, FEATURES)).features())


def test_in_a_batch(log, counted):
    row = counted.row(-1, named=True)
    recent = log.filter(
        pl.col("timestamp").is_between(
            row["timestamp"] - dt.timedelta(hours=4), row["timestamp"], "left"
        )
    )
    assert (
        row["item_4h_topic_click"] == recent.filter(item_topic=row["item_topic"])["click"].sum() > 0
    )
    assert row["4h_surface_view"] == recent.filter(scenario=row["scenario"]).height


def test_live_where_the_count_is_declared_after_half_the_events(log, counted, tmp_path):
    state = State(open_store(tmp_path / "state.sqlite"), Needs((), Features(), None))
    state.append(as_batch(log[:600].with_columns(duration_s=None)))
    state.read_as(Needs(("item_topic",), FEATURES, None))
    state.append(as_batch(log[300:]))
    state.recount()
    state.append(as_batch(log))
    cells = layout_of(log, FEATURES).cells(FEATURES.counts)
    for row in counted.with_columns(pl.col("timestamp").to_physical()).gather_every(97).to_dicts():
        found, _ = state.features(
            row["user_id"], row["scenario"], [row["item_id"]], {}, row["timestamp"]
        )
        names, values = (
            found.user_cells + found.item_cells,
            [*found.user_counts, *found.item_counts[0]],
        )
        assert dict(zip(names, values, strict=True)) == {n: row[n] for n in cells if row[n]}
    state.store.close()


def test_in_shards(tmp_path, counted, monkeypatch):
    monkeypatch.setattr(example_gen, "features_to_count", lambda *_: FEATURES)
    write_days(tmp_path / "log", 2, rows=600, launch=1)
    pipeline = untrained(tmp_path, Config(scale={"shard_rows": 400}))
    pipeline.run()
    examples, cells = (
        artifact(pipeline, Examples, 1),
        FEATURES.cells(NEW[0]) + FEATURES.cells(NEW[2]),
    )
    assert examples.shards == 3
    in_shards = examples.scan().sort("timestamp").select(cells).collect()
    assert in_shards.equals(counted.tail(600).select(cells))


def test_in_the_model(counted, monkeypatch):
    config = Config(features={"windows": FEATURES.windows})
    before = Ranker.for_examples(counted, config).encode(counted.tail(5))["signals"]
    monkeypatch.setattr(spec, "COUNTS", COUNTS + NEW)
    model = Ranker.for_examples(counted, config)
    after = model.encode(counted.tail(5))["signals"]
    assert model.spec.features == FEATURES
    assert_allclose(after[:, : before.shape[1]], before, rtol=1e-6)
    assert after.shape[1] == before.shape[1] + 3 + 6 + 3
    assert_allclose(after[:, -1, 0], np.log1p(counted["30d_surface_view"].tail(5)) / 3, rtol=1e-6)


def test_a_users_lift_is_relative_to_each_scenarios_base_rate(counted):
    fitted = Ranker.for_examples(counted)
    known = {"scenarios": ["a", "b"], "rates": [0.3, 0.5, 0.1]}
    model = Ranker(spec.Spec(**fitted.spec.model_dump() | known), fitted.bins)
    rows = pl.DataFrame({"scenario": "a", "card_type": "news"} | {
        "30d_a_news_view": [20, 0], "30d_a_news_click": [10, 0],
        "30d_b_news_view": [0, 20], "30d_b_news_click": [0, 10],
    })  # fmt: skip
    month_on_this_card = model.encode(rows)["signals"][:, 4 + 3]
    assert_allclose(month_on_this_card[:, 0], np.log(21) / 3, rtol=1e-6)
    assert_allclose(month_on_this_card[:, 1], [0, 2 * np.log(12 / 4 * 20 / 12)], atol=1e-5)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"features": {"windows": ["1h", "7d"]}}, "end with '30d'"),
        ({"features": {"windows": ["1d", "1h", "30d"]}}, "must rise"),
        ({"features": {"windows": ["1 hour", "30d"]}}, "not a window such as"),
        ({"features": {"windows": ["24h", "30d"]}}, "larger unit"),
        ({"model": {"score": {"like": 1}}}, "model.score: unknown key 'like'"),
        ({"log": {"outcomes": ["click"]}}, "must be a further column"),
    ],
)
def test_a_bad_declaration_is_named(given, message):
    with pytest.raises(InputError, match=message):
        parse_config(given, "trinity.toml")
