"""`trinity import`: a public data set, written as a log with a file for each day."""

import datetime as dt
import importlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from trinity_tf import atomic
from trinity_tf.errors import InputError
from trinity_tf.logs.writer import new_log
from trinity_tf.schema.log_config import LogConfig


def import_log(name: str, source: Path, out: Path) -> list[str]:
    """Converts the data set `name`, and returns what to tell the user."""
    convert = importlib.import_module(f"{__package__}.{name}").convert
    config: dict[str, Any] = {}  # Written last, when the importer has said what it is.
    with new_log(out, f"import {name}", config) as folder, atomic.scratch(folder) as scratch:
        imported = convert(source, scratch)
        config.update(imported.config)
        parts = _cut_at_midnight(imported.blocks, LogConfig(**config["log"]).timezone)
        sizes = [
            _write((rows for _, rows in of_day), folder / f"{day}.parquet")
            for day, of_day in groupby(parts, key=lambda part: part[0])
        ]
        if not sizes:
            raise InputError(f"{source}: holds no impressions")
    files = "1 daily file" if len(sizes) == 1 else f"{len(sizes):,} daily files"
    return [*imported.notes, f"Wrote {sum(sizes):,} rows in {files}, and their config, to {out}."]


def _cut_at_midnight(
    blocks: Iterable[pl.DataFrame], timezone: str
) -> Iterator[tuple[dt.date, pl.DataFrame]]:
    day = pl.col("timestamp").dt.convert_time_zone(timezone).dt.date()
    for block in blocks:
        start = 0
        for length, date in block.select(day.rle()).to_series().struct.unnest().iter_rows():
            yield date, block.slice(start, length)
            start += length


def _write(blocks: Iterator[pl.DataFrame], file: Path) -> int:
    """Holds one block at a time, and returns the number of rows."""
    tables = (block.to_arrow(compat_level=pl.CompatLevel.oldest()) for block in blocks)
    first = next(tables)
    rows = first.num_rows
    # Format 2.6 is the first with nanoseconds.
    with pq.ParquetWriter(file, first.schema, version="2.6", compression="zstd") as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
            rows += table.num_rows
    return rows
