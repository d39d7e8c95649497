"""Writing a day's examples: in one piece, or in shards on this machine or on Beam."""

import datetime as dt
import math
from collections.abc import Callable
from pathlib import Path

import polars as pl

from trinity_tf import atomic
from trinity_tf.components.artifacts import SHARES, Events, Examples, Share
from trinity_tf.components.base import Context
from trinity_tf.components.support.history import COUNTED, as_it_stands, read_batches, within_reach
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import Layout, layout_of
from trinity_tf.features.sharding import SHARE, ShardedDay, keyed_file, write_keyed
from trinity_tf.logs.reader import FAULT, concat
from trinity_tf.logs.writer import scan_file, write_result
from trinity_tf.runs.events import readable
from trinity_tf.schema.features import Features

_UNUSED = (FAULT, "request_id")


def count(
    context: Context,
    out: Path,
    events: Events,
    shares: dict[Share, pl.DataFrame],
    faulty: pl.DataFrame,
    features: Features,
) -> int | None:
    """Writes each share's rows with their counts, and returns the number of shards, if any."""
    scale, past = context.config.scale, context.past(Events)
    arrivals = within_reach(past, events.days)
    reached = {day: past[day] for day in arrivals} | {context.day: events}
    shards = math.ceil(sum(b.rows + b.late_rows for b in reached.values()) / scale.shard_rows)
    if shards <= 1 and scale.beam is None:
        stored = readable(read_batches(past | reached, arrivals, {*COUNTED, *features.attributes}))
        _count_whole(out, concat([stored, faulty, *shares.values()]), shares, features)
        return None

    parts = (rows.with_columns(pl.lit(share).alias(SHARE)) for share, rows in shares.items())
    write_keyed(concat([faulty, *parts]).drop(_UNUSED), out, features.owners)
    shares.clear()  # The shards need the room.
    layout = Layout(
        sorted({name for batch in reached.values() for name in batch.scenarios}),
        sorted({name for batch in reached.values() for name in batch.card_types}),
        features,
    )
    with atomic.scratch(out) as scratch:
        history = _keyed_history(context, past | reached, arrivals, features.owners, scratch)
        day = ShardedDay(out.resolve(), scratch, history, layout, SHARES, shards or 1)
        for step in (day.count_others, day.count_users):
            _run_each(scale.beam, step, day.shards)
    return day.shards


def _count_whole(
    out: Path, everything: pl.DataFrame, shares: dict[Share, pl.DataFrame], features: Features
) -> None:
    """The shares are the last rows of `everything`."""
    counter = EventCounter(everything.drop(_UNUSED), layout_of(everything, features))
    start = everything.height - sum(part.height for part in shares.values())
    for share, part in shares.items():
        write_result(counter.features(start, start + part.height), out / f"{share}.parquet")
        start += part.height


def _keyed_history(
    context: Context,
    batches: dict[dt.date, Events],
    arrivals: list[dt.date],
    owners: list[str],
    scratch: Path,
) -> dict[str, list[pl.LazyFrame]]:
    """Days that were counted in one piece have no keyed files, and get some in `scratch`."""
    examples = context.past(Examples)
    history: dict[str, list[pl.LazyFrame]] = {key: [] for key in owners}
    for arrival in arrivals:
        counted = examples.get(arrival)
        if (
            counted
            and counted.shards
            and not counted.outdated
            and counted.features.owners == owners
        ):
            folder = counted.path
        else:
            (folder := scratch / str(arrival)).mkdir()
            write_keyed(readable(batches[arrival].scan().drop(_UNUSED).collect()), folder, owners)
        for key, tables in history.items():
            tables.append(as_it_stands(scan_file(keyed_file(folder, key)), arrival, batches))
    return history


def _run_each(options: list[str] | None, work: Callable[[int], None], shards: int) -> None:
    if options is None:
        for shard in range(shards):
            work(shard)
    else:
        from trinity_tf.engines import beam

        beam.run_each(options, work, shards)
