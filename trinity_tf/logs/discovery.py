"""Finding the files of a log given as a file, a folder or a glob."""

import glob
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

import polars as pl

from trinity_tf.errors import InputError
from trinity_tf.logs.formats import named_format, reason_to_pass_over
from trinity_tf.logs.table_formats import Table, table_at
from trinity_tf.schema.config import CONFIG_NAME, RUN_MARKER
from trinity_tf.schema.log_config import LogConfig

# Parquet metadata on what `features`, `predict` and `replay` write. These files repeat the log's
# rows, so one saved into the log's folder would otherwise count every impression twice.
DERIVED = "trinity.derived"

_NAMES_SHOWN = 5


@dataclass
class Listing:
    files: list[Path] = field(default_factory=list)  # In name order.
    passed_over: dict[Path, str] = field(default_factory=dict)  # With the reason.
    tables: list[Table] = field(default_factory=list)
    joined: frozenset[Path] = frozenset()  # The resolved files and folders of `[log.tables]`.

    def is_superseded(self, file: Path) -> bool:
        """Whether this file, given by its resolved path, has turned out to be no part of the log.

        A table may have replaced or deleted it, or the config may now name it as one to join.
        """
        return _is_within(file, self.joined) or any(
            file not in table.files and file.is_relative_to(table.folder) for table in self.tables
        )


def find_files(data: str | Path, config: LogConfig | None = None) -> Listing:
    """The files that may hold the log's rows. One that is named outright is always listed."""
    path = Path(data).expanduser()
    if path.is_file():
        return Listing([path])
    matches = _matches(path)
    if not matches:
        raise InputError(f"{data}: no such file or folder")
    top = Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
    top = path if path.is_dir() else top
    named = filter(None, config.tables.model_dump().values()) if config else ()
    joined = frozenset(m.resolve() for table in named for m in _matches(Path(table).expanduser()))
    listing = _Search(top, joined).through(matches)
    if not listing.files:
        raise no_rows(data, listing.passed_over, "no CSV, TSV, JSON Lines or Parquet file found")
    return listing


def find_table_files(name: str, config: LogConfig) -> list[Path]:
    """The files of one of `[log.tables]`."""
    try:
        return find_files(getattr(config.tables, name)).files
    except InputError as error:
        raise InputError(f"log.tables.{name}: {error}") from error


def _matches(path: Path) -> list[Path]:
    if path.exists():
        return [path]
    return sorted(Path(match) for match in glob.glob(str(path), recursive=True))


def _is_within(path: Path, places: frozenset[Path]) -> bool:
    return bool(places) and not places.isdisjoint((path, *path.parents))


def no_rows(
    data: str | Path, passed_over: dict[Path, str], cause: str = "the log has no rows"
) -> InputError:
    return InputError(". ".join([f"{data}: {cause}", *describe_passed_over(passed_over)]))


def describe_passed_over(passed_over: dict[Path, str]) -> list[str]:
    """A line for each reason."""
    names: dict[str, list[str]] = {}
    for path, reason in sorted(passed_over.items()):
        names.setdefault(reason, []).append(str(path))
    lines = []
    for reason, paths in names.items():
        rest = len(paths) - _NAMES_SHOWN
        more = f" and {rest:,} more" if rest > 0 else ""
        lines.append(f"Passed over ({reason}): {', '.join(paths[:_NAMES_SHOWN])}{more}")
    return lines


class _Search:
    """Judges every name below `top`, so that a glob finds no more than the folder's search does."""

    def __init__(self, top: Path, joined: frozenset[Path]) -> None:
        self._top, self._listing = top, Listing(joined=joined)
        self._tables: dict[Path, Table | None] = {}
        self._reached: dict[Path, Path] = {}  # The name under which each real path was taken.
        self._links: list[Path] = []

    def through(self, matches: Iterable[Path]) -> Listing:
        for match in matches:
            if self._admits(match):
                self._visit(match)
        # Links come last, so that whatever has a name of its own is taken under that.
        while self._links:
            self._take(self._links.pop(0))
        self._listing.files.sort()
        self._listing.tables = list({table for table in self._tables.values() if table})
        return self._listing

    def _admits(self, match: Path) -> bool:
        path = self._top
        for name in match.relative_to(self._top).parts:
            path /= name
            if not self._admits_name(path):
                return False
        return True

    def _admits_name(self, path: Path) -> bool:
        reason = reason_to_pass_over(path.name)
        if reason is None and path.is_dir() and (path / RUN_MARKER).exists():
            reason = "a run folder"
        if reason:
            self._listing.passed_over[path] = reason
        return reason is None and path.name != CONFIG_NAME

    def _visit(self, path: Path) -> None:
        below_top = takewhile(lambda step: step != self._top, (path, *path.parents))
        if any(step.is_symlink() for step in below_top):
            self._links.append(path)
        else:
            self._take(path)

    def _take(self, path: Path) -> None:
        if not path.exists() and named_format(path.name):
            raise InputError(f"{path}: is a link to a file that is missing")
        if not (path.is_dir() or path.is_file()):
            self._listing.passed_over[path] = "not a file"
            return
        real = path.resolve()
        if _is_within(real, self._listing.joined):
            return
        if real in self._reached:
            if self._reached[real] != path:
                self._listing.passed_over[path] = "a second name"
            return
        self._reached[real] = path
        if path.is_dir():
            self._table_over(real)
            for child in sorted(path.iterdir()):
                if not (path / RUN_MARKER).exists() and self._admits_name(child):
                    self._visit(child)
        elif (table := self._table_over(real.parent)) and real not in table.files:
            self._listing.passed_over[path] = "not in the table's current version"
        elif _is_derived(path):
            self._listing.passed_over[path] = "one of Trinity's results"
        else:
            self._listing.files.append(path)

    def _table_over(self, folder: Path) -> Table | None:
        if folder not in self._tables:
            above = self._table_over(folder.parent) if folder != folder.parent else None
            self._tables[folder] = table_at(folder) or above
        return self._tables[folder]


def _is_derived(path: Path) -> bool:
    try:
        return named_format(path.name) == "parquet" and DERIVED in pl.read_parquet_metadata(path)
    except (pl.exceptions.PolarsError, FileNotFoundError):
        return False  # Damaged or compressed: the reader says which.
