"""Running replicas and `predict` follow what the pipeline withholds and releases."""

import polars as pl
import pytest

from tests.ranking.states import counts, opened, view
from tests.ranking.test_service import serving
from tests.support import date, make_day, wait_until, write_day
from trinity_tf import Config, accept, predict
from trinity_tf.client import impression, outcome
from trinity_tf.pipeline.replay import lean_pipeline
from trinity_tf.runs.records import ScenarioDay
from trinity_tf.serving.state.batches import EventBatch
from trinity_tf.serving.state.withholding import Withholding

HOUR = 3600 * 10**9
END = 1_709_596_800 * 10**9  # Of the fourth day.


def test_recorded_events_leave_every_replica_and_return(root, tmp_path):
    stuck = make_day(3, launch=2).with_columns(
        click=1, duration_s=None, event_id=pl.int_range(pl.len())
    )
    stuck = stuck.with_columns(pl.col("duration_s").cast(pl.Float64))
    write_day(tmp_path / "log", 3, stuck)
    question = make_day(4).head(1).drop("click", "duration_s")
    asked = question.row(0, named=True)
    now = question["timestamp"].dt.epoch("ns")[0]

    def online(client):
        user = {"user_age": asked["user_age"]}
        item = {asked["item_id"]: {name: asked[name] for name in ("card_type", "item_topic")}}
        slate = client.rank(asked["user_id"], "home", item, items=item, user=user, as_of=now)
        return slate.items[0].p_click

    def assert_all_agree():
        offline = predict(root, question.to_pandas())["p_click"][0]
        wait_until(lambda: [online(one), online(two)] == pytest.approx([offline] * 2, abs=1e-6))
        return offline

    with serving(root) as (_, one), serving(root, seed=False) as (_, two):
        names = "event_id", "timestamp", "user_id", "item_id", "scenario", "card_type"
        rows = (
            stuck.with_columns(pl.col("timestamp").dt.epoch("ns"))
            .select(*names, "item_topic")
            .rows()
        )
        views = [impression(*row[:6], item_topic=row[6]) for row in rows]
        one.record(views, [outcome(row[0], click=True) for row in rows])
        live = online(two)
        (record,) = lean_pipeline(tmp_path / "log", root, Config()).run()
        assert record.outcome == "blocked"
        assert assert_all_agree() < live - 0.01
        accept(root, date(3))
        assert assert_all_agree() == pytest.approx(live, abs=1e-6)


def test_a_scenario_day_is_cut_in_the_logs_zone(tmp_path):
    withholding = Withholding(frozenset([ScenarioDay(date(3), "home")]), timezone="Asia/Tokyo")
    end = END - 9 * HOUR
    times = end - 24 * HOUR - 1, end - 24 * HOUR, end - 1, end
    shown = [view(f"{n}", time, item=f"{n}") for n, time in enumerate(times)]
    with opened(tmp_path / "state.sqlite", withholding=withholding) as state:
        state.append(EventBatch([*shown, view("4", end - 1, item="4", scenario="side")]))
        found = [counts(state, end + 1, item=f"{n}").get("item_30d_all_view", 0) for n in range(5)]
    assert found == [1, 0, 0, 1, 1]
