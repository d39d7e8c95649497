"""The shared store: one Redis, or a Redis Cluster.

The log is a stream on one primary. Each space is a number of hashes, which a cluster spreads over
its primaries. Every hash holds the state's identity beside its values, so one that Redis has lost
is never taken for an empty one.
"""

import secrets
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from trinity_tf.errors import InputError, UnavailableError
from trinity_tf.serving.state.redis_nodes import Command, Nodes
from trinity_tf.serving.state.store import SPACES, Page, Space

_BUCKETS = 127  # Hashes for each space; a prime, so that any run of keys is spread evenly.
_LOG, _HEAD = "trinity:{log}:entries", "trinity:{log}:head"
_OLD_LOG = "trinity:batches"

_LOG_PAGE = 16
_SCAN_PAGE = 1000
_KEYS_A_SCRIPT = 500  # Redis answers nobody else while a script runs.
_SCRIPTS_A_CALL = 64
_CONFIRM_PAUSE_S = 2.0

IDENTITY_FILE = "redis-identity.json"
LOST = (
    "Redis has lost events that it had acknowledged. Restore it from a backup; or, to start again "
    "from the run folder's events, stop every replica, empty the database, and delete "
    f"online/{IDENTITY_FILE} in the run folder"
)

# `head` is the last entry, and `safe` the last that Redis's replicas are known to have. Nobody
# reads past `safe`, so a failover never takes back an entry that has been counted.
_IS_WHOLE = "if redis.call('HGET', KEYS[1], 'identity') ~= ARGV[1] then return -1 end "
_APPEND = """
    local head = tonumber(redis.call('HGET', KEYS[1], 'head') or 0)
    if head + 1 ~= tonumber(ARGV[2]) then return 0 end
    redis.call('XADD', KEYS[2], ARGV[2] .. '-0', 'data', ARGV[3])
    redis.call('HSET', KEYS[1], 'head', ARGV[2])
    return 1
"""
_TOUCH = """
    redis.call('HINCRBY', KEYS[1], 'touched', 1)
    return tonumber(redis.call('HGET', KEYS[1], 'head') or 0)
"""
_MARK_SAFE = """
    if tonumber(redis.call('HGET', KEYS[1], 'safe') or 0) < tonumber(ARGV[2]) then
        redis.call('HSET', KEYS[1], 'safe', ARGV[2])
    end
    return 1
"""
# It writes even if nothing has changed, so that the replicas are awaited for an earlier attempt.
_PUT = """
    redis.call('HSET', KEYS[1], 'identity', ARGV[1])
    for n = 2, #ARGV, 2 do
        local old = redis.call('HGET', KEYS[1], ARGV[n])
        if not old or struct.unpack('>I8', old) < struct.unpack('>I8', ARGV[n + 1]) then
            redis.call('HSET', KEYS[1], ARGV[n], ARGV[n + 1])
        end
    end
    return 1
"""
_DELETE = """
    for n = 3, #ARGV do
        local old = redis.call('HGET', KEYS[1], ARGV[n])
        if old and struct.unpack('>I8', old) < tonumber(ARGV[2]) then
            redis.call('HDEL', KEYS[1], ARGV[n])
        end
    end
    return 1
"""
_LEASE = """
    local holder = redis.call('GET', KEYS[1])
    if holder and holder ~= ARGV[1] then return 0 end
    if ARGV[2] == '0' then return redis.call('DEL', KEYS[1]) end
    redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
    return 1
"""


class RedisStore:
    """`expected` is the identity that the state had when it was last opened, if that is known."""

    def __init__(self, url: str, read_only: bool = False, expected: str | None = None) -> None:
        self._nodes, self._read_only = Nodes(url), read_only
        self._holder = secrets.token_hex(8)
        self._highest, self._lock = 0, threading.Lock()
        self._confirm_from = 0.0
        if self._nodes.fault and not read_only:
            raise InputError(f"--state: this Redis could lose events, as it {self._nodes.fault}")
        (self._identity,) = self._nodes.read([Command(_HEAD, ("HGET", _HEAD, "identity"))])
        if expected and self.identity != expected:
            raise InputError(LOST)
        if not (self._identity or read_only):
            self._create()

    @property
    def identity(self) -> str | None:
        return self._identity and self._identity.decode()

    def append(self, position: int, data: bytes) -> bool:
        if self._nodes.fault:
            raise UnavailableError(f"Redis could lose events, as it {self._nodes.fault}")
        (is_added,) = self._write([self._script(_APPEND, [_HEAD, _LOG], position, data)])
        if is_added:
            self._mark_safe(position)
        else:  # The caller must be able to read what came first.
            self._confirm()
        return bool(is_added)

    def read(self, after: int) -> Page:
        at_least = self._highest
        ((identity, *ends),) = self._nodes.read(
            [Command(_HEAD, ("HMGET", _HEAD, "identity", "head", "safe"))]
        )
        head, safe = (int(end or 0) for end in ends)
        if identity != self._identity or head < at_least:
            raise UnavailableError(LOST)
        safe = max(safe, at_least)
        if safe < head:
            safe = self._confirmed_or(safe)
        self._saw(safe)
        if safe <= after:
            return Page(safe, [])
        words = ("XRANGE", _LOG, after + 1, safe, "COUNT", _LOG_PAGE)
        (found,) = self._nodes.read([Command(_LOG, words)])
        return Page(safe, [(int(name.split(b"-")[0]), data) for name, (_, data) in found])

    def trim(self, through: int) -> None:
        self._write([Command(_LOG, ("XTRIM", _LOG, "MINID", through + 1))])

    def get(self, space: Space, keys: Sequence[int]) -> list[bytes | None]:
        buckets = _by_bucket(space, keys)
        commands = [Command(name, ("HMGET", name, "identity", *own)) for name, own in buckets]
        found: dict[int, bytes | None] = {}
        for (_, own), (identity, *values) in zip(buckets, self._nodes.read(commands), strict=True):
            self._check(identity)
            found.update(zip(own, values, strict=True))
        return [found[key] for key in keys]

    def put(self, space: Space, values: Mapping[int, bytes]) -> None:
        self._write(
            self._script(_PUT, [name], *chain.from_iterable((key, values[key]) for key in own))
            for name, own in _by_bucket(space, values)
        )

    def delete(self, space: Space, keys: Sequence[int], before: int) -> None:
        self._write(
            self._script(_DELETE, [name], before, *own) for name, own in _by_bucket(space, keys)
        )

    def scan(self, space: Space) -> Iterator[dict[int, bytes]]:
        page: dict[int, bytes] = {}
        for bucket in range(_BUCKETS):
            for part in self._scan(_hash_of(space, bucket)):
                page |= part
                if len(page) >= _SCAN_PAGE:
                    yield page
                    page = {}
        if page:
            yield page

    def lease(self, name: str, seconds: float) -> bool:
        key = f"trinity:lease:{name}"
        words = ("EVAL", _LEASE, 1, key, self._holder, int(1000 * seconds))
        return self._write([Command(key, words)]) == [1]

    def release(self, name: str) -> None:
        self.lease(name, 0)

    def scrub(self) -> None:
        """Redis rewrites its files when its operator's settings say so."""

    def old_batches(self) -> Iterator[bytes]:
        start = b"-"
        while True:
            words = ("XRANGE", _OLD_LOG, start, "+", "COUNT", _LOG_PAGE)
            (found,) = self._nodes.read([Command(_OLD_LOG, words)])
            if not found:
                return
            start = b"(" + found[-1][0]
            yield from (fields[fields.index(b"data") + 1] for _, fields in found)

    def drop_old_batches(self) -> None:
        self._write([Command(_OLD_LOG, ("UNLINK", _OLD_LOG))])

    def close(self) -> None:
        self._nodes.close()

    def _create(self) -> None:
        """Replicas that start at once agree on one identity. The log gets it last."""
        proposal = ("HSETNX", _HEAD, "proposed", secrets.token_hex(8))
        _, self._identity = self._write(
            [Command(_HEAD, proposal), Command(_HEAD, ("HGET", _HEAD, "proposed"))]
        )
        hashes = [_hash_of(space, bucket) for space in SPACES for bucket in range(_BUCKETS)]
        for names in (hashes, [_HEAD]):
            self._write(Command(n, ("HSETNX", n, "identity", self._identity)) for n in names)

    def _confirm(self) -> int:
        """Finishes the append of a writer that is still waiting for the replicas, or has died."""
        (head,) = self._write([self._script(_TOUCH, [_HEAD])])
        self._mark_safe(head)
        return head

    def _confirmed_or(self, safe: int) -> int:
        """A store that cannot write still reads, and doesn't keep every reader waiting."""
        if time.monotonic() >= self._confirm_from:
            try:
                return self._confirm()
            except UnavailableError:
                self._confirm_from = time.monotonic() + _CONFIRM_PAUSE_S
        return safe

    def _mark_safe(self, position: int) -> None:
        self._write([self._script(_MARK_SAFE, [_HEAD], position)])
        self._saw(position)

    def _saw(self, position: int) -> None:
        with self._lock:
            self._highest = max(self._highest, position)

    def _scan(self, name: str) -> Iterator[dict[int, bytes]]:
        cursor, identity = b"0", None
        seen: set[int] = set()  # Redis may return a field twice.
        while True:
            words = ("HSCAN", name, cursor, "COUNT", _SCAN_PAGE)
            ((cursor, flat),) = self._nodes.read([Command(name, words)])
            fields = dict(zip(flat[::2], flat[1::2], strict=True))
            identity = fields.pop(b"identity", identity)
            yield {int(key): value for key, value in fields.items() if key not in seen}
            seen.update(fields)
            if cursor == b"0":
                return self._check(identity)

    def _script(self, body: str, keys: list[str], *arguments: object) -> Command:
        words = ("EVAL", _IS_WHOLE + body, len(keys), *keys, self._identity, *arguments)
        return Command(keys[0], words)

    def _write(self, commands: Iterable[Command]) -> list[Any]:
        if self._read_only:
            raise UnavailableError("the state in Redis was opened read-only")
        waiting, answers = list(commands), []
        for start in range(0, len(waiting), _SCRIPTS_A_CALL):
            answers += self._nodes.write(waiting[start : start + _SCRIPTS_A_CALL])
        if -1 in answers:
            raise UnavailableError(LOST)
        return answers

    def _check(self, identity: bytes | None) -> None:
        if identity != self._identity:
            raise UnavailableError(LOST)


def _hash_of(space: Space, bucket: int) -> str:
    return f"trinity:{space}:{bucket}"


def _by_bucket(space: Space, keys: Iterable[int]) -> list[tuple[str, list[int]]]:
    """Each hash with its keys, a few hundred at a time."""
    buckets: dict[int, list[int]] = {}
    for key in keys:
        buckets.setdefault(key % _BUCKETS, []).append(key)
    return [
        (_hash_of(space, bucket), own[start : start + _KEYS_A_SCRIPT])
        for bucket, own in buckets.items()
        for start in range(0, len(own), _KEYS_A_SCRIPT)
    ]
