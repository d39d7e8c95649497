"""Counting a large day in shards of users and of items, which can run anywhere and in any order.

Each day's events are stored once for each column that owns counts, sorted by its hash, so that a
shard reads only its own range of the history. The user shards go last; each picks up its rows'
other counts, adds its own, and writes finished examples.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import polars as pl

from trinity_tf import atomic
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import Layout
from trinity_tf.features.measures import windows_ns
from trinity_tf.logs.timestamps import INSTANT
from trinity_tf.logs.writer import scan_file, shard_file, write_result
from trinity_tf.schema.features import ACTIONS, Count, Features

SHARE = "__share"  # Which example file a row goes to, or null if it is only counted.

_ROW = "__position"
_USER = "user_id"
_HASH, USER_HASH = "__hash", "__user_hash"  # Of the column that a file is sorted by, and the user.
_COUNTED = ("timestamp", "scenario", "card_type", "click", "duration_s", "click_timestamp")
_GROUP_ROWS = 16_384
_NUMBERS_LIKE_A_ROW = 200  # Of a vector, which then takes as much memory as the rest of its event.


def stable_hash(text: pl.Series) -> pl.Series:
    """Unlike Polars' own, this one is the same in every version and process."""
    return pl.Series(pd.util.hash_array(text.to_numpy(), categorize=False))


def shards_for(events: int, features: Features, shard_rows: int) -> int:
    row_size = 1 + sum(taste.size for taste in features.tastes) / _NUMBERS_LIKE_A_ROW
    return math.ceil(events * row_size / shard_rows)


def keyed_file(folder: Path, key: str) -> Path:
    return folder / f"by_{key}.parquet"


def write_keyed(events: pl.DataFrame, folder: Path, features: Features) -> None:
    # Rows with no key share no history, so they are spread over the shards by time.
    instant = events["timestamp"].to_physical().cast(pl.String)

    def hashes(key: str) -> pl.Series:
        return stable_hash(events[key].fill_null(instant) if key in events.columns else instant)

    events = events.with_columns(hashes(_USER).alias(USER_HASH)).with_row_index(_ROW)
    for key in features.owners:
        if key == _USER:
            table = events.with_columns(pl.col(USER_HASH).alias(_HASH))
        else:
            needed = (*_COUNTED, *features.measured_columns, "event_id", key)
            kept = [name for name in events.columns if name in needed or name.startswith("__")]
            table = events.select(*kept, hashes(key).alias(_HASH))
        table = table.sort(_HASH, maintain_order=True)
        table.write_parquet(keyed_file(folder, key), compression="lz4", row_group_size=_GROUP_ROWS)


@dataclass(frozen=True)
class ShardedDay:
    """`out` holds the day's keyed files, and `history` the earlier days' for each key.

    A step may run twice, even at once: its files appear whole, and are the same each time.
    """

    out: Path
    scratch: Path
    history: dict[str, list[pl.LazyFrame]]
    layout: Layout
    shares: Sequence[str]
    shards: int

    def count_others(self, shard: int) -> None:
        for key in self._other_owners:
            rows = self._read([scan_file(keyed_file(self.out, key))], _HASH, shard)
            rows = rows.sort(pl.col(SHARE).is_null(), "timestamp")
            own = self._counts(key)
            blocks = self._counter(rows, key, shard).features(0, rows[SHARE].count(), own)
            counts = pl.concat(b.select(_ROW, USER_HASH, *self.layout.cells(own)) for b in blocks)
            counts = counts.sort(USER_HASH)
            groups = counts.iter_slices(max(counts.height // self.shards, 1024))
            self._write(list(groups) or [counts], shard_file(self.scratch, key, shard))

    def users(self, shard: int) -> EventCounter:
        """Its events start with each share's rows, which lack only the `user_counts`."""
        rows = self._read([scan_file(keyed_file(self.out, _USER))], _HASH, shard)
        for key in self._other_owners:
            files = [shard_file(self.scratch, key, number) for number in range(self.shards)]
            counts = self._read([scan_file(files)], USER_HASH, shard).drop(USER_HASH)
            rows = rows.join(counts, _ROW, "left", maintain_order="left")
        rows = rows.sort(pl.col(SHARE).cast(pl.Enum(self.shares)), _ROW, nulls_last=True)
        return self._counter(rows, _USER, shard)

    def count_users(self, shard: int) -> None:
        counter, start = self.users(shard), 0
        cells = self.layout.all_cells
        for share in self.shares:
            stop = start + int((counter.events[SHARE] == share).sum())
            blocks = (
                block.select(pl.exclude(_ROW, SHARE, _HASH, USER_HASH, *cells), *cells)
                for block in counter.features(start, stop, self.user_counts)
            )
            self._write(blocks, shard_file(self.out, share, shard))
            start = stop

    @property
    def user_counts(self) -> list[Count]:
        return self._counts(_USER)

    @property
    def _other_owners(self) -> list[str]:
        return [key for key in self.layout.features.owners if key != _USER]

    def _counts(self, owner: str) -> list[Count]:
        return [count for count in self.layout.features.counts if count.owner == owner]

    def _counter(self, rows: pl.DataFrame, key: str, shard: int) -> EventCounter:
        """On `rows`, and then the history of the keys that they have."""
        keyed_by = (name for count in self._counts(key) for name in count.key)
        names = {*_COUNTED, *keyed_by, *self.layout.features.history_columns}
        wanted = pl.col(_HASH).is_in(rows[_HASH].unique().implode())
        history = [
            table.filter(wanted, self._within_reach(rows, key)) for table in self.history[key]
        ]
        earlier = self._read(history, _HASH, shard, names)
        if earlier.height:
            earlier = earlier.sort("timestamp")  # Once here, and not for each timeline.
        return EventCounter(pl.concat([rows, earlier], how="diagonal"), self.layout)

    def _within_reach(self, rows: pl.DataFrame, key: str) -> pl.Expr:
        """A scenario's whole history would fill one shard, and its windows are short."""
        counts = self._counts(key)
        if rows.is_empty() or any(count.measures != ACTIONS for count in counts):
            return pl.lit(True)
        longest = max(int(windows_ns(self.layout.features, count)[-1]) for count in counts)
        since = pl.lit(rows["timestamp"].to_physical().min()) - longest
        start = since.cast(INSTANT)
        return (pl.col("timestamp") >= start) | (pl.col("click_timestamp") >= start)

    def _read(
        self, tables: list[pl.LazyFrame], hashed: str, shard: int, names: set[str] | None = None
    ) -> pl.DataFrame:
        """The rows whose column `hashed` lies in the shard's range."""
        low, high = 2**64 * shard // self.shards, 2**64 * (shard + 1) // self.shards - 1
        own = pl.col(hashed).is_between(pl.lit(low, pl.UInt64), pl.lit(high, pl.UInt64))
        parts = (
            table.filter(own).select(n for n in table.collect_schema() if not names or n in names)
            for table in tables
        )
        return pl.concat([pl.DataFrame(), *pl.collect_all(parts)], how="diagonal")

    def _write(self, blocks: Iterable[pl.DataFrame], file: Path) -> None:
        with atomic.contested(file, self.scratch) as stage:
            write_result(blocks, stage)
