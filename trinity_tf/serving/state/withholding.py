"""What the pipeline has withheld or corrected, as the live counts must follow it.

The store keeps every event, so that what is released can return. Each replica leaves the withheld
ones out of its index, and takes a corrected scenario-day from the run folder instead.
"""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import polars as pl

from trinity_tf.components.artifacts import Events
from trinity_tf.components.support.history import all_events, stored_events, within_reach
from trinity_tf.runs.events import is_among, readable, without
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.withheld import Withheld, withheld_after
from trinity_tf.schema.config import Config
from trinity_tf.serving.state.batches import EventBatch
from trinity_tf.serving.state.event_log import as_batch
from trinity_tf.serving.state.left_out import LeftOut

_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Withholding:
    """Two that are equal give the same counts."""

    withheld: Withheld = frozenset()
    corrected: Withheld = frozenset()
    timezone: str = field(default="UTC", compare=False)  # A run folder's never changes.
    arrivals: tuple[dt.date, ...] = ()  # The days that brought corrected rows, or amended them.
    batches: dict[dt.date, Events] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, folder: RunFolder) -> Self:
        records = folder.days()
        withheld = withheld_after(records)
        batches = all_events(folder) if any(record.let_in for record in records) else {}
        recent = within_reach(batches, sorted(batches)[-1:])
        corrected = frozenset(one for day in recent for one in batches[day].replaced)
        days = {one.day for one in corrected}
        brought = {day for day, batch in batches.items() if days & {*batch.days}}
        amending = {day for day, batch in batches.items() if brought & {*batch.amended}}
        timezone = (folder.config() or Config()).log.timezone
        return cls(withheld, corrected, timezone, tuple(sorted(brought | amending)), batches)

    def left_out(self) -> LeftOut:
        return LeftOut(self.withheld | self.corrected, self.timezone)

    def corrections(self) -> Iterator[EventBatch]:
        if not self.corrected:
            return
        stored = stored_events(self.batches, (one.day for one in self.corrected))
        rows = without(readable(stored).filter(is_among(self.corrected)), self.withheld)
        numbered = rows.with_columns(event_id=pl.int_range(pl.len()).cast(pl.String))
        yield from map(as_batch, numbered.iter_slices(_BATCH_ROWS))
