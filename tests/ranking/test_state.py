import signal
import subprocess
import sys
from contextlib import closing

import polars as pl
import pytest

from trinity_tf.logs.reader import read_log
from trinity_tf.schema.config import LogConfig
from trinity_tf.schema.features import Features
from trinity_tf.serving.state.batches import EventBatch, Impression, Outcome
from trinity_tf.serving.state.event_log import write_log
from trinity_tf.serving.state.index import Needs
from trinity_tf.serving.state.replica import State
from trinity_tf.serving.state.stores import entries, open_store

DAY = 86_400 * 10**9
NEEDS = Needs((), Features(), None)


def view(name, day, attributes="{}"):
    return Impression(name, (19_000 + day) * DAY, "u", "i", "home", "news", "", attributes, "{}")


@pytest.fixture
def store(state):
    with closing(open_store(state)) as store:
        yield store


def test_replicas_see_each_others_events_at_once(store, state):
    with closing(open_store(state)) as other:
        one, two = State(store, NEEDS), State(other, NEEDS)
        for number in range(100):
            (one, two)[number % 2].append(EventBatch([view(f"e{number}", 0)]))
        for replica in (one, two):
            with replica.current() as index:
                assert len(index.rows) == 100


def test_seeding_resumes_after_the_newest_event(store):
    for days in (2, 4):
        log, state = [view(f"e{days}{day}", day) for day in range(days)], State(store, NEEDS)
        state.seed(
            lambda after, log=log: [EventBatch([e], seeded=True) for e in log if e.time > after]
        )
    with state.current() as index:
        assert list(index.rows) == ["e20", "e21", "e42", "e43"]


def test_expiry_goes_by_event_time_and_saves_the_events_first(store, tmp_path):
    state = State(store, NEEDS)
    state.append(EventBatch([view("seed", 0)], seeded=True))
    state.append(EventBatch([view("old", 1, '{"user_age":"30"}')], [Outcome("old", True, 0, 12.5)]))
    state.append(EventBatch([view("kept", 9), view("new", 40)]))
    state.expire(lambda cut: write_log(state.batches(), tmp_path / "log", "UTC", cut))
    with state.current() as index:
        assert list(index.rows) == ["kept", "new"]
    assert write_log(state.batches(), tmp_path / "log", "UTC") == 2
    log = read_log(tmp_path / "log", LogConfig()).select(
        "event_id", "click", "duration_s", "user_age"
    )
    assert log.rows() == [("old", 1, 12.5, 30), ("kept", 0, None, None), ("new", 0, None, None)]


def test_writing_a_day_again_keeps_its_expired_rows(tmp_path):
    write_log([EventBatch([view("a", 0), view("b", 0)])], tmp_path, "UTC")
    write_log([EventBatch([view("b", 0)], [Outcome("b", True, 0, None)])], tmp_path, "UTC")
    assert pl.read_parquet(tmp_path).select("event_id", "click").rows() == [("a", 0), ("b", 1)]


def test_an_acknowledged_batch_survives_kill_9(store, state, request):
    code = (
        "import sys, itertools; from trinity_tf.serving.state.stores import open_store\n"
        "store = open_store(sys.argv[1])\n"
        "for n in itertools.count(): store.append(n, b'x' * 999); print(n, flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", code, state], stdout=subprocess.PIPE) as writer:
        acknowledged = [writer.stdout.readline() for _ in range(50)]
        writer.send_signal(signal.SIGKILL)
        acknowledged += writer.stdout.readlines()
    if state.startswith("redis"):
        server = request.getfixturevalue("redis_server")
        server.kill()
        server.start()
    stored = [entry.latest for entry in entries(store)]
    assert stored[: len(acknowledged)] == list(map(int, acknowledged))
