"""The state as one replica uses it."""

import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, islice

from trinity_tf.features.kernel import Ints
from trinity_tf.features.live import keys_of
from trinity_tf.features.measures import HISTORY_NS
from trinity_tf.runs.forgotten import Forgotten
from trinity_tf.serving.state.batches import EventBatch, columns_of
from trinity_tf.serving.state.catalog import ItemDetails
from trinity_tf.serving.state.changes import Change
from trinity_tf.serving.state.describing import upserted
from trinity_tf.serving.state.entities import Entity
from trinity_tf.serving.state.journal import Journal
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.reader import CACHE_BYTES, Reader, RequestCounts, UserCounts
from trinity_tf.serving.state.resolving import resolve
from trinity_tf.serving.state.rows import DAY_NS, USER
from trinity_tf.serving.state.store import Store
from trinity_tf.serving.state.tidying import Tidier
from trinity_tf.serving.state.view import Heads, View
from trinity_tf.serving.state.visits import Visit, sample_visits
from trinity_tf.serving.state.withholding import Withholding

Exposure = dict[str, tuple[Ints, Ints]]  # By scenario: items' impressions, and satisfied ones.

_RECENT_BLOCKS = 64
_RECENT_USERS = 50_000
_BATCH_USERS = 1000
_SCAN_CACHE_BYTES = CACHE_BYTES // 2
_HISTORY_EVENTS = 2000


class ItemFeed:
    """The items that have changed since the last `take`, each as its latest entity."""

    def __init__(self) -> None:
        self.has_gaps = False  # Some of the log was skipped.
        self._changed: dict[int, bytes] = {}
        self._lock = threading.Lock()

    def add(self, change: Change | None) -> None:
        with self._lock:
            if change is None:
                self.has_gaps = True
            elif "items" in change.deltas:
                self._changed.update(change.deltas["items"].entities)

    def take(self) -> dict[int, bytes]:
        with self._lock:
            changed, self._changed = self._changed, {}
        return changed


class State:
    """Thread-safe. Until something is written through it, it writes nothing."""

    def __init__(self, store: Store, needs: Needs, withholding: Withholding | None = None) -> None:
        self.store, self._reader = store, Reader(needs, withholding or Withholding())
        self._feeds: weakref.WeakSet[ItemFeed] = weakref.WeakSet()
        self.journal = Journal(store, self._follow)
        self.tidier = Tidier(self.journal)
        self._declared: Needs | None = None
        self.forgotten: Forgotten | None = None  # Their old impressions are passed over.

    @property
    def needs(self) -> Needs:
        return self._reader.needs

    @property
    def withholding(self) -> Withholding:
        return self._reader.withholding

    def read_as(self, needs: Needs | None = None, withholding: Withholding | None = None) -> bool:
        """Counts for another model, or leaves other events out. Says whether either differs."""
        with self.journal.lock:
            wanted = needs or self.needs, self.withholding if withholding is None else withholding
            if differs := wanted != (self.needs, self.withholding):
                self._reader = Reader(*wanted)
        return differs

    def append(self, batch: EventBatch) -> None:
        self._declare()
        if self.forgotten:
            batch = _without(self.forgotten, batch)
        self.tidier.write(partial(resolve, batch=batch, timezone=self.withholding.timezone))

    def upsert(
        self,
        users: Mapping[str, Mapping[str, str]],
        items: Mapping[str, ItemDetails],
        retired: Sequence[str],
        now: int = 0,
    ) -> None:
        now = now or time.time_ns()
        self.tidier.write(partial(upserted, users=users, items=items, retired=retired, now=now))

    def recount(self, is_stopped: Callable[[], bool] = bool) -> None:
        """Counts the stored events by whatever the model counts and no earlier one did."""
        self._declare()
        self.tidier.recount(is_stopped)

    def features(
        self,
        user_id: str,
        scenario: str,
        item_ids: Sequence[str],
        details: Mapping[str, ItemDetails],
        as_of: int,
    ) -> tuple[RequestCounts, int]:
        """The counts, and the time that `as_of` stood for."""
        with self.journal.reading() as view:
            if self._reader.is_crowded:
                self._reader = Reader(self.needs, self.withholding)
            now = _time_to_count(view, as_of)
            return self._reader.features(view, user_id, scenario, item_ids, details, now), now

    def history(self, user_id: str) -> list[int]:
        """The keys of the items in the user's latest events, oldest first."""
        with self.journal.reading() as view:
            return self._reader.history(view, user_id)[-_HISTORY_EVENTS:].tolist()

    def visits(self, scenario: str, size: int) -> list[Visit]:
        return sample_visits(self.journal.view(), scenario, size)

    def follow_items(self) -> ItemFeed:
        """It is fed for as long as the caller keeps it."""
        with self.journal.lock:
            self._feeds.add(feed := ItemFeed())
        return feed

    @property
    def horizon(self) -> int:
        """Events before it have expired."""
        with self.journal.lock:
            return (self.journal.seen.meta.expired + 1) * DAY_NS

    def newest(self) -> int:
        return self.journal.view().meta.newest

    def as_of(self, asked: int = 0) -> int:
        """`asked`, or else now; but just after the newest event if no window would reach that."""
        return _time_to_count(self.journal.view(), asked)

    def busiest_scenario(self) -> str:
        """On the first page of items."""
        _, exposure = next(self.exposures(), ([], {}))
        return max(exposure, key=lambda name: exposure[name][0].sum(), default="")

    def exposures(self) -> Iterator[tuple[list[str], Exposure]]:
        """Every item that isn't retired, as of the newest event. Each page is a random sample."""
        view, reader = self.journal.view(), Reader(self.needs, self.withholding)
        for heads in view.scan("items"):
            items = [Entity.decode(data) if data else Entity("") for data in heads.entities]
            is_live = [not item.is_retired for item in items]
            exposure = reader.exposure(view, heads, view.meta.newest + 1)
            yield (
                [item.name for item in compress(items, is_live)],
                {
                    name: (views[is_live], satisfied[is_live])
                    for name, (views, satisfied) in exposure.items()
                    if views.any()
                },
            )

    def users(
        self, item_id: str, details: ItemDetails, scenario: str, now: int
    ) -> Iterator[UserCounts]:
        """Every user, the recently active first, in batches of up to about a thousand."""
        view = self.journal.view()
        reader = Reader(self.needs, self.withholding, _SCAN_CACHE_BYTES)
        for heads in _all_users(view):
            yield reader.audience(view, heads, item_id, details, scenario, now)

    def _declare(self) -> None:
        if self._declared is not (needs := self.needs):
            self.tidier.declare(needs)
            self._declared = needs

    def _follow(self, view: View, change: Change | None) -> None:
        for feed in self._feeds:
            feed.add(change)
        if change and "erasures" not in change.notes:
            self._reader.follow(view, change)
        else:
            self._reader = Reader(self.needs, self.withholding)


def _without(forgotten: Forgotten, batch: EventBatch) -> EventBatch:
    until = forgotten.times("user_id", set(columns_of(batch.impressions).user_id))
    if not until:
        return batch
    erased = {one.event_id for one in batch.impressions if one.time <= until.get(one.user_id, -1)}
    return replace(
        batch,
        impressions=[one for one in batch.impressions if one.event_id not in erased],
        outcomes=[one for one in batch.outcomes if one.event_id not in erased],
    )


def _time_to_count(view: View, asked: int) -> int:
    now, newest = time.time_ns(), view.meta.newest
    return asked or (newest + 1 if 0 < newest < now - HISTORY_NS else now)


def _all_users(view: View) -> Iterator[Heads]:
    done: set[int] = set()
    for keys in _recent_users(view):
        if keys := [key for key in keys if key not in done]:
            done.update(keys)
            yield view.heads("users", keys)
        if len(done) >= _RECENT_USERS:
            break
    yield from view.scan("users", done)


def _recent_users(view: View) -> Iterator[list[int]]:
    for segment in reversed(view.segments):
        yield from _batched(list(segment.entities["users"])[::-1])
    for rows in islice(view.newest_blocks(), _RECENT_BLOCKS):
        yield from _batched(keys_of(filter(None, dict.fromkeys(rows.texts[::-1, USER]))).tolist())


def _batched(keys: list[int]) -> Iterator[list[int]]:
    return (keys[first : first + _BATCH_USERS] for first in range(0, len(keys), _BATCH_USERS))
