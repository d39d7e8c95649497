"""Later rows with the same `event_id`."""

import datetime as dt

import polars as pl
import pytest

from tests.support import artifact, date, make_day, untrained, write_day
from trinity_tf import Config, Context, compute_features
from trinity_tf.components.artifacts import Examples, Split
from trinity_tf.components.support.scoring import scan
from trinity_tf.schema.features import is_cell


def test_a_later_row_brings_its_click_and_duration_at_its_own_time(tmp_path):
    (tmp_path / "log.csv").write_text(
        "timestamp,user_id,item_id,scenario,click,duration_s,event_id\n"
        "2025-03-01 10:05,u,a,home,1,,e1\n"
        "2025-03-01 10:00,u,a,home,0,0,e1\n"
        "2025-03-01 10:02,u,b,home,0,,e2\n"
        "2025-03-01 10:06,u,a,home,0,42,e1\n"
        "2025-03-01 10:07,u,a,home,1,99,e1\n"
        "2025-03-01 10:10,u,c,home,0,,e3\n"
    )
    table = compute_features(tmp_path)
    assert table["event_id"].tolist() == ["e1", "e2", "e3"]
    assert table.loc[0, ["click", "duration_s"]].tolist() == [1, 42]
    assert table["1h_all_default_view"].tolist() == [0, 1, 2]
    assert table["1h_all_default_click"].tolist() == [0, 0, 1]


@pytest.mark.parametrize("shard_rows", [2_000_000, 2000])
@pytest.mark.parametrize("delay", [dt.timedelta(0), dt.timedelta(hours=3)])
def test_the_next_days_file_brings_clicks_to_the_counts_and_the_labels(tmp_path, delay, shard_rows):
    days = [
        make_day(day).with_columns(event_id=pl.format(f"{day}-{{}}", pl.int_range(pl.len())))
        for day in range(3)
    ]
    is_late = (pl.col("timestamp").dt.hour() >= 21) & (pl.col("click") == 1)
    late = days[0].filter(is_late).with_columns(pl.col("timestamp") + delay)
    shown = days[0].with_columns(
        click=pl.when(is_late).then(0).otherwise("click"),
        duration_s=pl.when(~is_late).then("duration_s"),
    )
    pipeline = untrained(tmp_path, Config(scale={"shard_rows": shard_rows}))
    for day, rows in enumerate([shown, pl.concat([late, days[1]]), pl.concat([late, days[2]])]):
        write_day(tmp_path / "log", day, rows)
        (record,) = pipeline.run(date(day))
        assert record.rows == 3000
        assert record.notes == [f"{late.height} earlier rows gained a click or a duration."] * (
            day == 1
        )

    whole = pl.from_pandas(compute_features(tmp_path / "log"))
    cells = list(filter(is_cell, whole.columns))
    for day in (1, 2):
        daily = artifact(pipeline, Examples, day).scan().collect().sort("event_id")
        expected = whole.filter(pl.col("event_id").str.starts_with(f"{day}-")).sort("event_id")
        assert daily.select(cells).equals(expected.select(cells))

    split, context = (
        artifact(pipeline, Split, 2),
        Context(date(2), Config(), pipeline.folder, [], None, []),
    )
    first_day = [scan(context, p) for p in split.fresh + split.judged if p.day == date(0)]
    labels = pl.concat(first_day).select(pl.col("click").sum(), pl.col("duration_s").count())
    assert labels.collect().row(0) == (days[0]["click"].sum(),) * 2
