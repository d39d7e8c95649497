import polars as pl
import pytest
from polars.testing import assert_frame_equal

from trinity_tf import InputError, simulate
from trinity_tf.logs.reader import read_log
from trinity_tf.schema import columns
from trinity_tf.schema.config import LogConfig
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


def test_the_seed_decides_and_the_truth_is_no_input(tmp_path):
    simulate(tmp_path / "log", rows=2000, seed=1)
    log = read_log(tmp_path / "log", LogConfig())
    assert_frame_equal(log, whole("demo", 2000, 1).drop("day"))
    assert not log.equals(whole("demo", 2000, 2).drop("day"))
    assert "true_p_click" not in columns.attributes(log.columns, LogConfig())
    with pytest.raises(InputError, match="not empty"):
        simulate(tmp_path / "log", rows=2000)
