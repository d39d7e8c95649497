"""The tables of items and of users, joined to the log as of each impression."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from trinity_tf.errors import InputError
from trinity_tf.logs import values
from trinity_tf.logs.delimited import Sought
from trinity_tf.logs.discovery import find_table_files
from trinity_tf.logs.parsing import FAULT, interpret
from trinity_tf.logs.stacking import concat, filled
from trinity_tf.logs.tables import ROW, SURPLUS, keyed_tables, no_key
from trinity_tf.logs.timestamps import INSTANT, as_instant
from trinity_tf.schema import columns
from trinity_tf.schema.log_config import LogConfig

VALID_FROM = "valid_from"

_PREFIXES = {"items": "item_", "users": "user_"}
_BARE_KEY = "id"
_SINCE = "__since"  # Nanoseconds. With the id, it names a version.
_ALWAYS = -1
_PLACE = "__place"
_SAMPLE_ROWS = 500
_BEGINNING_OF_TIME = r"^(0\d{3}|1[0-8]\d\d|19[0-6]\d)-|^1970-01-01|^0$"
# A data frame's index, and what a history of versions says about a version's future.
_NO_ATTRIBUTE = re.compile(
    r"column_\d+|unnamed_\d+|_*index_level_\d+_*|(dbt_)?valid_?(to|until)|is_?current"
)


@dataclass(frozen=True)
class _Part:
    """Rows of one file. Only their ids and `_SINCE` have been interpreted."""

    source: Path
    rows: pl.DataFrame
    sample: pl.DataFrame  # Of the whole file. It shows how dates and numbers are written.


class AttributeTable:
    """Holds the rows of the ids that are asked for, and reads its files again only for others."""

    def __init__(self, name: str, config: LogConfig, as_text: bool = False) -> None:
        """`name` is `items` or `users`. `as_text` gives attributes as a run folder stores them."""
        self.name = name
        self.files = find_table_files(name, config)
        self._prefix = _PREFIXES[name]
        self.key = f"{self._prefix}id"
        self._config = config
        self._as_text = as_text
        self._ids = pl.Series(self.key, [], pl.String)
        self._parts: list[_Part] | None = None

    def expect(self, ids: pl.Series) -> None:
        """Says which ids later joins will need, so that one reading serves them all."""
        ids = ids.drop_nulls().unique()
        new = ids.filter(~ids.is_in(self._ids.implode()))
        if len(new):
            self._ids = pl.concat([self._ids, new])
            self._parts = None

    def join(self, log: pl.DataFrame) -> tuple[pl.DataFrame, str]:
        """`log` with the table's columns, and a note. A value that the log has itself stands."""
        self.expect(log[self.key])
        if self._parts is None:
            self._parts = [part for file in self.files for part in self._read(file)]
        if not self._parts:
            place = getattr(self._config.tables, self.name)
            raise InputError(f"log.tables.{self.name}: {place}: no file with a column {self.key}")
        version = [self.key, _SINCE]
        known = pl.concat(part.rows.select(version) for part in self._parts).unique()
        in_force = _in_force(log, known, self.key)
        versions = self._interpreted(in_force.drop_nulls().unique())
        joined = in_force.join(versions, version, "left", maintain_order="left").drop(version)
        log = log.with_columns(
            filled(log[cells.name], cells) if cells.name in log.columns else cells
            for cells in joined
        )
        asked = log[self.key].count()  # A guest has no row to find.
        unmatched = asked - in_force[_SINCE].count()
        return log, f"{unmatched:,} of {asked:,} rows found no match in the {self.name} table."

    def _read(self, file: Path) -> Iterator[_Part]:
        sought = Sought(frozenset({self.key, _BARE_KEY}), enough=1, certain=1)
        for source, table in keyed_tables(file, self._naming(), sought):
            table = self._renamed(table, source)
            ids = interpret(table.select(ROW, self.key), str(source), self._config, ())
            if ids[FAULT].count():
                raise InputError(ids[FAULT].drop_nulls()[0])
            since = _since(table, source, self._config)
            table = table.with_columns(ids[self.key], since).drop(VALID_FROM, strict=False)
            rows = table.filter(pl.col(self.key).is_in(self._ids.implode()))
            yield _Part(source, rows, table.gather_every(table.height // _SAMPLE_ROWS + 1))

    def _naming(self) -> LogConfig:
        """The config without the names that `[log.columns]` gives to other tables' columns."""
        own = {name: theirs for name, theirs in self._config.columns.items() if self._is_own(name)}
        naming = {"columns": {VALID_FROM: VALID_FROM} | own, "outcomes": []}
        return self._config.model_copy(update=naming)

    def _is_own(self, name: str) -> bool:
        is_card_type = name == "card_type" and self.name == "items"
        return is_card_type or name == VALID_FROM or name.startswith(self._prefix)

    def _renamed(self, table: pl.DataFrame, source: Path) -> pl.DataFrame:
        """Gives each column the table's prefix, and drops those that are no attribute."""
        headers: dict[str, str] = {}
        for header in table.columns:
            name = header
            if header not in (ROW, SURPLUS) and not self._is_own(header):
                name = columns.canonical(self._prefix + header.strip(), self._naming())
                is_row_number = name == self.key and self.key in table.columns
                if is_row_number or _NO_ATTRIBUTE.fullmatch(name.removeprefix(self._prefix)):
                    continue
            if name in headers:
                raise InputError(
                    f"{source}: columns {headers[name]!r} and {header!r} both mean {name}; "
                    "rename or remove one"
                )
            if not columns.is_attribute(name) or columns.attributes([name], self._config):
                headers[name] = header
        if self.key not in headers:
            raise no_key(source, self.key, table)
        return table.select(table[header].alias(name) for name, header in headers.items())

    def _interpreted(self, wanted: pl.DataFrame) -> pl.DataFrame:
        """The `wanted` versions, each once, with typed attributes."""
        tables = []
        for part in self._parts or ():
            rows = part.rows.join(wanted, wanted.columns, "semi", maintain_order="left")
            place = pl.concat_str(pl.lit(f"{part.source}, row "), ROW).alias(_PLACE)
            cells = pl.concat([rows, part.sample]).with_columns(place)
            table = interpret(cells, str(part.source), self._config, ()).head(rows.height)
            tables.append(_with_text(table, self._config) if self._as_text else table)
        versions = concat([table for table in tables if table.height] or tables[:1])
        version = pl.struct(wanted.columns)
        self._check_agreement(versions.filter(version.is_duplicated()))
        return versions.filter(version.is_first_distinct()).drop(_PLACE)

    def _check_agreement(self, doubles: pl.DataFrame) -> None:
        """To take the last of two rows that differ could be to take one from the future."""
        facts = [name for name in doubles.columns if name not in (_PLACE, FAULT)]
        distinct = _with_text(doubles, self._config).unique(
            facts, keep="first", maintain_order=True
        )
        rivals = distinct.filter(pl.struct(self.key, _SINCE).is_duplicated())
        if rivals.height:
            first, second = rivals.sort(self.key, _SINCE, maintain_order=True)[:2].to_dicts()
            raise InputError(
                f"{first[_PLACE]} and {second[_PLACE]}: {self.key} {first[self.key]!r} has two "
                f"rows that differ; keep one, or give each version its own {VALID_FROM}"
            )


def attribute_tables(config: LogConfig, as_text: bool = False) -> list[AttributeTable]:
    named = (name for name in _PREFIXES if getattr(config.tables, name))
    return [AttributeTable(name, config, as_text) for name in named]


def _since(table: pl.DataFrame, source: Path, config: LogConfig) -> pl.Series:
    """When each row came into force. One with no time, or a time such as 1900, always was."""
    always = pl.repeat(_ALWAYS, table.height, dtype=pl.Int64, eager=True).alias(_SINCE)
    if VALID_FROM not in table.columns:
        return always
    cells = values.without_placeholders(table[VALID_FROM])
    written = values.as_written(cells)
    cells = values.keep(cells, ~written.str.contains(_BEGINNING_OF_TIME).fill_null(True))
    if not cells.count():
        return always
    try:
        times = as_instant(cells, config)
        # The format may be that of the log's times alone.
        if times.count() < cells.count() and config.timestamp_format:
            times = as_instant(cells, config.model_copy(update={"timestamp_format": None}))
    except InputError as error:
        raise InputError(f"{source}: column {VALID_FROM}: {error}") from error
    unreadable = (times.is_null() & cells.is_not_null()).arg_true()
    if len(unreadable):
        raise InputError(
            f"{source}: row {table[ROW][unreadable[0]]}, column {VALID_FROM}: "
            f"{written[unreadable[0]][:60]!r} is not a time such as 2025-07-14T17:00:00"
        )
    return times.cast(INSTANT).to_physical().fill_null(_ALWAYS).alias(_SINCE)


def _in_force(log: pl.DataFrame, known: pl.DataFrame, key: str) -> pl.DataFrame:
    """For each row of `log`, its id and the `_SINCE` of its version, or null if it has none."""
    time = pl.col("timestamp").to_physical().fill_null(_ALWAYS)
    asked = log.select(key, time).with_row_index(ROW).sort("timestamp")
    found = asked.join_asof(
        known.sort(_SINCE), left_on="timestamp", right_on=_SINCE, by=key, check_sortedness=False
    )
    return found.sort(ROW).select(key, _SINCE)


def _with_text(table: pl.DataFrame, config: LogConfig) -> pl.DataFrame:
    names = columns.attributes(table.columns, config)
    return table.with_columns(values.as_text(table[name]) for name in names)
