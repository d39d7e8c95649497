"""The impressions that a replica knows, with their outcomes so far."""

import math
from array import array
from typing import NamedTuple

import numpy as np

from trinity_tf.features.kernel import NEVER, Ints
from trinity_tf.features.measures import Impressions
from trinity_tf.serving.state.batches import Outcome


class Facts(NamedTuple):
    """What never changes about impressions. All but the time are the index's own numbers."""

    time: Ints
    user: Ints
    item: Ints
    profile: Ints
    scenario: Ints
    label: Ints


class Update(NamedTuple):
    """Impressions that have changed, followed by new ones. `before` covers the changed ones."""

    facts: Facts
    before: Impressions
    after: Impressions


class Rows:
    """Columns that are cheap to append to one by one, and to read in bulk."""

    def __init__(self) -> None:
        self._facts, self._click_time, self._seconds = array("q"), array("q"), array("d")
        self._reported = 0  # Rows that an update has covered.
        self._earlier_outcomes: dict[int, tuple[int, float]] = {}

    @property
    def waiting(self) -> int:
        return len(self._seconds) - self._reported + len(self._earlier_outcomes)

    def add(self, time: int, user: int, item: int, profile: int, scenario: int, label: int) -> int:
        self._facts.extend((time, user, item, profile, scenario, label))
        self._click_time.append(NEVER)
        self._seconds.append(math.nan)
        return len(self._seconds) - 1

    def follow(self, row: int, outcome: Outcome) -> None:
        """The first click and the first duration stand."""
        click_time, seconds = self._click_time[row], self._seconds[row]
        if row < self._reported:
            self._earlier_outcomes.setdefault(row, (click_time, seconds))
        if outcome.click and click_time == NEVER:
            shown_at = self._facts[row * len(Facts._fields)]
            self._click_time[row] = max(outcome.click_time, shown_at)
        if outcome.duration_s is not None and math.isnan(seconds):
            self._seconds[row] = outcome.duration_s

    def take_update(self) -> Update:
        """What has happened since the last call."""
        earlier = self._earlier_outcomes
        rows = np.array([*earlier, *range(self._reported, len(self._seconds))], np.int64)
        table = np.frombuffer(self._facts, np.int64).reshape(-1, len(Facts._fields))
        facts = Facts(*table[rows].T)
        before = Impressions(
            facts.time[: len(earlier)],
            np.array([click_time for click_time, _ in earlier.values()], np.int64),
            np.array([seconds for _, seconds in earlier.values()], np.float64),
        )
        after = Impressions(
            facts.time,
            np.frombuffer(self._click_time, np.int64)[rows],
            np.frombuffer(self._seconds, np.float64)[rows],
        )
        self._reported, self._earlier_outcomes = len(self._seconds), {}
        return Update(facts, before, after)
