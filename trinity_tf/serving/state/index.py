"""The stored events in memory, arranged for counting one request at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import orjson

from trinity_tf.features.kernel import Ints
from trinity_tf.features.layout import Label
from trinity_tf.features.live import grown
from trinity_tf.features.live_count import NO_KEY, Changes, LiveCount
from trinity_tf.features.measures import entries
from trinity_tf.schema.features import (
    HISTORY,
    ITEM_ACTIONS,
    ITEM_HERE,
    TENSOR,
    USER_HERE,
    Count,
    Features,
)
from trinity_tf.serving.state.batches import EventBatch, Impression, Outcome
from trinity_tf.serving.state.catalog import Described, Entity, ItemDetails, Profiles
from trinity_tf.serving.state.left_out import NOTHING, LeftOut
from trinity_tf.serving.state.rows import Rows

UNKNOWN = Entity(NO_KEY)
ANONYMOUS = "\0"  # Starts the id given to a seeded row that had none.

# What the exploration filter needs, beside the model's counts.
_EXPOSURE = Count(
    key=("item_id",), by=("scenario",), measures=("view", "satisfied"), windows=(HISTORY,)
)
# A count within the request's scenario is read from the one that is broken down by scenario.
_HERE_SOURCES = {USER_HERE: TENSOR, ITEM_HERE: ITEM_ACTIONS}
_MAX_WAITING = 200_000


@dataclass(frozen=True)
class Needs:
    """What the index must know of the model. New scenarios and card types are not among these."""

    item_attributes: tuple[str, ...]
    features: Features
    satisfied_after_s: float | None


class RequestCounts(NamedTuple):
    """One user and some items at one instant. Counts that are zero throughout are left out."""

    user_cells: list[str]
    user_counts: Ints  # [cell]
    user_attributes: dict[str, str]
    item_cells: list[str]
    item_counts: Ints  # [item, cell]
    items: Described
    impressions: Ints  # [item], in the scenario over the longest window.
    satisfied: Ints


class Index:
    """Applying the same batches in the same order gives the same index. Not thread-safe."""

    def __init__(self, needs: Needs, left_out: LeftOut = NOTHING) -> None:
        self.needs, self.left_out, self.newest = needs, left_out, 0
        self.users: dict[str, Entity] = {}
        self.items: dict[str, Entity] = {}
        self.scenarios: dict[str, int] = {}
        self.labels: dict[Label, int] = {}
        self.rows: dict[str, int] = {}  # By event id.
        features = needs.features
        self._rows = Rows()
        self._profiles = Profiles(needs.item_attributes, features.attributes)
        self._early: dict[str, list[Outcome]] = {}
        self._anonymous: dict[tuple[int, int, int, str], list[int]] = {}
        self._counts = {c: LiveCount(features, c) for c in features.counts if len(c.key) == 1}
        self._exposure = LiveCount(features, _EXPOSURE)
        self._pairs = _Pairs(features, self._counts[TENSOR], self._profiles)
        self._sides = {
            side: [live for live in self._counts.values() if live.count.side == side]
            for side in ("user", "item")
        }
        self._here = {
            side: [count for count in features.counts if count.is_here and count.side == side]
            for side in ("user", "item")
        }
        self._labels_counted = 0
        self._name_cells()

    @property
    def is_full(self) -> bool:
        """Whether enough events wait for `flush` that their memory matters."""
        return self._rows.waiting > _MAX_WAITING

    def apply(self, batch: EventBatch) -> None:
        """Call `flush` before the next query."""
        for impression in batch.impressions:
            if self.left_out.has(impression.scenario, impression.time):
                self._meet(impression)
            elif impression.event_id not in self.rows:
                row = self.rows[impression.event_id] = self._view(impression)
                for outcome in self._early.pop(impression.event_id, ()):
                    self._rows.follow(row, outcome)
        for outcome in batch.outcomes:
            if outcome.event_id in self.rows:
                self._rows.follow(self.rows[outcome.event_id], outcome)
            else:
                self._early.setdefault(outcome.event_id, []).append(outcome)

    def apply_corrections(self, batch: EventBatch) -> None:
        """Counts events in place of some that are left out. Their ids mean nothing to the store."""
        rows = {event.event_id: self._add(event, *self._meet(event)) for event in batch.impressions}
        for outcome in batch.outcomes:
            self._rows.follow(rows[outcome.event_id], outcome)

    def flush(self) -> None:
        if not self._rows.waiting:
            return
        counts = [*self._counts.values(), self._exposure]
        if new_labels := list(self.labels)[self._labels_counted :]:
            for live in counts:
                live.add_labels(new_labels)
            self._labels_counted = len(self.labels)
            self._name_cells()

        facts, before, after = self._rows.take_update()
        edge = self.needs.satisfied_after_s
        changes = {
            measure: Changes.between(entries(measure, before, edge), entries(measure, after, edge))
            for measure in {measure for live in counts for measure in live.count.measures}
        }
        keys = {"user_id": facts.user, "item_id": facts.item, "scenario": facts.scenario}
        traits = self._profiles.traits[facts.profile]
        for live in counts:
            key = self._key(live.count, keys, traits)
            live.update(changes, key, facts.label, tag=facts.profile)

    def features(
        self,
        user_id: str,
        scenario: str,
        item_ids: Sequence[str],
        details: Mapping[str, ItemDetails],
        now: int,
    ) -> RequestCounts:
        user = self.users.get(user_id, UNKNOWN)
        items = [self.items.get(item_id, UNKNOWN) for item_id in item_ids]
        described = self._profiles.describe(item_ids, items, details)
        keys = {
            "user_id": np.array([user.key]),
            "item_id": np.array([item.key for item in items]),
            "scenario": np.array([self.scenarios.get(scenario, NO_KEY)]),
        }

        def read(side: str) -> list[Ints]:
            blocks = []
            for live in self._sides[side]:
                blocks += live.read(self._key(live.count, keys, described.traits), now)
            for count in self._here[side]:
                source = self._counts[_HERE_SOURCES[count]]
                blocks.append(source.read_here(keys[count.owner], scenario, now))
            return blocks

        (user_counts,) = np.hstack(read("user"))
        item_counts = np.hstack([*read("item"), self._pairs.read(user.key, described.traits, now)])
        user_used = np.flatnonzero(user_counts)
        item_used = np.flatnonzero(item_counts.any(axis=0))
        return RequestCounts(
            self._user_cells[user_used].tolist(),
            user_counts[user_used],
            orjson.loads(user.attributes),
            self._item_cells[item_used].tolist(),
            item_counts[:, item_used],
            described,
            *self.exposure(scenario, keys["item_id"], now),
        )

    def exposure(self, scenario: str, keys: Ints, now: int) -> tuple[Ints, Ints]:
        """Each item's impressions and satisfied impressions in the scenario."""
        group = self._exposure.slots.groups.get((scenario,))
        if group is None:
            return np.zeros(len(keys), np.int32), np.zeros(len(keys), np.int32)
        (sums,) = self._exposure.read(keys, now)
        views, satisfied = sums[:, 2 * group], sums[:, 2 * group + 1]
        return views, np.minimum(satisfied, views)  # A view leaves the window before its click.

    def _key(self, count: Count, keys: Mapping[str, Ints], traits: Ints) -> Ints:
        if count.owner in keys:
            return keys[count.owner]
        trait = traits[:, self._profiles.trait_columns.index(count.owner)]
        return np.where(trait > 0, trait, NO_KEY)

    def _view(self, event: Impression) -> int:
        """Counts the impression, and returns its row."""
        user, item, profile = self._meet(event)
        identity = event.time, user, item, event.scenario
        is_anonymous = event.event_id[0] == ANONYMOUS
        if not is_anonymous and self._anonymous.get(identity):
            return self._anonymous[identity].pop(0)  # Recorded, and in the seed too.
        row = self._add(event, user, item, profile)
        if is_anonymous:
            self._anonymous.setdefault(identity, []).append(row)
        return row

    def _meet(self, event: Impression) -> tuple[int, int, int]:
        """Learns of the impression's user and item. Returns their keys, and the item's profile."""
        user = _entity(self.users, event.user_id) if event.user_id else Entity(NO_KEY)  # A guest.
        item, time = _entity(self.items, event.item_id), event.time
        profile = self._profiles.number(event.item_id, event.card_type, event.item_attributes)
        if time >= user.seen:
            user.seen, user.attributes = time, event.user_attributes
        if time >= item.seen:
            item.seen, item.profile = time, profile
            item.card_type, item.attributes = event.card_type, event.item_attributes
        self.newest = max(self.newest, time)
        return user.key, item.key, profile

    def _add(self, event: Impression, user: int, item: int, profile: int) -> int:
        scenario = self.scenarios.setdefault(event.scenario, len(self.scenarios))
        label = self.labels.setdefault((event.scenario, event.card_type), len(self.labels))
        return self._rows.add(event.time, user, item, profile, scenario, label)

    def _name_cells(self) -> None:
        def names(side: str) -> list[str]:
            kept = [name for live in self._sides[side] for name in live.slots.names]
            here = [name for count in self._here[side] for name in self.needs.features.cells(count)]
            return kept + here

        self._user_cells = np.array(names("user"), object)
        self._item_cells = np.array(names("item") + self._pairs.names, object)


def _entity(known: dict[str, Entity], name: str) -> Entity:
    return known.get(name) or known.setdefault(name, Entity(len(known)))


class _Pairs:
    """The counts keyed by the user and an item's trait.

    Pairs are too many to keep sums for, so each request goes once through its user's events.
    """

    def __init__(self, features: Features, user_actions: LiveCount, profiles: Profiles) -> None:
        self._timeline, self._profiles = user_actions.timeline, profiles
        self._slots = np.zeros(1, np.int32)  # By trait: its place among a request's, or 0.
        shape = len(profiles.trait_columns), len(features.windows), len(TENSOR.measures)
        positions = np.arange(np.prod(shape)).reshape(shape)
        self.names: list[str] = []
        self._positions: list[int] = []
        for count in (count for count in features.counts if count.is_pair):
            column = profiles.trait_columns.index(count.key[1])
            windows = [features.windows.index(window) for window in features.windows_of(count)]
            self.names += features.cells(count)
            self._positions += positions[column, windows].ravel().tolist()

    def read(self, user: int, traits: Ints, now: int) -> Ints:
        """[candidate, cell], for candidates with `traits` [candidate, column]."""
        self._slots = slots = grown(self._slots, self._profiles.trait_count)
        slots[traits.ravel()] = np.arange(1, traits.size + 1)
        slots[0] = 0
        sums = self._timeline.matching_sums(
            user, now, self._profiles.traits, slots, traits.size + 1
        )
        by_candidate = sums[slots[traits]].reshape(len(traits), -1)
        slots[traits.ravel()] = 0
        return by_candidate[:, self._positions]
