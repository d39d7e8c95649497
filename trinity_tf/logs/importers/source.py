"""What the importers share: reading a data set's tables and describing the result."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from trinity_tf.errors import InputError

_BLOCK_BYTES = 2**23


@dataclass(frozen=True)
class Imported:
    """A converted log, the config that goes with it, and remarks for the user.

    `blocks` are in time order, and can be read once. The notes are complete after that.
    """

    blocks: Iterable[pl.DataFrame]
    config: dict[str, Any]
    notes: list[str] = field(default_factory=list)


def find(folder: Path, *patterns: str, required: bool = False) -> list[Path]:
    """The files at any depth under `folder` that match a pattern."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    files = sorted(file for pattern in patterns for file in folder.rglob(pattern))
    if required and not files:
        raise InputError(f"{folder}: holds no {' or '.join(patterns)}")
    return files


def read(
    path: Path, load: Callable[[Path], pl.DataFrame], needed: Sequence[str] = ()
) -> pl.DataFrame:
    """Loads one table, turning a damaged file or a missing column into an `InputError`."""
    try:
        table = load(path)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path}: cannot be read: {str(error).splitlines()[0]}") from error
    if missing := [name for name in needed if name not in table.columns]:
        raise InputError(f"{path}: no column {', '.join(missing)}")
    return table


def csv_header(path: Path) -> list[str]:
    with path.open("rb") as file:
        return _csv_rows(path, file.readline()).columns


def csv_blocks(path: Path, needed: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
    """A CSV file with a row to a line, as one or more tables of text of a bounded size."""
    with path.open("rb") as file:
        header = file.readline()
        while True:
            yield _csv_rows(path, header + file.read(_BLOCK_BYTES) + file.readline(), needed)
            if not file.peek(1):
                return


def _csv_rows(path: Path, text: bytes, needed: Sequence[str] = ()) -> pl.DataFrame:
    return read(path, lambda _: pl.read_csv(text, infer_schema=False), needed)


def left_out(what: str, names: Iterable[str]) -> list[str]:
    """A note that names what the import passed over, if there is any."""
    listed = ", ".join(dict.fromkeys(names))
    return [f"Left out {what}: {listed}."] if listed else []


def require(path: Path, raw: pl.Series, valid: pl.Series, rule: str, first_row: int) -> None:
    """Raises for the first cell of `raw` that is not `valid`."""
    bad = (~valid.fill_null(False)).arg_true()
    if len(bad):
        cell = "is empty" if raw[bad[0]] is None else f"{str(raw[bad[0]])[:60]!r} is not {rule}"
        raise InputError(f"{path}: row {bad[0] + first_row}, column {raw.name}: {cell}")
