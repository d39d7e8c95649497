"""A log's files as one typed table."""

from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from trinity_tf.errors import InputError
from trinity_tf.logs.discovery import describe_passed_over, find_files, no_rows
from trinity_tf.logs.joins import Joins
from trinity_tf.logs.parsing import FAULT, interpret
from trinity_tf.logs.repeats import without_repeats
from trinity_tf.logs.stacking import concat
from trinity_tf.logs.tables import ROW, Contents, read_tables
from trinity_tf.schema import columns
from trinity_tf.schema.log_config import LogConfig
from trinity_tf.schema.spelling import is_list, spell, spell_attribute

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = "str | Path | pd.DataFrame"
Note: TypeAlias = Callable[[str], None]


def read_log(
    data: Data,
    config: LogConfig,
    *,
    labelled: bool = True,
    note: Note | None = None,
    joins: Joins | None = None,
) -> pl.DataFrame:
    """Reads a whole log in its own row order, with its tables and without repeats of an `event_id`.

    Raises if any cell is unreadable. With `labelled=False` the `click` column may be absent.
    `note` hears how much was read, what was passed over, and what found no match.
    """
    log = read_with_faults(data, config, labelled=labelled, note=note, joins=joins)
    faults = log[FAULT].drop_nulls()
    if len(faults):
        more = f" ({len(faults) - 1:,} more rows have faults)" if len(faults) > 1 else ""
        raise InputError(faults[0] + more)
    return log.drop(FAULT)


def read_with_faults(
    data: Data,
    config: LogConfig,
    *,
    labelled: bool = True,
    note: Note | None = None,
    joins: Joins | None = None,
) -> pl.DataFrame:
    note = note or (lambda _: None)
    required = required_columns(config, labelled)
    if isinstance(data, str | Path):
        log = _read_files(data, config, required, note)
    else:
        log = interpret(_from_pandas(data, config), "DataFrame", config, required)
    return (joins or Joins(config)).apply(without_repeats(log, config.outcomes), note)


def required_columns(config: LogConfig, labelled: bool = True) -> list[str]:
    """With a table of outcomes, a row's label is found by its `event_id`."""
    label = "event_id" if config.tables.outcomes else "click"
    facts = [name for name in columns.REQUIRED if name != "click"]
    return [*facts, label] if labelled else facts


def _read_files(
    data: str | Path, config: LogConfig, required: Sequence[str], note: Note
) -> pl.DataFrame:
    listing = find_files(data, config)
    parts: list[pl.DataFrame] = []
    seen: set[str] = set()
    passed_over = listing.passed_over
    for path in listing.files:
        contents = read_file(path, config, required, seen)
        parts += contents.tables.values()
        seen.update(contents.digests)
        passed_over |= contents.passed_over
    rows = sum(part.height for part in parts)
    if not rows:
        raise no_rows(data, passed_over)
    for line in describe_reading(len(parts), rows, passed_over):
        note(line)
    return concat([part for part in parts if part.height])


def read_file(
    path: Path,
    config: LogConfig,
    required: Sequence[str],
    seen: Container[str] = (),
) -> Contents:
    """Reads one file's tables. Unreadable cells are null, and the `FAULT` column says why."""
    contents = read_tables(path, config, seen)
    for name, table in contents.tables.items():
        contents.tables[name] = interpret(table, str(name), config, required)
    return contents


def describe_reading(files: int, rows: int, passed_over: dict[Path, str]) -> list[str]:
    read = f"Read {_counted(rows, 'row')} from {_counted(files, 'file')}."
    return [read, *describe_passed_over(passed_over)]


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _from_pandas(frame: "pd.DataFrame", config: LogConfig) -> pl.DataFrame:
    frame = frame.rename(columns=str)
    for name in (name for name, dtype in frame.dtypes.items() if dtype.kind == "O"):
        cells = frame[name]
        if cells.dropna().head(1).map(type).tolist() == [bytes]:
            cells = cells.map(spell)
        elif cells.dropna().head(1).map(is_list).any():
            cells = cells.map(spell_attribute)
        frame[name] = cells.astype("string")
    table = pl.from_pandas(frame)
    table.columns = columns.rename(table.columns, config)
    return table.with_row_index(ROW, 1)
