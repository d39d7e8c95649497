"""The items of the pool that have budget left, and their cutoffs."""

import time
from typing import NamedTuple

import numpy as np

from trinity_tf import pool
from trinity_tf.exploration import Floats
from trinity_tf.features.live import grown
from trinity_tf.features.measures import SECOND
from trinity_tf.schema.config import ExplorationConfig
from trinity_tf.serving.retrieval.sketch import OddsSketch
from trinity_tf.serving.state.roster import Places, Roster

_HELD_NS = 600 * SECOND  # How long an offer counts against a budget, if no impression comes.
_DAY_S = 86_400
_LARGE, _KEPT_S = 5000, 1.0


class InStock(NamedTuple):
    places: Places
    usual: Floats
    spread: Floats
    cutoff: Floats


class Stock:
    """Not thread-safe."""

    def __init__(self, roster: Roster, odds: OddsSketch) -> None:
        self._roster, self._odds = roster, odds
        self._promised = np.zeros(0, np.int64)  # Impressions, had every offer been shown.
        self._promised_at = np.zeros(0, np.int64)
        self._kept: InStock | None = None
        self._kept_at = 0.0

    def make_room(self, items: int) -> None:
        self._promised = grown(self._promised, items)
        self._promised_at = grown(self._promised_at, items)

    def offered(self, places: Places, now: int) -> None:
        spent = self._spent(places, now)
        is_first = spent == self._roster["shown"][places]
        self._promised[places], self._promised_at[places[is_first]] = spent + 1, now

    def among(self, places: Places, now: int, config: ExplorationConfig) -> InStock:
        spent = self._spent(places, now) / config.graduate_after
        places, spent = places[spent < 1], spent[spent < 1]
        age_s = now / SECOND - self._roster["known_s"][places]
        cutoffs = pool.cutoff(spent, age_s / (config.days * _DAY_S)).astype(np.float32)
        return InStock(places, self._odds.mean[places], self._odds.spread[places], cutoffs)

    def recent(self, now: int, config: ExplorationConfig) -> InStock:
        """All of it, to draw a shortlist from. Items that are no longer live are among them.

        A large stock is up to a second old, which saves 3 ms a request on 100,000 items.
        """
        if self._kept and time.monotonic() < self._kept_at + _KEPT_S:
            return self._kept
        is_new = self._roster["shown"] < config.graduate_after
        stock = self.among(np.flatnonzero(is_new), now, config)
        self._kept, self._kept_at = stock if len(stock.places) > _LARGE else None, time.monotonic()
        return stock

    def _spent(self, places: Places, now: int) -> np.ndarray:
        """Impressions so far, with the offers whose impressions may be on their way."""
        is_held = self._promised_at[places] > now - _HELD_NS
        return np.maximum(self._roster["shown"][places], self._promised[places] * is_held)
