"""The live click rate, on streams of events whose true rate is known."""

import numpy as np
import pytest

from trinity_tf import Config
from trinity_tf.models.live_rate import LiveRate
from trinity_tf.models.spec import Spec
from trinity_tf.schema.features import SURFACE, window_seconds

HOUR, DAY = 3600, 86_400
USUAL, OVERALL = 0.1, 0.3
KNOWN, UNSEEN = 1, 0


def estimate(ages, rates, scenario=KNOWN, delay=0, expected_delay=0, seed=0):
    """Views `ages` seconds old are clicked at `rates`, and each click comes `delay` later."""
    click_ages = ages[np.random.default_rng(seed).random(len(ages)) < rates] - delay
    click_ages = click_ages[click_ages > 0]
    lengths = [window_seconds(window) for window in SURFACE.windows]
    counts = [[(events <= n).sum() for n in lengths for events in (ages, click_ages)]]
    spec = Spec.empty(Config()).model_copy(
        update={"scenarios": ["a"], "rates": [OVERALL, USUAL], "click_delays": [expected_delay]}
    )
    return LiveRate(spec)(np.float32(counts), np.int32([scenario])).live.numpy()[0]


def evenly(views, seconds):
    return np.linspace(1, seconds, views)


def test_with_no_events_it_is_the_usual_rate():
    assert estimate(np.empty(0), 0) == pytest.approx(USUAL)
    assert estimate(np.empty(0), 0, UNSEEN) == pytest.approx(OVERALL)


@pytest.mark.parametrize("views", [200, 5000, 1_000_000])
def test_chance_does_not_move_a_steady_surface(views):
    rates = [estimate(evenly(views, 2 * DAY), USUAL, seed=seed) for seed in range(20)]
    assert np.mean(np.abs(np.log(np.array(rates) / USUAL))) < 0.03


def test_a_new_surface_is_found_in_its_first_minutes():
    assert estimate(evenly(1000, 240), 0.05, UNSEEN) == pytest.approx(0.05, rel=0.25)


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_change_is_followed_within_hours_and_so_is_its_end(factor):
    ages = evenly(40_000, 2 * DAY)
    began = np.where(ages < 3 * HOUR, factor * USUAL, USUAL)
    ended = np.where(ages < 3 * HOUR, USUAL, factor * USUAL)
    assert estimate(ages, began) == pytest.approx(factor * USUAL, rel=0.3)
    assert estimate(ages, ended) == pytest.approx(USUAL, rel=0.15)


def test_clicks_still_to_come_are_not_taken_for_misses():
    with_a_surge, delay = np.concatenate([evenly(50_000, 2 * DAY), evenly(5000, 600)]), 20 * 60
    assert estimate(with_a_surge, USUAL, delay=delay, expected_delay=0) < USUAL / 2
    corrected = estimate(with_a_surge, USUAL, delay=delay, expected_delay=delay)
    assert corrected == pytest.approx(USUAL, rel=0.1)
