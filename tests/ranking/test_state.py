"""The state's guarantees: through crashes, between replicas, and to the exported log."""

import signal
import subprocess
import sys
from itertools import count

import polars as pl
import pytest

from tests.ranking.states import DAY, NEEDS, START, counts, opened, stored_keys, view
from tests.support import wait_until
from trinity_tf.errors import UnavailableError
from trinity_tf.logs.reader import read_log
from trinity_tf.schema.features import Features, reaction_counts
from trinity_tf.schema.log_config import LogConfig
from trinity_tf.serving.state.batches import EventBatch, Outcome
from trinity_tf.serving.state.catalog import ItemDetails
from trinity_tf.serving.state.exporting import write_log
from trinity_tf.serving.state.housekeeper import Housekeeper
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.replica import State

VIEWS = "30d_all_news_view", "item_30d_all_view", "scenario_1d_view"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "state.sqlite"


def views(state):
    found = counts(state, START + 1)
    return {found.get(name, 0) for name in VIEWS}


def expire(state, out):
    state.tidier.expire(lambda seen, day: write_log(seen, out, ["like"], day))


def test_replicas_see_each_others_events_at_once_even_past_a_trimmed_log(state):
    with opened(state) as one, opened(state) as two:
        for number in range(20):
            (one, two)[number % 2].append(EventBatch([view(f"e{number}"), view("retried")]))
            assert views(one) == views(two) == {number + 2}
        one.append(EventBatch([view("last")]))
        one.tidier.compact()
        assert views(two) == {22}


def test_acknowledged_events_survive_kill_9_and_count_once(state, request):
    code = (
        "import sys, itertools; from tests.ranking.states import *\n"
        "from trinity_tf.serving.state.batches import EventBatch\n"
        "with opened(sys.argv[1]) as state:\n"
        "  for n in itertools.count():\n"
        "    state.append(EventBatch([view(str(n))])); print(n, flush=True); state.tidier.flush()"
    )
    with subprocess.Popen([sys.executable, "-c", code, state], stdout=subprocess.PIPE) as writer:
        acknowledged = [writer.stdout.readline() for _ in range(10)]
        writer.send_signal(signal.SIGKILL)
        acknowledged = len(acknowledged + writer.stdout.readlines())
    if state.startswith("redis"):
        server = request.getfixturevalue("redis_server")
        server.kill()
        server.start()
    with opened(state) as replica:
        assert views(replica) in ({acknowledged}, {acknowledged + 1})
        replica.append(EventBatch([view(str(n)) for n in range(acknowledged + 1)]))
        assert views(replica) == {acknowledged + 1}


class Failing:
    """A store whose writes fail after so many."""

    def __init__(self, store, writes):
        self.store, self.writes = store, writes

    def __getattr__(self, name):
        if name in ("put", "delete", "append"):
            self.writes -= 1
            if self.writes < 0:
                raise UnavailableError("full")
        return getattr(self.store, name)


def test_a_fold_that_is_cut_short_anywhere_is_done_again_alike(tmp_path):
    results = []
    for writes in count(0, 2):
        with opened(tmp_path / f"{writes}.sqlite") as state:
            state.append(EventBatch([view(f"{n}") for n in range(300)]))
            try:
                State(Failing(state.store, writes), NEEDS).tidier.flush()
                break
            except UnavailableError:
                assert views(State(state.store, NEEDS)) == {300}
            state.tidier.flush()
            state.append(EventBatch([view("0")]))
            results.append((views(State(state.store, NEEDS)), stored_keys(state.store)))
    assert len(results) > 5
    assert all(result == ({300}, results[0][1]) for result in results)


def test_a_refused_write_leaves_reads_working(file):
    with opened(file) as state:
        state.append(EventBatch([view("a")]))
        full = State(Failing(state.store, 0), NEEDS)
        with pytest.raises(UnavailableError, match="full"):
            full.append(EventBatch([view("b")]))
        assert views(full) == {1}


def test_a_store_that_comes_back_empty_is_noticed(file, tmp_path):
    with opened(file) as state, opened(tmp_path / "empty.sqlite") as empty:
        store = Failing(state.store, 99)
        replica = State(store, NEEDS)
        replica.append(EventBatch([view("a")]))
        store.store = empty.store
        with pytest.raises(UnavailableError, match="lost acknowledged events"):
            views(replica)


def test_expiry_saves_a_day_and_then_leaves_nothing_of_it(file, tmp_path):
    recent = [view(f"{day}", START + day * DAY, "v", "j", "side") for day in range(5, 38)]
    old = view("old", START + DAY, user_attributes='{"user_age":"30"}', variant="b", score=0.25)
    crowd = [view(f"seed{n}", START + n, item_attributes='{"item_x":"1"}') for n in range(600)]
    with opened(file) as state, opened(tmp_path / "other.sqlite") as other:
        state.append(EventBatch(crowd, seeded=True))
        state.append(
            EventBatch([old], [Outcome("old", True, 0, 12.5), Outcome("stray", True, 0, 1)])
        )
        for replica in (state, other):
            replica.append(EventBatch(recent))
            replica.tidier.flush()
        expire(state, tmp_path / "log")
        assert stored_keys(state.store) == stored_keys(other.store)
        assert pl.read_parquet(tmp_path / "log").select("variant", "served_score").rows() == [
            ("b", 0.25)
        ]
        assert write_log(state.journal.view(), tmp_path / "log") == 33
    log = read_log(tmp_path / "log", LogConfig()).select(
        "event_id", "click", "duration_s", "user_age"
    )
    assert log.rows()[:2] == [("old", 1, 12.5, 30), ("5", 0, None, None)]
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "log").iterdir()} == {0o600}


def test_a_late_reaction_outlives_its_impression_and_reaches_the_log(file, tmp_path):
    needs, liked = Needs((), Features().adding(reaction_counts("like")), None), START + 20 * DAY
    with opened(file, needs) as state:
        state.append(EventBatch([view("a")], [Outcome("a", True, 0, None)]))
        state.tidier.flush()
        state.append(EventBatch(outcomes=[Outcome("a", False, 0, None, {"like": liked})]))
        for first, last in ((1, 40), (40, 60)):
            state.append(
                EventBatch([view(f"{d}", START + d * DAY, "v", "j") for d in range(first, last)])
            )
            expire(state, tmp_path / "log")
            found = counts(State(state.store, needs), liked + 1)
            assert found.get("30d_reacted_like") == (1 if last == 40 else None)
    log = pl.read_parquet(tmp_path / "log").filter(event_id="a")
    columns = "card_type", "click", "like", pl.col("like_timestamp").to_physical()
    assert log.select(columns).rows() == [("news", 1, 1, liked)]


def test_the_housekeeper_folds_and_expires_in_a_process_of_its_own(file, tmp_path):
    with opened(file) as state:
        state.append(EventBatch([view(f"{day}", START + day * DAY) for day in range(34)]))
        assert state.tidier.has_work()
        housekeeper = Housekeeper(file, tmp_path / "log", [])
        housekeeper.start()
        try:
            wait_until(lambda: not state.tidier.has_work())
        finally:
            housekeeper.stop()
    assert pl.read_parquet(tmp_path / "log")["event_id"].to_list() == ["0"]


def test_an_old_log_is_counted_as_of_its_end_and_outlives_the_first_record(file, tmp_path):
    with opened(file) as state:
        state.append(EventBatch([view(f"{d}", START - d * DAY) for d in range(10)], seeded=True))
        found, now = state.features("u", "home", ["i"], {}, 0)
        assert (now, found.impressions[0]) == (START + 1, 10)
        state.append(EventBatch([view("today", START + 999 * DAY)]))
        expire(state, tmp_path / "log")
        assert counts(state, START + 1)["item_30d_all_view"] == 10


def test_updates_merge_and_items_retire_and_return(file):
    def stored():
        found, _ = state.features("u", "home", ["i"], {}, START)
        items = found.items
        return (
            found.user_attributes,
            items.card_types[0],
            [*items.attributes[0]],
            items.is_retired[0],
        )

    with opened(file, Needs(("item_a", "item_b"), Features(), None)) as state:
        item = ItemDetails("video", {"item_a": "1", "item_b": "2"})
        state.upsert({"u": {"user_x": "1", "user_y": "2"}}, {"i": item}, [])
        assert stored() == ({"user_x": "1", "user_y": "2"}, b"video", [b"1", b"2"], False)
        state.tidier.flush()
        partial = {"user_attributes": '{"user_y":""}', "item_attributes": '{"item_b":"3"}'}
        state.append(EventBatch([view("e", card_type="", **partial)]))
        state.upsert({}, {}, ["i"])
        assert stored() == ({"user_x": "1"}, b"video", [b"1", b"3"], True)
        assert [names for names, _ in state.exposures()] == [[]]
        state.upsert({}, {"i": ItemDetails("", {"item_a": ""})}, [])
        state.append(
            EventBatch([view("late", START + 5, item_attributes='{"item_a":"0"}')], seeded=True)
        )
        assert stored() == ({"user_x": "1"}, b"video", [b"", b"3"], False)
