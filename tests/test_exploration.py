import doctest

import numpy as np
import pytest
from scipy.stats import beta

from trinity_tf import exploration
from trinity_tf.exploration import (
    Candidates,
    Prior,
    fit_prior,
    items_to_drop,
    posterior,
    should_filter,
)
from trinity_tf.schema.config import ExplorationConfig


def test_the_module_example():
    assert doctest.testmod(exploration) == (0, 1)


def test_the_rule_is_two_deviations_below_the_beta_mean():
    truth = beta(2 + 30, 8 + 70)
    assert posterior(30, 100, 2, 8) == pytest.approx((truth.mean(), truth.std()))
    edge = truth.mean() - 2 * truth.std()
    assert should_filter([edge - 1e-9, edge + 1e-9], 30, 100, 2, 8).tolist() == [True, False]


def test_the_prior_is_recovered_from_noisy_rates():
    rng = np.random.default_rng(0)
    impressions = rng.integers(0, 80, 5000)
    satisfied = rng.binomial(impressions, rng.beta(3, 27, 5000))
    assert fit_prior(satisfied, impressions) == pytest.approx((3, 27), rel=0.15)
    assert fit_prior(satisfied[:5], impressions[:5]) is None


def dropped(impressions, user="u", prior=Prior(5, 5), **config):  # noqa: B008
    impressions = np.array(impressions)
    ids, p = [f"i{n}" for n in range(len(impressions))], np.zeros(len(impressions))
    candidates = Candidates(user, ids, p, impressions // 2, impressions, prior)
    return items_to_drop(candidates, ExplorationConfig(**{"unfiltered_share": 0} | config))


def test_graduates_stay_and_the_slate_is_never_empty():
    assert dropped([499, 500, 10]).tolist() == [True, False, True]
    assert dropped([10, 10, 10]).tolist() == [False, True, True]
    assert dropped([10, 10, 900], min_slate=2).tolist() == [False, True, False]
    assert not dropped([10, 10], prior=None).any()
    assert not dropped([10, 10], enabled=False).any()


def test_a_stable_share_of_pairs_is_never_filtered():
    kept = [~dropped([900] + [10] * 50, f"u{n}", unfiltered_share=0.05)[1:] for n in range(200)]
    assert np.mean(kept) == pytest.approx(0.05, abs=0.01)
    assert (kept[0] == ~dropped([900] + [10] * 50, "u0", unfiltered_share=0.05)[1:]).all()
