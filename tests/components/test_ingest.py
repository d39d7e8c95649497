import datetime as dt
import gzip

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.support import artifact, date, make_day, outcomes, untrained, write_day, write_days
from trinity_tf import Config, InputError, compute_features
from trinity_tf.components.artifacts import Events, Examples, Split
from trinity_tf.components.example_gen import is_held_out
from trinity_tf.runs.inbox import DAY
from trinity_tf.schema.features import is_cell


def test_daily_counts_equal_those_of_the_whole_log(tmp_path):
    for day in (0, 1, 8, 31, 32):
        write_day(tmp_path / "log", day, make_day(day, rows=600, launch=8))
    pipeline = untrained(tmp_path)
    for day in (0, 8, 32):
        pipeline.run(date(day))
    daily = artifact(pipeline, Examples, 32).scan().sort("timestamp", "user_id").collect()
    whole = (
        pl.from_pandas(compute_features(tmp_path / "log")).tail(600).sort("timestamp", "user_id")
    )
    cells = list(filter(is_cell, whole.columns))
    assert_frame_equal(daily.select(cells), whole.select(cells))


def test_a_day_reads_only_the_history_its_windows_need(tmp_path):
    write_days(tmp_path / "log", 1)
    pipeline = untrained(tmp_path)
    pipeline.run()
    (artifact(pipeline, Events, 0).path / "events.parquet").unlink()
    write_day(tmp_path / "log", 40, make_day(40))
    assert outcomes(pipeline.run()) == ["promoted"]


def test_each_row_is_taken_once_however_its_file_changes(tmp_path):
    log, days = tmp_path / "log", [make_day(day) for day in range(3)]
    log.mkdir()
    pipeline = untrained(tmp_path)
    pl.concat([days[0].head(2000), days[1].head(10)]).write_csv(log / "all.csv")
    pipeline.run(date(0))
    pl.concat(days[:2]).write_csv(log / "all.csv")
    (record,) = pipeline.run()
    assert record.notes == ["1,000 rows of earlier days arrived late."]
    (log / "old.csv.gz").write_bytes(gzip.compress((log / "all.csv").read_bytes()))
    days[2].write_csv(log / "all.csv")
    pipeline.run()
    taken = [sum(artifact(pipeline, Examples, day).rows.values()) for day in range(3)]
    assert taken == [2000, 4000, 3000]


def test_rows_wait_when_their_file_is_no_longer_named(tmp_path):
    first, second = make_day(0), make_day(1)
    write_day(tmp_path / "log", 0, pl.concat([first, second.head(100)]))
    pipeline = untrained(tmp_path)
    pipeline.run(date(0))
    write_day(tmp_path / "log", 1, second.tail(2900))
    pipeline.data = tmp_path / "log" / f"{date(1)}.csv"
    assert pipeline.run()[0].rows == 3000


def test_waiting_rows_count_once_however_often_their_file_is_replaced(tmp_path):
    log, pipeline = tmp_path / "log", untrained(tmp_path)
    write_day(log, 0, make_day(0))
    for size in (100, 200, 3000):
        for old in log.glob("part*"):
            old.unlink()
        make_day(1).head(size).tail(2950).write_csv(log / f"part{size}.csv")
        pipeline.run(date(0))
    assert pipeline.run()[0].rows == 3000


def test_an_event_id_counts_once_across_days(tmp_path):
    for day in range(2):
        ids = pl.int_range(pl.len()) + 2900 * day
        write_day(tmp_path / "log", day, make_day(day).with_columns(event_id=ids))
    assert [record.rows for record in untrained(tmp_path).run()] == [3000, 2900]


def test_a_scenario_in_another_letter_case_is_pointed_out(tmp_path):
    write_days(tmp_path / "log", 1, rows=50)
    write_day(tmp_path / "log", 1, make_day(1, 50).with_columns(scenario=pl.lit("Home")))
    assert "'Home' and 'home' differ only in letter case" in untrained(tmp_path).run()[1].notes[0]


def test_a_first_run_that_needs_a_config_spends_no_day(tmp_path):
    write_day(tmp_path / "log", 0, make_day(0).rename({"user_id": "uid"}))
    with pytest.raises(InputError, match="no column user_id"):
        untrained(tmp_path).run()
    assert outcomes(untrained(tmp_path, Config(log={"columns": {"user_id": "uid"}})).run()) == [
        "promoted"
    ]


@pytest.mark.parametrize(
    "damage",
    [
        {"click": 0},
        {"user_id": pl.when(pl.int_range(pl.len()) > 900).then("user_id")},
        {"item_id": pl.when(pl.int_range(pl.len()) > 50).then("item_id")},
    ],
)
def test_a_corrected_day_replaces_the_blocked_one(tmp_path, damage):
    write_days(tmp_path / "log", 1)
    write_day(tmp_path / "log", 1, make_day(1).with_columns(**damage))
    pipeline = untrained(tmp_path)
    assert outcomes(pipeline.run()) == ["promoted", "blocked"]
    write_days(tmp_path / "log", 4)
    assert outcomes(pipeline.run()) == ["promoted", "promoted"]
    assert sum(artifact(pipeline, Examples, 2).rows.values()) == 6000
    name = "30d_all_news_click"
    daily = artifact(pipeline, Examples, 3).scan().select(name).collect()[name]
    assert daily.sum() == compute_features(tmp_path / "log")[name].tail(3000).sum()


def test_small_and_empty_days_are_skipped_and_carry_forward(tmp_path):
    for day, rows in ((0, 100), (2, 3000), (3, 5)):
        write_day(tmp_path / "log", day, make_day(day, rows))
    pipeline = untrained(tmp_path)
    assert outcomes(pipeline.run()) == ["skipped", "skipped", "promoted", "skipped"]
    assert [part.day for part in artifact(pipeline, Split, 2).fresh] == [date(0), date(2)]


def test_held_out_rows_join_training_three_trusted_days_later(tmp_path):
    write_days(tmp_path / "log", 4)
    pipeline = untrained(tmp_path)
    pipeline.run()
    split = artifact(pipeline, Split, 3)
    assert [part.name for part in split.judged] == [f"{date(day)}/holdout" for day in (1, 2, 3)]
    assert [part.day for part in split.fresh if part.share == "holdout"] == [date(0)]


@pytest.mark.parametrize("request_id", [pl.lit(None, pl.String), pl.col("user_id")])
def test_whole_requests_are_held_out(request_id):
    rows = pl.concat([make_day(0)] * 2).with_columns(
        pl.lit(date(0)).alias(DAY), request_id=request_id
    )
    rows = rows.with_columns(held=is_held_out(rows, 0.1))
    assert rows["held"].mean() == pytest.approx(0.1, abs=0.04)
    key = ["request_id"] if rows["request_id"].count() else ["user_id", "timestamp"]
    assert rows.n_unique([*key, "held"]) == rows.n_unique(key)


def test_a_day_waits_until_it_is_complete(tmp_path):
    now = dt.datetime.now(dt.UTC)
    write_day(tmp_path / "log", 0, make_day(0, 50).with_columns(timestamp=now))
    pipeline = untrained(tmp_path)
    assert pipeline.run() == []
    assert [record.day for record in pipeline.run(until=now.date())] == [now.date()]


def test_days_are_cut_in_the_configured_zone_which_cannot_change(tmp_path):
    rows = make_day(0, 200).with_columns(pl.col("timestamp").dt.replace_time_zone("UTC"))
    write_day(tmp_path / "log", 0, rows)
    records = untrained(tmp_path, Config(log={"timezone": "Asia/Tokyo"})).run()
    assert records[0].rows == rows.filter(pl.col("timestamp").dt.hour() < 15).height
    with pytest.raises(InputError, match='set log.timezone = "Asia/Tokyo"'):
        untrained(tmp_path, Config()).run()


def test_a_damaged_file_blocks_its_day_or_stops_the_run_if_it_has_none(tmp_path):
    write_days(tmp_path / "log", 1)
    (tmp_path / "log" / f"{date(1)}.parquet").write_bytes(b"PAR1")
    assert outcomes(untrained(tmp_path).run()) == ["promoted", "blocked"]
    (tmp_path / "log" / "other.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match="other.parquet: cannot be read"):
        untrained(tmp_path).run()
