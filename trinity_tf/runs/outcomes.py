"""The outcomes table as parsed, with the day after which each row was first seen.

That tells a day which rows are new to it, and lets a damaged day be made again without the rows
that came later. A file is parsed once, when it is new or has changed.
"""

import datetime as dt
from collections.abc import Callable
from pathlib import Path

import polars as pl

from trinity_tf import atomic
from trinity_tf.logs.discovery import find_table_files
from trinity_tf.logs.outcome_tables import describe_ignored, read_outcomes, table_schema
from trinity_tf.logs.parsing import FAULT
from trinity_tf.logs.writer import scan_file
from trinity_tf.runs.forgotten import Forgotten
from trinity_tf.runs.inbox import digest_of, stamp_of
from trinity_tf.schema.log_config import LogConfig

SEEN_AFTER = "__seen_after"  # The last day that was done when the row came,
BEFORE_ANY_DAY = dt.date(1900, 1, 1)  # or this.

_READING = {"timezone", "timestamp_format", "columns", "outcomes"}
_IS_FAULTY = "__is_faulty"  # The fault itself names a file and a row, which may change.


class OutcomeStore:
    """Each file's copy is named `<settings>-<path>-<size and time>.parquet`, by digests."""

    def __init__(self, root: Path, config: LogConfig) -> None:
        self._folder, self._config = root / "outcomes", config
        self._forgotten = Forgotten(root)
        reading = config.model_dump_json(include=_READING)
        self._settings = digest_of(f"{reading} {config.tables.outcomes}")

    def receive(
        self, last_day: dt.date | None, waiting: pl.LazyFrame, announce: Callable[[Path], None]
    ) -> list[str]:
        """Brings the copies up to date, and returns notes. `waiting` has the inbox's event ids."""
        files = find_table_files("outcomes", self._config)
        copies = {self._copy_of(file): file for file in files}
        outdated = [copy for copy in self.copies() if copy not in copies and _is_readable(copy)]
        earlier = self._scan(outdated)
        received = []
        for copy, file in copies.items():
            if _is_readable(copy):
                continue
            announce(file)
            parsed = read_outcomes(file, self._config)
            rows = self._forgotten.without_outcomes(parsed.rows)
            with atomic.staged(copy) as stage:
                _dated(rows, earlier, last_day or BEFORE_ANY_DAY).write_parquet(stage)
            parsed.rows = parsed.rows.clear()
            received.append(parsed)

        # As in the inbox, a file that is deleted keeps its rows until their day has taken them.
        listed = {_without_stamp(copy) for copy in copies}
        for copy in set(self.copies()) - copies.keys():
            is_deleted = copy.name.startswith(self._settings) and _without_stamp(copy) not in listed
            if not (is_deleted and copy in outdated and _is_awaited(copy, last_day, waiting)):
                copy.unlink()
        return describe_ignored(received)

    def known_on(self, day: dt.date) -> pl.LazyFrame:
        return self._scan(self.copies()).filter(pl.col(SEEN_AFTER) < day)

    def copies(self) -> list[Path]:
        return sorted(self._folder.glob("[!.]*.parquet"))

    def _scan(self, copies: list[Path]) -> pl.LazyFrame:
        schema = pl.Schema({**table_schema(self._config.outcomes), SEEN_AFTER: pl.Date()})
        tables = [schema.to_frame().lazy(), *map(scan_file, copies)]
        return pl.concat(tables, how="diagonal").select(schema.names())

    def _copy_of(self, file: Path) -> Path:
        name = "-".join((self._settings, digest_of(str(file.resolve())), digest_of(stamp_of(file))))
        return self._folder / f"{name}.parquet"


def _dated(rows: pl.DataFrame, earlier: pl.LazyFrame, last_day: dt.date) -> pl.DataFrame:
    """A row keeps its day when its file is appended to, renamed or compacted."""
    facts = [name for name in rows.columns if name != FAULT]
    is_faulty = pl.col(FAULT).is_not_null().alias(_IS_FAULTY)
    seen = earlier.group_by(*facts, is_faulty).agg(pl.col(SEEN_AFTER).min())
    dated = rows.lazy().with_columns(is_faulty)
    dated = dated.join(seen, [*facts, _IS_FAULTY], "left", nulls_equal=True, maintain_order="left")
    return dated.select(*rows.columns, pl.col(SEEN_AFTER).fill_null(last_day)).collect()


def _is_awaited(copy: Path, last_day: dt.date | None, waiting: pl.LazyFrame) -> bool:
    """Whether the file has rows that no day has seen, or whose impressions are in the inbox."""
    rows = scan_file(copy)
    unseen = rows.filter(pl.col(SEEN_AFTER) >= (last_day or BEFORE_ANY_DAY))
    awaited = rows.join(waiting, "event_id", "semi")
    return any(part.head(1).collect().height for part in (unseen, awaited))


def _without_stamp(copy: Path) -> str:
    return copy.name.rpartition("-")[0]


def _is_readable(copy: Path) -> bool:
    try:
        return SEEN_AFTER in scan_file(copy).collect_schema()
    except (OSError, pl.exceptions.PolarsError):
        return False
