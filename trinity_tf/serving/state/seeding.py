"""Bringing the run folder's events into the state."""

import datetime as dt
import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import itemgetter

import numpy as np
import polars as pl

from trinity_tf.components.support.history import all_events, as_it_stands, within_reach
from trinity_tf.features.measures import SECOND
from trinity_tf.runs.events import GUEST_KEY, KEY, is_among
from trinity_tf.runs.folder import RunFolder
from trinity_tf.serving.state.batches import ANONYMOUS, EventBatch
from trinity_tf.serving.state.changes import Change
from trinity_tf.serving.state.event_log import as_batch
from trinity_tf.serving.state.journal import SEGMENT_BYTES
from trinity_tf.serving.state.replica import State
from trinity_tf.serving.state.tidying import Chore
from trinity_tf.serving.state.view import View
from trinity_tf.serving.state.withholding import revisions_of

_READ_ROWS = 200_000
BULK_ROWS, _LIVE_ROWS = 25_000, 2000  # In a batch. A Record may have to wait for one.
_BULK_SEGMENTS = 5  # Larger ones write each key less often.
_REVISION = "__revision"


class Seeder:
    """Adds the rows of each day that has arrived since the last time, whenever they were shown.

    It is safe to be killed, and to do twice.
    """

    def __init__(self, state: State, folder: RunFolder, corrections_only: bool = False) -> None:
        self._state, self._corrections_only = state, corrections_only
        self._batches = batches = all_events(folder)
        recent = {*within_reach(batches, sorted(batches)[-1:])}
        self._arrivals = [d for d in sorted(batches) if recent & {d, *batches[d].amended}]
        seeded = state.journal.view().meta.seeded
        self._due = [
            day for day in self._arrivals if not self._receipt(day).items() <= seeded.items()
        ]
        self.is_due = bool(self._due and (revisions_of(batches) or not corrections_only))
        self.is_first = not seeded
        self.rows = sum(batches[day].rows + batches[day].late_rows for day in self._due)

    def run(self, is_stopped: Callable[[], bool] | None = None) -> bool:
        """Says whether all is in: another replica may be at it.

        With `is_stopped` it works beside requests, in small batches.
        """
        state, chore = self._state, Chore(self._state.store, "seed")
        size = _LIVE_ROWS if is_stopped else BULK_ROWS
        with chore.taken() as is_ours:
            if not is_ours:
                return False
            for day in self._due:
                batches = (
                    batch for rows in self._rows_of(day) for batch in log_batches(rows, size)
                )
                if not append_all(state, batches, chore, is_stopped):
                    return False
                state.tidier.write(partial(self._noting, day))
            if not is_stopped:
                state.tidier.compact()
        return True

    def _receipt(self, day: dt.date) -> dict[str, str]:
        events = self._batches[day]
        name = f"{day} corrections" if self._corrections_only else str(day)
        return {name: f"{events.path.name} {events.rows}"}

    def _noting(self, day: dt.date, view: View) -> Change:
        kept = {name: x for name, x in view.meta.seeded.items() if name >= str(self._arrivals[0])}
        return Change(notes={"seeded": kept | self._receipt(day)})

    def _rows_of(self, day: dt.date) -> Iterator[pl.LazyFrame]:
        """The rows that arrived with a day, and the seeded ones that it brought outcomes for."""
        batches, revision = self._batches, pl.lit(0, pl.Int32)
        for one, number in sorted(revisions_of(batches).items(), key=itemgetter(1)):
            revision = pl.when(is_among([one])).then(pl.lit(number, pl.Int32)).otherwise(revision)
        amended = {*batches[day].amended}.intersection(self._arrivals).difference(self._due)
        for arrival in (day, *sorted(amended)):
            rows = as_it_stands(batches[arrival].scan(), arrival, batches)
            if arrival != day:
                rows = rows.join(batches[day].outcomes().select("event_id"), "event_id", "semi")
            rows = rows.with_columns(revision.alias(_REVISION))
            yield rows.filter(pl.col(_REVISION) > 0) if self._corrections_only else rows


def append_all(
    state: State,
    batches: Iterable[EventBatch],
    chore: Chore,
    is_stopped: Callable[[], bool] | None = None,
) -> bool:
    """Says whether it came to the end. Without `is_stopped`, no request waits for this process."""
    with nullcontext() if is_stopped else _in_bulk(state):
        for batch in batches:
            if is_stopped and is_stopped():
                return False
            chore.renew()
            state.append(batch)
            if not is_stopped:
                state.tidier.fold()
                state.tidier.trim()
    return True


@contextmanager
def _in_bulk(state: State) -> Iterator[None]:
    thresholds = gc.get_threshold()
    gc.set_threshold(8 * BULK_ROWS)  # A batch's objects make no cycles.
    state.journal.segment_bytes = SEGMENT_BYTES * _BULK_SEGMENTS
    try:
        yield
    finally:
        state.journal.segment_bytes = SEGMENT_BYTES
        gc.set_threshold(*thresholds)


def log_batches(rows: pl.LazyFrame, size: int = BULK_ROWS) -> Iterator[EventBatch]:
    """A log's rows in time order, without holding all of them. No second is split."""
    rows = rows.drop_nulls(GUEST_KEY)
    time = pl.col("timestamp").to_physical()
    times = rows.select(time.sort()).collect().to_series().to_numpy()
    bounds = _whole_seconds(times, _READ_ROWS)
    del times
    for start, end in pairwise(bounds):
        part = rows.filter(time.is_between(start, end, "left")).collect()
        part = _with_ids(part.sort("timestamp", maintain_order=True))
        times = part["timestamp"].to_physical().to_numpy()
        for first, last in pairwise(times.searchsorted(_whole_seconds(times, size)).tolist()):
            batch = part[first:last]
            if _REVISION not in batch.columns:
                yield as_batch(batch, seeded=True)
                continue
            for (revision,), own in batch.group_by(_REVISION, maintain_order=True):
                yield replace(as_batch(own.drop(_REVISION), seeded=True), revision=revision)


def _whole_seconds(times: np.ndarray, size: int) -> list[int]:
    """Bounds that cut sorted times into parts of about `size`."""
    return np.unique(np.append(times[::size], times[-1:] + SECOND) // SECOND * SECOND).tolist()


def _with_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """The same row always gets the same id, so that seeding it again adds nothing."""
    if not rows["event_id"].has_nulls():
        return rows
    facts = (
        pl.col("timestamp").to_physical(),
        pl.col("user_id").fill_null(""),
        "item_id",
        "scenario",
    )
    nth = pl.int_range(pl.len()).over(KEY)
    made_up = pl.concat_str(pl.lit(""), *facts, nth, separator=ANONYMOUS)
    return rows.with_columns(pl.coalesce("event_id", made_up))
