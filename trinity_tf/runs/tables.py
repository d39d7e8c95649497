"""`[log.tables]` for the days of one run."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from trinity_tf.logs.attribute_tables import AttributeTable, attribute_tables
from trinity_tf.logs.outcome_tables import Outcomes, has_clicks
from trinity_tf.logs.writer import scan_file
from trinity_tf.runs.inbox import EVENT_SCHEMA, Piece, stamp_of
from trinity_tf.runs.outcomes import OutcomeStore
from trinity_tf.schema.log_config import LogConfig

_MAX_DAYS_WAITING = 2  # For outcomes. After that a day is taken, and blocked for its lost labels.


@dataclass(frozen=True)
class RunTables:
    attributes: list[AttributeTable] = field(default_factory=list)
    outcomes: OutcomeStore | None = None

    @classmethod
    def open(cls, root: Path, config: LogConfig) -> "RunTables":
        """Finds the files. None is read until a day needs it."""
        outcomes = OutcomeStore(root, config) if config.tables.outcomes else None
        return cls(attribute_tables(config, as_text=True), outcomes)

    def expect(self, pieces: Sequence[Piece]) -> None:
        """Lets one reading of each table serve all the days of these pieces."""
        for table in self.attributes:
            table.expect(column_of(pieces, table.key).unique().collect().to_series())

    def stamps(self) -> list[str]:
        """These change whenever a table does."""
        files = [file for table in self.attributes for file in table.files]
        files += self.outcomes.copies() if self.outcomes else []
        return [f"{file} {stamp_of(file)}" for file in files]

    def days_without_outcomes(self, pieces: Sequence[Piece], last: dt.date) -> list[dt.date]:
        """The newest days up to `last` that the outcomes table doesn't reach yet.

        Taken now, they would have no clicks.
        """
        if self.outcomes is None:
            return []
        known = self.outcomes.known_on(dt.date.max).select("event_id")
        behind: list[dt.date] = []
        for day in sorted({piece.day for piece in pieces}, reverse=True):
            own = [piece for piece in pieces if piece.day == day]
            matches = column_of(own, "event_id").join(known, "event_id", "semi")
            if has_clicks(column_of(own, "click").collect()) or matches.head(1).collect().height:
                break
            if day <= last:
                behind.insert(0, day)
            if len(behind) == _MAX_DAYS_WAITING:
                break
        return behind

    def on(self, day: dt.date, config: LogConfig, log_has_clicks: bool) -> "DayTables":
        if self.outcomes is None:
            return DayTables(self.attributes, None)
        rows = self.outcomes.known_on(day)
        return DayTables(self.attributes, Outcomes.of(rows, config, log_has_clicks))


@dataclass(frozen=True)
class DayTables:
    """The tables as one day knows them."""

    attributes: list[AttributeTable]
    outcomes: Outcomes | None

    @property
    def all(self) -> list[AttributeTable | Outcomes]:
        return [*self.attributes, *filter(None, [self.outcomes])]

    def join(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
        """`rows`, which have no repeats, with all that the tables hold for them; and notes."""
        notes = []
        for table in self.all:
            rows, note = table.join(rows)
            notes.append(note)
        return rows, notes


def column_of(pieces: Sequence[Piece], name: str) -> pl.LazyFrame:
    tables = [EVENT_SCHEMA.to_frame().lazy(), *(scan_file(piece.file) for piece in pieces)]
    return pl.concat(table.select(name) for table in tables)
