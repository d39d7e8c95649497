import numpy as np
import polars as pl
import pytest

from tests.support import artifact, date, make_day, outcomes, untrained, write_day, write_days
from trinity_tf.components.artifacts import Examples, Schema, Split
from trinity_tf.simulation import faults

RNG = np.random.default_rng(0)


def as_guests(day, share):
    is_guest = pl.int_range(pl.len()) % 10 < 10 * share
    return day.with_columns(user_id=pl.when(is_guest).then(pl.lit("NULL")).otherwise("user_id"))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda d: d.drop("click"), "03-02.csv: no column click"),
        (lambda d: d.drop("timestamp"), "03-02.csv: no column timestamp"),
        (lambda d: d.drop("user_id"), "03-02.csv: no column user_id"),
        (lambda d: d.drop("user_age"), "Column user_age is gone"),
        (lambda d: d.drop("card_type"), "Column card_type is gone"),
        (lambda d: d.with_columns(click=0), "labels are lost"),
        (lambda d: d.with_columns(click=None), "row 2, column click: is empty"),
        (lambda d: d.with_columns(pl.col("click") * 7), "column click: '7'"),
        (lambda d: d.with_columns(-pl.col("duration_s")), "column duration_s: '-"),
        (lambda d: d.with_columns(pl.col("duration_s") * 30), "is it in seconds"),
        (lambda d: d.with_columns(user_age=-9999), "Column user_age is out of range"),
        (lambda d: d.with_columns(user_age=pl.lit("adult")), "between numbers and text"),
        (lambda d: d.with_columns(scenario=pl.int_range(pl.len())), "group the rare values"),
        (lambda d: faults.lose_half_the_clicks(d, RNG), "click rate on home fell"),
        (lambda d: faults.add_bot_clicks(d, RNG), "click rate on home rose"),
        (lambda d: faults.duplicate(d, RNG), "exported twice"),
        (lambda d: as_guests(d, 0.3), "30% of the rows on home have no user_id"),
    ],
)
def test_a_broken_day_is_blocked_and_later_days_run(tmp_path, damage, cause):
    write_days(tmp_path / "log", 3)
    write_day(tmp_path / "log", 1, damage(make_day(1)))
    pipeline = untrained(tmp_path)
    records = pipeline.run()
    assert outcomes(records) == ["promoted", "blocked", "promoted"]
    assert cause in records[1].reason
    split = artifact(pipeline, Split, 2)
    assert date(1) not in {part.day for part in split.fresh + split.judged}


def test_a_steady_share_of_guests_is_no_fault(tmp_path):
    for day in range(3):
        write_day(tmp_path / "log", day, as_guests(make_day(day), 0.5))
    pipeline = untrained(tmp_path)
    assert [(r.outcome, r.notes) for r in pipeline.run()] == [("promoted", [])] * 3
    examples = artifact(pipeline, Examples, 2)
    assert sum(examples.rows.values()) == 3000
    guests = examples.scan().filter(pl.col("user_id").is_null()).collect()
    assert guests["30d_all_news_view"].max() == guests["pair_30d_view"].max() == 0
    assert guests["item_30d_all_view"].max() > 0


def test_growth_and_small_faults_are_not_breakage(tmp_path):
    write_days(tmp_path / "log", 3, launch=1)
    day = make_day(3, rows=30_000, launch=1).with_columns(user_tier=pl.lit("gold"))
    day[5, "item_id"], day[6, "user_age"] = None, 10**6
    write_day(tmp_path / "log", 3, day)
    records = untrained(tmp_path).run()
    assert outcomes(records) == ["promoted"] * 4
    assert "row 7, column item_id: is empty" in records[3].notes[0]


@pytest.mark.parametrize(
    ("column", "leaks"),
    [
        ({"item_watched": pl.col("duration_s")}, True),
        ({"user_reaction": pl.when(click=1).then(pl.lit("liked"))}, True),
        ({"item_total_clicks": pl.col("click").sum().over("item_id")}, True),
        ({"user_total": pl.col("click").sum().over("user_id")}, True),
        ({"item_running": pl.col("click").cum_sum().over("item_id")}, True),
        (
            {"user_clicks_so_far": pl.col("click").cum_sum().over("user_id") - pl.col("click")},
            False,
        ),
        ({"item_price": pl.col("item_id").str.slice(1).cast(int) + 100}, False),
    ],
)
def test_an_attribute_that_gives_the_label_away_is_left_out(tmp_path, column, leaks):
    write_day(tmp_path / "log", 0, make_day(0).with_columns(**column))
    pipeline, (name,) = untrained(tmp_path), column
    (record,) = pipeline.run()
    examples = artifact(pipeline, Examples, 0)
    assert (name not in examples.numeric + examples.categorical) == leaks
    assert any(f"{name} gives the label away" in note for note in record.notes) == leaks


@pytest.mark.parametrize(
    ("change", "since"),
    [
        (lambda d: faults.lose_half_the_clicks(d, RNG), (None, {"home": date(2)})),
        (lambda d: d.drop("user_age"), (date(2), {})),
    ],
)
def test_three_agreeing_days_become_the_new_normal(tmp_path, change, since):
    write_days(tmp_path / "log", 2)
    for day in range(2, 6):
        write_day(tmp_path / "log", day, change(make_day(day)))
    pipeline = untrained(tmp_path)
    assert outcomes(pipeline.run())[2:] == ["blocked", "blocked", "promoted", "promoted"]
    split = artifact(pipeline, Split, 4)
    assert (split.normal_since, split.changed) == since
    assert [part.day for part in split.judged] == [date(2), date(3), date(4)]


def test_days_without_clicks_or_that_disagree_never_do(tmp_path):
    write_days(tmp_path / "log", 1)
    for day, kept in enumerate([0, 0, 0, 0.5, 0.1, 0.5], 1):
        rows = make_day(day)
        write_day(
            tmp_path / "log",
            day,
            rows.with_columns(rows["click"] * (RNG.random(3000) < kept).astype(int)),
        )
    assert outcomes(untrained(tmp_path).run())[1:] == ["blocked"] * 6


def test_the_users_own_schema_is_respected(tmp_path):
    write_days(tmp_path / "log", 3)
    write_day(tmp_path / "log", 1, make_day(1).drop("user_age"))
    pipeline = untrained(tmp_path)
    pipeline.run(date(0))
    schema = (artifact(pipeline, Schema, 0).path / "schema.pbtxt").read_text()
    kept = [f for f in schema.split("feature {") if '"user_age"' not in f]
    pipeline.folder.schema.write_text("feature {".join(kept))
    assert outcomes(pipeline.run(date(1))) == ["promoted"]
    pipeline.folder.schema.write_text(
        'feature { name: "item_topic" type: BYTES string_domain { value: "food" } }'
    )
    (record,) = pipeline.run()
    assert record.outcome == "blocked"
    assert "item_topic" in record.reason
