"""The stored events in memory, arranged for counting one request at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import orjson

from trinity_tf.features import cells
from trinity_tf.features.cells import ACTIONS, WINDOWS
from trinity_tf.features.counter import WINDOWS_NS, dwell, whole_seconds
from trinity_tf.features.kernel import Ints
from trinity_tf.features.live import LiveTimeline, grown
from trinity_tf.online.batches import Batch, Impression, Outcome
from trinity_tf.online.catalog import Described, Entity, ItemDetails, Profiles

UNKNOWN = Entity(-1)
ANONYMOUS = "\0"  # Starts the id given to a seeded row that had none.

_TIMED, _DWELL, _SATISFIED = range(3)  # Cells of a dwell timeline; `_SATISFIED` + scenario.


@dataclass(frozen=True)
class Needs:
    """What the index must know of the model. New scenarios and card types are not among these."""

    item_attributes: tuple[str, ...]
    crosses: tuple[str, ...]
    satisfied_after_s: float | None


class Features(NamedTuple):
    """One user and some items at one instant. Counts that are zero throughout are left out."""

    user_cells: list[str]
    user_counts: Ints  # [cell]
    user_attributes: dict[str, str]
    item_cells: list[str]
    item_counts: Ints  # [item, cell]
    items: Described
    impressions: Ints  # [item], in the scenario over the longest window.
    satisfied: Ints


@dataclass(slots=True, init=False, eq=False)
class _Row:
    """What an impression's later outcomes need of it."""

    time: int
    user: int
    item: int
    profile: int
    scenario: int
    user_cells: tuple[int, int]
    click_time: int | None
    duration: float | None


class Index:
    """Applying the same batches in the same order gives the same index. Not thread-safe."""

    def __init__(self, needs: Needs) -> None:
        self.needs, self.newest = needs, 0
        self.users: dict[str, Entity] = {}
        self.items: dict[str, Entity] = {}
        self.scenarios: dict[str, int] = {}  # From 1; 0 is `all`.
        self.groups: dict[tuple[str | None, str], int] = {}
        self.rows: dict[str, _Row] = {}
        self._profiles = Profiles(needs.item_attributes, needs.crosses)
        self._early: dict[str, list[Outcome]] = {}
        self._anonymous: dict[tuple[int, int, int, int], list[_Row]] = {}
        self._user_actions, self._item_actions = (LiveTimeline(WINDOWS_NS, 2) for _ in range(2))
        self._user_dwell, self._item_dwell = (LiveTimeline(WINDOWS_NS[-1:], 3) for _ in range(2))
        self._timelines = self._user_actions, self._item_actions, self._user_dwell, self._item_dwell
        self._pending: tuple[list[int], ...] = [], [], [], []
        self._slots = np.zeros(1, np.int32)
        self._name_cells()

    @property
    def is_full(self) -> bool:
        """Whether enough events wait for `flush` that their memory matters."""
        return len(self._pending[1]) > 6 * 200_000

    def apply(self, batch: Batch) -> None:
        """Call `flush` before the next query."""
        for impression in batch.impressions:
            if impression.event_id not in self.rows:
                self._view(impression)
                for outcome in self._early.pop(impression.event_id, ()):
                    self._outcome(outcome)
        for outcome in batch.outcomes:
            if outcome.event_id in self.rows:
                self._outcome(outcome)
            else:
                self._early.setdefault(outcome.event_id, []).append(outcome)

    def flush(self) -> None:
        if 2 * len(self.groups) > self._user_actions.cells:
            self._user_actions.widen(2 * len(self.groups))
            self._item_actions.widen(2 * len(self.scenarios) + 2)
            self._item_dwell.widen(_SATISFIED + len(self.scenarios) + 1)
            self._name_cells()
        for timeline, events in zip(self._timelines, self._pending, strict=True):
            if events:
                timeline.add(np.array(events, np.int64).reshape(-1, 6))
                events.clear()

    def features(
        self,
        user_id: str,
        scenario: str,
        item_ids: Sequence[str],
        details: Mapping[str, ItemDetails],
        now: int,
    ) -> Features:
        user = self.users.get(user_id, UNKNOWN)
        items = [self.items.get(i, UNKNOWN) for i in item_ids]
        keys = np.array([item.key for item in items])
        described = self._profiles.describe(item_ids, items, details)
        user_counts, _, _ = _side(self._user_actions, self._user_dwell, np.array([user.key]), now)
        item_counts, *sums = _side(self._item_actions, self._item_dwell, keys, now)
        item_counts = np.hstack([item_counts, *self._pairs(user.key, described.traits, now)])
        user_used = np.flatnonzero(user_counts[0])
        item_used = np.flatnonzero(item_counts.any(axis=0))
        return Features(
            self._user_cells[user_used].tolist(),
            user_counts[0, user_used],
            orjson.loads(user.attributes),
            self._item_cells[item_used].tolist(),
            item_counts[:, item_used],
            described,
            *self._exposure(scenario, *sums),
        )

    def exposure(self, scenario: str, keys: Ints, now: int) -> tuple[Ints, Ints]:
        """Each item's impressions and satisfied impressions in the scenario."""
        return self._exposure(scenario, *_side(self._item_actions, self._item_dwell, keys, now)[1:])

    def _exposure(self, scenario: str, actions: Ints, timed: Ints) -> tuple[Ints, Ints]:
        if (number := self.scenarios.get(scenario)) is None:
            return np.zeros(len(actions), np.int32), np.zeros(len(actions), np.int32)
        views, clicks = actions[:, -1, 2 * number], actions[:, -1, 2 * number + 1]
        satisfied = (
            clicks if self.needs.satisfied_after_s is None else timed[:, 0, _SATISFIED + number]
        )
        return views, np.minimum(satisfied, views)  # A view leaves the window before its click.

    def _pairs(self, user: int, traits: Ints, now: int) -> list[Ints]:
        self._slots = slots = grown(self._slots, self._profiles.trait_count)
        slots[traits.ravel()] = np.arange(1, traits.size + 1)
        slots[0] = 0
        sums = self._user_actions.matching_sums(
            user, now, self._profiles.traits, slots, traits.size + 1
        )
        sums = sums[slots[traits]]
        slots[traits.ravel()] = 0
        return [sums[:, 0].reshape(len(traits), -1), sums[:, 1:, -1].reshape(len(traits), -1)]

    def _view(self, event: Impression) -> None:
        event_id, time, user_id, item_id, scenario, card_type = event[:6]
        user_attributes, item_attributes = event.user_attributes, event.item_attributes
        if user_id:
            user = self.users.get(user_id) or self.users.setdefault(
                user_id, Entity(len(self.users))
            )
        else:
            user = Entity(UNKNOWN.key)  # A guest, of whom nothing is kept.
        item = self.items.get(item_id) or self.items.setdefault(item_id, Entity(len(self.items)))
        number = self.scenarios.setdefault(scenario, len(self.scenarios) + 1)
        identity = time, user.key, item.key, number
        if event_id[0] != ANONYMOUS and self._anonymous.get(identity):
            self.rows[event_id] = self._anonymous[identity].pop(0)  # Recorded, and in the seed too.
            return
        row = self.rows[event_id] = _Row()
        if event_id[0] == ANONYMOUS:
            self._anonymous.setdefault(identity, []).append(row)
        groups = self.groups
        own = groups.setdefault((scenario, card_type), len(groups))
        row.user_cells = 2 * own, 2 * groups.setdefault((None, card_type), len(groups))
        row.time, row.user, row.item, row.scenario = identity
        row.profile = self._profiles.number(item_id, card_type, item_attributes)
        row.click_time = row.duration = None
        if time >= user.seen:
            user.seen = time
            if user.attributes != user_attributes:
                user.attributes = user_attributes
        if time >= item.seen:
            item.seen = time
            if item.profile != row.profile:
                item.profile = row.profile
                item.card_type = card_type
                item.attributes = item_attributes
        self.newest = max(self.newest, time)
        self._action(row, time, 0)

    def _outcome(self, outcome: Outcome) -> None:
        row = self.rows[outcome.event_id]
        clicks = outcome.click and row.click_time is None
        ends = outcome.duration_s is not None and row.duration is None
        if clicks or ends:
            # A click that comes after its duration moves the duration's end.
            self._duration(row, -1)
            if clicks:
                row.click_time = max(outcome.click_time, row.time)
                self._action(row, row.click_time, 1)
            if ends:
                row.duration = outcome.duration_s
            self._duration(row, 1)

    def _action(self, row: _Row, time: int, action: int) -> None:
        own, total = row.user_cells
        if row.user != UNKNOWN.key:
            self._pending[0].extend((row.user, time, own + action, total + action, 1, row.profile))
        self._pending[1].extend((row.item, time, 2 * row.scenario + action, action, 1, 0))

    def _duration(self, row: _Row, sign: int) -> None:
        if row.duration is None:
            return
        length, amount = dwell(row.duration)
        end, edge = (row.click_time or row.time) + int(length), self.needs.satisfied_after_s
        satisfied = row.click_time and edge is not None and row.duration > edge
        cell = _SATISFIED + row.scenario if satisfied else _TIMED
        for events, key, own in (
            (self._pending[2], row.user, _TIMED),
            (self._pending[3], row.item, cell),
        ):
            if key != UNKNOWN.key:
                events.extend((key, end, own, _TIMED, sign, 0))
                events.extend((key, end, _DWELL, _DWELL, sign * int(amount), 0))

    def _name_cells(self) -> None:
        groups = list(self.groups) or [(None, "")]
        user = [
            cells.user_cell(w, *group, action)
            for w in WINDOWS
            for group in groups
            for action in ACTIONS
        ]
        item = [
            cells.item_cell(w, s, action)
            for w in WINDOWS
            for s in (None, *self.scenarios)
            for action in ACTIONS
        ]
        crosses = [
            name for attribute in self.needs.crosses for name in cells.cross_cells(attribute)
        ]
        self._user_cells: Any = np.array([*user, *cells.USER_EXTRAS], object)
        self._item_cells: Any = np.array(
            [*item, *cells.ITEM_EXTRAS, *cells.PAIR_CELLS, *crosses], object
        )


def _side(
    actions: LiveTimeline, timed: LiveTimeline, keys: Ints, now: int
) -> tuple[Ints, Ints, Ints]:
    """A tensor and its extras as one row for each key, and the two timelines' own sums."""
    sums, ages = actions.sums(keys, now)
    durations, _ = timed.sums(keys, now)
    return (
        np.hstack([sums.reshape(len(keys), -1), whole_seconds(ages), durations[:, 0, :2]]),
        sums,
        durations,
    )
