"""The items that are worth scoring exactly for one request."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trinity_tf import pool
from trinity_tf.exploration import Flags, Floats
from trinity_tf.models.exported.requests import Inputs
from trinity_tf.schema.config import ExplorationConfig
from trinity_tf.serving.ranking.scoring import Viewer
from trinity_tf.serving.retrieval.index import Index, Score
from trinity_tf.serving.retrieval.sketch import best
from trinity_tf.serving.retrieval.stock import InStock
from trinity_tf.serving.state.roster import NO_PLACES, Places

DEFAULT_TOP = 10

_SPARE, _FOR_EACH_WANTED = 48, 4  # The length of a shortlist.
_SMALL = 256  # Scoring this many costs no more than choosing among them.
_UNSCORED, _FAMILIAR = 24, 24


class Wanted(NamedTuple):
    """What a request asks for beyond its own candidates."""

    top: int = 0  # The longest slate; 0 for any.
    explore: int = 0
    card_types: frozenset[str] = frozenset()  # Of retrieved items; empty for any.
    exclude: Sequence[str] = ()


NO_MORE = Wanted()


class Shortlists(NamedTuple):
    catalogue: list[str]
    pool: list[str]
    in_stock: InStock  # What the index knows of each of the `pool`.
    pool_size: int  # The items that this user could have been given.
    is_whole: bool  # Or else the index is still being built.


class _Estimates:
    """One user's, for any items. The probes are scored when first needed."""

    def __init__(self, index: Index, score: Score, viewer: Viewer) -> None:
        self._index, self._score, self._viewer = index, score, viewer
        self._probes = index.probes

    def scores(self, places: Places) -> Floats:
        if not self._probes:
            return np.zeros(len(places))
        exact = self._index.warped(self._exact["score"])
        return self._index.scores.estimate(self._probes.scores, exact, places)

    def standings(self, stock: InStock) -> Floats:
        if not self._probes:
            return np.zeros(len(stock.places))
        exact = pool.log_odds(self._exact["p_satisfied"])
        estimated = self._index.odds.estimate(self._probes.odds, exact, stock.places)
        return pool.standing(estimated, stock.usual, stock.spread)

    @cached_property
    def _exact(self) -> Inputs:
        assert self._probes
        return self._score(self._viewer, self._index.roster.named(self._probes.places)).outputs


def shortlists(
    index: Index,
    score: Score,
    viewer: Viewer,
    history: Sequence[int],
    given: Sequence[str],
    wanted: Wanted,
    config: ExplorationConfig,
) -> Shortlists:
    """`history` has the keys of the items that the user was shown, oldest first."""
    roster, now = index.roster, viewer.as_of
    with index.lock:
        is_open = _is_open(index, [*given, *wanted.exclude], wanted.card_types)
        familiar, is_scored = roster.places_of_keys(history), index.is_scored()
        stock = index.stock.recent(now, config) if wanted.explore else None
        estimates, is_whole = _Estimates(index, score, viewer), index.is_covered

    # The index may grow from here on, but no item leaves its place.
    catalogue, new, pool_size = NO_PLACES, NO_PLACES, 0
    if not given:
        catalogue = _of_catalogue(estimates, familiar, is_open, is_scored, wanted.top)
    if stock:
        is_open[familiar] = False
        new, pool_size = _of_pool(estimates, stock, is_open, config.policy, wanted.explore)
    with index.lock:
        offers = index.stock.among(new, now, config)
    item_ids = roster.named(catalogue), roster.named(offers.places)
    return Shortlists(*item_ids, offers, pool_size, is_whole)


def _is_open(index: Index, excluded: Sequence[str], card_types: frozenset[str]) -> Flags:
    is_open = index.is_live()
    if card_types:
        is_open &= index.roster.has_card_type(card_types)
    is_open[index.roster.places_of(excluded)] = False
    return is_open


def _of_pool(
    estimates: _Estimates, stock: InStock, is_open: Flags, policy: str, slots: int
) -> tuple[Places, int]:
    """The likeliest picks, and the number of items that they were chosen from."""
    may_be_given = is_open[stock.places]
    size = np.count_nonzero(may_be_given)
    if size <= _SMALL:
        return stock.places[may_be_given], size
    if policy == "audience":
        priority = estimates.standings(stock) - stock.cutoff
    else:
        priority = estimates.scores(stock.places)
    priority[~may_be_given] = np.nan
    chosen = best(priority, _SPARE + _FOR_EACH_WANTED * slots)
    return stock.places[chosen[may_be_given[chosen]]], size


def _of_catalogue(
    estimates: _Estimates, familiar: Places, is_open: Flags, is_scored: Flags, top: int
) -> Places:
    """The best by estimate, and those of which the panel knows too little.

    The model reads how this very user met an item, and the newest items have no estimate yet.
    """
    everything = np.flatnonzero(is_open)
    if len(everything) <= _SMALL:
        return everything
    estimated = best(estimates.scores(everything), _SPARE + _FOR_EACH_WANTED * top)
    unscored = np.flatnonzero(is_open & ~is_scored)[-_UNSCORED:]
    met = np.unique(familiar[is_open[familiar]])
    met = met[best(estimates.scores(met), _FAMILIAR)]
    return np.unique(np.concatenate([everything[estimated], unscored, met]))
