"""Counting a large day in shards of users and of items, which can run anywhere and in any order.

Each day's events are stored twice, sorted by a hash of either key, so that a shard reads only its
own range of the history. The item shards go first; each user shard then picks up its rows' item
counts, adds its own, and writes finished examples.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import polars as pl

from trinity_tf import atomic
from trinity_tf.features.cells import Layout
from trinity_tf.features.counter import KEYS, Counter
from trinity_tf.logs.writer import scan_file, shard_file, write_result

SHARE = "__share"  # Which example file a row goes to, or null if it is only counted.

_ROW = "__position"
_HASHES = {key: f"__{key}_hash" for key in KEYS}
_COUNTED = ("timestamp", "item_id", "scenario", "click", "duration_s", "click_timestamp")
_GROUP_ROWS = 16_384


def stable_hash(text: pl.Series) -> pl.Series:
    """Unlike Polars' own, this one is the same in every version and process."""
    return pl.Series(pd.util.hash_array(text.to_numpy(), categorize=False))


def keyed_file(folder: Path, key: str) -> Path:
    return folder / f"by_{key}.parquet"


def write_keyed(events: pl.DataFrame, folder: Path) -> None:
    # Guests share no history, so they are spread over the shards by time.
    instant = events["timestamp"].to_physical().cast(pl.String)
    hashes = {name: stable_hash(events[key].fill_null(instant)) for key, name in _HASHES.items()}
    events = events.with_columns(**hashes).with_row_index(_ROW)
    for key, table in zip(
        KEYS, (events, events.select(*_COUNTED, "event_id", "^__.*$")), strict=True
    ):
        table = table.sort(_HASHES[key], maintain_order=True)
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

    def count_items(self, shard: int) -> None:
        rows = self._read([scan_file(keyed_file(self.out, "item_id"))], "item_id", shard)
        rows = rows.sort(pl.col(SHARE).is_null(), "timestamp")
        blocks = self._counter(rows, "item_id", shard).features(0, rows[SHARE].count(), ["item_id"])
        counts = pl.concat(
            b.select(_ROW, _HASHES["user_id"], *self.layout.own_item_cells) for b in blocks
        )
        counts = counts.sort(_HASHES["user_id"])
        groups = counts.iter_slices(max(counts.height // self.shards, 1024))
        self._write(list(groups) or [counts], shard_file(self.scratch, "items", shard))

    def count_users(self, shard: int) -> None:
        rows = self._read([scan_file(keyed_file(self.out, "user_id"))], "user_id", shard)
        files = [shard_file(self.scratch, "items", number) for number in range(self.shards)]
        items = self._read([scan_file(files)], "user_id", shard).drop(_HASHES["user_id"])
        rows = rows.join(items, _ROW, "left", maintain_order="left")
        rows = rows.sort(pl.col(SHARE).cast(pl.Enum(self.shares)), _ROW, nulls_last=True)
        counter, start = self._counter(rows, "user_id", shard), 0
        layout = self.layout
        cells = [*layout.user_cells, *layout.own_item_cells, *layout.pair_cells]
        for share in self.shares:
            stop = start + int((rows[SHARE] == share).sum())
            blocks = (
                block.select(pl.exclude(_ROW, SHARE, *_HASHES.values(), *cells), *cells)
                for block in counter.features(start, stop, ["user_id"])
            )
            self._write(blocks, shard_file(self.out, share, shard))
            start = stop

    def _counter(self, rows: pl.DataFrame, key: str, shard: int) -> Counter:
        """On `rows`, and then the history of the keys that they have."""
        names = {*_COUNTED, key, "card_type", *self.layout.crosses} & {*rows.columns}
        wanted = pl.col(_HASHES[key]).is_in(rows[_HASHES[key]].unique().implode())
        earlier = self._read(
            [table.filter(wanted) for table in self.history[key]], key, shard, names
        )
        if earlier.height:
            earlier = earlier.sort("timestamp")  # Once here, and not for each timeline.
        return Counter(pl.concat([rows, earlier], how="diagonal"), self.layout)

    def _read(
        self, tables: list[pl.LazyFrame], key: str, shard: int, names: set[str] | None = None
    ) -> pl.DataFrame:
        low, high = (2**64 * number // self.shards for number in (shard, shard + 1))
        own = pl.col(_HASHES[key]).is_between(pl.lit(low, pl.UInt64), pl.lit(high - 1, pl.UInt64))
        parts = (
            table.filter(own).select(n for n in table.collect_schema() if not names or n in names)
            for table in tables
        )
        return pl.concat([pl.DataFrame(), *pl.collect_all(parts)], how="diagonal")

    def _write(self, blocks: Iterable[pl.DataFrame], file: Path) -> None:
        with atomic.contested(file, self.scratch) as stage:
            write_result(blocks, stage)
