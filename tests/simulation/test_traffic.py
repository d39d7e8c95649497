from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from trinity_tf import InputError, simulate
from trinity_tf.logs.reader import read_log
from trinity_tf.schema import columns
from trinity_tf.schema.config import load_config
from trinity_tf.schema.log_config import LogConfig
from trinity_tf.simulation.presets import PRESETS
from trinity_tf.simulation.traffic import simulate_days


def whole(*arguments):
    days = enumerate(simulate_days(*arguments))
    return pl.concat(log.with_columns(day=number) for number, (_, log) in days)


def test_the_paper_preset_has_table_1s_proportions_and_rates():
    log = whole("paper", 300_000)
    classic, copilot = (log.filter(scenario=name) for name in ("classic", "copilot"))
    assert copilot.height / classic.height == pytest.approx(280 / 1800, rel=0.02)
    assert copilot["user_id"].n_unique() / classic["user_id"].n_unique() == pytest.approx(
        14 / 280, rel=0.15
    )
    calm = copilot.filter(~pl.col("day").is_in(PRESETS["paper"].volatile_days))
    assert classic["true_p_click"].mean() == pytest.approx(0.01, rel=0.05)
    assert calm["true_p_click"].mean() == pytest.approx(0.001, rel=0.1)


def test_the_migration():
    log, preset = whole("demo", 60_000), PRESETS["demo"]
    classic, copilot = (log.filter(scenario=name) for name in ("classic", "copilot"))
    assert copilot["day"].min() == preset.launch_day
    assert set(copilot["card_type"]) - set(classic["card_type"]) == {"copilot-content"}
    newcomers = set(copilot["user_id"]) - set(classic["user_id"])
    assert 0.6 < len(newcomers) / copilot["user_id"].n_unique() < 0.9
    assert log.group_by("item_id").agg(pl.col("day").min())["day"].n_unique() == preset.days
    assert log["click"].mean() == pytest.approx(log["true_p_click"].mean(), rel=0.03)
    rates = dict(copilot.group_by("day").agg(pl.col("true_p_click").mean()).iter_rows())
    assert rates[preset.volatile_days[0]] > 1.5 * preset.copilot_rate


def test_content_has_the_sizes_asked_for_and_belongs_to_the_item():
    log = whole(replace(PRESETS["content"], tags_per_item=20, vector_size=384, items=900), 4000)
    assert set(log["item_tags"].list.n_unique()) == {20}
    assert log["item_vector"].dtype == pl.List(pl.Float32)
    assert set(log["item_vector"].list.len()) == {384}
    items = log.unique(["item_id", "item_tags", "item_vector", "item_published"])
    assert 700 < items.height == log["item_id"].n_unique() <= 900
    assert (log["item_published"] <= log["timestamp"]).all()
    devices = pl.col("context_device").n_unique()
    assert log.select(devices.over("request_id").max()).item() == 1
    assert log.select(devices.over("user_id").max()).item() == 3


def test_content_and_context_move_the_truth(tmp_path):
    simulate(tmp_path, "content", 20_000)
    assert load_config(None, tmp_path).log.outcomes == ["like", "hide"]
    log = pl.read_parquet(tmp_path / "*.parquet").filter(scenario="classic")
    log = log.with_columns(logit=(pl.col("true_p_click") / (1 - pl.col("true_p_click"))).log())
    log = log.with_columns(pl.col("logit") - pl.col("logit").mean().over("user_id"))

    def lift(chosen):
        return log.filter(chosen)["logit"].mean() - log.filter(~chosen)["logit"].mean()

    assert lift(pl.col("context_device") == "phone") > 0.3
    assert lift(pl.col("timestamp").dt.hour() >= 17) > 0.2
    assert lift(pl.col("timestamp") - pl.col("item_published") < pl.duration(hours=12)) > 0.2
    by_tag = log.explode("item_tags").group_by("item_tags").agg(pl.col("logit").mean())
    assert by_tag["logit"].std() > 0.25
    vectors = log["item_vector"].list.to_array(32).to_numpy()
    assert (vectors @ np.linalg.lstsq(vectors, log["logit"], rcond=None)[0]).std() > 0.45
    assert log.filter(click=0)["like"].sum() == 0 < log["like"].sum()
    assert log.filter(click=1)["hide"].sum() == 0 < log["hide"].sum()


def test_positions_order_the_same_slates_and_hide_the_lower_slots():
    plain, ranked = whole("content", 8000), whole("positions", 8000)
    key = "request_id", "item_id"
    assert ranked.sort(key)["true_appeal"].to_list() == plain.sort(key)["true_p_click"].to_list()
    seen = pl.col("true_p_click") / pl.col("true_appeal")
    slots = ranked.group_by("position").agg(pl.mean("true_appeal"), seen=seen.mean())
    slots = slots.sort("position")
    assert slots["seen"].to_list() == pytest.approx(np.arange(1, 9) ** -0.7)
    assert slots["true_appeal"][0] > 1.5 * slots["true_appeal"][-1]
    assert "true_appeal" not in columns.attributes(ranked.columns, LogConfig())


def test_the_seed_decides_and_the_truth_is_no_input(tmp_path):
    simulate(tmp_path / "log", rows=2000, seed=1)
    log = read_log(tmp_path / "log", LogConfig())
    assert_frame_equal(log, whole("demo", 2000, 1).drop("day"))
    assert not log.equals(whole("demo", 2000, 2).drop("day"))
    assert "true_p_click" not in columns.attributes(log.columns, LogConfig())
    with pytest.raises(InputError, match="not empty"):
        simulate(tmp_path / "log", rows=2000)
