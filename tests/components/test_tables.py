"""`[log.tables]` and late reactions in a daily run."""

import datetime as dt
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.components.test_arrivals import Notes
from tests.support import artifact, date, make_day, outcomes, untrained, write_day
from trinity_tf import (
    Artifact,
    Component,
    Config,
    Context,
    InputError,
    Verdict,
    compute_examples,
    predict,
)
from trinity_tf.components.artifacts import Events, Examples, Split
from trinity_tf.components.support.history import COUNTED, all_events, read_batches
from trinity_tf.components.support.scoring import scan
from trinity_tf.logs.reader import read_log
from trinity_tf.runs.events import with_known_labels

LABELS = ["click", "click_timestamp", "duration_s", "like", "like_timestamp"]
SHOWN = ["timestamp", "user_id", "item_id", "scenario", "event_id"]


def flat(day, rows=200):
    return make_day(day, rows).with_columns(
        event_id=pl.format(f"{day}-{{}}", pl.int_range(pl.len())),
        like=(pl.col("duration_s") > 40).fill_null(False).cast(int),
    )


def clicks(rows):
    later = pl.col("timestamp") + dt.timedelta(minutes=30)
    return rows.filter(click=1).select("event_id", later, "duration_s", "like")


def config_for(log, **tables):
    paths = {name: str(log / path) for name, path in tables.items()}
    return Config(log={"outcomes": ["like"], "tables": paths})


def ingesting(base, config):
    pipeline = untrained(base, config)
    del pipeline.components[1:]
    return pipeline


def history(pipeline):
    batches = all_events(pipeline.folder)
    return read_batches(batches, list(batches), COUNTED).sort("event_id")


def assert_same_as_whole(pipeline):
    whole = read_log(pipeline.data, pipeline.config.log).sort("event_id")
    assert_frame_equal(history(pipeline).select(LABELS), whole.select(LABELS))


def training_rows(pipeline, day, of):
    split = artifact(pipeline, Split, day)
    context = Context(date(day), pipeline.config, pipeline.folder, [], None, [])
    parts = [scan(context, part) for part in split.fresh + split.judged]
    return pl.concat(parts, how="diagonal").filter(pl.col("__day") == date(of)).collect()


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").mkdir()
    return tmp_path / "log"


def test_late_outcomes_count_once_and_a_damaged_day_is_made_without_them(tmp_path, log):
    days = [flat(day) for day in range(4)]
    pipeline = ingesting(tmp_path, config_for(log, outcomes="clicks*"))
    write_day(log, 0, days[0].select(SHOWN))
    orphan = clicks(days[0]).head(1).with_columns(event_id=pl.lit("lost"))
    pl.concat([clicks(days[0]).slice(5), orphan]).write_csv(log / "clicks.csv")
    (record,) = pipeline.run()
    on_time = days[0]["click"].sum() - 5
    assert record.notes == [
        f"{200 - on_time} of 200 rows found no match in the outcomes table.",
        f"1 of {on_time + 1} rows read from the outcomes table match no impression.",
    ]

    for day, name in ((1, "clicks.csv"), (2, "clicks-moved.csv"), (3, "clicks-moved.csv")):
        write_day(log, day, days[day].select(SHOWN))
        next(log.glob("clicks*")).unlink()
        clicks(pl.concat(days[: day + 1])).write_csv(log / name)
        if day == 3:
            for damaged in (0, 1):
                (artifact(pipeline, Events, damaged).path / "events.parquet").unlink()
        (record,) = pipeline.run()
        gains = [note for note in record.notes if "gained" in note]
        assert gains == ["5 earlier rows gained a click, a duration or a reaction."] * (day == 1)
        assert_same_as_whole(pipeline)


def test_a_day_waits_for_its_outcomes_but_not_for_ever(tmp_path, log):
    pipeline = ingesting(tmp_path, config_for(log, outcomes="clicks.csv"))
    clicks(flat(0)).write_csv(log / "clicks.csv")
    for day in range(2):
        write_day(log, day, flat(day).select(SHOWN))
    notes = Notes()
    assert [record.day for record in pipeline.run(None, notes)] == [date(0)]
    assert f"nothing for the rows from {date(1)} on" in notes[-1]
    for day in (2, 3):
        write_day(log, day, flat(day).select(SHOWN))
    assert [record.day for record in pipeline.run()] == [date(1)]


def test_a_deleted_files_outcomes_wait_with_their_impressions(tmp_path, log):
    pipeline = ingesting(tmp_path, config_for(log, outcomes="clicks*"))
    days = pl.concat([flat(0), flat(1)])
    write_day(log, 0, days.select(SHOWN))
    clicks(days).write_csv(log / "clicks-0.csv")
    pipeline.run(date(0))
    (log / "clicks-0.csv").unlink()
    (log / "clicks-1.csv").write_text("event_id\n")
    pipeline.run()
    assert history(pipeline)["click"].sum() == days["click"].sum()
    pipeline.run()
    assert len(list(pipeline.folder.root.glob("outcomes/*"))) == 1


def test_a_reaction_that_the_table_gains_gives_earlier_rows_their_zeros(tmp_path, log):
    pipeline = ingesting(tmp_path, config_for(log, outcomes="clicks*"))
    write_day(log, 0, flat(0).select(SHOWN))
    clicks(flat(0)).drop("like").write_csv(log / "clicks-0.csv")
    pipeline.run()
    write_day(log, 1, flat(1).select(SHOWN))
    clicks(pl.concat([flat(0), flat(1)])).write_csv(log / "clicks-1.csv")
    pipeline.run()
    assert_same_as_whole(pipeline)


def test_a_table_that_was_first_taken_for_a_log_file_blocks_nothing(tmp_path, log):
    write_day(log, 0, flat(0).select(SHOWN))
    clicks(flat(0)).write_csv(log / "clicks.csv")
    with pytest.raises(InputError, match="no column click"):
        ingesting(tmp_path, None).run()
    (record,) = ingesting(tmp_path, config_for(log, outcomes="clicks.csv")).run()
    assert record.rows == 200


def test_an_interrupted_day_is_read_again_if_its_outcomes_have_changed(tmp_path, log):
    class Crash(Component):
        def run(self, context: Context, out: Path) -> Split:
            raise KeyboardInterrupt

    pipeline = ingesting(tmp_path, config_for(log, outcomes="clicks.csv"))
    write_day(log, 0, flat(0).select(SHOWN))
    clicks(flat(0)).head(3).write_csv(log / "clicks.csv")
    pipeline.components.append(Crash())
    with pytest.raises(KeyboardInterrupt):
        pipeline.run()
    pipeline.components.pop()
    clicks(flat(0)).write_csv(log / "clicks.csv")
    pipeline.run()
    assert_same_as_whole(pipeline)


def test_repeated_rows_bring_a_reaction_to_a_day_stored_without_it(tmp_path, log):
    pipeline = ingesting(tmp_path, config_for(log))
    write_day(log, 0, flat(0).drop("like"))
    pipeline.run()
    again = flat(0).with_columns(pl.col("timestamp") + dt.timedelta(1))
    write_day(log, 1, pl.concat([again, flat(1)]))
    pipeline.run()
    stored = history(pipeline)
    first = stored.filter(pl.col("event_id").str.starts_with("0-"))
    assert first["like"].sum() == flat(0)["like"].sum() > 0
    assert set(first["like_timestamp"] - first["timestamp"]) == {None, dt.timedelta(1)}
    assert with_known_labels(first.select(SHOWN), stored)["like"].equals(first["like"])


def test_a_day_blocked_for_want_of_its_outcomes_trains_once_they_come(tmp_path, log):
    days = [flat(day, 3000) for day in range(3)]
    items = pl.concat(days).group_by("item_id").agg(topic=pl.col("item_topic").first())
    items.write_csv(log / "items.csv")
    pipeline = untrained(tmp_path, config_for(log, items="items.csv", outcomes="clicks*"))
    for day in range(2):
        write_day(log, day, days[day].select(SHOWN))
    clicks(days[0]).slice(20).write_csv(log / "clicks-0.csv")
    assert outcomes(pipeline.run(date(1))) == ["promoted", "blocked"]
    write_day(log, 2, days[2].select(SHOWN))
    clicks(pl.concat(days)).write_csv(log / "clicks-1.csv")
    assert outcomes(pipeline.run()) == ["promoted"]
    assert not pipeline.folder.withheld_before()
    for day in range(3):
        names = ["event_id", "click", "like", "item_topic"]
        rows = training_rows(pipeline, 2, of=day).select(names)
        assert_frame_equal(rows, days[day].select(names), check_dtypes=False, check_row_order=False)
    assert_same_as_whole(pipeline)


def test_the_leak_check_sees_joined_columns(tmp_path, log):
    rows = flat(0, 3000)
    write_day(log, 0, rows)
    totals = rows.group_by("user_id").agg(clicks=pl.col("click").sum())
    totals.write_parquet(log / "users.parquet")
    pipeline = untrained(tmp_path, config_for(log, users="users.parquet"))
    del pipeline.components[2:]
    pipeline.run()
    assert list(artifact(pipeline, Examples, 0).leaks) == ["user_clicks"]
    with pytest.warns(UserWarning, match="user_clicks is left out"):
        compute_examples(log, pipeline.config)


def test_predict_scores_tables_as_it_does_the_flat_log(root, tmp_path, log):
    rows = flat(3).drop("like")
    rows.write_csv(tmp_path / "flat.csv")
    write_day(log, 3, rows.select(SHOWN))
    rows.select("item_id", "card_type", topic="item_topic").write_csv(log / "items.csv")
    rows.select("user_id", age="user_age").write_csv(log / "users.csv")
    rows.filter(click=1).select("event_id", "click", "duration_s").write_csv(log / "clicks.csv")
    config = config_for(log, items="items.csv", users="users.csv", outcomes="clicks.csv")
    joined, expected = predict(root, log, config), predict(root, tmp_path / "flat.csv")
    assert joined["p_click"].tolist() == expected["p_click"].tolist()


@pytest.mark.parametrize("shard_rows", [2_000_000, 250])
def test_late_reactions_reach_the_counts(tmp_path, log, shard_rows):
    config = config_for(log, outcomes="clicks.csv")
    pipeline = untrained(tmp_path, Config(log=config.log, scale={"shard_rows": shard_rows}))
    del pipeline.components[2:]
    write_day(log, 0, flat(0, 300).select(SHOWN))
    clicks(flat(0, 300)).drop("like").slice(20).write_csv(log / "clicks.csv")
    pipeline.run()
    write_day(log, 1, flat(1).select(SHOWN))
    clicks(pl.concat([flat(0, 300), flat(1)])).write_csv(log / "clicks.csv")
    pipeline.run()
    daily = artifact(pipeline, Examples, 1).scan().collect().sort("event_id")
    whole = pl.from_pandas(compute_examples(log, config)).tail(200).sort("event_id")
    counts = [name for name in whole.columns if name.endswith(("_like", "_click"))]
    assert any(whole[name].sum() for name in counts if name.endswith("_like"))
    assert_frame_equal(daily.select(counts), whole.select(counts))


def test_a_withheld_days_unchanged_rows_are_no_correction(tmp_path, log):
    class Block(Component):
        def run(self, context: Context, out: Path) -> Artifact:
            return Artifact(verdict=Verdict(outcome="blocked", reason="Suspect."))

    days = pl.concat([flat(0), flat(1)])
    days.select("item_id", "card_type").write_csv(log / "items.csv")
    clicks(days).write_csv(log / "clicks.csv")
    pipeline = ingesting(tmp_path, config_for(log, items="items.csv", outcomes="clicks.csv"))
    pipeline.components.append(Block())
    for size in (200, 400):
        days.head(size).select(SHOWN).write_csv(log / "all.csv")
        pipeline.run()
    assert artifact(pipeline, Events, 1).replaced == []
