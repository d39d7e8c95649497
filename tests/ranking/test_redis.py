"""Redis never loses an acknowledged write unnoticed, and the store follows a failover."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest

from tests.ranking.redis_servers import DURABLE, Cluster, Redis
from tests.ranking.states import DAY, START, counts, opened, view
from tests.support import wait_until
from trinity_tf.errors import InputError, UnavailableError
from trinity_tf.runs.folder import RunFolder
from trinity_tf.serving.state import redis_nodes
from trinity_tf.serving.state.address import read_address
from trinity_tf.serving.state.batches import EventBatch
from trinity_tf.serving.state.redis_store import RedisStore
from trinity_tf.serving.state.store import stamp
from trinity_tf.serving.store_record import open_whole


def succeeds(call):
    with suppress(UnavailableError):
        call()
        return True


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "keeps no log on disk"),
        ("--appendonly yes", "syncs its log late"),
        (f"{DURABLE} --maxmemory 1gb --maxmemory-policy allkeys-lru", "evicts keys"),
    ],
)
def test_a_redis_that_could_lose_events_is_refused(tmp_path, options, cause):
    with Redis(tmp_path, options) as server:
        with pytest.raises(InputError, match=cause):
            RedisStore(server.url)
        assert RedisStore(f"{server.url}?durability=trusted").append(1, b"a")


def test_writes_that_redis_refuses_or_could_lose_fail_and_reads_go_on(redis_server, monkeypatch):
    monkeypatch.setattr(redis_nodes, "_CHECK_S", 0)
    store = RedisStore(redis_server.url)
    store.append(1, b"a")
    for setting, bad, good in (("maxmemory", 1, 0), ("appendfsync", "no", "always")):
        redis_server.ask("CONFIG", "SET", setting, bad)
        assert store.read(0) == (1, [(1, b"a")])
        assert not succeeds(lambda: store.append(2, b"b"))
        redis_server.ask("CONFIG", "SET", setting, good)
    assert store.read(1) == (1, [])
    assert store.append(2, b"b")


def test_lost_data_is_noticed_while_running_and_at_the_next_start(redis_server, tmp_path):
    store = open_whole(RunFolder(tmp_path), redis_server.url)
    store.append(1, b"a")
    store.put("users", {5: stamp(1)})
    redis_server.ask("DEL", "trinity:users:5")
    calls = [lambda: store.get("users", [5]), lambda: list(store.scan("users"))]
    calls += [lambda: store.put("users", {5: stamp(2)})]
    assert not any(map(succeeds, calls))
    redis_server.ask("FLUSHALL")
    for call in (lambda: store.read(1), lambda: store.append(1, b"b")):
        with pytest.raises(UnavailableError, match="has lost events"):
            call()
    with pytest.raises(InputError, match="has lost events"):
        open_whole(RunFolder(tmp_path), redis_server.url)
    (tmp_path / "online" / "redis-identity.json").unlink()
    assert open_whole(RunFolder(tmp_path), redis_server.url).append(1, b"b")


def test_nothing_is_acknowledged_or_read_until_the_replica_has_it(redis_server, tmp_path):
    with Redis(tmp_path / "replica") as replica:
        replica.ask("REPLICAOF", "127.0.0.1", redis_server.port)
        wait_until(redis_server.has_a_replica)
        store = RedisStore(redis_server.url)
        replica.process.send_signal(signal.SIGSTOP)
        assert not succeeds(lambda: store.append(1, b"a"))
        assert store.read(0) == (0, [])
        replica.process.send_signal(signal.SIGCONT)
        wait_until(lambda: store.read(0) == (1, [(1, b"a")]))

        replica.ask("REPLICAOF", "NO", "ONE")
        redis_server.ask("REPLICAOF", "127.0.0.1", replica.port)
        wait_until(lambda: succeeds(lambda: store.append(2, b"b")))
        assert RedisStore(replica.url).read(0).entries == [(1, b"a"), (2, b"b")]


@pytest.mark.parametrize(
    "typo",
    [
        "redis:/:hunter2@db:6379/0",
        "redis//:hunter2@db",
        "reddis://:hunter2@db",
        " redis://:hunter2@db",
        ":hunter2@db:6379/0",
        "redis://:hunter2/x@db:6379",
        "redis://:hunter2@db:6379/zero",
        "localhost:6379",
        "10.0.0.7:6379/0",
        "redis.internal",
    ],
)
def test_a_mistyped_address_is_refused_without_its_password(typo):
    with pytest.raises(InputError, match="--state must be") as refusal:
        read_address(typo)
    assert "hunter2" not in str(refusal.value)


def test_paths_and_urls_are_taken_as_they_are(tmp_path):
    for address in ("redis://:pw@db:6379/2", "rediss://db", "redis.sqlite", tmp_path / "a@b:c"):
        assert str(read_address(address)) == str(address)


def test_two_replicas_count_each_event_once_through_a_failover(tmp_path):
    """Each batch is sent until it is acknowledged, and both replicas send some of them."""
    with Cluster(tmp_path) as cluster, opened(cluster.url) as one, opened(cluster.url) as two:

        def send(state, numbers):
            for number in numbers:
                shown = [view(f"{number}-{n}", START + n, user=f"u{n}") for n in range(20)]
                wait_until(partial(succeeds, partial(state.append, EventBatch(shown))))
                if number % 10 == 0:
                    wait_until(partial(succeeds, state.tidier.flush))

        with ThreadPoolExecutor() as pool:
            senders = [pool.submit(send, one, range(30)), pool.submit(send, two, range(20, 50))]
            wait_until(lambda: counts(one, START + DAY).get("item_1d_all_view", 0) > 200)
            cluster.primary_of_the_log().kill()
            assert [sender.result() for sender in senders] == [None, None]
        with opened(cluster.replicas[0].url) as restarted:
            for state in (one, two, restarted):
                wait_until(partial(succeeds, partial(counts, state, START + DAY, "u7")))
                found = counts(state, START + DAY, "u7")
                assert (found["item_7d_all_view"], found["7d_all_news_view"]) == (1000, 50)
        assert all(node.ask("DBSIZE") > 200 for node in cluster.replicas)
