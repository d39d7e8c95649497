"""Counting for requests, from the keys that they name."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
import orjson

from trinity_tf.cache import Cache
from trinity_tf.features import live
from trinity_tf.features.kernel import Ints
from trinity_tf.features.live_cells import Labels, PairCells
from trinity_tf.features.live_sums import (
    NOT_COUNTED,
    TERM,
    TRAIL_ACTION,
    TRAIL_SET,
    TRAIL_TIME,
    TRAIL_TRAITS,
    Terms,
    columns_in_use,
    pair_sums,
)
from trinity_tf.features.live_taste import History, LiveTaste
from trinity_tf.features.measures import HISTORY_NS
from trinity_tf.serving.state.catalog import Catalog, Described, ItemDetails, Sets
from trinity_tf.serving.state.changes import Change, Delta
from trinity_tf.serving.state.chunks import opened
from trinity_tf.serving.state.entities import Entity
from trinity_tf.serving.state.marking import key_in
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.timelines import Timelines
from trinity_tf.serving.state.view import Heads, View
from trinity_tf.serving.state.withholding import Withholding

CACHE_BYTES = 640 * 2**20  # In all. Each taste has a cache of its own.

_MAX_LABELS = 50_000
_USER_BYTES = 600
_MANY_EVENTS = 1000

Block = tuple[list[str], Ints]  # The names of cells, and their values [row, cell].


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


class UserCounts(NamedTuple):
    """Some users and one item at one instant. Counts that are zero throughout are left out."""

    user_ids: list[str]
    user_cells: list[str]
    user_counts: Ints  # [user, cell]
    user_attributes: list[dict[str, str]]
    item_cells: list[str]
    item_counts: Ints  # [user, cell]
    item: Described  # Of one candidate.


class _Users(NamedTuple):
    """All the events of some users, who each end at their place in the `ends`."""

    entities: list[Entity]
    terms: Terms
    term_ends: Ints
    trail: Ints
    trail_ends: Ints

    def followed_by(self, new: "_Users") -> "_Users":
        """For one user, and its further events."""
        places = self.trail[:, TRAIL_TIME].searchsorted(new.trail[:, TRAIL_TIME])
        terms = np.frombuffer(bytearray().join([self.terms, new.terms]), TERM)
        trail = np.insert(self.trail, places, new.trail, axis=0)
        return _Users(new.entities, terms, np.array([len(terms)]), trail, np.array([len(trail)]))

    def size(self) -> int:
        texts = sum(len(entity.attributes) for entity in self.entities)
        return self.terms.nbytes + self.trail.nbytes + texts + _USER_BYTES


class Reader:
    """Its caches are right as long as it `follow`s every entry after its views. Not thread-safe."""

    def __init__(
        self, needs: Needs, withholding: Withholding, cache_bytes: int = CACHE_BYTES
    ) -> None:
        self.needs, self.withholding = needs, withholding
        self._labels, part = Labels(needs.scenarios, needs.card_types), cache_bytes // 32
        self._catalog, self._sets = Catalog(needs, 9 * part), Sets(needs, 3 * part)
        self._users = Cache[_Users](part, _Users.size)
        self._timelines = {
            column: Timelines(
                column, needs, self._labels, withholding, (17 if column == "item_id" else 2) * part
            )
            for column in needs.features.owners
        }
        self._timelines["item_id"].on_read = self._catalog.admit
        self._traits, self._pairs = needs.traits, PairCells(needs.features, needs.traits)
        self._tastes = [LiveTaste(taste) for taste in needs.features.tastes]

    @property
    def is_crowded(self) -> bool:
        """Whether it has met so many labels that a new reader should take its place."""
        return len(self._labels.numbers) > _MAX_LABELS

    def follow(self, view: View, change: Change) -> None:
        for space, delta in change.deltas.items():
            if space == "users":
                self._follow_users(view, delta)
                continue
            if space == "items":
                self._catalog.follow(delta.entities)
            for timelines in self._timelines.values():
                if timelines.space == space:
                    timelines.follow(view, delta)

    def features(
        self,
        view: View,
        user_id: str,
        scenario: str,
        item_ids: Sequence[str],
        details: Mapping[str, ItemDetails],
        now: int,
    ) -> RequestCounts:
        user = self._user(view, key_in("user_id", user_id))
        user_cells, user_counts = self._user_side(view, user, scenario, now)
        items, blocks, exposure = self._item_side(view, item_ids, details, scenario, now)
        item_cells, item_counts = _in_use([*blocks, *self._between(view, user, items, now)])
        attributes = orjson.loads(user.entities[0].attributes)
        own = user_cells, user_counts[0], attributes
        return RequestCounts(*own, item_cells, item_counts, items, *exposure)

    def audience(
        self, view: View, heads: Heads, item_id: str, details: ItemDetails, scenario: str, now: int
    ) -> UserCounts:
        users = self._users_of(view, heads)
        item, blocks, _ = self._item_side(view, [item_id], {item_id: details}, scenario, now)
        shared = [(names, values.repeat(len(users.entities), 0)) for names, values in blocks]
        return UserCounts(
            [entity.name for entity in users.entities],
            *self._user_side(view, users, scenario, now),
            [orjson.loads(entity.attributes) for entity in users.entities],
            *_in_use([*shared, *self._between(view, users, item, now)]),
            item,
        )

    def history(self, view: View, user_id: str) -> Ints:
        """The keys of the items that the user was shown or clicked, oldest first."""
        return self._user(view, key_in("user_id", user_id)).trail[:, TRAIL_TRAITS]

    def exposure(self, view: View, items: Heads, now: int) -> dict[str, tuple[Ints, Ints]]:
        """Each item's impressions and satisfied impressions, in each scenario that has cells."""
        sums, _ = self._timelines["item_id"].read_once(view, items, "", now)
        return {name: self._exposure(sums, name) for name in self._labels.scenarios.names if name}

    def _exposure(self, sums: Ints, scenario: str) -> tuple[Ints, Ints]:
        cells = self._timelines["item_id"].cells
        own = sums[:, self._labels.scenarios.numbers[scenario], 0, :, -1]
        views, satisfied = (
            own[:, cells.measure("view")],
            own[:, cells.measure(self.needs.satisfaction)],
        )
        return views.copy(), np.minimum(
            satisfied, views
        )  # A view leaves the window before its click.

    def _follow_users(self, view: View, delta: Delta) -> None:
        """A user with few events is simply read again."""
        for key, old in self._users.pop_all([*delta.keys.tolist(), *delta.entities]).items():
            if len(old.trail) < _MANY_EVENTS:
                continue
            marks = delta.marks.take((delta.keys == key)[delta.marks.owner])
            own = marks._replace(owner=np.zeros_like(marks.owner))
            entity = delta.entities.get(key) or old.entities[0].encode()
            self._users.put(key, old.followed_by(self._users_of(view, Heads([0], [entity], own))))

    def _user(self, view: View, key: int) -> _Users:
        (user,), _ = self._users.get([key])
        if user is None:
            heads = view.heads("users", [key])
            user = self._users_of(view, heads)
            if heads.positions[0] <= view.position:
                self._users.put(key, user)
        return user

    def _users_of(self, view: View, heads: Heads) -> _Users:
        count = len(heads.entities)
        marks = opened(view.store, heads.marks, lambda summaries: slice(None)).in_order(count)
        terms = self._timelines["user_id"].terms(view, marks)
        is_action = marks.table[:, live.MEASURE].view(np.uint64) <= live.measure_code("click")
        actions = marks.take(is_action & (terms["kind"] != NOT_COUNTED))
        trail = np.empty((len(actions.owner), TRAIL_TRAITS + len(self._traits)), np.int64)
        trail[:, :TRAIL_TRAITS] = actions.table.take(_TRAIL_SOURCES, axis=1)
        trail[:, TRAIL_TRAITS:] = self._sets.traits(view, trail[:, TRAIL_SET])
        entities = [Entity.decode(data) if data else Entity("") for data in heads.entities]
        return _Users(entities, terms, marks.ends(count), trail, actions.ends(count))

    def _user_side(self, view: View, users: _Users, scenario: str, now: int) -> Block:
        own, ends = self._timelines["user_id"], users.term_ends
        sums = own.sums(users.terms, np.concatenate([[0], ends[:-1]]), ends, scenario, now)
        blocks = [own.cells.read(*sums, scenario)]
        if surface := self._timelines.get("scenario"):
            sums = surface.read(view, [key_in("scenario", scenario)], scenario, now)
            names, values = surface.cells.read(*sums, scenario)
            blocks.append((names, values.repeat(len(ends), 0)))
        return _in_use(blocks)

    def _item_side(
        self,
        view: View,
        item_ids: Sequence[str],
        details: Mapping[str, ItemDetails],
        scenario: str,
        now: int,
    ) -> tuple[Described, list[Block], tuple[Ints, Ints]]:
        own, keys = self._timelines["item_id"], live.keys_of(item_ids).tolist()
        sums, ages = own.read(view, keys, scenario, now)
        blocks, exposure = [own.cells.read(sums, ages, scenario)], self._exposure(sums, scenario)
        named = enumerate(item_ids if details else ())
        given = {place: details[item_id] for place, item_id in named if item_id in details}
        items = self._catalog.describe(view, keys, given, now)
        for column, name in enumerate(self._traits[1:], 1):
            if group := self._timelines.get(name):
                number, firsts = live.numbered(items.traits[:, column])
                found = group.read(view, items.traits[firsts, column].tolist(), scenario, now)
                names, values = group.cells.read(*found, scenario)
                blocks.append((names, values[number]))
        return items, blocks, exposure

    def _between(self, view: View, users: _Users, items: Described, now: int) -> list[Block]:
        """Pairs and tastes, with a row for each user and candidate."""
        sums = pair_sums(users.trail, users.trail_ends, items.traits, now, self._pairs.windows)
        rows = sums.reshape(len(users.entities) * len(items.traits), -1)
        blocks = [(self._pairs.names, rows.take(self._pairs.positions, axis=1))]
        trails = np.split(users.trail, users.trail_ends[:-1]) if self._tastes else []
        for number, taste in enumerate(self._tastes):
            contents = partial(self._sets.contents, view, number)
            candidates = items.values(taste.taste.attribute)
            cells = [taste.cells(*_histories(trail, now), contents, candidates) for trail in trails]
            blocks.append((taste.taste.cells, np.concatenate(cells)))
        return blocks


_TRAIL_SOURCES = np.array([live.TIME, live.MEASURE, live.SET])


def _histories(trail: Ints, now: int) -> tuple[History, History]:
    recent = trail[slice(*trail[:, TRAIL_TIME].searchsorted([now - HISTORY_NS, now]))]
    views, clicks = (recent[recent[:, TRAIL_ACTION] == action] for action in range(2))
    return (
        History(views[:, TRAIL_TIME], views[:, TRAIL_SET]),
        History(clicks[:, TRAIL_TIME], clicks[:, TRAIL_SET]),
    )


def _in_use(blocks: list[Block]) -> Block:
    is_used, values = columns_in_use(np.concatenate([values for _, values in blocks], axis=1))
    names = chain.from_iterable(names for names, _ in blocks)
    return list(compress(names, is_used.tolist())), values
