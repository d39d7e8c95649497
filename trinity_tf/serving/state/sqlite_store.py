"""The embedded store: two SQLite files, which the processes of one machine may share.

The values have a file of their own, so that an append never waits for them to be written. Each
statement handles many keys and returns one row, because Python gives up its lock for every row, and
a busy server is slow to hand it back.
"""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import orjson

from trinity_tf.errors import InputError, UnavailableError
from trinity_tf.serving.state.mounts import refuse_network_mount
from trinity_tf.serving.state.store import SPACES, STAMP_BYTES, Page, Space, stamp

_LOG_PAGE = 16
_SCAN_PAGE = 1000
_KEYS_READ = 4096  # In one statement,
_KEYS_WRITTEN = 2048
_KEYS_COMMITTED = 16 * _KEYS_WRITTEN  # and in one transaction.
_BUSY_S = 5.0
_LOWEST_KEY = -(2**63)

_LOG_TABLES = ["log (position INTEGER PRIMARY KEY, data BLOB)"]
_VALUE_TABLES = [f'"{space}" (key INTEGER PRIMARY KEY, value BLOB)' for space in SPACES]
_JOINED = (
    "SELECT json_group_array(t.key), json_group_array(length(t.value)), "
    "CAST(group_concat(t.value, '') AS BLOB) FROM "
)


class SqliteStore:
    def __init__(self, path: Path, read_only: bool = False) -> None:
        self._path, self._read_only = path, read_only
        self._leases: dict[str, int] = {}  # The open file whose lock is held.
        self._leasing = threading.Lock()
        refuse_network_mount(path)
        if read_only and not path.exists():
            raise InputError(f"there is no online state in {path}")
        self._log = _Database(path, _LOG_TABLES, read_only)
        self._values = _Database(self._beside("values"), _VALUE_TABLES, read_only)

    def append(self, position: int, data: bytes) -> bool:
        query = (
            "INSERT INTO log SELECT ?1, ?2 WHERE (SELECT ifnull(max(position), 0) FROM log) = ?3"
        )
        with self._log.writing() as connection:
            return connection.execute(query, (position, data, position - 1)).rowcount == 1

    def read(self, after: int) -> Page:
        ((head,),) = self._log.rows("SELECT ifnull(max(position), 0) FROM log")
        if head <= after:
            return Page(head, [])
        query = "SELECT position, data FROM log WHERE position > ? ORDER BY position LIMIT ?"
        entries = self._log.rows(query, after, _LOG_PAGE)
        return Page(max(head, entries[-1][0]), entries)

    def trim(self, through: int) -> None:
        with self._log.writing() as connection:
            connection.execute("DELETE FROM log WHERE position <= ?", (through,))
            ((left,),) = connection.execute("SELECT count(*) FROM log")
            if left < _LOG_PAGE:  # With more it would cost more, and they will soon need the room.
                connection.executescript("PRAGMA incremental_vacuum")

    def get(self, space: Space, keys: Sequence[int]) -> list[bytes | None]:
        source = f'json_each(?) AS asked CROSS JOIN "{space}" AS t ON t.key = asked.value'
        found: dict[int, bytes] = {}
        ordered = sorted(keys)
        for start in range(0, len(keys), _KEYS_READ):
            found |= self._found(source, orjson.dumps(ordered[start : start + _KEYS_READ]).decode())
        return list(map(found.get, keys))

    def put(self, space: Space, values: Mapping[int, bytes]) -> None:
        keys = sorted(values)
        for first in range(0, len(keys), _KEYS_COMMITTED):
            with self._values.writing() as connection, connection:
                connection.execute("BEGIN IMMEDIATE")
                for start in range(first, min(first + _KEYS_COMMITTED, len(keys)), _KEYS_WRITTEN):
                    part = keys[start : start + _KEYS_WRITTEN]
                    pairs = zip(part, map(values.__getitem__, part), strict=True)
                    connection.execute(_upsert(space, len(part)), [*chain.from_iterable(pairs)])

    def delete(self, space: Space, keys: Sequence[int], before: int) -> None:
        query = (
            f'DELETE FROM "{space}" WHERE key IN (SELECT value FROM json_each(?)) '
            f"AND substr(value, 1, {STAMP_BYTES}) < ?"
        )
        for start in range(0, len(keys), _KEYS_COMMITTED):
            part = orjson.dumps(list(keys[start : start + _KEYS_COMMITTED])).decode()
            with self._values.writing() as connection:
                connection.execute(query, (part, stamp(before)))

    def scan(self, space: Space) -> Iterator[dict[int, bytes]]:
        source = f'(SELECT * FROM "{space}" WHERE key >= ? ORDER BY key LIMIT {_SCAN_PAGE}) AS t'
        first = _LOWEST_KEY
        while first < -_LOWEST_KEY and (page := self._found(source, first)):
            first = max(page) + 1
            yield page

    def lease(self, name: str, seconds: float) -> bool:
        """A file's lock, which ends as soon as its holder dies."""
        with self._leasing, _unavailable(self._path):
            if self._read_only:
                raise PermissionError("it was opened read-only")
            if name not in self._leases:
                file = os.open(self._beside(f"{name}.lock"), os.O_CREAT | os.O_RDWR, 0o600)
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    os.close(file)
                    return False
                self._leases[name] = file
            return True

    def release(self, name: str) -> None:
        with self._leasing:
            if name in self._leases:
                os.close(self._leases.pop(name))

    def scrub(self) -> None:
        for database in (self._log, self._values):
            with database.writing() as connection:
                connection.execute("VACUUM")
                is_busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                if is_busy:
                    raise sqlite3.OperationalError("another process keeps it busy")

    def old_batches(self) -> Iterator[bytes]:
        if not self._log.rows("SELECT 1 FROM main.sqlite_master WHERE name = 'batches'"):
            return
        query = "SELECT position, data FROM batches WHERE position > ? ORDER BY position LIMIT ?"
        after = 0
        while page := self._log.rows(query, after, _LOG_PAGE):
            after = page[-1][0]
            yield from (data for _, data in page)

    def drop_old_batches(self) -> None:
        with self._log.writing() as connection:
            connection.executescript("DROP TABLE IF EXISTS batches; PRAGMA auto_vacuum = 2; VACUUM")

    def close(self) -> None:
        for name in list(self._leases):
            self.release(name)
        self._log.close()
        self._values.close()

    def _beside(self, suffix: str) -> Path:
        return self._path.with_name(f"{self._path.name}-{suffix}")

    def _found(self, source: str, argument: object) -> dict[int, bytes]:
        ((keys, lengths, joined),) = self._values.rows(_JOINED + source, argument)
        ends = list(accumulate(orjson.loads(lengths)))
        spans = zip(orjson.loads(keys), [0, *ends], ends, strict=False)
        return {key: joined[start:end] for key, start, end in spans}


class _Database:
    """One connection writes. Each reader takes one of its own, so that it waits for nobody."""

    def __init__(self, path: Path, tables: list[str], read_only: bool) -> None:
        self._path, self._tables, self._read_only = path, tables, read_only
        self._idle: list[sqlite3.Connection] = []
        self._lock = threading.Lock()
        with _unavailable(path):
            if not read_only:
                _create_private(path)
            self._writer = self._connect()
            if not read_only:
                self._prepare()

    def rows(self, query: str, *values: object) -> list[Any]:
        try:
            connection = self._idle.pop()
        except IndexError:
            with _unavailable(self._path):
                connection = self._connect()
        try:
            return connection.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise _failure(self._path, error) from error
        finally:
            self._idle.append(connection)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, _unavailable(self._path):
            yield self._writer

    def close(self) -> None:
        with self._lock:
            for connection in (*self._idle, self._writer):
                connection.close()

    def _prepare(self) -> None:
        with open(self._path.with_name(f"{self._path.name}.lock"), "a", opener=_private) as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # SQLite doesn't wait its turn to change the journal.
            self._writer.executescript(
                "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; "
                "PRAGMA secure_delete = FAST; "
                f"PRAGMA synchronous = FULL; PRAGMA journal_size_limit = {2**24}; "
                + "".join(f"CREATE TABLE IF NOT EXISTS {table};" for table in self._tables)
            )

    def _connect(self) -> sqlite3.Connection:
        is_absent = self._read_only and not self._path.exists()
        address = "file::memory:" if is_absent else self._path.absolute().as_uri() + "?mode=rw"
        connection = sqlite3.connect(
            address, _BUSY_S, isolation_level=None, check_same_thread=False, uri=True
        )
        if self._read_only:  # A state of an earlier format lacks the tables.
            names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            for table in self._tables:
                if table.split()[0].strip('"') not in names:
                    connection.execute(f"CREATE TEMP TABLE {table}")
            connection.execute("PRAGMA query_only = ON")
        return connection


def _upsert(space: Space, rows: int) -> str:
    return (
        f'INSERT INTO "{space}" VALUES {",".join(["(?,?)"] * rows)} '
        "ON CONFLICT DO UPDATE SET value = excluded.value "
        f"WHERE substr(value, 1, {STAMP_BYTES}) < substr(excluded.value, 1, {STAMP_BYTES})"
    )


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _create_private(path: Path) -> None:
    """SQLite gives its journals the mode of their database. Earlier releases left all readable."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):  # Closing a file that is there would drop SQLite's locks on it.
        os.close(_private(str(path), os.O_CREAT | os.O_EXCL))
    for suffix in ("", "-wal", "-shm"):
        with suppress(FileNotFoundError, PermissionError):
            if (file := Path(f"{path}{suffix}")).is_file():
                file.chmod(0o600)


def _failure(path: Path, error: Exception) -> UnavailableError:
    return UnavailableError(f"the state in {path} is unavailable: {error}")


@contextmanager
def _unavailable(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise _failure(path, error) from error
