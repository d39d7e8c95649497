"""A log's files as one typed table."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from trinity_tf.config import LogConfig
from trinity_tf.errors import InputError
from trinity_tf.logs import columns, values
from trinity_tf.logs.discovery import find_files
from trinity_tf.logs.parsing import FAULT, interpret
from trinity_tf.logs.repeats import without_repeats
from trinity_tf.logs.tables import ROW, read_table

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = "str | Path | pd.DataFrame"


def read_log(data: Data, config: LogConfig, *, labelled: bool = True) -> pl.DataFrame:
    """Reads a whole log in its own row order, without repeats of an `event_id`.

    Raises if any cell is unreadable. With `labelled=False` the `click` column may be absent.
    """
    log = read_with_faults(data, config, labelled=labelled)
    faults = log[FAULT].drop_nulls()
    if len(faults):
        more = f" ({len(faults) - 1:,} more rows have faults)" if len(faults) > 1 else ""
        raise InputError(faults[0] + more)
    return without_repeats(log.drop(FAULT))


def read_with_faults(data: Data, config: LogConfig, *, labelled: bool = True) -> pl.DataFrame:
    required = [name for name in columns.REQUIRED if labelled or name != "click"]
    if not isinstance(data, str | Path):
        return interpret(_from_pandas(data, config), "DataFrame", config, required)
    parts = [read_file(path, config, required) for path in find_files(data)]
    if not any(part.height for part in parts):
        raise InputError(f"{data}: the log has no rows")
    return concat([part for part in parts if part.height])


def read_file(
    path: Path, config: LogConfig, required: Sequence[str] = columns.REQUIRED
) -> pl.DataFrame:
    """Reads one file. Unreadable cells are null, and the `FAULT` column says why."""
    return interpret(read_table(path, config), str(path), config, required)


def concat(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Stacks tables whose columns differ. A column whose type differs becomes text or float."""
    types: dict[str, set[pl.DataType]] = {}
    for part in parts:
        for name, dtype in part.schema.items():
            types.setdefault(name, set()).add(dtype)
    mixed = {n for n, t in types.items() if len(t) > 1 and not all(d.is_numeric() for d in t)}
    parts = [p.with_columns(values.as_text(p[n]) for n in mixed & {*p.columns}) for p in parts]
    return pl.concat(parts, how="diagonal_relaxed")


def _from_pandas(frame: "pd.DataFrame", config: LogConfig) -> pl.DataFrame:
    text = {name: "string" for name, dtype in frame.dtypes.items() if dtype.kind == "O"}
    table = pl.from_pandas(frame.astype(text).rename(columns=str))
    table.columns = columns.rename(table.columns, config)
    return table.with_row_index(ROW, 1)
