"""The users who were erased, as hashes, so that their old rows stay out when read again."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from trinity_tf import atomic
from trinity_tf.logs.writer import scan_file

_FILE = "forgotten.parquet"
_SCHEMA = pl.Schema({"column": pl.String(), "hash": pl.Binary(), "until": pl.Int64()})
_HASH_BYTES = 12
_ALWAYS = 2**63 - 1


class Forgotten:
    """It follows its file. What a user does after being erased is a new user's, and is let in."""

    def __init__(self, root: Path) -> None:
        self._file, self._stamp = root / _FILE, 0
        self._until: dict[tuple[str, bytes], int] = {}

    def __bool__(self) -> bool:
        return bool(self._entries())

    def add_users(self, user_ids: Iterable[str], now_ns: int) -> None:
        self._add({("user_id", _hash(name)): now_ns for name in user_ids})

    def add_events(self, event_ids: Iterable[str]) -> None:
        """Outcomes name no user, only one of these."""
        self._add({("event_id", _hash(name)): _ALWAYS for name in event_ids})

    def times(self, column: str, values: Iterable[str]) -> dict[str, int]:
        """Those of the `values` that were erased, each with the time up to which it was."""
        entries = self._entries()
        found = ((value, entries.get((column, _hash(value)))) for value in values)
        return {value: until for value, until in found if until}

    def without_impressions(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Also notes the event ids of those that it leaves out."""
        users = self.times("user_id", rows["user_id"].drop_nulls().unique()) if self else {}
        if not users:
            return rows
        until = rows["user_id"].replace_strict(users, default=None, return_dtype=pl.Int64)
        is_erased = (rows["timestamp"].to_physical().fill_null(0) <= until).fill_null(False)
        self.add_events(rows["event_id"].filter(is_erased).drop_nulls())
        return rows.filter(~is_erased)

    def without_outcomes(self, rows: pl.DataFrame) -> pl.DataFrame:
        events = self.times("event_id", rows["event_id"].drop_nulls().unique()) if self else {}
        return rows.filter(~pl.col("event_id").is_in([*events]).fill_null(False))

    def _entries(self) -> dict[tuple[str, bytes], int]:
        stamp = self._file.stat().st_mtime_ns if self._file.exists() else 0
        if stamp != self._stamp:
            rows = scan_file(self._file).collect().rows() if stamp else []
            self._until = {(column, hashed): until for column, hashed, until in rows}
            self._stamp = stamp
        return self._until

    def _add(self, new: dict[tuple[str, bytes], int]) -> None:
        if new.items() <= self._entries().items():
            return
        self._until = self._until | new
        rows = sorted((*key, until) for key, until in self._until.items())
        with atomic.staged(self._file) as stage:
            pl.DataFrame(rows, _SCHEMA, orient="row").write_parquet(stage)


def _hash(text: str) -> bytes:
    return hashlib.blake2s(text.encode(), digest_size=_HASH_BYTES).digest()
