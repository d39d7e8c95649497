"""One file as a table under our column names, with its cells still uninterpreted."""

import csv
import io
import json
import lzma
import zipfile
import zlib
from pathlib import Path
from urllib.parse import unquote

import fsspec
import polars as pl
import zstandard
from fsspec.utils import infer_compression

from trinity_tf.config import LogConfig
from trinity_tf.errors import InputError
from trinity_tf.logs import columns
from trinity_tf.logs.discovery import format_of

ROW = "__row"  # The row number that an editor or spreadsheet shows.
SURPLUS = "__surplus"  # A cell beyond the header's last column.

_SEPARATORS = ",\t;|"
_TITLE_LINES = 30
_DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, zstandard.ZstdError)


def read_table(path: Path, config: LogConfig) -> pl.DataFrame:
    """Reads `path` without its empty rows. Text formats give text columns, so ids stay exact."""
    try:
        match format_of(path):
            case "parquet":
                table = _parquet(path, config)
            case "jsonl":
                table = _json_lines(_text(path), config)
            case _:
                table = _delimited(_text(path), config)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text ({error.reason}); save it as UTF-8") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (pl.exceptions.PolarsError, csv.Error, *_DAMAGED) as error:
        if getattr(error, "errno", None):  # Not the file's content, so it must be read again later.
            raise
        raise InputError(f"{path}: cannot be read: {str(error).splitlines()[0]}") from error
    return _with_partitions(table, path, config)


def _open(path: Path, mode: str, **options: str) -> fsspec.core.OpenFile:
    compression = infer_compression(path.name)
    return fsspec.core.OpenFile(fsspec.filesystem("file"), str(path), mode, compression, **options)


def _text(path: Path) -> str:
    with _open(path, "rt", encoding="utf-8-sig") as file:
        return file.read()


def _parquet(path: Path, config: LogConfig) -> pl.DataFrame:
    with _open(path, "rb") as file:
        source = file.read() if infer_compression(path.name) else path
        table = pl.read_parquet(source, glob=False, hive_partitioning=False)
    table.columns = columns.rename(table.columns, config)
    return table.with_row_index(ROW, 1)


def _json_lines(text: str, config: LogConfig) -> pl.DataFrame:
    lines = pl.Series("line", text.split("\n")).str.strip_chars().to_frame()
    lines = lines.with_row_index(ROW, 1).filter(pl.col("line") != "")
    if lines.is_empty():
        return lines.select(ROW)
    # Python's json module writes a missing float as NaN.
    lines = lines.with_columns(pl.col("line").str.replace_all(r'([^\\]"\s*:\s*)NaN\b', "${1}null"))
    data = "\n".join(lines["line"]).encode()
    try:
        keys = pl.scan_ndjson(data, infer_schema_length=None).collect_schema().names()
        table = pl.read_ndjson(data, schema=dict.fromkeys(keys, pl.String))
    except pl.exceptions.PolarsError:
        for row, line in lines.iter_rows():
            _check_object(row, line)
        raise
    table.columns = columns.rename(keys, config)
    return table.with_columns(lines[ROW])


def _check_object(row: int, line: str) -> None:
    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON; write null")

    try:
        if not isinstance(json.loads(line, parse_constant=refuse), dict):
            raise ValueError("found another JSON value")
    except ValueError as error:
        raise InputError(f"row {row}: expected one JSON object per line ({error})") from error


def _delimited(text: str, config: LogConfig) -> pl.DataFrame:
    *head, _ = (text + "\n").split("\n", _TITLE_LINES)
    if not any(line.strip() for line in head):
        return pl.DataFrame(schema={ROW: pl.UInt32})
    line, separator, headers = _find_header(head, config)
    names = columns.rename(headers, config)
    try:
        table = pl.read_csv(
            io.StringIO(text),
            has_header=False,
            skip_lines=line,
            separator=separator,
            schema=dict.fromkeys([*names, SURPLUS], pl.String),
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
    except pl.exceptions.ComputeError as error:
        for row, content in enumerate(text.split("\n"), 1):
            if content.count('"') % 2:
                raise InputError(
                    f'row {row}: unbalanced quote; quote the cell and double any " in it'
                ) from error
        raise
    cells = [pl.col(name).str.strip_chars().fill_null("") for name in names]
    empty = pl.all_horizontal(cell == "" for cell in cells)
    header = pl.all_horizontal(c == h.strip() for c, h in zip(cells, headers, strict=True))
    return table.with_row_index(ROW, line + 1).filter(~empty & ~header)


def _find_header(lines: list[str], config: LogConfig) -> tuple[int, str, list[str]]:
    """The line and separator under which most of our columns appear, and that line's cells."""
    readings = [
        (number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for number, line in enumerate(lines)
        for separator in _SEPARATORS
        if line.strip()
    ]

    def fit(reading: tuple[int, str, list[str]]) -> tuple[int, int]:
        cells = reading[2]
        return len({columns.canonical(c, config) for c in cells} & {*columns.STANDARD}), len(cells)

    return max(readings, key=fit)


def _with_partitions(table: pl.DataFrame, path: Path, config: LogConfig) -> pl.DataFrame:
    """Adds the columns that Hive-style folders (`scenario=home/`) hold in place of the file."""
    for folder in path.absolute().parent.parts:
        key, is_partition, value = folder.partition("=")
        name = columns.canonical(key, config)
        if is_partition and name and name not in table.columns:
            cell = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            table = table.with_columns(pl.lit(cell, pl.String).alias(name))
    return table
