"""Which of the pool's new items one user is shown, as pure functions on arrays.

The default policy is item-centric. It asks how high this user stands in each item's own
distribution of predicted satisfaction, and compares that with a cutoff. The cutoff is the item's
price: it falls while the item is behind with its budget, and rises while it is ahead.

>>> cutoff(spent=np.array([0.0, 0.0, 0.2]), elapsed=np.array([0.0, 0.3, 0.0])).round(1).tolist()
[1.5, -0.5, 2.5]
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit, ndtr

from trinity_tf.exploration import Floats, Prior, should_filter
from trinity_tf.schema.config import ExplorationConfig

PANEL = 32  # The users from whom an item's distribution is estimated.
ON_SCHEDULE_CUTOFF = 1.5  # In spreads. It lets in the top 7% of an item's audience.

_PACING = 5.0  # How far the cutoff falls for a whole budget of delay.
_SCHEDULE = 0.75  # The share of its time in which an item aims to spend its budget.
_TIE_NOISE = 0.05  # In log-odds. Where all users look alike, as at a launch, chance decides.
_EDGE = 1e-6


@dataclass(frozen=True)
class Offers:
    """Some of the pool's items, as they are for one user."""

    score: Floats
    p_satisfied: Floats
    satisfied: NDArray[np.integer]  # In the scenario.
    impressions: NDArray[np.integer]
    usual: Floats  # The mean log-odds of satisfaction over the scenario's users,
    spread: Floats  # and how far they reach above it.
    cutoff: Floats


def log_odds(p: Floats) -> Floats:
    return logit(np.clip(p, _EDGE, 1 - _EDGE))


def distribution(odds: Floats) -> tuple[Floats, Floats]:
    """Each item's `usual` and `spread`, from its log-odds as [item, panel user].

    The spread is the standard deviation of a normal curve with the same upper tail. The real one
    won't do: where the odds are skewed, no user at all may be 1.5 of those above the mean.
    """
    usual, top = odds.mean(axis=1), np.quantile(odds, ndtr(ON_SCHEDULE_CUTOFF), axis=1)
    return usual, np.maximum(top - usual, 0) / ON_SCHEDULE_CUTOFF


def cutoff(spent: Floats, elapsed: Floats) -> Floats:
    """`spent` is a share of the item's budget, and `elapsed` of `exploration.days`.

    Once its days are over an item is in no hurry, and waits for the users who suit it best.
    """
    delay = np.where(elapsed <= 1, np.maximum(elapsed, 0) / _SCHEDULE - spent, 0)
    return ON_SCHEDULE_CUTOFF - _PACING * delay


def standing(odds: Floats, usual: Floats, spread: Floats, noise: Floats | float = 0.0) -> Floats:
    """How far a user's log-odds are above the item's usual ones, in spreads."""
    return (odds - usual + _TIE_NOISE * noise) / np.sqrt(spread**2 + _TIE_NOISE**2)


def choose(
    offers: Offers,
    slots: int,
    prior: Prior | None,
    config: ExplorationConfig,
    rng: np.random.Generator,
) -> NDArray[np.intp]:
    """The places in `offers` of up to `slots` items. The others keep their budget."""
    priority = priorities(offers, prior, config, rng)
    best = np.argsort(-priority, kind="stable")[:slots]
    return best[priority[best] > -np.inf]


def priorities(
    offers: Offers, prior: Prior | None, config: ExplorationConfig, rng: np.random.Generator
) -> Floats:
    """By the config's policy. An offer that this user is spared has −∞."""
    return _POLICIES[config.policy](offers, prior, config, rng)


Policy = Callable[[Offers, Prior | None, ExplorationConfig, np.random.Generator], Floats]


def _audience(
    offers: Offers, prior: Prior | None, config: ExplorationConfig, rng: np.random.Generator
) -> Floats:
    noise = rng.standard_normal(len(offers.score))
    odds = log_odds(offers.p_satisfied)
    margin = standing(odds, offers.usual, offers.spread, noise) - offers.cutoff
    return np.where(margin > 0, margin, -np.inf)


def _user(
    offers: Offers, prior: Prior | None, config: ExplorationConfig, rng: np.random.Generator
) -> Floats:
    return offers.score


def _paper(
    offers: Offers, prior: Prior | None, config: ExplorationConfig, rng: np.random.Generator
) -> Floats:
    if prior is None:
        return offers.score
    is_spared = should_filter(offers.p_satisfied, offers.satisfied, offers.impressions, *prior)
    return np.where(is_spared, -np.inf, offers.score)


def _posterior(
    offers: Offers, prior: Prior | None, config: ExplorationConfig, rng: np.random.Generator
) -> Floats:
    if prior is None:
        return offers.score
    misses = offers.impressions - offers.satisfied
    drawn = rng.beta(prior.alpha + offers.satisfied, prior.beta + misses)
    return np.where(offers.p_satisfied < drawn, -np.inf, offers.score)


def _threshold(
    offers: Offers, prior: Prior | None, config: ExplorationConfig, rng: np.random.Generator
) -> Floats:
    if prior is None:
        return offers.score
    return np.where(offers.p_satisfied < config.threshold * prior.mean, -np.inf, offers.score)


_POLICIES: dict[str, Policy] = {
    "audience": _audience,
    "paper": _paper,
    "posterior": _posterior,
    "threshold": _threshold,
    "user": _user,
}
