"""Finding the files of a log given as a file, a folder or a glob."""

import glob
from pathlib import Path
from typing import Literal

import polars as pl

from trinity_tf.errors import InputError
from trinity_tf.store import MARKER

Format = Literal["delimited", "jsonl", "parquet"]

# Parquet metadata on what `features`, `predict` and `replay` write. These files repeat the log's
# rows, so one saved into the log's folder would otherwise count every impression twice.
DERIVED = "trinity.derived"

_COMPRESSED = {".gz", ".bz2", ".xz", ".zst", ".zip"}
_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "delimited"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}


def format_of(path: Path) -> Format | None:
    name = Path(path.stem) if path.suffix.lower() in _COMPRESSED else path
    return _FORMATS.get(name.suffix.lower())


def find_files(data: str | Path) -> list[Path]:
    """The log's files, in name order."""
    path = Path(data).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        matches = [path]
    else:
        matches = [Path(match) for match in glob.glob(str(path), recursive=True)]
    if not matches:
        raise InputError(f"{data}: no such file or folder")
    files = sorted({file for match in matches for file in _walk(match)})
    if not files:
        raise InputError(f"{data}: no CSV, TSV, JSON Lines or Parquet file found")
    return files


def _walk(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if format_of(path) and not _is_derived(path) else []
    if (path / MARKER).exists():
        return []
    visible = (child for child in path.iterdir() if not child.name.startswith((".", "_", "~$")))
    return [file for child in visible for file in _walk(child)]


def _is_derived(path: Path) -> bool:
    try:
        return format_of(path) == "parquet" and DERIVED in pl.read_parquet_metadata(path)
    except pl.exceptions.PolarsError:
        return False  # Damaged: the reader says how.
