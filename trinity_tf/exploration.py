"""Item-centric exploration, as pure functions on arrays.

An item's satisfaction rate has the posterior Beta(α₀ + N₊, β₀ + N − N₊). After ranking, the item is
dropped for a user whose predicted satisfaction is below μ − 2σ.

>>> should_filter([0.05, 0.30], satisfied=30, impressions=100, alpha0=1, beta0=1).tolist()
[True, False]
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trinity_tf.schema.config import ExplorationConfig

Floats = NDArray[np.floating]
Flags = NDArray[np.bool_]

_MIN_ITEMS, _MIN_SATISFIED = 10, 20
_STRENGTHS = (2, 1000)  # Bounds on α₀ + β₀.


class Prior(NamedTuple):
    alpha: float
    beta: float

    @property
    def mean(self) -> float:
        return self.alpha / (self.alpha + self.beta)


def posterior(
    satisfied: ArrayLike, impressions: ArrayLike, alpha0: ArrayLike, beta0: ArrayLike
) -> tuple[Floats, Floats]:
    """The mean μ and the standard deviation σ (the paper's equations 2 and 3)."""
    total = np.add(alpha0, beta0, dtype=float) + impressions
    mean = np.add(alpha0, satisfied, dtype=float) / total
    return mean, np.sqrt(mean * (1 - mean) / (total + 1))


def should_filter(
    p: ArrayLike, satisfied: ArrayLike, impressions: ArrayLike, alpha0: ArrayLike, beta0: ArrayLike
) -> Flags:
    """The paper's rule, `p < μ − 2σ`. The arguments broadcast."""
    mean, deviation = posterior(satisfied, impressions, alpha0, beta0)
    return np.less(p, mean - 2 * deviation)


def fit_prior(satisfied: NDArray[np.integer], impressions: NDArray[np.integer]) -> Prior | None:
    """The Beta whose mean and spread match the items' rates, or None if they are too few to tell.

    The spread that sampling alone would give is taken out first (the method of moments).
    """
    size = impressions[impressions > 0].astype(float)
    rate = np.minimum(satisfied[impressions > 0] / size, 1)
    hits = rate @ size
    if len(size) < _MIN_ITEMS or min(hits, size.sum() - hits) < _MIN_SATISFIED:
        return None
    # Equal weights past a few dozen impressions, or the popular items would set the prior alone.
    weight = np.minimum(size, 50)
    mean = np.average(rate, weights=weight)
    spread = np.average((rate - mean) ** 2, weights=weight) / (mean * (1 - mean))
    noise = np.average(1 / size, weights=weight)
    correlation = max(spread - noise, 1e-9) / max(1 - noise, 1e-9)
    strength = np.clip(1 / correlation - 1, *_STRENGTHS)
    return Prior(float(mean * strength), float((1 - mean) * strength))


@dataclass(frozen=True)
class Candidates:
    """One user's ranked candidates, best first, with each item's counts in the scenario."""

    user_id: str
    item_ids: Sequence[str]
    p_satisfied: Floats
    satisfied: NDArray[np.integer]
    impressions: NDArray[np.integer]
    prior: Prior | None


def in_exploration(impressions: NDArray[np.integer], config: ExplorationConfig) -> Flags:
    """Items graduate, or σ → 0 would filter half of an established item's audience."""
    return impressions < config.graduate_after


def items_to_drop(candidates: Candidates, config: ExplorationConfig) -> Flags:
    """The paper's rule on the items in exploration, short of emptying the slate.

    A share of user-item pairs is never filtered. Without it an item is only seen by those who will
    like it, and μ ratchets upwards.
    """
    c = candidates
    if c.prior is None or not config.enabled:
        return np.zeros(len(c.item_ids), bool)
    drop = should_filter(c.p_satisfied, c.satisfied, c.impressions, *c.prior)
    drop &= in_exploration(c.impressions, config)
    user = zlib.crc32(c.user_id.encode())
    pairs = [zlib.crc32(c.item_ids[n].encode(), user) for n in np.flatnonzero(drop).tolist()]
    # The multiplication mixes the bits; a CRC alone is linear in its input.
    drop[drop] = (
        np.array(pairs, np.uint32) * np.uint32(2654435761) >= config.unfiltered_share * 2**32
    )
    missing = config.min_slate - (len(drop) - drop.sum())
    drop[np.flatnonzero(drop)[: max(missing, 0)]] = False
    return drop
