"""A log's files as one typed table."""

from collections.abc import Callable, Container, Iterator, Sequence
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


def read_log(data: Data, config: LogConfig, note: Note = lambda _: None) -> pl.DataFrame:
    """Reads a whole log in its own row order, with its tables and without repeats of an `event_id`.

    Raises if any cell is unreadable. `note` hears how much was read, what was passed over, and what
    found no match.
    """
    log = concat(list(read_parts(data, config, required_columns(config), note)))
    log = Joins(config).apply(without_repeats(log, config.outcomes), note)
    refuse_faults(log.lazy())
    return log.drop(FAULT)


def refuse_faults(log: pl.LazyFrame) -> None:
    found = log.select(pl.col(FAULT).drop_nulls().first(), n=pl.count(FAULT)).collect()
    first, faults = found.row(0)
    if faults:
        raise InputError(first + (f" ({faults - 1:,} more rows have faults)" if faults > 1 else ""))


def required_columns(config: LogConfig, labelled: bool = True) -> list[str]:
    """With a table of outcomes, a row's label is found by its `event_id`."""
    label = "event_id" if config.tables.outcomes else "click"
    facts = [name for name in columns.REQUIRED if name != "click"]
    return [*facts, label] if labelled else facts


def read_parts(
    data: Data, config: LogConfig, required: Sequence[str], note: Note
) -> Iterator[pl.DataFrame]:
    """A log's tables, one at a time. There is at least one."""
    if not isinstance(data, str | Path):
        yield interpret(_from_pandas(data, config), "DataFrame", config, required)
        return
    listing = find_files(data, config)
    seen: set[str] = set()
    tables, rows, passed_over = 0, 0, listing.passed_over
    for path in listing.files:
        contents = read_file(path, config, required, seen)
        seen.update(contents.digests)
        passed_over |= contents.passed_over
        tables += len(contents.tables)
        rows += sum(table.height for table in contents.tables.values())
        yield from (table for table in contents.tables.values() if table.height)
    if not rows:
        raise no_rows(data, passed_over)
    for line in describe_reading(tables, rows, passed_over):
        note(line)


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
