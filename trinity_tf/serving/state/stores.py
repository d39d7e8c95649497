"""Where the batches are kept: one ordered, durable log that every replica reads."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from trinity_tf.errors import InputError, UnavailableError

Position = tuple[int, int]  # Grows with each batch.

BEGINNING: Position = (0, 0)

_PAGE = 32
_TIMEOUT_S = 0.5


class Entry(NamedTuple):
    position: Position
    latest: int  # The batch is needed until no window reaches this time.
    data: bytes


class Store(Protocol):
    def append(self, latest: int, data: bytes) -> None:
        """Returns once the batch would survive a crash."""

    def read(self, after: Position) -> list[Entry]:
        """The next few entries; none at the end."""

    def trim(self, through: Position) -> None: ...

    def close(self) -> None: ...


def open_store(address: str | Path) -> Store:
    """A Redis URL, or else the path of an SQLite file."""
    return RedisStore(str(address)) if "://" in str(address) else SqliteStore(Path(address))


def entries(store: Store, after: Position = BEGINNING) -> Iterator[Entry]:
    while page := store.read(after):
        yield from page
        after = page[-1].position


class SqliteStore:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        # Separate connections, so that a Rank never waits for a Record's write to reach the disk.
        self._reader, self._writer = ((threading.Lock(), self._connect()) for _ in range(2))
        self._run(self._writer, "PRAGMA journal_mode = WAL")
        self._run(self._writer, "PRAGMA synchronous = FULL")
        columns = "position INTEGER PRIMARY KEY AUTOINCREMENT, latest INTEGER, data BLOB"
        self._run(self._writer, f"CREATE TABLE IF NOT EXISTS batches ({columns})")

    def append(self, latest: int, data: bytes) -> None:
        self._run(self._writer, "INSERT INTO batches (latest, data) VALUES (?, ?)", latest, data)

    def read(self, after: Position) -> list[Entry]:
        query = "SELECT * FROM batches WHERE position > ? ORDER BY position LIMIT ?"
        return [
            Entry((n, 0), *rest) for n, *rest in self._run(self._reader, query, after[0], _PAGE)
        ]

    def trim(self, through: Position) -> None:
        self._run(self._writer, "DELETE FROM batches WHERE position <= ?", through[0])

    def close(self) -> None:
        for _, connection in (self._reader, self._writer):
            connection.close()

    def _connect(self) -> sqlite3.Connection:
        with _unavailable(self._path, sqlite3.Error):
            return sqlite3.connect(
                self._path, timeout=_TIMEOUT_S, isolation_level=None, check_same_thread=False
            )

    def _run(self, side: tuple[Any, sqlite3.Connection], query: str, *values: object) -> list[Any]:
        with side[0], _unavailable(self._path, sqlite3.Error):
            return side[1].execute(query, values).fetchall()


class RedisStore:
    """A stream. Redis needs `appendonly yes` and `appendfsync always` to survive a crash."""

    _STREAM = "trinity:batches"

    def __init__(self, url: str) -> None:
        timeouts = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), _TIMEOUT_S)
        try:
            # One immediate retry replaces a connection that a restarted Redis has dropped.
            retry = Retry(NoBackoff(), 1, (redis.ConnectionError,))
            self._redis: Any = redis.Redis.from_url(url, retry=retry, **timeouts)
        except ValueError as error:
            raise InputError(f"--state: {error}") from error

    def append(self, latest: int, data: bytes) -> None:
        self._run("xadd", self._STREAM, {"latest": latest, "data": data})

    def read(self, after: Position) -> list[Entry]:
        found = self._run("xrange", self._STREAM, f"{after[0]}-{after[1] + 1}", "+", _PAGE)
        ids = (name.split(b"-") for name, _ in found)
        return [
            Entry((int(time), int(number)), int(fields[b"latest"]), fields[b"data"])
            for (time, number), (_, fields) in zip(ids, found, strict=True)
        ]

    def trim(self, through: Position) -> None:
        self._run(
            "execute_command", "XTRIM", self._STREAM, "MINID", f"{through[0]}-{through[1] + 1}"
        )

    def close(self) -> None:
        self._redis.close()

    def _run(self, command: str, *arguments: object) -> Any:
        with _unavailable("Redis", redis.RedisError):
            return getattr(self._redis, command)(*arguments)


@contextmanager
def _unavailable(name: object, failure: type[Exception]) -> Iterator[None]:
    try:
        yield
    except failure as error:
        raise UnavailableError(f"the state in {name} is unavailable: {error}") from error
