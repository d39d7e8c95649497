"""Counting a long log a few days at a time, in bounded memory."""

import datetime as dt
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from trinity_tf import atomic
from trinity_tf.components.support.history import COUNTED, earliest_reached
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import Layout, layout_of
from trinity_tf.features.sharding import SHARE, ShardedDay, keyed_file, shards_for, write_keyed
from trinity_tf.logs.writer import scan_file
from trinity_tf.pipeline.spool import ROW
from trinity_tf.runs.events import last_instant, without
from trinity_tf.runs.withheld import Withheld
from trinity_tf.schema.features import Count, Features

_ASKED = "asked"


class Counting(NamedTuple):
    """The first `size` events of `counter` are asked about. All of one user's are in one."""

    counter: EventCounter
    size: int
    counts: list[Count] | None = None  # Those that the events don't have yet, if not all.

    def blocks(self) -> Iterator[pl.DataFrame]:
        return self.counter.features(0, self.size, self.counts)


class _Day(NamedTuple):
    file: Path
    rows: int
    last_instant: int
    layout: Layout


class CountedDays:
    """Days of readable events. Those that have a `ROW` can be asked about; the rest only count."""

    def __init__(self, folder: Path, shard_rows: int) -> None:
        folder.mkdir()
        self._folder, self._shard_rows = folder, shard_rows
        self._days: dict[dt.date, _Day] = {}
        self._keyed: dict[tuple[dt.date, Features], Path] = {}

    @property
    def days(self) -> list[dt.date]:
        return sorted(self._days)

    def add(self, day: dt.date, events: pl.DataFrame, reactions: Sequence[str]) -> None:
        if last := last_instant(events, reactions):
            events.write_parquet(file := self._folder / f"{day}.parquet", compression="lz4")
            self._days[day] = _Day(file, events.height, last, layout_of(events))

    def scan(self, days: Sequence[dt.date]) -> pl.LazyFrame:
        return pl.concat((scan_file(self._days[day].file) for day in days), how="diagonal")

    def reached_from(self, first: dt.date, last: dt.date) -> list[dt.date]:
        """The days whose events a window on these days can reach."""
        start = earliest_reached(first)
        return [day for day in self.days if day <= last and self._days[day].last_instant >= start]

    def stretches(self, days: Sequence[dt.date]) -> Iterator[list[dt.date]]:
        """`days`, in runs that fit in one shard or are one day long."""
        stretch: list[dt.date] = []
        for day in days:
            if stretch and sum(self._days[one].rows for one in [*stretch, day]) > self._shard_rows:
                yield stretch
                stretch = []
            stretch.append(day)
        yield stretch

    def count(
        self, days: Sequence[dt.date], withheld: Withheld, features: Features
    ) -> Iterator[Counting]:
        """For the rows of `days` that have a `ROW`. No other row that is `withheld` counts."""
        reached = self.reached_from(days[0], days[-1])
        known = [self._days[day] for day in reached]
        layout = Layout(
            sorted({name for day in known for name in day.layout.scenarios}),
            sorted({name for day in known for name in day.layout.card_types}),
            features,
        )
        own, is_asked = self.scan(days), pl.col(ROW).is_not_null()
        asked, unasked = own.filter(is_asked).collect(), without(own.filter(~is_asked), withheld)
        earlier = [day for day in reached if day not in days]
        shards = shards_for(sum(day.rows for day in known), features, self._shard_rows)
        if shards <= 1:
            names = pl.selectors.by_name(*COUNTED, *features.history_columns, require_all=False)
            history = [without(self.scan([day]), withheld).select(names) for day in earlier]
            events = pl.concat([asked, *pl.collect_all([unasked, *history])], how="diagonal")
            yield Counting(EventCounter(events, layout), asked.height)
            return

        with atomic.scratch(self._folder) as scratch:
            marked = asked.with_columns(pl.lit(_ASKED).alias(SHARE))
            write_keyed(pl.concat([marked, unasked.collect()], how="diagonal"), scratch, features)
            del asked, marked
            folders = [self._keyed_folder(day, features) for day in earlier]
            keyed = {
                key: [without(scan_file(keyed_file(folder, key)), withheld) for folder in folders]
                for key in features.owners
            }
            sharded = ShardedDay(scratch, scratch, keyed, layout, [_ASKED], shards)
            for shard in range(shards):
                sharded.count_others(shard)
            for shard in range(shards):
                counter = sharded.users(shard)
                if size := counter.events[SHARE].count():
                    yield Counting(counter, size, sharded.user_counts)

    def _keyed_folder(self, day: dt.date, features: Features) -> Path:
        if (day, features) not in self._keyed:
            (folder := self._folder / f"keyed-{len(self._keyed)}").mkdir()
            write_keyed(self.scan([day]).collect(), folder, features)
            self._keyed[day, features] = folder
        return self._keyed[day, features]
