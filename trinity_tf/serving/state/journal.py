"""Following the store's log, and adding to it."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from trinity_tf.errors import UnavailableError
from trinity_tf.serving.state.changes import Change
from trinity_tf.serving.state.store import Page, Store
from trinity_tf.serving.state.tail import Checkpoint, Tail
from trinity_tf.serving.state.view import View

# A segment is cut at whichever it reaches first. They bound a replica's memory and its start-up.
SEGMENT_BYTES = 24 * 2**20
SEGMENT_ENTRIES = 2000

_PAUSE_S = 0.5  # After a failure, calls fail at once for this long and don't queue up behind it.
_MAX_RESTARTS = 5  # In one read. With more, the log doesn't go on from the values.
_TURN_S = 2.0
_POLL_S = 0.001


class _Breaker:
    def __init__(self) -> None:
        self.failure: UnavailableError | None = None
        self._until = 0.0

    def check(self) -> None:
        if self.failure and time.monotonic() < self._until:
            raise UnavailableError(str(self.failure))

    def trip(self, failure: UnavailableError) -> None:
        self.failure, self._until = failure, time.monotonic() + _PAUSE_S


class Journal:
    """Every read first catches up with the log, so it sees what any replica acknowledged."""

    def __init__(self, store: Store, follow: Callable[[View, Change | None], None]) -> None:
        """`follow` gets each entry under the `lock`, or None where some were skipped."""
        self.store, self._follow = store, follow
        self.lock, self._writing = threading.Lock(), threading.Lock()
        self.segment_bytes = SEGMENT_BYTES
        self._reads, self._writes = _Breaker(), _Breaker()
        self._tail, self._acknowledged = Tail(Checkpoint.read(store)), 0
        self.catch_up()

    @property
    def seen(self) -> View:
        """Read it under the `lock`."""
        tail = self._tail
        return View(self.store, tail.segments, tail.position, tail.meta)

    def view(self) -> View:
        self.catch_up()
        with self.lock:
            return self.seen

    @contextmanager
    def reading(self) -> Iterator[View]:
        """The latest view, to which no entry is added until the reader is done."""
        self.catch_up()
        with self.lock:
            self._reads.check()
            try:
                yield self.seen
            except UnavailableError as error:
                self._reads.trip(error)
                raise

    def catch_up(self) -> None:
        self._reads.check()
        try:
            if self._reads.failure:
                self._verify()
            after = self._tail.position
            page, goal, restarts = self.store.read(after), 0, 0
            while page.head != after:
                goal = goal or page.head
                with self.lock:
                    if not self._add(page, after):
                        self._start_again(restarts := restarts + 1)
                if (after := self._tail.position) >= goal:
                    break
                page = self.store.read(after)
        except UnavailableError as error:
            self._reads.trip(error)
            raise

    def write(self, make: Callable[[View], Change]) -> None:
        """Appends what `make` makes of the state, and makes it anew if another replica came first.

        It returns once the entry is durable.
        """
        with self._writing:
            self._writes.check()
            try:
                with self._turn():
                    while not self._append(make):
                        pass
            except UnavailableError as error:
                self._writes.trip(error)
                raise

    def _append(self, make: Callable[[View], Change]) -> bool:
        self.catch_up()
        with self.lock:
            view, previous = self.seen, self._tail.token
        change, last = make(view), view.segments[-1]
        change.token, change.previous = secrets.randbits(62), previous
        change.is_cut |= last.nbytes >= self.segment_bytes or last.entries >= SEGMENT_ENTRIES
        data = change.encode()
        if not self.store.append(view.position + 1, data):
            return False
        with self.lock:
            self._acknowledged = view.position + 1
            if self._tail.token == previous:
                self._apply(change, len(data))
        return True

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Writers take turns, or a large batch might never get in among small ones."""
        deadline = time.monotonic() + _TURN_S
        while not self.store.lease("append", _TURN_S) and time.monotonic() < deadline:
            time.sleep(_POLL_S)
        try:
            yield
        finally:
            with suppress(UnavailableError):
                self.store.release("append")

    def _add(self, page: Page, after: int) -> bool:
        """Says whether the page goes on from what is known."""
        for position, data in page.entries:
            if position > self._tail.position:
                change = Change.decode(data)
                if change.previous != self._tail.token:
                    return False
                self._apply(change, len(data))
        return page.head > after and bool(page.entries)

    def _apply(self, change: Change, nbytes: int) -> None:
        self._tail.add(change, nbytes)
        try:
            self._follow(self.seen, change)
        except UnavailableError:
            self._follow(self.seen, None)

    def _start_again(self, restarts: int = 0) -> None:
        """The log was trimmed past this replica, or the store has lost some of it."""
        checkpoint = Checkpoint.read(self.store)
        head = self.store.read(checkpoint.position).head
        if head < max(self._acknowledged, checkpoint.position) or restarts > _MAX_RESTARTS:
            raise UnavailableError(
                "the state's store has lost acknowledged events; restore it, or start the server "
                "on an empty one"
            )
        self._tail = Tail(checkpoint)
        self._follow(self.seen, None)

    def _verify(self) -> None:
        """A failover may have replaced an entry that was read here but never acknowledged."""
        with self.lock:
            position = self._tail.position
            last = dict(self.store.read(max(position - 1, 0)).entries).get(position)
            if last and Change.decode(last).token != self._tail.token:
                self._start_again()
            self._reads.failure = None
