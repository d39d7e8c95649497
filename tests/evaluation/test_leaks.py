import numpy as np
import polars as pl
import pytest

from tests.support import make_day
from trinity_tf.evaluation.leaks import giveaway

CLICK = pl.col("click")
NAMES = ["user_ctr_last_year", "item_total_clicks", "user_score", "item_x"]
OWNERS = ["user_id", "item_id"]


def verdicts(rows, value):
    """Whether the values are taken for a leak, under every kind of name."""
    return {bool(giveaway(rows.with_columns(value.alias(n)), n, True)) for n in NAMES}


def with_past(owner, days, seed):
    """A day with each owner's earlier total and rate, and the true rate behind both."""
    rng = np.random.default_rng(seed)
    rates = rng.beta(0.7, 3, 200)
    who = rng.integers(200, size=6000)
    past = rng.binomial(30 * days, rates)
    return pl.DataFrame(
        {name: who if name == owner else rng.integers(500, size=6000) for name in OWNERS}
        | {
            "scenario": "home",
            "click": (rng.random(6000) < rates[who]).astype(int),
            "total": past[who],
            "rate": past[who] / (30 * days),
            "truth": rates[who],
        }
    )


@pytest.mark.parametrize("owner", OWNERS)
def test_noise_stays_under_any_name(owner):
    rows, rng = make_day(0), np.random.default_rng(0)
    number = pl.col(owner).str.slice(1).cast(int)
    for noise in (rng.random(3000), rng.integers(1000, size=3000), rng.integers(5, size=3000)):
        assert verdicts(rows, pl.lit(pl.Series(noise))) == {False}
        assert verdicts(rows, pl.lit(pl.Series(noise)).gather(number)) == {False}


@pytest.mark.parametrize("owner", OWNERS)
@pytest.mark.parametrize(
    "leak",
    [
        CLICK.sum(),
        CLICK.sum().replace(0, None),
        CLICK.cum_sum(),
        CLICK.mean(),
        (100 * CLICK.mean()).round(1),
    ],
)
def test_the_days_own_clicks_go_under_any_name(owner, leak):
    assert verdicts(make_day(0), leak.over(owner)) == {True}


@pytest.mark.parametrize("owner", OWNERS)
@pytest.mark.parametrize("days", [1, 3, 30])
def test_an_honest_past_stays(owner, days):
    rows = with_past(owner, days, seed=days)
    so_far = (CLICK.cum_sum() - CLICK).over(owner)
    for value in (pl.col("total"), pl.col("rate"), pl.col("truth"), so_far):
        assert verdicts(rows, value) == {False}


def test_a_large_day_is_judged_on_whole_owners(monkeypatch):
    monkeypatch.setattr("trinity_tf.evaluation.leaks._MAX_ROWS", 1000)
    monkeypatch.setattr("trinity_tf.evaluation.leaks._ENOUGH_OWNERS", 100)
    rows = with_past("user_id", days=3, seed=0)
    assert verdicts(rows, CLICK.mean().over("item_id")) == {True}
    assert verdicts(rows, CLICK.sum().over("item_id")) == {True}
    assert verdicts(rows, pl.col("total")) == {False}


def test_guests_are_not_one_user():
    is_guest = pl.int_range(pl.len()) % 4 == 0
    rows = make_day(0).with_columns(user_id=pl.when(~is_guest).then("user_id"))
    total = pl.when(is_guest).then(0).otherwise(CLICK.sum().over("user_id"))
    assert verdicts(rows, total) == {True}
    assert verdicts(rows.with_columns(user_id=pl.lit(None, pl.String)), pl.col("user_age")) == {
        False
    }


def test_one_click_a_slate_does_not_make_a_small_number_a_total():
    row = pl.int_range(6000)
    rows = pl.select(
        user_id=row // 12,
        item_id=row % 97,
        scenario=pl.lit("news"),
        click=(row % 12 == 0).cast(int),
    )
    assert verdicts(rows, pl.col("user_id") % 15 + 1) == {False}
