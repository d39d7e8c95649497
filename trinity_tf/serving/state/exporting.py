"""Writing the recorded events as a log that the pipeline reads."""

import datetime as dt
import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import orjson
import polars as pl

from trinity_tf import atomic
from trinity_tf.features.kernel import NEVER
from trinity_tf.logs.reader import concat
from trinity_tf.logs.timestamps import INSTANT
from trinity_tf.schema.columns import POSITION
from trinity_tf.schema.tasks import CLICK, time_column
from trinity_tf.serving.state import rows as row
from trinity_tf.serving.state.batches import NO_POSITION
from trinity_tf.serving.state.entities import attributes_in
from trinity_tf.serving.state.event_log import reaction_columns
from trinity_tf.serving.state.rows import EPOCH, Rows
from trinity_tf.serving.state.view import BLOCK, ORIGINS, SHOWN_DAY, View

_BLOCKS_AT_ONCE = 32


def write_log(
    view: View, out: Path, reactions: Sequence[str] = (), expiring: int | None = None
) -> int:
    """Writes the recorded impressions with their outcomes, a day at a time, to one file a day.

    Rows that a file already has are kept, so a day stays whole after its events have expired.
    Each of `reactions` gets a column even if it never came, and so does any other that did.
    With `expiring`, it writes only the rows that go with that day. Returns how many it wrote.
    """
    listed = view.listed(None if expiring is None else [expiring])
    listed = listed[listed[:, ORIGINS] >> row.RECORDED & 1 > 0]
    unfolded = _recorded(Rows.joined(view.unfolded_rows() if expiring is None else []))
    written = 0
    for day in np.union1d(listed[:, SHOWN_DAY], unfolded.numbers[:, row.DAY]).tolist():
        blocks, parts = listed[listed[:, SHOWN_DAY] == day, BLOCK].tolist(), []
        for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
            rows = _recorded(Rows.joined(view.blocks(blocks[start : start + _BLOCKS_AT_ONCE])))
            parts.append(_as_log(view, rows, reactions))
        parts.append(_as_log(view, unfolded.take(unfolded.numbers[:, row.DAY] == day), reactions))
        log = concat([part for part in parts if part.height] or parts)
        if log.height:
            written += log["event_id"].n_unique()
            with locked(out):
                _merge(log, out, EPOCH + dt.timedelta(day))
    return written


def _recorded(rows: Rows) -> Rows:
    return rows.take(rows.numbers[:, row.ORIGIN] == row.RECORDED)


def _as_log(view: View, rows: Rows, reactions: Sequence[str]) -> pl.DataFrame:
    def text(column: int) -> pl.Series:
        return pl.Series(rows.texts[:, column].tolist(), dtype=pl.String).replace("", None)

    def instants(times: np.ndarray) -> pl.Series:
        return (
            pl.Series(np.where(times > 0, np.maximum(times, shown.time), 0))
            .replace(0, None)
            .cast(INSTANT)
        )

    shown, texts = rows.impressions(), view.texts(np.unique(rows.text_keys()).tolist())
    labels = rows.numbers[:, row.LABEL].tolist()
    cards = {key: orjson.loads(texts[key])[1] for key in {*labels} if key in texts}
    columns = {
        "timestamp": instants(shown.time),
        "user_id": text(row.USER),
        "item_id": text(row.ITEM),
        "scenario": text(row.SCENARIO),
        "card_type": pl.Series([*map(cards.get, labels)], dtype=pl.String),
        CLICK: pl.Series(shown.click_time != NEVER).cast(pl.Int8),
        "duration_s": pl.Series(shown.seconds.copy(), nan_to_null=True),
        "click_timestamp": instants(shown.click_time),
        "event_id": text(row.EVENT_ID),
        "request_id": text(row.REQUEST),
    }
    optional = {
        POSITION: pl.Series(rows.numbers[:, row.POSITION].copy()).replace(NO_POSITION, None),
        "variant": text(row.VARIANT),
        "served_score": pl.Series(rows.floats(row.SCORE).copy(), nan_to_null=True),
    }
    columns |= {name: values for name, values in optional.items() if values.count()}
    for name in dict.fromkeys([*reactions, *shown.reactions]):
        times = shown.reactions.get(name, np.full(rows.size, NEVER))
        columns |= {
            name: pl.Series(times != NEVER).cast(pl.Int8),
            time_column(name): instants(times),
        }
    for column in (row.USER_SET, row.ITEM_SET):
        columns |= _attributes(
            [attributes_in(texts.get(k, "")) for k in rows.numbers[:, column].tolist()]
        )
    return pl.DataFrame(columns | _attributes(rows.texts[:, row.CONTEXT].tolist()))


def _attributes(objects: list[str]) -> dict[str, pl.Series]:
    if not (names := sorted({name for text in {*objects} for name in orjson.loads(text)})):
        return {}
    fields = pl.Struct(dict.fromkeys(names, pl.String))
    return pl.Series(objects).str.json_decode(fields).struct.unnest().to_dict()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """`trinity export` and a server's expiry may write the same day at once."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    opened = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network mounts cannot lock a folder.
            fcntl.flock(opened, fcntl.LOCK_EX)
        yield
    finally:
        os.close(opened)


def _merge(rows: pl.DataFrame, out: Path, day: dt.date) -> None:
    """An event may be there in several versions, of which the later have more of its outcomes."""
    path = out / f"recorded-{day}.parquet"
    old = (
        pl.read_parquet(path, glob=False, hive_partitioning=False)
        if path.exists()
        else rows.clear()
    )
    rows = concat([rows, old])
    flags = [CLICK, *reaction_columns(rows)]
    others = pl.exclude("event_id", *flags)
    is_repeated = pl.col("event_id").is_duplicated()
    repeated = rows.filter(is_repeated).group_by("event_id")
    whole = repeated.agg(pl.col(flags).max(), others.first(ignore_nulls=True)).select(rows.columns)
    rows = pl.concat([rows.filter(~is_repeated), whole]).with_columns(pl.col(flags).fill_null(0))
    rows = rows.sort("timestamp", "event_id")
    if not rows.equals(old):
        with atomic.staged(path) as stage:
            stage.touch(0o600)
            rows.write_parquet(stage)
