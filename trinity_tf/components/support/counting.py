"""Writing a day's examples: in one piece, or in shards on this machine or on Beam."""

import datetime as dt
from collections.abc import Callable, Iterator
from itertools import accumulate, chain, product
from pathlib import Path

import polars as pl

from trinity_tf import atomic
from trinity_tf.components.artifacts import SHARES, Events, Examples, Share
from trinity_tf.components.base import Context
from trinity_tf.components.support.history import COUNTED, as_it_stands, read_batches, within_reach
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import Layout, layout_of
from trinity_tf.features.sharding import SHARE, ShardedDay, keyed_file, shards_for, write_keyed
from trinity_tf.logs.reader import FAULT, concat
from trinity_tf.logs.writer import scan_file, shard_file, write_result
from trinity_tf.runs.events import is_among, readable, without
from trinity_tf.runs.inbox import DAY
from trinity_tf.schema.features import Features

Shares = dict[Share, pl.DataFrame]


def count(
    context: Context,
    out: Path,
    events: Events,
    shares: Shares,
    faulty: pl.DataFrame,
    features: Features,
) -> int | None:
    """Writes each share's rows with their counts, and returns the number of shards, if any.

    What stood withheld when the day began counts for no row but its own. So rows that come late
    for it, or correct it, are counted in a second pass.
    """
    scale, past = context.config.scale, context.past(Events)
    arrivals = within_reach(past, events.days)
    batches = past | {context.day: events}
    reached = [batches[day] for day in (*arrivals, context.day)]
    size = sum(batch.rows + batch.late_rows for batch in reached)
    shards = shards_for(size, features, scale.shard_rows)

    withheld = context.withheld
    late = [one for one in withheld if one.day in events.days]
    held = {share: rows.filter(is_among(late)) for share, rows in shares.items()}
    own_days = {day for rows in held.values() for day in rows[DAY].unique()}
    still_out = [one for one in withheld if one.day not in own_days]

    if shards <= 1 and scale.beam is None:
        stored = readable(read_batches(batches, arrivals, {*COUNTED, *features.history_columns}))
        everything = concat([stored, faulty, *shares.values()])
        layout = layout_of(everything, features)
        sizes = {share: rows.height - held[share].height for share, rows in shares.items()}
        passes = [_counted(without(everything, withheld), sizes, layout)]
        if own_days:
            others = concat([stored, faulty, *(without(rows, late) for rows in shares.values())])
            ordered = concat([without(others, still_out), *held.values()])
            passes.append(_counted(ordered, {s: rows.height for s, rows in held.items()}, layout))
        for share in shares:
            write_result(
                chain.from_iterable(one[share] for one in passes), out / f"{share}.parquet"
            )
        return None

    arrived = concat([faulty, *(r.with_columns(pl.lit(s).alias(SHARE)) for s, r in shares.items())])
    shares.clear()  # The shards need the room.
    layout = Layout(
        sorted({name for batch in reached for name in batch.scenarios}),
        sorted({name for batch in reached for name in batch.card_types}),
        features,
    )
    shards = shards or 1
    with atomic.scratch(out) as scratch:
        # Later days read the keyed files in `out`, which must hold every row.
        write_keyed(arrived.drop(FAULT), out, features)
        folders = {out: withheld}
        if arrived.select(is_among(late).any()).item():
            folders = {scratch / "trusted": withheld}
            _write_pass(without(arrived, late), scratch / "trusted", features)
        if own_days:
            folders[scratch / "withheld"] = frozenset(still_out)
            only_held = arrived.with_columns(pl.when(is_among(late)).then(SHARE).alias(SHARE))
            _write_pass(without(only_held, still_out), scratch / "withheld", features)
        del arrived
        history = _keyed_history(context, batches, arrivals, features, scratch)
        for number, (folder, left_out) in enumerate(folders.items()):
            counted = {
                key: [without(t, left_out) for t in tables] for key, tables in history.items()
            }
            day = ShardedDay(folder.resolve(), scratch, counted, layout, SHARES, shards)
            for step in (day.count_others, day.count_users):
                _run_each(scale.beam, step, shards)
            for share, shard in product(SHARES, range(shards)):
                made = shard_file(folder, share, shard)
                made.rename(shard_file(out, share, number * shards + shard))
    return shards * len(folders)


def _counted(
    events: pl.DataFrame, sizes: dict[Share, int], layout: Layout
) -> dict[Share, Iterator[pl.DataFrame]]:
    """The shares are the last rows of `events`."""
    counter = EventCounter(events.drop(FAULT), layout)

    def blocks(start: int, size: int) -> Iterator[pl.DataFrame]:
        yield from counter.features(start, start + size)

    starts = accumulate(sizes.values(), initial=events.height - sum(sizes.values()))
    return {share: blocks(next(starts), size) for share, size in sizes.items()}


def _write_pass(rows: pl.DataFrame, folder: Path, features: Features) -> None:
    folder.mkdir()
    write_keyed(rows.drop(FAULT), folder, features)


def _keyed_history(
    context: Context,
    batches: dict[dt.date, Events],
    arrivals: list[dt.date],
    features: Features,
    scratch: Path,
) -> dict[str, list[pl.LazyFrame]]:
    """Days that were counted in one piece have no keyed files, and get some in `scratch`."""
    examples = context.past(Examples)
    history: dict[str, list[pl.LazyFrame]] = {key: [] for key in features.owners}
    for arrival in arrivals:
        counted = examples.get(arrival)
        if (
            counted
            and counted.shards
            and not counted.outdated
            and counted.features.owners == features.owners
            and counted.features.measured_columns == features.measured_columns
        ):
            folder = counted.path
        else:
            (folder := scratch / str(arrival)).mkdir()
            write_keyed(readable(batches[arrival].scan().drop(FAULT).collect()), folder, features)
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
