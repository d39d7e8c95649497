import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.features.test_counter import FEATURES
from tests.support import NEW_SCENARIO, make_day
from trinity_tf import Config
from trinity_tf.backend import tf
from trinity_tf.evaluation.metrics import Scored, auc, copc
from trinity_tf.features.attributes import Attributes
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.logs.reader import read_log
from trinity_tf.models import rehearsal
from trinity_tf.models.calibration import fit_offsets
from trinity_tf.models.cases import Cases
from trinity_tf.models.feed import Feed
from trinity_tf.models.ranker import Ranker
from trinity_tf.models.sampling import stratified
from trinity_tf.models.spec import Spec
from trinity_tf.models.table_reader import TableReader
from trinity_tf.models.training import train
from trinity_tf.models.weights import named_weights
from trinity_tf.schema.log_config import LogConfig
from trinity_tf.schema.variants import VARIANTS

ATTRIBUTES = Attributes(kinds={"user_age": "number", "item_topic": "category"})


@pytest.fixture(scope="module")
def days():
    log = pl.concat(make_day(day, launch=2).with_columns(day=day) for day in range(4))
    log = read_log(log.to_pandas(), LogConfig())
    rows = pl.concat(EventCounter(log, layout_of(log, FEATURES)).features())
    return rows.with_columns(weight=1.0, shift=0.0, age=0, outdated=False).partition_by("day")


def fit(rows, config=None, parent=None):
    config = config or Config()
    ranker, _ = train(parent or Spec.empty(config), Feed([rows.lazy()], 0), ATTRIBUTES, config)
    return ranker


def scored(ranker, rows):
    return Scored.of(rows["click"], ranker.score(rows)["p_click"], rows["user_id"])


@pytest.fixture(scope="module")
def before_launch(days):
    return fit(pl.concat(days[:2]))


@pytest.mark.parametrize("name", VARIANTS)
def test_every_model_learns_and_ranks_candidates_as_it_scores_rows(days, name, tmp_path):
    training = {"learning_rate": 2e-3, "batch_size": 128, "epochs": 1}
    ranker = fit(pl.concat(days[:3]), Config(model={"name": name}, training=training))
    assert auc(scored(ranker, days[3])).value > 0.68
    values, owner = TableReader(ranker.spec)(days[3].head(6)), np.int32([4, 4, 0, 5, 4, 1])
    users = tf.nest.map_structure(lambda array: array[owner], values.user)
    copied = values._replace(user=users, scenario=values.scenario[owner])
    cases = Cases.among(owner, values.card, len(ranker.spec.card_types) + 1)
    shared, apart = ranker(ranker.encoder(values, cases)), ranker(ranker.encoder(copied))
    assert_allclose(shared["score"], apart["score"], atol=1e-5)
    first_user = Cases.of_one_user(values.card, len(ranker.spec.card_types) + 1)
    fixed = ranker(ranker.encoder(values, first_user) | {"every_group": True})
    assert_allclose(fixed["score"][2], apart["score"][2], atol=1e-5)
    ranker.store(tmp_path)
    assert Ranker.load(tmp_path).score(days[3]).equals(ranker.score(days[3]))
    stored = {weight.ref() for weight in named_weights(ranker).values()}
    assert stored >= {weight.ref() for weight in ranker.trainable_weights}


def test_a_row_scores_the_same_alone_as_in_a_batch(before_launch, days):
    together = before_launch.score(days[2].head(50))["p_click"]
    assert before_launch.score(days[2][17])["p_click"][0] == pytest.approx(together[17], rel=1e-5)


def test_a_category_may_come_as_a_number(days):
    topics = {"sport": "7", "food": "8", "film": "9"}
    ranker = fit(days[0].with_columns(pl.col("item_topic").replace(topics)))
    number, text, unknown = (
        ranker.score(days[1].head(5).with_columns(item_topic=pl.lit(value)))
        for value in (7, "7", "6")
    )
    assert number.equals(text)
    assert (number["p_click"] - unknown["p_click"]).abs().min() > 1e-3


def test_growing_keeps_what_was_learned(before_launch, days):
    rows = pl.concat(days[:3]).with_columns(user_tier=pl.lit("gold"))
    attributes = Attributes(kinds=ATTRIBUTES.kinds | {"user_tier": "category"})
    grown = Ranker.grown(before_launch, rows, attributes, Config())
    assert grown.spec.scenarios == ["home", NEW_SCENARIO]
    assert grown.spec.user_cells[:32] == before_launch.spec.user_cells[:32]
    assert grown.spec.duration_edges == before_launch.spec.duration_edges
    old, new = (model.score(days[1])["p_click"].to_numpy() for model in (before_launch, grown))
    assert old.std() > 0.1
    assert np.abs(new - old).mean() < 0.003


def test_a_scenario_never_seen_is_ranked_and_calibrated_from_its_own_counts(before_launch, days):
    rows = days[2].filter(scenario=NEW_SCENARIO)
    assert auc(scored(before_launch, rows)).value > 0.68
    assert copc(scored(before_launch, rows)).value == pytest.approx(1, abs=0.2)
    steady = before_launch.score(rows, as_shown=True)["p_steady"]
    assert rows["click"].sum() / steady.sum() < 0.5


def test_a_new_scenario_is_calibrated_after_one_day_of_training(before_launch, days):
    rows = days[3].filter(scenario=NEW_SCENARIO)
    outputs = fit(days[2], parent=before_launch).score(rows, as_shown=True)
    for name in ("p_click", "p_steady"):
        assert rows["click"].sum() / outputs[name].sum() == pytest.approx(1, abs=0.25)


def test_a_rehearsed_row_is_that_of_a_surface_one_day_old(before_launch, days, monkeypatch):
    monkeypatch.setattr(rehearsal, "_SHARE", 1)
    spec, rows = before_launch.spec, days[1].tail(200)
    values = TableReader(spec)(rows)
    rehearsal.rehearse(values, spec, np.random.default_rng(0))
    user = pl.DataFrame(values.user.counts, spec.user_cells, orient="row").cast(int)
    assert not values.scenario.any()
    assert user["here_30d_view"].to_list() == rows["here_1d_view"].to_list()
    older = rows["30d_home_news_view"] - rows["1d_home_news_view"]
    assert older.sum() > 0
    assert user["30d_home_news_view"].to_list() == older.to_list()
    assert user["30d_all_news_view"].to_list() == rows["30d_all_news_view"].to_list()


def test_duration_heads_are_absent_without_durations_and_can_come_later(days):
    config = Config(training={"epochs": 0.2})
    without = fit(days[0].with_columns(duration_s=pl.lit(None, pl.Float64)), config)
    assert without.score(days[1]).columns == ["p_click", "p_satisfied", "score"]
    outputs = fit(days[1], parent=without).score(days[2])
    assert_allclose(outputs["p_duration"].to_numpy().sum(axis=1), 1, rtol=1e-5)
    seconds = days[2].with_columns(outputs["expected_seconds"] / outputs["p_click"])
    news, video = (
        seconds.filter(card_type=c)["expected_seconds"].mean() for c in ("news", "video")
    )
    assert video > 1.5 * news


def test_offsets_match_the_observed_rates():
    labels = np.float32([1] * 250 + [0] * 750 + [0] * 10)[:, None]
    group = np.array([0] * 1000 + [1] * 10)
    offsets = fit_offsets(
        np.zeros_like(labels), labels, np.ones_like(labels), group, np.full(3, 3.0)
    )
    assert offsets[0, 0] == pytest.approx(-np.log(3), abs=0.01)
    assert -5 < offsets[1, 0] < -2
    assert offsets[2, 0] == 0


def test_replay_keeps_what_is_rare_and_says_how_to_undo_the_sampling():
    rows = pl.DataFrame(
        {"scenario": ["big"] * 20_000 + ["small"] * 100, "click": [1] * 200 + [0] * 19_900}
    )
    sample = stratified(rows, 2300, np.random.default_rng(0))
    assert (sample["click"].sum(), sample.filter(scenario="small").height) == (200, 100)
    assert sample.height == pytest.approx(2300, rel=0.06)
    assert sample["weight"].sum() == pytest.approx(rows.height, rel=0.06)
    assert sample.filter(scenario="big")["shift"].unique().to_list() == [
        pytest.approx(np.log(19_800 / 2000))
    ]
