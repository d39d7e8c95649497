"""The pipeline's rows reach the live counts, and none that was also recorded counts twice."""

import sqlite3
from contextlib import ExitStack, closing

import orjson
import polars as pl
import pytest
from zstandard import compress

from tests.ranking.states import NEEDS, START, counts, opened, view
from tests.support import date, make_day, untrained, write_day
from trinity_tf.schema.config import Config
from trinity_tf.schema.features import Features, reaction_counts
from trinity_tf.serving.state.batches import EventBatch, Outcome
from trinity_tf.serving.state.exporting import write_log
from trinity_tf.serving.state.migration import migrate, readable
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.replica import State
from trinity_tf.serving.state.seeding import Seeder, log_batches
from trinity_tf.serving.state.stores import open_store


@pytest.mark.parametrize("ids", [[None] * 3, ["a", "b", "c"], ["x", "y", "z"], ["a", "z", "b"]])
@pytest.mark.parametrize("is_folded", [False, True])
def test_a_warehouse_adds_only_the_rows_that_were_not_recorded(tmp_path, ids, is_folded):
    rows = {"timestamp": START, "user_id": "u", "item_id": "i", "scenario": "home", "click": 1}
    log = pl.LazyFrame({"event_id": pl.Series(ids, dtype=pl.String)} | rows)
    with opened(tmp_path / "state.sqlite") as state:
        state.append(EventBatch([view("a", START + 5), view("b", START + 7)]))
        for _ in range(2):
            if is_folded:
                state.tidier.flush()
            for batch in log_batches(log):
                state.append(batch)
            found = counts(state, START + 9)
            assert (found["item_1h_all_view"], found["item_1h_all_click"]) == (3, 3)
        assert write_log(state.journal.view(), tmp_path / "log") == 2


def test_a_seeded_row_that_is_then_recorded_counts_once_and_is_exported(tmp_path):
    with opened(tmp_path / "state.sqlite") as state:
        state.append(EventBatch([view("\0anonymous"), view("b", item="j")], seeded=True))
        state.append(EventBatch(outcomes=[Outcome("a", True, 0, None)]))
        for _ in range(2):
            state.tidier.flush()
            state.append(EventBatch([view("a", request_id="r"), view("b", item="j")]))
        found = counts(state, START + 1)
        assert (found["1h_all_news_view"], found["1h_all_news_click"]) == (2, 1)
        write_log(state.journal.view(), tmp_path / "log")
    log = pl.read_parquet(tmp_path / "log").select("event_id", "request_id", "click")
    assert log.rows() == [("a", "r", 1), ("b", None, 0)]


def test_an_old_state_is_read_as_it_is_then_converted_and_its_seed_not_added_again(tmp_path):
    seeded = [view(f"\0 {START} {n}")[:9] for n in range(2)], [[f"\0 {START} 1", True, 0, None]]
    batches = [2, *seeded, True], [2, [view("live", START + 1, "v")[:9]], [], False]
    file = tmp_path / "state.sqlite"
    with closing(sqlite3.connect(file)) as old, old:
        old.execute("CREATE TABLE batches (position INTEGER PRIMARY KEY, latest, data)")
        for batch in batches:
            old.execute("INSERT INTO batches (data) VALUES (?)", [compress(orjson.dumps(batch))])
    with closing(open_store(file, read_only=True)) as store, ExitStack() as stack:
        copy = State(readable(store, "UTC", stack), NEEDS)
        assert write_log(copy.journal.view(), tmp_path / "log") == 1
    rows = {"timestamp": START, "user_id": "u", "item_id": "i", "scenario": "home", "click": [0, 1]}
    with opened(file) as state:
        assert migrate(state)
        assert list(state.store.old_batches()) == []
        for batch in log_batches(pl.LazyFrame(rows).with_columns(event_id=pl.lit(None, pl.String))):
            state.append(batch)
        found = counts(state, START + 2)
    assert (found["item_1h_all_view"], found["item_1h_all_click"]) == (3, 1)


def test_rows_and_reactions_that_the_pipeline_gets_a_day_late_are_seeded(tmp_path):
    event_ids = [pl.format(f"{day}-{{}}", pl.int_range(pl.len())) for day in range(2)]
    first, second = (make_day(d, 300).with_columns(event_id=event_ids[d], like=0) for d in range(2))
    liked = first.head(1).with_columns(timestamp=second["timestamp"][0], like=1)
    late = first.head(1).with_columns(event_id=pl.lit("late"), item_id=pl.lit("late"))
    days = first, pl.concat([liked, late, second], how="vertical_relaxed")
    pipeline = untrained(tmp_path, Config(log={"outcomes": ["like"]}))
    needs = Needs((), Features().adding(reaction_counts("like")), None)
    with opened(tmp_path / "state.sqlite", needs) as state:
        for day, rows in enumerate(days):
            write_day(tmp_path / "log", day, rows)
            pipeline.run(date(day))
            assert Seeder(state, pipeline.folder).run()
            assert not Seeder(state, pipeline.folder).is_due
            found = counts(state, state.newest() + 1, liked["user_id"][0], "late")
            assert found.get("30d_reacted_like", 0) == found.get("item_30d_all_view", 0) == day
