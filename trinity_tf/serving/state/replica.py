"""A store, and this replica's index of it."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from trinity_tf.errors import UnavailableError
from trinity_tf.features.measures import HISTORY_NS
from trinity_tf.serving.state.batches import EventBatch
from trinity_tf.serving.state.index import Index, Needs
from trinity_tf.serving.state.stores import BEGINNING, Entry, Position, Store, entries
from trinity_tf.serving.state.withholding import Withholding

# How far `as_of` may lie before the newest event with every window still whole.
SLACK_NS = 2 * 86_400 * 10**9

_PAUSE_S = 0.5  # After a failure, requests fail at once for this long and don't queue up behind it.
_REBUILD_SHARE = 0.25


class State:
    """Every read first catches up with the store, so it sees what any replica acknowledged."""

    def __init__(self, store: Store, needs: Needs, withholding: Withholding | None = None) -> None:
        self.store, self._lock = store, threading.Lock()
        self._failure: tuple[float, UnavailableError] | None = None
        self._index, self._position, self._expired_rows = Index(needs), BEGINNING, 0
        self.withholding = withholding or Withholding()
        self.rebuild(needs)

    def withhold(self, withholding: Withholding) -> bool:
        """Rebuilds the index if other events are to count, and says whether it did."""
        if withholding == self.withholding:
            return False
        self.rebuild(self._index.needs, withholding)
        return True

    def seed(self, batches_after: Callable[[int], Iterable[EventBatch]]) -> None:
        """Adds only what is later than the newest event, so nothing recorded comes in twice."""
        for batch in batches_after(self.newest()):
            self.append(batch)
            self.newest()  # Indexes it now, so that no request has to catch up with all of them.

    def newest(self) -> int:
        with self.current() as index:
            return index.newest

    def append(self, batch: EventBatch) -> None:
        ends = (o.click_time + int((o.duration_s or 0) * 1e9) for o in batch.outcomes)
        # A click or a duration with no time of its own is as late as its impression may be.
        newest = max([self._index.newest, *(event.time for event in batch.impressions)])
        longest = max((int((o.duration_s or 0) * 1e9) for o in batch.outcomes), default=0)
        with self._reaching_the_store():
            self.store.append(max([newest + longest, *ends]), batch.encode())

    @contextmanager
    def current(self) -> Iterator[Index]:
        with self._reaching_the_store():
            fresh = list(entries(self.store, self._position))
        with self._lock:
            self._position = _apply(self._index, self._position, fresh)
            yield self._index

    def rebuild(self, needs: Needs, withholding: Withholding | None = None) -> None:
        """Reads the whole store into a new index, while the old one keeps answering."""
        withholding = withholding or self.withholding
        index = Index(needs, withholding.left_out())
        position = _apply(index, BEGINNING, entries(self.store))
        for batch in withholding.corrections():
            index.apply_corrections(batch)
            index.flush()
        with self._lock:  # It must not be behind the old one, or a reader would skip the gap.
            position = _apply(index, position, entries(self.store, position))
            self._index, self._position, self._expired_rows = index, position, 0
            self.withholding = withholding

    def batches(self) -> Iterator[EventBatch]:
        return (EventBatch.decode(entry.data) for entry in entries(self.store))

    def expire(self, save: Callable[[int], object]) -> None:
        """Drops the batches that no window needs, by event time. `save` first gets the cut-off."""
        with self.current() as index:
            cut, rows = index.newest - HISTORY_NS - SLACK_NS, len(index.rows)
        last: Entry | None = None
        for entry in entries(self.store):
            if entry.latest >= cut:
                break
            last = entry
            self._expired_rows += len(EventBatch.decode(entry.data).impressions)
        if last:
            save(cut)
            self.store.trim(last.position)
        if self._expired_rows > _REBUILD_SHARE * rows:
            self.rebuild(index.needs)

    @contextmanager
    def _reaching_the_store(self) -> Iterator[None]:
        if (failure := self._failure) and time.monotonic() < failure[0]:
            raise UnavailableError(str(failure[1]))
        try:
            yield
        except UnavailableError as error:
            self._failure = time.monotonic() + _PAUSE_S, error
            raise


def _apply(index: Index, position: Position, fresh: Iterable[Entry]) -> Position:
    for entry in fresh:
        if entry.position > position:
            index.apply(EventBatch.decode(entry.data))
            position = entry.position
            if index.is_full:
                index.flush()
    index.flush()
    return position
