"""Rows that have been read from the log but not yet taken by a day.

Each file is parsed once, when it is new or has changed, and split by day. A daily run therefore
reads the new files alone, and a long backfill reads each file once.
"""

import datetime as dt
import hashlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl

from trinity_tf import atomic
from trinity_tf.config import LogConfig
from trinity_tf.errors import InputError
from trinity_tf.logs import columns
from trinity_tf.logs.reader import FAULT, read_file
from trinity_tf.logs.timestamps import INSTANT
from trinity_tf.logs.values import as_text
from trinity_tf.store.folder import read_json
from trinity_tf.store.records import Record

DAY = "__day"

EVENT_SCHEMA = pl.Schema(
    {
        "timestamp": INSTANT,
        **dict.fromkeys(("user_id", "item_id", "scenario", "card_type"), pl.String()),
        "click": pl.Int8(),
        "duration_s": pl.Float64(),
        "click_timestamp": INSTANT,
        **dict.fromkeys(("event_id", "request_id", FAULT), pl.String()),
        DAY: pl.Date(),
    }
)


class Source(Record):
    """A file as it was when read."""

    path: Path
    stamp: str
    ignored_columns: list[str]
    unreadable: str | None = None
    fault_throughout: str | None = None  # The first fault, if no row is sound.


class Piece(Record):
    """One file's rows for one day."""

    day: dt.date
    file: Path
    source: Source
    listed: bool  # Whether the file is still part of the log.


class Inbox:
    def __init__(self, root: Path, config: LogConfig) -> None:
        self._folder, self._config = root / "inbox", config

    def receive(self, files: Sequence[Path], announce: Callable[[Path], None]) -> list[Source]:
        """Reads the files that are new or have changed, and returns them."""
        received = []
        for path in (file.resolve() for file in files):
            place = self._folder / _digest(str(path))
            stat = path.stat()
            reading = self._config.model_dump_json(exclude={"grace_hours", "trusted"})
            stamp = _digest(f"{stat.st_size} {stat.st_mtime_ns} {reading}")
            known = place / "source.json"
            if known.exists() and read_json(Source, known).stamp == stamp:
                continue
            announce(path)
            rows, unreadable = self._read(path)
            kept = [*EVENT_SCHEMA, *columns.attributes(rows.columns, self._config)]
            ignored = [name for name in rows.columns if name not in kept]
            source = Source(
                path=path,
                stamp=stamp,
                ignored_columns=ignored,
                unreadable=unreadable,
                fault_throughout=rows[FAULT][0] if rows[FAULT].count() == rows.height > 0 else None,
            )
            rows = pl.concat([EVENT_SCHEMA.to_frame(), rows.drop(ignored)], how="diagonal")
            rows = rows.with_columns(as_text(rows[name]) for name in kept[len(EVENT_SCHEMA) :])
            known.unlink(missing_ok=True)
            atomic.remove(place)
            with atomic.staged(place) as stage:
                stage.mkdir()
                for (day,), part in rows.partition_by(DAY, as_dict=True).items():
                    part.write_parquet(stage / f"{day}.parquet", compression="lz4")
                (stage / known.name).write_text(source.model_dump_json(), encoding="utf-8")
            received.append(source)
        return received

    def pieces(self, files: Sequence[Path]) -> list[Piece]:
        """What is waiting, in order of day and file name."""
        places = {_digest(str(file.resolve())) for file in files}
        pieces = [
            Piece(
                day=dt.date.fromisoformat(file.stem),
                file=file,
                source=read_json(Source, file.with_name("source.json")),
                listed=file.parent.name in places,
            )
            for file in self._folder.glob("[!.]*/*.parquet")
            if file.with_name("source.json").exists()
        ]
        return sorted(pieces, key=lambda piece: (piece.day, piece.source.path))

    def _read(self, path: Path) -> tuple[pl.DataFrame, str | None]:
        """A row without a time belongs to its neighbour's day, or to the day in the file's name.

        That lets a broken file block its own day and no other.
        """
        named, unreadable = _day_in(path), None
        try:
            rows = read_file(path, self._config)
        except InputError as error:
            unreadable = str(error)
            rows = pl.DataFrame(
                {"timestamp": [None], FAULT: [unreadable]}, {"timestamp": INSTANT, FAULT: pl.String}
            )
        day = rows["timestamp"].dt.convert_time_zone(self._config.timezone).dt.date()
        day = day.fill_null(strategy="forward").fill_null(strategy="backward")
        if day.has_nulls():
            if named is None:
                raise InputError(rows[FAULT][0])
            day = day.fill_null(named)
        return rows.with_columns(day.alias(DAY)), unreadable


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:20]


def _day_in(path: Path) -> dt.date | None:
    name = "/".join(path.parts[-2:])
    for parts in reversed(re.findall(r"(?<!\d)(20\d\d)[-_]?(\d\d)[-_]?(\d\d)(?!\d)", name)):
        try:
            return dt.date(*map(int, parts))
        except ValueError:
            continue
    return None
