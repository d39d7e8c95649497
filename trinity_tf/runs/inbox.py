"""Rows that have been read from the log but not yet taken by a day.

Each file is parsed once, when it is new or has changed, and split by day. A daily run therefore
reads the new files alone, and a long backfill reads each file once.
"""

import datetime as dt
import hashlib
import re
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path

import polars as pl

from trinity_tf import atomic
from trinity_tf.diagnostics import logger
from trinity_tf.errors import InputError
from trinity_tf.logs.reader import FAULT, concat, read_file, required_columns
from trinity_tf.logs.tables import Contents
from trinity_tf.logs.timestamps import INSTANT
from trinity_tf.logs.values import as_text
from trinity_tf.logs.writer import scan_file
from trinity_tf.runs.folder import read_json
from trinity_tf.runs.forgotten import Forgotten
from trinity_tf.runs.records import Frozen
from trinity_tf.schema import columns
from trinity_tf.schema.log_config import LogConfig

DAY = "__day"

_SOURCE = "source.json"
_STRAY = ".stray"  # Marks the piece of the same name.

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


class Source(Frozen):
    """A file as it was when read."""

    path: Path
    stamp: str
    ignored_columns: list[str]
    unreadable: str | None = None
    fault_throughout: str | None = None  # The first fault, if no row is sound.
    rows: int = 0
    digests: list[str] = []  # Of each table that was read from it.
    copies: list[str] = []  # Of each table that was left to another file.
    passed_over: dict[Path, str] = {}


class Piece(Frozen):
    """One file's rows for one day."""

    day: dt.date
    file: Path
    source: Source
    listed: bool  # Whether the file is still part of the log.

    def count_rows(self) -> int:
        return scan_file(self.file).select(pl.len()).collect().item()

    def is_stray(self) -> bool:
        return self.file.with_suffix(_STRAY).exists()

    def mark_stray(self) -> None:
        self.file.with_suffix(_STRAY).touch()

    def remove(self) -> None:
        self.file.unlink()
        self.file.with_suffix(_STRAY).unlink(missing_ok=True)


class Inbox:
    def __init__(self, root: Path, config: LogConfig, scratch: Path | None = None) -> None:
        """With `scratch`, it reads the log afresh into that folder."""
        self._folder, self._config = (scratch or root) / "inbox", config
        self._forgotten = Forgotten(root)

    def receive(self, files: Sequence[Path], announce: Callable[[Path], None]) -> list[Source]:
        """Reads the files that are new or have changed, and returns them."""
        known = {path: self._unchanged(path) for path in files}
        seen = {digest for source in known.values() if source for digest in source.digests}
        # A copy is read after all once the file that it was left to has changed or gone.
        changed = [path for path, source in known.items() if source is None]
        copies = [path for path, source in known.items() if source and source.copies]
        received = []
        for path in changed + copies:
            if source := known[path]:
                if seen.issuperset(source.copies):
                    continue
                seen.difference_update(source.digests)
            announce(path)
            received.append(self._store(path, seen))
            seen.update(received[-1].digests)
            logger.info("Read %d rows from %s", received[-1].rows, path)
        return received

    def discard(
        self,
        files: Sequence[Path],
        received: Iterable[Source],
        is_superseded: Callable[[Path], bool],
    ) -> None:
        """Drops the waiting rows of files that have moved, or that their table has replaced."""
        arrived = {digest for source in received for digest in source.digests}
        gone = {piece.file.parent: piece.source for piece in self.pieces(files) if not piece.listed}
        for place, source in gone.items():
            has_moved = source.digests and arrived.issuperset(source.digests)
            if has_moved or is_superseded(source.path):
                _clear(place)

    def pieces(self, files: Sequence[Path]) -> list[Piece]:
        """What is waiting, in order of day and file name."""
        places = {self._place(file) for file in files}
        pieces = [
            Piece(
                day=dt.date.fromisoformat(file.stem),
                file=file,
                source=read_json(Source, file.with_name(_SOURCE)),
                listed=file.parent in places,
            )
            for file in self._folder.glob("[!.]*/*.parquet")
            if file.with_name(_SOURCE).exists()
        ]
        return sorted(pieces, key=lambda piece: (piece.day, piece.source.path))

    def _place(self, path: Path) -> Path:
        return self._folder / digest_of(str(path.resolve()))

    def _stamp(self, path: Path) -> str:
        reading = self._config.model_dump_json(exclude={"grace_hours", "trusted"})
        return digest_of(f"{stamp_of(path)} {reading}")

    def _unchanged(self, path: Path) -> Source | None:
        record = self._place(path) / _SOURCE
        source = read_json(Source, record) if record.exists() else None
        return source if source and source.stamp == self._stamp(path) else None

    def _store(self, path: Path, seen: Container[str]) -> Source:
        stamp, unreadable = self._stamp(path), None
        try:
            contents = read_file(
                path.absolute(), self._config, required_columns(self._config), seen
            )
        except InputError as error:
            unreadable = str(error)
            fault = pl.DataFrame(
                {"timestamp": [None], FAULT: [unreadable]}, {"timestamp": INSTANT, FAULT: pl.String}
            )
            contents = Contents({path.absolute(): fault})
        dated = [self._with_days(table, name) for name, table in contents.tables.items()]
        rows = self._forgotten.without_impressions(concat([EVENT_SCHEMA.to_frame(), *dated]))
        used = {*EVENT_SCHEMA, *columns.in_use(rows.columns, self._config)}
        source = Source(
            path=path.resolve(),
            stamp=stamp,
            ignored_columns=[name for name in rows.columns if name not in used],
            unreadable=unreadable,
            fault_throughout=rows[FAULT][0] if rows[FAULT].count() == rows.height > 0 else None,
            rows=0 if unreadable else rows.height,
            digests=contents.digests,
            copies=contents.copies,
            passed_over=contents.passed_over,
        )
        rows = as_stored(rows, self._config)
        _clear(self._place(path))
        with atomic.staged(self._place(path)) as stage:
            stage.mkdir()
            for (day,), part in rows.partition_by(DAY, as_dict=True).items():
                part.write_parquet(stage / f"{day}.parquet", compression="lz4")
            (stage / _SOURCE).write_text(source.model_dump_json(), encoding="utf-8")
        return source

    def _with_days(self, rows: pl.DataFrame, path: Path) -> pl.DataFrame:
        """A row without a time belongs to its neighbour's day, or to the day in the file's name.

        That lets a broken file block its own day and no other.
        """
        day = rows["timestamp"].dt.convert_time_zone(self._config.timezone).dt.date()
        day = day.fill_null(strategy="forward").fill_null(strategy="backward")
        if day.has_nulls():
            named = _day_in(path)
            if named is None:
                raise InputError(rows[FAULT][0])
            day = day.fill_null(named)
        return rows.with_columns(day.alias(DAY))


def as_stored(rows: pl.DataFrame, config: LogConfig, *also: str) -> pl.DataFrame:
    """The columns that are in use, with the attributes as text."""
    kept = {*EVENT_SCHEMA, *columns.in_use(rows.columns, config), *also}
    rows = rows.select(name for name in rows.columns if name in kept)
    rows = rows.with_columns(as_text(rows[n]) for n in columns.attributes(rows.columns, config))
    return rows.rename({config.baseline: columns.BASELINE} if config.baseline else {}, strict=False)


def _clear(place: Path) -> None:
    """The record goes first, so that a place which is half removed counts as absent."""
    (place / _SOURCE).unlink(missing_ok=True)
    atomic.remove(place)


def stamp_of(file: Path) -> str:
    stat = file.stat()
    return f"{stat.st_size} {stat.st_mtime_ns}"


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:20]


def _day_in(path: Path) -> dt.date | None:
    name = "/".join(path.parts[-2:])
    for parts in reversed(re.findall(r"(?<!\d)(20\d\d)[-_]?(\d\d)[-_]?(\d\d)(?!\d)", name)):
        try:
            return dt.date(*map(int, parts))
        except ValueError:
            continue
    return None
