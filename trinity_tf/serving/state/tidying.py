"""The chores that one replica at a time does for all: folding, expiry and counting by new rules."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from trinity_tf.errors import UnavailableError
from trinity_tf.features.measures import HISTORY_NS
from trinity_tf.serving.state.changes import Change
from trinity_tf.serving.state.folding import Fold
from trinity_tf.serving.state.journal import Journal
from trinity_tf.serving.state.marking import further_rules
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.resolving import recount
from trinity_tf.serving.state.rows import DAY_NS, ID
from trinity_tf.serving.state.store import Store
from trinity_tf.serving.state.tail import Checkpoint
from trinity_tf.serving.state.view import BLOCK, View

# The longest window, two days by which `as_of` may lie before the newest event, and its own day.
KEPT_DAYS = HISTORY_NS // DAY_NS + 3

_LEASE_S = 20
_MAX_UNFOLDED = 1  # Segments. With more, a writer must first fold them, or wait until another has.
_WAIT_S = 30
_POLL_S = 0.02
_LAG_S = 10  # The log keeps folded entries this long, for the replicas that are behind.
_BLOCKS_DROPPED = 48


class Chore:
    """Done by one thread of one replica."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name, self._lock = store, name, threading.Lock()

    def renew(self) -> bool:
        return self._store.lease(self._name, _LEASE_S)

    @contextmanager
    def taken(self) -> Iterator[bool]:
        """Whether it is this thread's to do."""
        if not self._lock.acquire(blocking=False):
            yield False
            return
        try:
            yield self.renew()
        finally:
            with suppress(UnavailableError):
                self._store.release(self._name)
            self._lock.release()


class Tidier:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._store = journal, journal.store
        self._folding, self._expiring, self._recounting = (
            Chore(journal.store, name) for name in ("fold", "expire", "recount")
        )
        self._trimmed, self._to_trim, self._trim_at = 0, 0, 0.0

    def has_work(self) -> bool:
        """Whether there is a segment to fold or a day to expire."""
        return len(self._journal.view().segments) > 1 or bool(self._days_due())

    def write(self, make: Callable[[View], Change]) -> None:
        """Appends an entry, once the log's tail has room for it."""
        self._fold_until(lambda view: len(view.segments) <= _MAX_UNFOLDED + 1)
        self._journal.write(make)

    def fold(self) -> None:
        """Folds every segment that has been cut, unless another replica is doing so."""
        if len(self._journal.view().segments) > 1:
            with self._folding.taken() as is_ours:
                for _ in self._journal.view().segments[:-1] if is_ours else ():
                    self._fold_one()

    def trim(self) -> None:
        """Drops from the log what has been folded for a while."""
        if time.monotonic() >= self._trim_at:
            self._trim(self._to_trim)
            self._to_trim = self._journal.view().meta.folded
            self._trim_at = time.monotonic() + _LAG_S

    def flush(self, **fields: Any) -> None:
        """Cuts the log with an entry that has these fields, and returns once that is folded."""
        self._journal.write(lambda _: Change(is_cut=True, **fields))
        cut = self._journal.view().segments[-2:][0].end
        self._fold_until(lambda view: view.segments[0].end > cut or len(view.segments) == 1)

    def compact(self) -> None:
        """Leaves nothing in the log that a replica would have to replay."""
        self.flush()
        self._trim(self._journal.view().meta.folded)

    @contextmanager
    def no_folds(self) -> Iterator[Callable[[], bool]]:
        """Waits for any fold to end, and keeps others out. What it yields renews the lease."""
        deadline = time.monotonic() + _WAIT_S
        while time.monotonic() < deadline:
            with self._folding.taken() as is_ours:
                if is_ours:
                    yield self._folding.renew
                    return
            time.sleep(_POLL_S)
        raise UnavailableError("the state's store is busy with other events")

    def declare(self, needs: Needs) -> None:
        """From now on, every replica marks what this model counts."""

        def notes(view: View) -> dict[str, Any]:
            rules = view.meta.rules
            new = [rule for rule in further_rules(needs.features.counts) if rule not in rules]
            wanted = {"rules": rules + new, "edge": needs.edge}
            if not view.meta.newest:
                wanted["recounted"] = len(rules + new)
            return {
                name: value for name, value in wanted.items() if value != getattr(view.meta, name)
            }

        if notes(self._journal.view()):
            self._journal.write(lambda view: Change(notes=notes(view)))

    def recount(self, is_stopped: Callable[[], bool]) -> None:
        """Marks the stored rows by the rules that were declared after them."""
        meta = self._journal.view().meta
        if meta.recounted == len(meta.rules):
            return
        with self._recounting.taken() as is_ours:
            if is_ours:
                self.flush()
                view = self._journal.view()
                for rows in view.blocks(view.listed()[:, BLOCK].tolist()):
                    if is_stopped() or not self._recounting.renew():
                        return
                    self.write(partial(recount, ids=rows.numbers[:, ID].tolist()))
                self.write(lambda _: Change(notes={"recounted": len(meta.rules)}))

    def expire(self, save: Callable[[View, int], object]) -> None:
        """Drops the days before the last `KEPT_DAYS` that have events. `save` first gets each."""
        if not self._days_due():
            return
        with self._expiring.taken() as is_ours:
            for day in self._days_due() if is_ours else ():
                self.flush(notes={"expired": day})  # Nothing more is filed under that day.
                view = self._journal.view()
                save(view, day)
                blocks = view.listed([day])[:, BLOCK].tolist()
                for start in range(0, len(blocks), _BLOCKS_DROPPED):
                    if not self._expiring.renew():
                        return
                    self.flush(dropped_blocks=blocks[start : start + _BLOCKS_DROPPED])

    def _days_due(self) -> list[int]:
        view = self._journal.view()
        unfolded = (day for segment in view.segments for day in list(segment.days))
        days = {*Checkpoint.read(self._store).days, *unfolded}
        # An outcome may be filed under a later day than any impression's.
        return sorted(day for day in days if day <= view.meta.newest // DAY_NS)[:-KEPT_DAYS]

    def _fold_until(self, is_done: Callable[[View], bool]) -> None:
        deadline = time.monotonic() + _WAIT_S
        while not is_done(self._journal.view()):
            if time.monotonic() > deadline:
                raise UnavailableError("the state's store is not keeping up with the events")
            self.fold()
            if not is_done(self._journal.view()):
                time.sleep(_POLL_S)

    def _fold_one(self) -> None:
        self._folding.renew()
        checkpoint, view = Checkpoint.read(self._store), self._journal.view()
        due = [segment for segment in view.segments[:-1] if segment.end > checkpoint.position]
        if due and view.meta.folded <= checkpoint.position:
            checkpoint = Fold(self._store, checkpoint, due[0]).run()
        self._journal.write(lambda _: Change(notes={"folded": checkpoint.position}))

    def _trim(self, through: int) -> None:
        if through > self._trimmed:
            self._store.trim(through)
            self._trimmed = through
