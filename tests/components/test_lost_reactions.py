"""A reaction that stops being logged."""

import datetime as dt

import polars as pl

from tests.support import artifact, date, make_day, outcomes, untrained, write_day
from trinity_tf import Config, Context
from trinity_tf.components.artifacts import Split, Validation
from trinity_tf.components.support.scoring import scan
from trinity_tf.evaluation.labels import SliceSummary
from trinity_tf.evaluation.reactions import find_stops

CONFIG = Config(log={"outcomes": ["like"]})


def liked(day):
    return make_day(day).with_columns(like=pl.col("click") * (pl.int_range(pl.len()) % 3 == 0))


def stops(**likes):
    sizes = {"big": 10_000, "other": 10_000, "small": 100}
    today = {name: SliceSummary(rows, likes[name], 1) for name, rows in sizes.items()}
    earlier = {name: [SliceSummary(rows, rows // 50, 1)] for name, rows in sizes.items()}
    return [stop.lost.scenario for stop in find_stops("like", date(1), today, earlier)]


def test_a_stop_is_confined_to_its_scenario_unless_the_whole_day_shows_it():
    assert stops(big=150, other=220, small=0) == []
    assert stops(big=3, other=220, small=0) == ["big"]
    assert stops(big=10_000, other=220, small=2) == ["big"]
    assert stops(big=0, other=0, small=0) == [None]


def test_a_reaction_that_was_never_seen_cannot_stop():
    never = SliceSummary(10_000, 0, 1)
    assert not list(find_stops("like", date(1), {"a": never, "new": never}, {"a": [never]}))


def test_the_days_without_likes_train_on_clicks_alone(tmp_path):
    for day in range(4):
        rows = liked(day).with_columns(like=0) if day in (1, 2) else liked(day)
        write_day(tmp_path / "log", day, rows)
    pipeline = untrained(tmp_path, CONFIG)
    records = pipeline.run()
    assert outcomes(records) == ["promoted"] * 4
    warned = [any("Column like is 1 in 0 of 3,000" in n for n in r.notes) for r in records]
    assert warned == [False, True, True, False]

    split = artifact(pipeline, Split, 3)
    context = Context(date(3), CONFIG, pipeline.folder, [], None, [])
    parts = [scan(context, part) for part in split.fresh + split.judged]
    rows = pl.concat(parts, how="diagonal").collect()
    by_day = rows.group_by(pl.col("timestamp").dt.date()).agg(pl.col("like", "click").count())
    assert by_day.sort("timestamp")["like"].to_list() == [3000, 0, 0, 3000]
    assert set(by_day["click"]) == {3000}


def test_a_day_whose_likes_come_late_is_trusted_again(tmp_path):
    pipeline = untrained(tmp_path, CONFIG)
    write_day(tmp_path / "log", 0, liked(0))
    write_day(tmp_path / "log", 1, liked(1).filter(like=0))
    pipeline.run(date(1))
    assert [one.day for one in artifact(pipeline, Validation, 1).lost_reactions] == [date(1)]
    late = liked(1).filter(like=1).with_columns(pl.col("timestamp") + dt.timedelta(milliseconds=1))
    write_day(tmp_path / "log", 2, pl.concat([late, liked(2)]))
    pipeline.run(date(2))
    assert artifact(pipeline, Validation, 2).lost_reactions == []
