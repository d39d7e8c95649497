"""The tables in one file, under our column names, with their cells still uninterpreted."""

import csv
import hashlib
import io
import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from trinity_tf.errors import InputError
from trinity_tf.logs import archives, formats
from trinity_tf.logs.delimited import LOG, Sought, find_header, read_delimited
from trinity_tf.logs.json_lines import read_json_lines
from trinity_tf.logs.parquet import read_parquet
from trinity_tf.logs.table_formats import is_in_delta_table
from trinity_tf.schema import columns
from trinity_tf.schema.columns import ROW, SURPLUS
from trinity_tf.schema.log_config import LogConfig

__all__ = ["ROW", "SURPLUS", "Contents", "keyed_tables", "no_key", "read_tables"]

_NOT_A_LOG = "no header or keys with the log's columns"


@dataclass
class Contents:
    """What a file turned out to hold. An archive may hold many tables."""

    tables: dict[Path, pl.DataFrame] = field(default_factory=dict)
    digests: list[str] = field(default_factory=list)  # Of the tables.
    copies: list[str] = field(default_factory=list)  # The digests of those that were seen before.
    passed_over: dict[Path, str] = field(default_factory=dict)


def read_tables(path: Path, config: LogConfig, seen: Container[str] = ()) -> Contents:
    """Reads `path` without its empty rows. Text formats give text columns, so ids stay exact.

    A table whose digest is in `seen` is a copy, however it is packed, and is passed over.
    """
    contents = Contents()
    for member in _members(path, config, LOG):
        table = _table_in(member, config, LOG)
        if table is None:
            contents.passed_over[member.path] = member.passed_over or _NOT_A_LOG
            continue
        partitions = _partitions(member.path, table.columns, config)
        digest = _digest(member, partitions)
        if table.height and (digest in seen or digest in contents.digests):
            contents.copies.append(digest)
            contents.passed_over[member.path] = "a copy of another file"
        elif member.path in contents.tables:
            raise InputError(f"{member.path}: the archive has two files of this name")
        else:
            contents.digests.append(digest)
            contents.tables[member.path] = _with_partitions(table, partitions)
    return contents


def keyed_tables(
    path: Path, config: LogConfig, sought: Sought
) -> Iterator[tuple[Path, pl.DataFrame]]:
    """As `read_tables`, for a file of `[log.tables]`. Its rows have keys, so copies do no harm."""
    for member in _members(path, config, sought):
        table = _table_in(member, config, sought)
        if table is not None and table.columns != [ROW]:
            partitions = _partitions(member.path, table.columns, config)
            yield member.path, _with_partitions(table, partitions)


def no_key(source: Path, key: str, table: pl.DataFrame) -> InputError:
    found = ", ".join(name for name in table.columns if name not in (ROW, SURPLUS))
    return InputError(
        f"{source}: no column {key} (its columns are {found}; map names under [log.columns])"
    )


def _table_in(member: archives.Member, config: LogConfig, sought: Sought) -> pl.DataFrame | None:
    if member.passed_over:
        return None
    with _naming(member.path):
        kind = _format_of(member.path, member.content, config, sought)
        return _read(kind, member.content, config, sought) if kind else None


def _with_partitions(table: pl.DataFrame, partitions: dict[str, str | None]) -> pl.DataFrame:
    return table.with_columns(pl.lit(cell, pl.String).alias(n) for n, cell in partitions.items())


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text ({error.reason}); save it as UTF-8") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (pl.exceptions.PolarsError, csv.Error, *archives.DAMAGED) as error:
        if getattr(error, "errno", None):  # Not the file's content, so it must be read again later.
            raise
        raise InputError(f"{path}: cannot be read: {str(error).splitlines()[0]}") from error


def _members(path: Path, config: LogConfig, sought: Sought) -> Iterator[archives.Member]:
    """Reads no more than the start of a file that is not a log."""
    with _naming(path):
        with path.open("rb") as file:
            head = file.read(formats.HEAD_BYTES)
        formats.check_supported(path.name, head)
        if archives.is_packed(head) or _format_of(path, head, config, sought):
            yield from archives.unpack(path)
        else:
            yield archives.Member(path, b"", _NOT_A_LOG)


def _format_of(
    path: Path, content: bytes, config: LogConfig, sought: Sought
) -> formats.Format | None:
    if content.startswith(formats.PARQUET_MAGIC):
        return "parquet"
    if named := formats.named_format(path.name):
        return named
    if formats.is_prose(path.name):
        return None
    # Only names of columns are looked for, and the head may end within a character.
    head = _text(content[: formats.HEAD_BYTES], errors="replace")
    if head.lstrip().startswith(("{", "[")):
        keys = set(re.findall(r'"([^"]*)"\s*:', head))
        if sought.count_in(keys, config) >= sought.enough:
            return "jsonl"
    header = find_header(head, config, sought)
    return "delimited" if header and header.known >= sought.enough else None


def _text(content: bytes, errors: str = "strict") -> str:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors).read()


def _read(kind: formats.Format, content: bytes, config: LogConfig, sought: Sought) -> pl.DataFrame:
    if kind == "parquet":
        return read_parquet(content, config)
    if kind == "jsonl":
        return read_json_lines(_text(content), config)
    return read_delimited(_text(content), config, sought)


def _partitions(path: Path, present: list[str], config: LogConfig) -> dict[str, str | None]:
    """The columns that Hive-style folders (`scenario=home/`) hold in place of the file."""
    partitions: dict[str, str | None] = {}
    for folder in (*path.absolute().parent.parts, *path.resolve().parent.parts):
        key, is_partition, value = folder.partition("=")
        name = columns.canonical(unquote(key), config)
        if is_partition and name and name not in present:
            cell = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            partitions.setdefault(name, cell)
    return partitions


def _digest(member: archives.Member, partitions: dict[str, str | None]) -> str:
    """Covers the partitions that we use: `dt=…` doesn't make a copy's rows into other rows."""
    used = {n: c for n, c in partitions.items() if n in columns.STANDARD or columns.is_attribute(n)}
    digest = hashlib.sha256(member.content)
    if is_in_delta_table(member.path):  # Every file that a table lists counts.
        digest.update(bytes(member.path))
    digest.update(repr(sorted(used.items())).encode())
    return digest.hexdigest()[:32]
