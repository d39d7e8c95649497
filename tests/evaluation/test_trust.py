"""Sequences of days, as summaries: which changes are believed, and when."""

import datetime as dt
from dataclasses import replace

import pytest

from trinity_tf.evaluation import trust
from trinity_tf.evaluation.labels import SliceSummary
from trinity_tf.schema.config import ValidationConfig

MONDAY = dt.date(2024, 3, 4)


def summary(rate=0.1, rows=24_000, auc=0.7, **changes):
    usual = SliceSummary(
        rows,
        round(rate * rows),
        1.0,
        auc=auc,
        auc_error=0.5 / (rows * 0.1) ** 0.5,
        duplicate_share=0,
        top_item_share=0.1,
        hourly_visits=(rows // 24,) * 24,
        hourly_clicks=(rate * (rows // 24),) * 24,
    )
    return replace(usual, **changes)


def play(days, **settings):
    """For each day, the scenarios withheld on it, and those that still are at the end."""
    tracks, at_first = {}, []
    for number, today in enumerate(days):
        day, today = (
            MONDAY + dt.timedelta(number),
            today if isinstance(today, dict) else {"a": today},
        )
        ruling = trust.rule_on(day, today, tracks, ValidationConfig(**settings))
        tracks = trust.after(tracks, day, today, ruling)
        at_first += [(number, name) for name in ruling.withheld]
    at_last = [
        ((p.day - MONDAY).days, n) for n, track in tracks.items() for p in track if p.withheld
    ]
    return at_first, sorted(at_last)


def numbers(withheld):
    return [number for number, _ in withheld]


@pytest.mark.parametrize("weekend", [summary(0.15, auc=0.63), summary(0.06)])
def test_the_third_weekend_is_trusted_and_releases_the_others(weekend):
    at_first, at_last = play([weekend if n % 7 >= 5 else summary() for n in range(28)])
    assert (numbers(at_first), at_last) == ([5, 6, 12, 13], [])


def test_a_weekly_pattern_excuses_no_other_day_or_size():
    days = [summary(0.06 if n % 7 == 5 else 0.1) for n in range(28)]
    days[22], days[26] = summary(0.06), summary(0.03)
    assert numbers(play(days)[1]) == [22, 26]


@pytest.mark.parametrize(
    ("holiday", "is_trusted"),
    [
        (summary(0.15), True),
        (summary(0.06), False),  # Lost clicks look the same.
        (summary(0.15, auc=0.635), False),  # False clicks.
        (summary(0.15, rows=16_000), False),  # Lost rows.
        (summary(0.15, hourly_clicks=(100,) * 24), False),  # A few users.
        (summary(0.15, top_item_share=0.3), False),
        (summary(0.3), False),
    ],
)
def test_a_one_off_change_is_trusted_only_if_no_fault_would_give_it(holiday, is_trusted):
    assert numbers(play([summary()] * 3 + [holiday, summary()])[1]) == ([] if is_trusted else [3])


def test_a_listed_holiday_may_change_the_rate_and_nothing_else():
    holidays = [MONDAY + dt.timedelta(n) for n in (3, 4)]
    days = [summary()] * 3 + [summary(0.06), summary(0.06, auc=0.5)]
    assert numbers(play(days, holidays=holidays)[1]) == [4]


@pytest.mark.parametrize(("rows", "first"), [(24_000, 3), (72, 5)])
def test_clicks_that_stop_never_become_normal(rows, first):
    days = [{"a": summary(), "b": summary(0.1 * (n < 3), rows, auc=None)} for n in range(30)]
    assert play(days)[1] == [(n, "b") for n in range(first, 30)]


def test_a_launch_with_no_clicks_is_withheld_until_they_come():
    days = [{"a": summary()}] + [
        {"a": summary(), "b": summary(r, 2400)} for r in (0, 0, 0, 0, 0.01)
    ]
    assert play(days)[1] == [(n, "b") for n in range(1, 5)]


@pytest.mark.parametrize(("small_rate", "expected"), [(0.05, ["a", "b"]), (0.1, ["a"])])
def test_a_small_scenario_shares_a_fault_only_if_that_is_likelier(small_rate, expected):
    days = [{"a": summary(), "b": summary(rows=240)}] * 3
    days.append({"a": summary(0.05), "b": summary(small_rate, 240)})
    assert [name for _, name in play(days)[1]] == expected
    assert play(days + days[-1:] * 2)[1] == []


def test_hours_without_clicks_are_withheld_unless_they_are_the_habit():
    outage = summary(0.0875, hourly_clicks=(100,) * 21 + (0,) * 3)
    assert numbers(play([summary(), outage])[1]) == [1]
    assert play([outage, outage])[0] == []


@pytest.mark.parametrize(("signal", "expected"), [(0, [3, 4, 5]), (5, [])])
def test_a_lasting_collapse_is_normal_only_if_the_labels_have_signal(signal, expected):
    assert numbers(play([summary()] * 3 + [summary(auc=0.5, signal=signal)] * 3)[1]) == expected
