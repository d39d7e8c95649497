"""Writing a day's examples: in one piece, or in shards on this machine or on Beam."""

import datetime as dt
import math
from collections.abc import Callable
from pathlib import Path

import polars as pl

from trinity_tf import atomic
from trinity_tf.components.artifacts import SHARES, Events, Examples, Share
from trinity_tf.components.base import Context
from trinity_tf.components.history import COUNTED, as_it_stands, read_batches, within_reach
from trinity_tf.features.cells import Layout
from trinity_tf.features.counter import KEYS, Counter, layout_of
from trinity_tf.features.sharding import SHARE, ShardedDay, keyed_file, write_keyed
from trinity_tf.logs.reader import FAULT, concat
from trinity_tf.logs.writer import scan_file, write_result
from trinity_tf.store.events import readable

_UNUSED = (FAULT, "request_id")


def count(
    context: Context,
    out: Path,
    events: Events,
    shares: dict[Share, pl.DataFrame],
    faulty: pl.DataFrame,
    crosses: list[str],
) -> int | None:
    """Writes each share's rows with their counts, and returns the number of shards, if any."""
    scale, past = context.config.scale, context.past(Events)
    arrivals = within_reach(past, events.days)
    reached = {day: past[day] for day in arrivals} | {context.day: events}
    shards = math.ceil(sum(b.rows + b.late_rows for b in reached.values()) / scale.shard_rows)
    if shards <= 1 and scale.beam is None:
        stored = readable(read_batches(past | reached, arrivals, {*COUNTED, *crosses}))
        _count_whole(out, concat([stored, faulty, *shares.values()]), shares, crosses)
        return None

    parts = (rows.with_columns(pl.lit(share).alias(SHARE)) for share, rows in shares.items())
    write_keyed(concat([faulty, *parts]).drop(_UNUSED), out)
    shares.clear()  # The shards need the room.
    layout = Layout(
        sorted({name for batch in reached.values() for name in batch.scenarios}),
        sorted({name for batch in reached.values() for name in batch.card_types}),
        crosses,
    )
    with atomic.scratch(out) as scratch:
        history = _keyed_history(context, past | reached, arrivals, scratch)
        day = ShardedDay(out.resolve(), scratch, history, layout, SHARES, shards or 1)
        for step in (day.count_items, day.count_users):
            _run_each(scale.beam, step, day.shards)
    return day.shards


def _count_whole(
    out: Path, everything: pl.DataFrame, shares: dict[Share, pl.DataFrame], crosses: list[str]
) -> None:
    """The shares are the last rows of `everything`."""
    counter = Counter(everything.drop(_UNUSED), layout_of(everything, crosses))
    start = everything.height - sum(part.height for part in shares.values())
    for share, part in shares.items():
        write_result(counter.features(start, start + part.height), out / f"{share}.parquet")
        start += part.height


def _keyed_history(
    context: Context, batches: dict[dt.date, Events], arrivals: list[dt.date], scratch: Path
) -> dict[str, list[pl.LazyFrame]]:
    """Days that were counted in one piece have no keyed files, and get some in `scratch`."""
    examples = context.past(Examples)
    history: dict[str, list[pl.LazyFrame]] = {key: [] for key in KEYS}
    for arrival in arrivals:
        if arrival in examples and examples[arrival].shards:
            folder = examples[arrival].path
        else:
            (folder := scratch / str(arrival)).mkdir()
            write_keyed(readable(batches[arrival].scan().drop(_UNUSED).collect()), folder)
        for key, tables in history.items():
            tables.append(as_it_stands(scan_file(keyed_file(folder, key)), arrival, batches))
    return history


def _run_each(options: list[str] | None, work: Callable[[int], None], shards: int) -> None:
    if options is None:
        for shard in range(shards):
            work(shard)
    else:
        from trinity_tf.components import beam

        beam.run_each(options, work, shards)
