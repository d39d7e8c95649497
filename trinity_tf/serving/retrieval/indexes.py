"""Keeping an index for each scenario that asks for retrieval."""

import threading
import time
from dataclasses import dataclass, field

from trinity_tf.errors import LimitError
from trinity_tf.features.measures import SECOND
from trinity_tf.serving.retrieval.index import Index, Score
from trinity_tf.serving.state.replica import State

MAX_SCENARIOS = 32

_FIRST_WAIT_S = 2.0  # How long a scenario's first call works on its index.
_LIFE_NS = 3600 * SECOND  # Then another is built, since ages and windows have moved.
_UNUSED_S = 3600  # After which an index may make way for another scenario's.


@dataclass
class _Slot:
    index: Index
    now: int  # The time of the latest request.
    with_graduates: bool
    used: float = 0.0
    next: Index | None = None
    working: threading.Lock = field(default_factory=threading.Lock)


class Indexes:
    """Thread-safe."""

    def __init__(self, state: State, score: Score, budget: int) -> None:
        self._state, self._score, self._budget = state, score, budget
        self._slots: dict[str, _Slot] = {}
        self._adding = threading.Lock()
        self.version = 0  # The one that is serving.

    def __len__(self) -> int:
        return len(self._slots)

    def of(self, scenario: str, now: int, with_graduates: bool) -> Index:
        """The first call of its kind works on the index for a while, and `step` does the rest."""
        with self._adding:
            if is_first := scenario not in self._slots:
                self._make_way()
                self._slots[scenario] = _Slot(self._new(scenario, now), now, with_graduates)
            slot = self._slots[scenario]
            if with_graduates and not slot.with_graduates:
                is_first, slot.index.is_covered = True, False
            slot.now, slot.used = now, time.monotonic()
            slot.with_graduates |= with_graduates
        deadline = slot.used + _FIRST_WAIT_S
        while (is_first or not slot.index.version) and time.monotonic() < deadline:
            if not self._step(slot):
                break
        return slot.index

    def step(self) -> bool:
        """A little work on each index that needs it. Says whether any did."""
        worked = [self._step(slot) for slot in list(self._slots.values())]
        return any(worked)

    def _step(self, slot: _Slot) -> bool:
        with slot.working:
            if slot.next is None and self._is_outdated(slot.index, slot.now):
                slot.next = self._new(slot.index.scenario, slot.now)
            worked = slot.index.step(slot.now, slot.with_graduates)
            if slot.next is None:
                return worked
            slot.next.step(slot.now, slot.with_graduates)
            if slot.next.is_covered:
                slot.index, slot.next = slot.next, None
            return True

    def _is_outdated(self, index: Index, now: int) -> bool:
        is_of_another_model = index.version not in (0, self.version)
        return is_of_another_model or index.feed.has_gaps or abs(now - index.as_of) > _LIFE_NS

    def _new(self, scenario: str, now: int) -> Index:
        return Index(self._state, self._score, scenario, now, self._budget)

    def _make_way(self) -> None:
        if len(self._slots) >= MAX_SCENARIOS:
            idlest = min(self._slots, key=lambda name: self._slots[name].used)
            if self._slots[idlest].used > time.monotonic() - _UNUSED_S:
                raise LimitError(f"retrieval serves up to {MAX_SCENARIOS} scenarios in an hour")
            del self._slots[idlest]
