"""A log on disk by day, so that no more than one file or one day of it is in memory."""

import datetime as dt
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import polars as pl

from trinity_tf.logs.joins import Joins
from trinity_tf.logs.outcome_tables import has_clicks
from trinity_tf.logs.reader import FAULT, Data, concat, read_parts, required_columns
from trinity_tf.logs.repeats import without_repeats
from trinity_tf.logs.writer import scan_file
from trinity_tf.runs.inbox import DAY
from trinity_tf.schema.log_config import LogConfig

ROW = "__place"  # In the log.

_UNDATED = dt.date.min  # The day of a row whose time is unreadable.
_BLOCK_ROWS = 250_000
_GROUP_ROWS = 32_768
_HOME = "__home"


class Pile:
    """Tables on disk that have a `ROW`. They are read back with the columns and types of all."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._names = (folder / f"{number}.parquet" for number in count())
        self._spans: dict[Path, tuple[int, int]] = {}
        self.empty = pl.DataFrame()
        self._shapes: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame) -> Path:
        file, rows = next(self._names), rows.sort(ROW)
        rows.write_parquet(file, compression="lz4", row_group_size=_GROUP_ROWS)
        if rows.height:
            self._spans[file] = rows[ROW][0], rows[ROW][-1]
        if all(rows.schema != shape.schema for shape in self._shapes):
            self._shapes.append(rows.clear())
            self.empty = concat(self._shapes)
        return file

    def read(self, files: Sequence[Path]) -> pl.DataFrame:
        return self._joined([scan_file(file) for file in files])

    def between(self, start: int, stop: int) -> pl.DataFrame:
        is_wanted = pl.col(ROW).is_between(start, stop, "left")
        files = (f for f, (first, last) in self._spans.items() if first < stop and last >= start)
        return self._joined([scan_file(file).filter(is_wanted) for file in files])

    def scan(self, *names: str) -> pl.LazyFrame:
        """Some of the log's standard columns, which have one type everywhere."""
        tables = (self.empty.lazy(), *map(scan_file, self._spans))
        wanted = pl.selectors.by_name(names, require_all=False)
        return pl.concat((table.select(ROW, wanted) for table in tables), how="diagonal")

    def _joined(self, tables: list[pl.LazyFrame]) -> pl.DataFrame:
        return concat([*self._shapes, *pl.collect_all(tables)]).sort(ROW)


class Spool:
    """Like `read_log`, it joins the tables and folds the repeats. Faulty rows stay, with a `FAULT`.

    With `labelled=False` the `click` column may be absent.
    """

    def __init__(
        self, data: Data, config: LogConfig, joins: Joins, folder: Path, labelled: bool = True
    ) -> None:
        self._config, self._joins, self._rows = config, joins, 0
        self._raw, self._pieces = Pile(folder / "read"), dict[dt.date, list[Path]]()
        for table in read_parts(data, config, required_columns(config, labelled), lambda _: None):
            self._split(table)

        self.pile, self._files = Pile(folder / "days"), dict[dt.date, Path]()
        joins.expect(self._raw.scan("user_id", "item_id"))
        homes = self._homes()
        for day in sorted(self._pieces, reverse=True):  # A repeat moves to an earlier day.
            self._files[day] = self.pile.add(self._settled(day, homes))
        self.days = sorted(self._files.keys() - {_UNDATED})

    def day(self, day: dt.date) -> pl.DataFrame:
        """With each row's `ROW` and `DAY`."""
        return self.pile.read([self._files[day]] if day in self._files else [])

    def with_columns(self, more: Pile) -> Iterator[pl.DataFrame]:
        """In the log's order and in one or more blocks, the rows that `more` has columns for."""
        for start in range(0, max(self._rows, 1), _BLOCK_ROWS):
            stop = start + _BLOCK_ROWS
            added = more.between(start, stop)
            rows = self.pile.between(start, stop).drop({*added.columns} - {ROW}, strict=False)
            rows = rows.join(added, ROW, maintain_order="left").drop(ROW, DAY, FAULT)
            if rows.height or not start:
                yield rows

    def _split(self, table: pl.DataFrame) -> None:
        self._joins.log_has_clicks |= has_clicks(table)
        day = pl.col("timestamp").dt.convert_time_zone(self._config.timezone).dt.date()
        place = pl.int_range(self._rows, self._rows + table.height, dtype=pl.Int64)
        table = table.with_columns(day.fill_null(_UNDATED).alias(DAY), place.alias(ROW))
        self._rows += table.height
        self._file_under(DAY, table)
        if table.is_empty():
            self._pieces[_UNDATED] = [self._raw.add(table)]

    def _file_under(self, column: str, rows: pl.DataFrame) -> None:
        for (day,), part in rows.partition_by(column, as_dict=True).items():
            piece = self._raw.add(part.drop(_HOME, strict=False))
            self._pieces.setdefault(day, []).append(piece)

    def _homes(self) -> pl.DataFrame:
        """The first day of each `event_id` that has rows on several."""
        if "event_id" not in self._raw.empty.columns:
            return pl.DataFrame()
        sound = self._raw.scan("event_id", DAY, FAULT).filter(pl.col(FAULT).is_null())
        sound, hashed = sound.drop_nulls("event_id"), pl.col("event_id").hash()
        hashes = sound.select(hashed).collect(engine="streaming").to_series().sort()
        repeated = hashes.filter(hashes == hashes.shift()).implode()
        repeats = sound.filter(hashed.is_in(repeated)).group_by("event_id")
        spans = repeats.agg(pl.col(DAY).min().alias(_HOME), last=pl.col(DAY).max())
        return spans.filter(pl.col(_HOME) < pl.col("last")).drop("last").collect(engine="streaming")

    def _settled(self, day: dt.date, homes: pl.DataFrame) -> pl.DataFrame:
        rows = self._raw.read(self._pieces[day])
        if homes.height:
            rows = rows.join(homes, "event_id", "left", maintain_order="left")
            is_away = (pl.col(_HOME) < day).fill_null(False) & pl.col(FAULT).is_null()
            self._file_under(_HOME, rows.filter(is_away))
            rows = rows.filter(~is_away).drop(_HOME)
        for piece in self._pieces[day]:
            piece.unlink()
        return self._joins.apply(without_repeats(rows, self._config.outcomes), lambda _: None)
