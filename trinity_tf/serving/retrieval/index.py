"""One scenario's live items, each scored for a panel of that scenario's users."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trinity_tf.errors import LimitError
from trinity_tf.exploration import Flags, Floats
from trinity_tf.features.live import grown
from trinity_tf.features.measures import SECOND
from trinity_tf.pool import PANEL, log_odds
from trinity_tf.serving.ranking.scoring import Scored, Viewer
from trinity_tf.serving.retrieval.sketch import OddsSketch, Regression, Sketch, best
from trinity_tf.serving.retrieval.stock import Stock
from trinity_tf.serving.state.replica import State
from trinity_tf.serving.state.roster import Places, Roster

MAX_ITEMS = 2_000_000
PROBES = 64

_APPLICANTS = 3 * PANEL
_STEP_ITEMS = 256
_GROWTH, _GROWTH_SLACK = 1.25, 5  # An item is scored again when its impressions pass this.
_LINEAR_SHARE = 0.1

Score = Callable[[Viewer, Sequence[str]], Scored]


class _Work(NamedTuple):
    places: Places
    item_ids: list[str]
    shown: np.ndarray
    profiles: np.ndarray


class Probes(NamedTuple):
    """The items that are scored exactly for each request, to estimate the rest from."""

    places: Places
    scores: Regression
    odds: Regression


class Index:
    """Built a `step` at a time by one thread, while others read it under the `lock`.

    The panel's own counts stay as they were at `as_of`, so that items scored later are comparable.
    """

    def __init__(self, state: State, score: Score, scenario: str, as_of: int, budget: int) -> None:
        self.scenario, self.as_of, self.version = scenario, as_of, 0
        self.lock, self.roster = threading.Lock(), Roster()
        self.scores, self.odds = Sketch(PANEL), OddsSketch(PANEL)
        self.stock = Stock(self.roster, self.odds)
        self.probes: Probes | None = None
        self.is_covered = False  # Whether every item that was due has been scored once.
        self._is_listed = False
        self._state, self._score, self._budget = state, score, budget
        self.feed = state.follow_items()
        self._pages: Iterator[dict[int, bytes]] = state.journal.view().scan_entities("items")
        self._panel: list[Viewer] = []
        self._unit, self._rows_when_probed = 1.0, 0
        self._rescore_at = np.zeros(0, np.int64)  # In impressions; 0 if it was never scored.
        self._profiles = np.zeros(0, np.int64)

    def is_live(self) -> Flags:
        """Takes in what has changed first. Call it under the `lock`."""
        if changed := self.feed.take():
            self.roster.update(changed)
            self._make_room()
        return self.roster.is_live(self._state.horizon)

    def is_scored(self) -> Flags:
        return self._rescore_at[: len(self.roster)] > 0

    def warped(self, scores: Floats) -> Floats:
        """Nearly a logarithm, in which effects add up; but a score may be zero or negative."""
        return np.arcsinh(scores / self._unit)

    def step(self, now: int, with_graduates: bool) -> bool:
        """Does a few hundredths of a second's work, and says whether there was any."""
        if not self._is_listed:
            self._list_a_page()
            return True
        with self.lock:
            work = self._due(with_graduates)
            is_last = np.count_nonzero(~self.is_scored()[work.places]) < _STEP_ITEMS
        if not work.item_ids:
            self.is_covered = True
            return False
        self._panel = self._panel or self._recruit(work.item_ids[:16])
        scored = [self._score(one._replace(as_of=now), work.item_ids) for one in self._panel]
        scores, p_satisfied = (
            np.column_stack([one.outputs[name] for one in scored])
            for name in ("score", "p_satisfied")
        )
        with self.lock:
            self.scores.put(work.places, self.warped(scores))
            self.odds.put(work.places, log_odds(p_satisfied))
            self._rescore_at[work.places] = work.shown * _GROWTH + _GROWTH_SLACK
            self._profiles[work.places] = work.profiles
            self._fit_probes()
            self.is_covered = self.is_covered or is_last
        return True

    def _list_a_page(self) -> None:
        page = next(self._pages, None)
        with self.lock:
            self.roster.add_missing(page or {})
            self._make_room()
            self._is_listed = page is None
        if len(self.roster) > MAX_ITEMS:
            raise LimitError(f"retrieval takes up to {MAX_ITEMS:,} items, and the state has more")

    def _make_room(self) -> None:
        items = len(self.roster)
        self.scores.make_room(items)
        self.odds.make_room(items)
        self._rescore_at = grown(self._rescore_at, items)
        self._profiles = grown(self._profiles, items)
        self.stock.make_room(items)

    def _due(self, with_graduates: bool) -> _Work:
        """Those never scored come first, and among them the ones that were met most recently."""
        is_live, roster = self.is_live(), self.roster
        shown, items = roster["shown"], len(roster)
        is_due = (shown >= self._rescore_at[:items]) | (roster["profile"] != self._profiles[:items])
        is_due &= is_live & (with_graduates or shown < self._budget)
        met_s = np.maximum(roster["seen"] / SECOND, roster["upserted_s"])
        due = np.flatnonzero(is_due)
        places = due[best(np.where(self.is_scored(), 0, met_s)[due], _STEP_ITEMS)]
        return _Work(places, roster.named(places), shown[places], roster["profile"][places])

    def _recruit(self, item_ids: list[str]) -> list[Viewer]:
        """Recent visitors, at even steps from the least easily satisfied to the most."""
        visits = self._state.visits(self.scenario, _APPLICANTS)
        viewers = [Viewer(user_id, self.scenario, self.as_of, given) for user_id, given in visits]
        scored = [self._score(viewer, item_ids) for viewer in viewers]
        self.version = scored[0].version
        typical = np.mean([np.abs(one.outputs["score"]) for one in scored])
        self._unit = max(_LINEAR_SHARE * float(typical), 1e-9)
        order = np.argsort([log_odds(one.outputs["p_satisfied"]).mean() for one in scored])
        middles = order.reshape(PANEL, -1)[:, _APPLICANTS // PANEL // 2].tolist()
        return [viewers[n]._replace(frozen=scored[n].user) for n in middles]

    def _fit_probes(self) -> None:
        """They are chosen again whenever half as many more items have been scored."""
        scored = np.flatnonzero(self.is_scored())
        if self.probes and len(scored) < 1.5 * self._rows_when_probed:
            places = self.probes.places
        else:
            places, self._rows_when_probed = self.scores.telling(scored, PROBES), len(scored)
        self.probes = Probes(places, self.scores.regression(places), self.odds.regression(places))
