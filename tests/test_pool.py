"""The pool's policies, on arrays."""

import numpy as np
import pytest
from scipy.special import expit

from trinity_tf import pool
from trinity_tf.exploration import Prior
from trinity_tf.schema.config import ExplorationConfig

PRIOR = Prior(10, 90)


def offers(p, usual=-2.0, spread=1.0, cutoff=1.5, satisfied=0, impressions=0):
    p = np.array(p, float)
    others = (np.broadcast_to(x, p.shape) for x in (satisfied, impressions, usual, spread, cutoff))
    return pool.Offers(p, p, *others)


def chosen(offered, slots=9, prior=PRIOR, seed=0, **config):
    rng = np.random.default_rng(seed)
    return pool.choose(offered, slots, prior, ExplorationConfig(**config), rng).tolist()


def test_an_item_goes_to_the_top_of_its_own_audience_however_low_its_score():
    weak_but_suited, strong_but_usual = expit(-3), expit(0.5)
    offered = offers([strong_but_usual, weak_but_suited], usual=[0.5, -5])
    assert chosen(offered) == [1]
    assert chosen(offered, slots=1, policy="user") == [0]


def test_the_cutoff_falls_while_an_item_is_behind_and_returns_when_its_days_are_over():
    spent, elapsed = np.array([[0.4, 0.3], [0.0, 0.3], [0.6, 0.3], [0.0, 1.1]]).T
    assert pool.cutoff(spent, elapsed) == pytest.approx([1.5, -0.5, 2.5, 1.5])


def test_where_all_users_look_alike_chance_decides_at_the_same_rate():
    alike = offers(np.full(20_000, expit(-2)), spread=0.0)
    assert len(chosen(alike, slots=20_000)) / 20_000 == pytest.approx(0.067, abs=0.006)


@pytest.mark.parametrize("odds", [np.repeat([-3.0, -1.0], 500), -(np.linspace(0, 2, 1000) ** 3)])
def test_an_item_that_is_in_no_hurry_finds_users_however_its_odds_are_skewed(odds):
    usual, spread = pool.distribution(odds[None, :: len(odds) // pool.PANEL])
    picks = chosen(offers(expit(odds), usual, spread), slots=1000)
    assert 50 < len(picks) < 300
    assert odds[picks].min() >= np.median(odds)


def test_the_papers_rule_spares_below_two_deviations_and_orders_by_score():
    # Beta(40, 160) has a mean of 0.2 and a deviation of 0.0282, so the edge is at 0.1436.
    offered = offers([0.143, 0.144, 0.3], satisfied=30, impressions=100)
    assert chosen(offered, policy="paper") == [2, 1]


def test_a_draw_from_the_posterior_spares_half_of_the_users_at_its_median():
    offered = offers(np.full(4000, 0.199), satisfied=30, impressions=100)
    assert len(chosen(offered, 4000, policy="posterior")) == pytest.approx(2000, abs=100)


def test_the_threshold_is_a_multiple_of_the_usual_rate():
    offered = offers([0.09, 0.11, 0.16])
    assert chosen(offered, policy="threshold") == [2, 1]
    assert chosen(offered, policy="threshold", threshold=1.5) == [2]


@pytest.mark.parametrize("policy", ["paper", "posterior", "threshold"])
def test_with_no_prior_nobody_is_spared(policy):
    assert chosen(offers([0.001, 0.002]), prior=None, policy=policy) == [1, 0]


@pytest.mark.parametrize("requests", [1500, 15_000])
def test_every_item_spends_its_budget_in_time_on_users_who_suit_it(requests):
    rng, items, budget = np.random.default_rng(0), 30, 50
    usual, spent, standings = np.linspace(-6, 0, items), np.zeros(items), []
    for elapsed in np.linspace(0, 1, requests):
        left = np.flatnonzero(spent < budget)
        taste = rng.standard_normal(len(left))
        cutoff = pool.cutoff(spent[left] / budget, np.full(len(left), elapsed))
        picks = chosen(offers(expit(usual[left] + taste), usual[left], cutoff=cutoff), slots=2)
        spent[left[picks]] += 1
        standings += taste[picks].tolist()
    assert spent.min() == budget
    assert np.mean(standings) > 1.5
