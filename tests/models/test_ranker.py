import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.support import NEW_SCENARIO, make_day
from trinity_tf import Config
from trinity_tf.backend import keras
from trinity_tf.config import LogConfig
from trinity_tf.evaluation.metrics import Scored, auc, copc
from trinity_tf.features.counter import Counter, layout_of
from trinity_tf.logs.reader import read_log
from trinity_tf.models.offsets import fit_offsets
from trinity_tf.models.ranker import Ranker
from trinity_tf.models.sampling import stratified
from trinity_tf.models.training import train
from trinity_tf.variants import VARIANTS

ATTRIBUTES = ["user_age", "item_topic"]


@pytest.fixture(scope="module")
def days():
    log = pl.concat(make_day(day, launch=2).with_columns(day=day) for day in range(4))
    log = read_log(log.to_pandas(), LogConfig())
    rows = pl.concat(Counter(log, layout_of(log, ["item_topic"])).features())
    return rows.with_columns(weight=1.0, shift=0.0, age=0, outdated=False).partition_by("day")


def fit(rows, config=None, parent=None, attributes=ATTRIBUTES):
    config = config or Config()
    keras.utils.set_random_seed(0)
    ranker = Ranker.fit_shape(rows, attributes, {"user_age"}, config, parent)
    train(ranker, rows, config.training, np.random.default_rng(0))
    return ranker


def scored(ranker, rows):
    return Scored.of(rows["click"], ranker.predict(rows)["p_click"], rows["user_id"])


@pytest.fixture(scope="module")
def before_launch(days):
    return fit(pl.concat(days[:2]))


@pytest.mark.parametrize("name", VARIANTS)
def test_every_model_learns_and_ranks_candidates_as_it_scores_rows(days, name, tmp_path):
    training = {"learning_rate": 2e-3, "batch_size": 128, "epochs": 1}
    ranker = fit(pl.concat(days[:3]), Config(model={"name": name}, training=training))
    assert auc(scored(ranker, days[3])).value > 0.68
    user, item, scenario, card = ranker._read(days[3].head(6))
    owner = np.int32([4, 4, 0, 5, 4, 1])
    shared = ranker.network(ranker.encoder(user, item, scenario, card, owner))
    copied = type(user)(*(values[owner] for values in user))
    assert_allclose(shared, ranker.network(ranker.encoder(copied, item, scenario, card)), atol=1e-5)
    ranker.save(tmp_path)
    assert Ranker.load(tmp_path).predict(days[3]).equals(ranker.predict(days[3]))
    assert len(ranker.named_weights()) == len(ranker.network.weights)


def test_a_row_scores_the_same_alone_as_in_a_batch(before_launch, days):
    together = before_launch.predict(days[2].head(50))["p_click"]
    assert before_launch.predict(days[2][17])["p_click"][0] == pytest.approx(together[17], rel=1e-5)


def test_a_category_may_come_as_a_number(before_launch, days):
    number, text = (days[1].head(5).with_columns(item_topic=pl.lit(value)) for value in (7, "7"))
    assert before_launch.predict(number).equals(before_launch.predict(text))


def test_growing_keeps_what_was_learned(before_launch, days):
    rows = pl.concat(days[:3]).with_columns(user_tier=pl.lit("gold"))
    grown = Ranker.fit_shape(
        rows, [*ATTRIBUTES, "user_tier"], {"user_age"}, Config(), before_launch
    )
    assert grown.spec.scenarios == ["home", NEW_SCENARIO]
    assert grown.spec.user_cells[:32] == before_launch.spec.user_cells[:32]
    assert grown.spec.duration_edges == before_launch.spec.duration_edges
    old, new = (model.predict(days[1])["p_click"].to_numpy() for model in (before_launch, grown))
    assert old.std() > 0.1
    assert np.abs(new - old).mean() < 0.003


def test_a_new_scenario_is_calibrated_after_one_day(before_launch, days):
    rows = days[3].filter(scenario=NEW_SCENARIO)
    assert copc(scored(before_launch, rows)).value < 0.5
    assert copc(scored(fit(days[2], parent=before_launch), rows)).value == pytest.approx(
        1, abs=0.25
    )


def test_duration_heads_are_absent_without_durations_and_can_come_later(days):
    config = Config(training={"epochs": 0.2})
    without = fit(days[0].with_columns(duration_s=pl.lit(None, pl.Float64)), config)
    assert without.predict(days[1]).columns == ["p_click", "p_satisfied", "score"]
    outputs = fit(days[1], parent=without).predict(days[2])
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
