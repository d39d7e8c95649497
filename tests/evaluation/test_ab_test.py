import numpy as np
import polars as pl
import pytest

from tests.support import date, make_day, untrained, write_day
from trinity_tf import Config, InputError, ab_test
from trinity_tf.evaluation.ab_test import read_out
from trinity_tf.schema.config import AbConfig


def simulated(seed, lift=1.0, treated_share=0.5, users=400, rows=6000):
    """Users differ widely in how often they come and click."""
    rng = np.random.default_rng(seed)
    user = rng.choice(users, rows, p=rng.dirichlet(np.ones(users)))
    is_treated = (rng.random(users) < treated_share)[user]
    click = rng.random(rows) < rng.beta(1, 5, users)[user] * np.where(is_treated, lift, 1)
    columns = {"user_id": user.astype(str), "variant": np.where(is_treated, "b", "a")}
    return pl.LazyFrame({**columns, "scenario": "home", "click": click, "duration_s": 10.0 * click})


def read(rows, **config):
    return read_out([(date(0), rows)], ["a", "b"], AbConfig(**config))


def test_the_figures_are_those_of_a_hand_count():
    columns = ["user_id", "variant", "click", "duration_s"]
    days = [
        [("x", "a", 1, 30.0), ("x", "a", 0, None), ("y", "a", 0, None), ("z", "b", 1, 8.0)],
        [("x", "a", 1, 10.0), ("z", "b", 1, 4.0), (None, "b", 0, None)],
    ]
    tables = (pl.LazyFrame(day, columns, orient="row") for day in days)
    events = [(date(n), t.with_columns(scenario=pl.lit("home"))) for n, t in enumerate(tables)]
    found = read_out(events, ["a", "b"], AbConfig())
    assert {(one["metric"], one["arm"]): one["value"] for one in found.totals("home")} == {
        ("click rate", "a"): 0.5,
        ("click rate", "b"): 1,
        ("time spent", "a"): 10,
        ("time spent", "b"): 6,
        ("daily clicking users", "a"): 0.5,
        ("daily clicking users", "b"): 1,
    }
    assert found.guest_rows == 1
    assert found.figures["margin"].count() == 0


def test_equal_arms_differ_as_often_as_the_interval_says():
    figures = pl.concat(read(simulated(seed)).figures for seed in range(150))
    compared = figures.filter(pl.col("day").is_null(), arm="b")
    is_clear = pl.col("difference").abs() > pl.col("difference_margin")
    assert compared.group_by("metric").agg(is_clear.mean())["difference"].max() < 0.1
    assert compared.select(is_clear.mean()).item() > 0.02


def test_a_lift_is_found_and_a_skewed_split_is_named():
    rows = simulated(0, lift=1.3, treated_share=0.4, users=8000, rows=80_000)
    found = read(rows)
    rate = next(one for one in found.totals("home") if one["arm"] == "b")
    assert rate["change"] == pytest.approx(0.3, abs=rate["change_margin"])
    assert rate["change_margin"] < 0.1
    assert "for a planned 50.0%" in next(found.splits[0].problems)
    assert not [*read(rows, shares={"a": 60, "b": 40}).splits[0].problems]


def test_the_latest_test_is_read_from_the_run_folder_without_withheld_days(tmp_path):
    is_even = pl.col("user_id").str.slice(1).cast(int) % 2 == 0
    arm = pl.when(is_even).then(pl.lit("Control")).otherwise(pl.lit("B"))
    days = [make_day(day).with_columns(variant=arm) for day in range(4)]
    days[0], days[2] = days[0].drop("variant"), days[2].with_columns(click=1)
    for number, rows in enumerate(days):
        write_day(tmp_path / "log", number, rows)
    untrained(tmp_path).run()

    table = ab_test(tmp_path / "run")
    rates = table[table["day"].isna() & (table["metric"] == "click rate")]
    trusted = pl.concat([days[1], days[3]])
    assert list(rates["arm"]) == ["Control", "B"]
    assert list(rates["value"]) == pytest.approx(
        [trusted.filter(variant=name)["click"].mean() for name in rates["arm"]]
    )
    assert ab_test(tmp_path / "run", date(3))["rows"].max() < 2000
    with pytest.raises(InputError, match="'old' is not one of the arms, B, Control"):
        ab_test(tmp_path / "run", config=Config(ab={"control": "old"}))
    with pytest.raises(InputError, match="none of those days has two values"):
        ab_test(tmp_path / "run", last=date(0))
