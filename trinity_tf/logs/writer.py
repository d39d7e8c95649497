"""Writing result tables and new log folders."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w
from polars.io.plugins import register_io_source

from trinity_tf import atomic
from trinity_tf.errors import InputError
from trinity_tf.logs.discovery import DERIVED
from trinity_tf.schema.config import CONFIG_NAME

_LEAST_GROUP_CELLS = 2**21
_WRITTEN_BY = "# Written by `trinity {}`.\n"


def check_output(out: Path) -> None:
    """Refuses a path that is not a Parquet file's, or that holds something other than a result."""
    if out.suffix.lower() != ".parquet" or out.is_dir():
        raise InputError(f"{out}: the output is a Parquet file, so its name must end in .parquet")
    if out.exists() and out.stat().st_size and DERIVED not in pl.read_parquet_metadata(out):
        raise InputError(f"{out}: exists and is not one of Trinity's results; choose another name")


def write_result(blocks: Iterable[pl.DataFrame], out: Path) -> None:
    """Streams one or more `blocks` into a Parquet file, which appears only when whole."""
    rest = iter(blocks)
    first = next(rest)

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        yield first
        yield from rest

    # A group for each block needs no copying, but the first block may be small or empty.
    group_rows = max(first.height, _LEAST_GROUP_CELLS // max(first.width, 1), 1)
    with atomic.staged(out) as stage:
        table = register_io_source(source, schema=first.schema)
        table.sink_parquet(
            stage,
            compression="zstd",
            compression_level=1,
            row_group_size=group_rows,
            metadata={DERIVED: "1"},
        )


def shard_file(folder: Path, name: str, shard: int) -> Path:
    return folder / f"{name}-{shard:05}.parquet"


def scan_file(file: Path | list[Path]) -> pl.LazyFrame:
    """Reads back what was written, whatever its folders are called and wherever the scan runs."""
    files = [path.absolute() for path in (file if isinstance(file, list) else [file])]
    return pl.scan_parquet(files, glob=False, hive_partitioning=False)


@contextmanager
def new_log(out: Path, command: str, config: dict[str, Any]) -> Iterator[Path]:
    """Yields a folder to fill, which becomes `out` with a config in it.

    `out` must be absent or empty: files left from another log would mix with the new one.
    """
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out}: exists and is not empty; remove it or choose another folder")
    out.mkdir(parents=True, exist_ok=True)
    stage = out / ".partial"
    stage.mkdir()
    try:
        yield stage
        text = _WRITTEN_BY.format(command) + tomli_w.dumps(config)
        (stage / CONFIG_NAME).write_text(text, encoding="utf-8")
        for file in sorted(stage.iterdir()):
            file.rename(out / file.name)
    finally:
        atomic.remove(stage)
