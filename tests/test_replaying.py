from dataclasses import replace

import polars as pl
import pytest

from tests.support import NEW_SCENARIO, date, make_day, write_day, write_days
from trinity_tf import Config, InputError, predict, replay
from trinity_tf.components.artifacts import Evaluation, Monitoring
from trinity_tf.runs.folder import RunFolder
from trinity_tf.simulation.presets import PRESETS
from trinity_tf.simulation.traffic import simulate_days
from trinity_tf.simulation.traffic import write_days as write_simulated


def test_each_test_day_is_scored_by_the_model_deployed_before_it(trained, tmp_path):
    for day in range(5):
        rows = make_day(day, launch=2).with_columns(
            old=pl.col("item_id").str.slice(1).cast(int) % 3
        )
        write_day(tmp_path / "log", day, rows.with_columns(click=None) if day == 4 else rows)
    config = Config(log={"baseline": "old"})
    table = replay(tmp_path / "log", date(3), tmp_path / "out", config=config)
    baseline = table[table["model"] == "baseline"].set_index(["slice", "metric"])["pooled"]
    table = table[table["model"] == "trinity"]

    scores = pl.read_parquet(tmp_path / "out" / "trinity" / "predictions.parquet")
    assert scores.columns == [*make_day(0).columns, "old", "p_click"]
    assert scores["p_click"].count() == 6000
    served = predict(trained.folder.root, make_day(3, launch=2).to_pandas())["p_click"]
    assert scores["p_click"].head(3000).to_list() == pytest.approx(list(served), abs=1e-6)

    figures = table.set_index(["slice", "metric"])
    overall = figures.loc["all", "AUC"]
    assert overall["rows"] == 3000
    assert 0.7 < overall["pooled_low"] < overall["pooled"] < overall["pooled_high"] < 0.9
    assert figures.loc["all", "satisfaction COPC"]["pooled"] == pytest.approx(1, abs=0.2)
    assert figures.loc["all", "duration class accuracy"]["pooled"] > 0.3
    assert figures.loc["cold items", "AUC"]["rows"] == 100
    assert figures.loc["all", "per-user AUC"]["pooled"] > 0.65
    assert "per-user AUC" in (tmp_path / "out" / "index.html").read_text()

    day = scores.head(3000)
    pairs = day.filter(click=1).join(day.filter(click=0), how="cross")
    wins = (pairs["old"].cast(float) - pairs["old_right"].cast(float)).sign() / 2 + 0.5
    assert baseline["all", "AUC"] == pytest.approx(wins.mean())
    differences = pl.read_parquet(tmp_path / "out" / "differences.parquet")
    lead = differences.filter(pl.col("day").is_null(), slice="all", metric="AUC").row(0, named=True)
    assert lead["difference"] == pytest.approx(overall["pooled"] - wins.mean())
    assert 0 < lead["margin"] < lead["difference"]
    assert "trinity against baseline" in (tmp_path / "out" / "index.html").read_text()

    spared = pl.read_parquet(tmp_path / "out" / "exploration.parquet").filter(slice="all")
    assert spared["policy"].to_list() == ["audience", "audience", "paper", "paper"]
    assert spared["rows"].to_list() == [3000] * 4
    assert spared["dropped"][0] == spared["dropped"][1] == pytest.approx(0.93, abs=0.05)
    assert spared["satisfaction_kept"][0] > 1.4 * spared["satisfaction_dropped"][0]
    assert spared["items_kept"][0] > spared["items_kept"][1]


def test_requests_positions_and_reactions_are_measured(tmp_path):
    preset = replace(PRESETS["positions"], rows=24_000, days=3, launch_day=0, rows_per_user=100)
    days = dict(simulate_days(preset, seed=100))
    write_simulated(days.items(), tmp_path / "log")
    config = Config(
        log={"outcomes": ["like", "hide"]},
        model={"satisfied_by": "like"},
        gate={"holdout_share": 0.2},
    )
    table = replay(tmp_path / "log", max(days), tmp_path / "out", config=config)
    pooled = table[table["slice"] == "all"].set_index("metric")["pooled"]

    scores = pl.read_parquet(tmp_path / "out" / "trinity" / "predictions.parquet")
    pairs = scores.filter(click=1).join(scores.filter(click=0), "request_id")
    wins = pairs.group_by("request_id").agg(
        ((pl.col("p_click") - pl.col("p_click_right")).sign() / 2 + 0.5).mean()
    )
    assert pooled["AUC within a request"] == pytest.approx(wins["p_click"].mean(), abs=1e-6)
    assert 0.5 < pooled["nDCG within a request"] < 1
    assert pooled["COPC"] == pytest.approx(1, abs=0.2)
    assert pooled["hide COPC"] == pytest.approx(1, abs=0.4)
    assert pooled["like AUC"] == pooled["satisfaction AUC"] != pooled["hide AUC"]

    folder = RunFolder(tmp_path / "out" / "trinity" / "run")
    stored = folder.days()[-1].artifacts
    curves = Monitoring.load(folder.root / stored["Monitoring"]).calibration
    assert curves["satisfaction"] == curves["like"]
    checks = Evaluation.load(folder.root / stored["Evaluation"]).checks
    assert {check.reaction for check in checks} == {None, "like", "hide"}


def test_the_test_days_must_be_in_the_log(trained, tmp_path):
    with pytest.raises(InputError, match="the log runs from 2024-03-01 to 2024-03-03"):
        replay(trained.data, "2024-03-01", tmp_path)


def test_a_launch_is_rehearsed_as_if_the_scenario_had_no_earlier_rows(trained, tmp_path):
    for day in range(2):
        early = make_day(day + 10, 500, launch=0).filter(scenario=NEW_SCENARIO)
        early = early.with_columns(pl.col("timestamp").dt.offset_by("-10d"))
        write_day(tmp_path / "log", day, pl.concat([make_day(day), early]))
    write_day(tmp_path / "log", 2, make_day(2, launch=2))
    replay(tmp_path / "log", None, tmp_path / "out", launches={NEW_SCENARIO: date(2)})
    replay(trained.data, date(2), tmp_path / "real")

    rehearsed, real = (
        pl.read_parquet(tmp_path / name / "trinity" / "predictions.parquet")["p_click"]
        for name in ("out", "real")
    )
    assert rehearsed.to_list() == pytest.approx(real.to_list(), abs=1e-5)
    table = pl.read_parquet(tmp_path / "out" / "launches.parquet")
    whole_day, hours = table.filter(pl.col("hour").is_null()), table.drop_nulls("hour")
    assert hours["hour"].to_list() == list(range(24))
    assert whole_day["rows"].item() == hours["rows"].sum()
    assert 0.8 < whole_day["COPC"].item() < 1.25


def test_a_launch_of_an_unknown_scenario_is_refused(trained, tmp_path):
    with pytest.raises(InputError, match=r"no rows of scenario 'hom' .* scenarios are .*home"):
        replay(trained.data, None, tmp_path, launches={"hom": "2024-03-02"})


def test_a_withheld_day_is_left_out_of_the_next_days_counts(tmp_path):
    write_days(tmp_path / "log", 4)
    write_day(tmp_path / "log", 2, make_day(2).with_columns(click=1))
    replay(tmp_path / "log", date(3), tmp_path / "out")
    scores = pl.read_parquet(tmp_path / "out" / "trinity" / "predictions.parquet")
    served = predict(tmp_path / "out" / "trinity" / "run", make_day(3).to_pandas())
    assert scores["p_click"].to_list() == pytest.approx(list(served["p_click"]), abs=1e-6)
    assert scores["click"].sum() / scores["p_click"].sum() == pytest.approx(1, abs=0.15)


def test_predictions_are_the_same_from_shuffled_files_counted_in_shards(trained, tmp_path):
    rows = pl.concat(make_day(day, 1000, launch=2) for day in (3, 4)).with_row_index("n")
    whole = predict(trained.folder.root, rows.to_pandas())
    shuffled = rows.sample(fraction=1, shuffle=True, seed=0)
    for number, part in enumerate(shuffled.iter_slices(700)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    parts = predict(trained.folder.root, tmp_path, Config(scale={"shard_rows": 3000}))
    assert list(parts["n"]) == shuffled["n"].to_list()
    assert list(parts.sort_values("n")["p_click"]) == pytest.approx(
        list(whole["p_click"]), abs=1e-6
    )
