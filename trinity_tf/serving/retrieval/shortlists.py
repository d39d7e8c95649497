"""The items that are worth scoring exactly for one request."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trinity_tf import pool
from trinity_tf.exploration import Flags, Floats
from trinity_tf.features.measures import SECOND
from trinity_tf.models.exported.requests import Inputs
from trinity_tf.schema.config import ExplorationConfig
from trinity_tf.serving.ranking.scoring import Viewer
from trinity_tf.serving.retrieval.index import Index, Score
from trinity_tf.serving.retrieval.sketch import best
from trinity_tf.serving.state.roster import Places

DEFAULT_TOP = 10

_SPARE, _FOR_EACH_WANTED = 48, 4  # The length of a shortlist.
_SMALL = 256  # Scoring this many costs no more than choosing among them.
_UNSCORED, _FAMILIAR = 24, 24
_DAY_S = 86_400
_NONE = np.zeros(0, np.intp)


class Wanted(NamedTuple):
    """What a request asks for beyond its own candidates."""

    top: int = 0  # The longest slate; 0 for any.
    explore: int = 0
    card_types: frozenset[str] = frozenset()  # Of retrieved items; empty for any.
    exclude: Sequence[str] = ()


NO_MORE = Wanted()


class PoolItems(NamedTuple):
    """What the index knows of some of the pool's items."""

    places: Places
    item_ids: list[str]
    usual: Floats
    spread: Floats
    cutoff: Floats


class Shortlists(NamedTuple):
    catalogue: list[str]
    pool: PoolItems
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

    def standings(self, places: Places) -> Floats:
        if not self._probes:
            return np.zeros(len(places))
        odds, exact = self._index.odds, pool.log_odds(self._exact["p_satisfied"])
        estimated = odds.estimate(self._probes.odds, exact, places)
        return pool.standing(estimated, odds.mean[places], odds.spread[places])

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
    roster = index.roster
    with index.lock:
        is_open = _is_open(index, [*given, *wanted.exclude], wanted.card_types)
        familiar, is_scored = roster.places_of_keys(history), index.is_scored()
        new, cutoffs = _pool(index, is_open, familiar, viewer.as_of, config, wanted.explore)
        estimates, is_whole = _Estimates(index, score, viewer), index.is_covered

    # The index may grow from here on, but no item leaves its place.
    catalogue = (
        _NONE if given else _of_catalogue(estimates, familiar, is_open, is_scored, wanted.top)
    )
    pool_size = len(new)
    if pool_size > _SMALL:
        by_audience = config.policy == "audience"
        priority = estimates.standings(new) - cutoffs if by_audience else estimates.scores(new)
        chosen = best(priority, _SPARE + _FOR_EACH_WANTED * wanted.explore)
        new, cutoffs = new[chosen], cutoffs[chosen]
    usual, spread = index.odds.mean[new], index.odds.spread[new]
    offers = PoolItems(new, roster.named(new), usual, spread, cutoffs)
    return Shortlists(roster.named(catalogue), offers, pool_size, is_whole)


def _is_open(index: Index, excluded: Sequence[str], card_types: frozenset[str]) -> Flags:
    is_open = index.is_live()
    if card_types:
        is_open &= index.roster.has_card_type(card_types)
    is_open[index.roster.places_of(excluded)] = False
    return is_open


def _pool(
    index: Index, is_open: Flags, familiar: Places, now: int, config: ExplorationConfig, slots: int
) -> tuple[Places, Floats]:
    """The items with budget left that the user hasn't met, and their cutoffs."""
    if not slots:
        return _NONE, np.zeros(0)
    budget = config.graduate_after
    is_new = is_open & (index.roster["shown"] < budget)
    is_new[familiar] = False
    places = np.flatnonzero(is_new)
    spent = index.spent(places, now) / budget
    places, spent = places[spent < 1], spent[spent < 1]
    age_s = now / SECOND - index.roster["known_s"][places]
    return places, pool.cutoff(spent, age_s / (config.days * _DAY_S))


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
