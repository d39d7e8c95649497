"""Sending commands to the primary that holds their key, in one Redis or a Redis Cluster.

redis-py's cluster client cannot be used for this: Redis confirms that its replicas have a write
only on the connection that made it.
"""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import redis
from redis.connection import parse_url
from redis.crc import key_slot
from redis.exceptions import AskError, ClusterDownError, ReadOnlyError, TryAgainError

from trinity_tf.errors import InputError, UnavailableError

Node = tuple[str, int] | None  # A host and a port, or None for the address that the user gave.

_TIMEOUT_S = 0.5
_BULK_TIMEOUT_S = 10.0
_CHECK_S = 5.0  # How often a primary's role and settings are looked at again.
_TRUSTED = "durability"  # `?durability=trusted` is for a service that is durable by other means.
_TRY_AGAIN = (redis.ConnectionError, ReadOnlyError, AskError, TryAgainError, ClusterDownError)


class Command(NamedTuple):
    key: str  # Any of its keys. They share a slot.
    words: tuple[Any, ...]


class Nodes:
    """Safe to call from many threads. Every command must be safe to send twice."""

    def __init__(self, url: str) -> None:
        self._options = parse_url(url) | {"protocol": 2}
        self._is_trusted = self._options.pop(_TRUSTED, None) == "trusted"
        for name in ("socket_timeout", "socket_connect_timeout"):
            self._options.setdefault(name, _TIMEOUT_S)
        self._pools: dict[Node, redis.ConnectionPool] = {}
        self._known: list[Node] = [None]  # Any of a cluster's nodes can name the primaries.
        self._primaries: list[tuple[int, Node]] = []  # Each after the last of a range of slots.
        self._found_at = 0.0
        self._faults: list[str] = []
        with _unavailable():
            try:
                self._find_primaries()
            except TypeError as error:
                raise InputError("--state has an option after ? that Redis doesn't know") from error

    @property
    def fault(self) -> str | None:
        """Why some primary could lose what it acknowledges."""
        return next(iter(self._faults), None)

    def read(self, commands: Sequence[Command]) -> list[Any]:
        return self._run(commands, is_write=False)

    def write(self, commands: Sequence[Command]) -> list[Any]:
        """Returns once every replica that is connected has the writes too."""
        return self._run(commands, is_write=True)

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.disconnect()

    def _run(self, commands: Sequence[Command], is_write: bool) -> list[Any]:
        with _unavailable():
            if time.monotonic() > self._found_at + _CHECK_S:
                self._find_primaries()
            try:
                return self._send(commands, is_write)
            except redis.TimeoutError:
                self._found_at = 0  # The next call looks for another primary.
                raise
            except _TRY_AGAIN:
                self._find_primaries()
                return self._send(commands, is_write)

    def _send(self, commands: Sequence[Command], is_write: bool) -> list[Any]:
        """Every primary gets its share before any answer is awaited."""
        shares: dict[Node, list[int]] = {}
        for number, command in enumerate(commands):
            shares.setdefault(self._primary_of(command.key), []).append(number)
        is_bulk = is_write and len(commands) > 1
        timeout = _BULK_TIMEOUT_S if is_bulk else self._options["socket_timeout"]
        answers: list[Any] = [None] * len(commands)
        with ExitStack() as stack:
            connections = [stack.enter_context(self._connection(node)) for node in shares]
            for connection, numbers in zip(connections, shares.values(), strict=True):
                packed = connection.pack_commands([commands[number].words for number in numbers])
                connection.send_packed_command(packed)
            for connection, numbers in zip(connections, shares.values(), strict=True):
                for number in numbers:
                    answers[number] = _answer(connection, timeout)
            for connection in connections if is_write else ():
                _await_replicas(connection, timeout)
        return answers

    def _primary_of(self, key: str) -> Node:
        primaries = self._primaries
        if len(primaries) == 1:
            return primaries[0][1]
        slot = key_slot(key.encode())
        return next((node for last, node in primaries if slot <= last), None)

    def _find_primaries(self) -> None:
        self._found_at = time.monotonic()  # Meanwhile other threads use what is known.
        if given := self._pools.get(None):  # Its name may now lead to another machine.
            given.disconnect(inuse_connections=False)
        for node in (known := self._known):
            try:
                self._learn_from(node)
                break
            except (redis.ConnectionError, redis.TimeoutError):
                if node == known[-1]:
                    raise
                self._known = [*(other for other in self._known if other != node), node]
        primaries = {node for _, node in self._primaries}
        self._faults = [] if self._is_trusted else [*filter(None, map(self._fault_of, primaries))]

    def _learn_from(self, node: Node) -> None:
        with self._connection(node) as connection:
            facts = _facts(connection, "default")
            if facts.get("cluster_enabled") != "1":
                is_replica = facts["role"] == "slave"
                primary = (facts["master_host"], int(facts["master_port"])) if is_replica else None
                self._primaries = [(0, primary)]
                return
            ranges = _ask(connection, "CLUSTER", "SLOTS")
        nodes = {
            last: [(host.decode() if host else connection.host, port) for host, port, *_ in holders]
            for _, last, *holders in ranges
        }
        self._primaries = [(last, nodes[last][0]) for last in sorted(nodes)]
        everyone = [node, *(holder for holders in nodes.values() for holder in holders), None]
        self._known = list(dict.fromkeys(everyone))

    def _fault_of(self, node: Node) -> str | None:
        try:
            with self._connection(node) as connection:
                return _fault(connection)
        except (redis.ConnectionError, redis.TimeoutError):
            return None  # It acknowledges nothing, and the other primaries can still be used.

    @contextmanager
    def _connection(self, node: Node) -> Iterator[Any]:
        if node not in self._pools:
            place = {"host": node[0], "port": node[1]} if node else {}
            self._pools.setdefault(node, redis.ConnectionPool(**self._options | place))
        connection = self._pools[node].get_connection()
        try:
            yield connection
        except BaseException:
            connection.disconnect()  # Answers may still be on their way.
            raise
        finally:
            self._pools[node].release(connection)


def _fault(connection: Any) -> str | None:
    facts = _facts(connection, "default")
    if facts.get("maxmemory_policy", "").startswith("allkeys") and facts.get("maxmemory") != "0":
        return "evicts keys when it is full; set `maxmemory-policy noeviction`"
    if facts.get("aof_enabled") != "1":
        return "keeps no log on disk; set `appendonly yes` and `appendfsync always`"
    try:
        _, policy = _ask(connection, "CONFIG", "GET", "appendfsync")
    except (redis.ResponseError, ValueError):  # Managed services hide their settings.
        return None
    return None if policy == b"always" else "syncs its log late; set `appendfsync always`"


def _await_replicas(connection: Any, timeout: float) -> None:
    replicas = sum("state=online" in fact for fact in _facts(connection, "replication").values())
    if replicas:
        connection.send_command("WAIT", replicas, int(1000 * timeout))
        if _answer(connection, 2 * timeout) < replicas:
            raise UnavailableError("the state in Redis is unavailable: a replica lags behind")


def _facts(connection: Any, section: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^(\w+):(.*)\r$", _ask(connection, "INFO", section).decode()))


def _ask(connection: Any, *words: object) -> Any:
    connection.send_command(*words)
    return connection.read_response()


def _answer(connection: Any, timeout: float) -> Any:
    if timeout > connection.socket_timeout and not connection.can_read(timeout):
        raise redis.TimeoutError("no answer in time")
    return connection.read_response()


@contextmanager
def _unavailable() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise UnavailableError(f"the state in Redis is unavailable: {error}") from error
