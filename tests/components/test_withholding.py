"""Trouble on one scenario, or on one day, stays there: in training and in the counts."""

import json
from contextlib import closing

import numpy as np
import polars as pl
import pytest

from tests.support import artifact, date, make_day, outcomes, untrained, write_day
from trinity_tf import Config, Context, accept, compute_features, status
from trinity_tf.components.artifacts import Examples, Split
from trinity_tf.components.support.new_scenarios import announce
from trinity_tf.components.support.scoring import scan
from trinity_tf.logs.reader import read_log
from trinity_tf.runs.inbox import DAY
from trinity_tf.runs.records import ScenarioDay
from trinity_tf.schema.features import Features, is_cell
from trinity_tf.serving.state.event_log import as_batch
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.replica import State
from trinity_tf.serving.state.seeding import Seeder
from trinity_tf.serving.state.stores import open_store
from trinity_tf.serving.state.withholding import Withholding
from trinity_tf.simulation import faults

ORDER = ["timestamp", "user_id", "item_id"]


def day(number, fault=None, scenario="side"):
    rows = make_day(number, launch=0).with_columns(
        scenario=pl.when(scenario="home").then("scenario").otherwise(pl.lit("side"))
    )
    if fault:
        fault = faults.on_scenario(fault, scenario) if scenario else fault
        return fault(rows, np.random.default_rng(number))
    return rows


def run(pipeline, days):
    for number, rows in days.items():
        write_day(pipeline.data, number, rows)
    return pipeline.run()


def withheld(pipeline):
    return [one["withheld"] for one in status(pipeline.folder.root)["days"]]


def used(pipeline, number):
    """The rows that a day's candidate could train on or be judged by, for each scenario-day."""
    split = artifact(pipeline, Split, number)
    context = Context(date(number), Config(), pipeline.folder, [], None, [])
    parts = [scan(context, p).select(DAY, "scenario") for p in split.fresh + split.judged]
    sizes = pl.concat(parts).group_by(DAY, "scenario").len().collect()
    return {((when - date(0)).days, name): size for when, name, size in sizes.rows()}


def sizes(days):
    return {
        (n, s): size
        for n, rows in days.items()
        for s, size in rows["scenario"].value_counts().rows()
    }


def assert_counted_from(pipeline, number, history, arrival=None):
    """The day's examples have the counts of a log that holds just `history` and the day."""
    examples = artifact(pipeline, Examples, arrival or number).scan()
    daily = examples.filter(pl.col(DAY) == date(number)).collect().sort(ORDER)
    whole = pl.from_pandas(compute_features(pl.concat(history).to_pandas()))
    whole = whole.filter(pl.col("timestamp").dt.date() == date(number)).sort(ORDER)
    cells = list(filter(is_cell, whole.columns))
    assert daily.select(cells).equals(whole.select(cells))


@pytest.mark.parametrize("shard_rows", [2_000_000, 4000])
def test_one_scenario_leaves_training_and_the_counts_until_accepted(tmp_path, shard_rows):
    pipeline = untrained(tmp_path, Config(scale={"shard_rows": shard_rows}))
    days = {0: day(0), 1: day(1, faults.click_everything), 2: day(2)}
    records = run(pipeline, days)
    assert outcomes(records) == ["promoted"] * 3
    assert withheld(pipeline) == [[], ["side"], []]
    assert records[1].notes[0].startswith("Warning: Withheld side. Clicks on side are stuck")
    assert sizes(days).keys() - used(pipeline, 2).keys() == {(1, "side")}
    assert_counted_from(pipeline, 1, [days[0], days[1]])
    assert_counted_from(pipeline, 2, [days[0], days[1].filter(scenario="home"), days[2]])

    assert accept(pipeline.folder.root, date(1)) == sizes(days)[1, "side"]
    days[3] = day(3)
    run(pipeline, {3: days[3]})
    assert used(pipeline, 3) == sizes(days)
    assert artifact(pipeline, Split, 3).unusual == [ScenarioDay(date(1), "side")]
    assert_counted_from(pipeline, 3, days.values())
    assert [len(pipeline.folder.withheld_before(date(n))) for n in range(4)] == [0, 0, 1, 0]

    # Made again after the acceptance, the day is counted as it was.
    file = next(artifact(pipeline, Examples, 2).path.glob("train*"))
    content = file.read_bytes()
    file.unlink()
    run(pipeline, {4: day(4)})
    assert file.read_bytes() == content


@pytest.mark.parametrize("shard_rows", [2_000_000, 4000])
def test_a_day_exported_again_without_its_bots_is_corrected(tmp_path, shard_rows):
    pipeline = untrained(tmp_path, Config(scale={"shard_rows": shard_rows}))
    days = {number: day(number) for number in range(4)}
    first, second = days[1].head(1500), days[1].tail(1500)
    pipeline.data.mkdir()
    second.write_csv(pipeline.data / "unchanged.csv")
    bots = first.filter(scenario="side").with_columns(
        user_id=pl.lit("bot"), click=pl.lit(1, pl.Int64)
    )
    run(pipeline, {0: days[0], 1: pl.concat([first, bots])})
    assert withheld(pipeline) == [[], ["side"]]
    run(pipeline, {1: first, 2: days[2], 3: days[3]})
    assert withheld(pipeline) == [[]] * 4
    assert used(pipeline, 3) == sizes(days)
    assert_counted_from(pipeline, 2, [days[0], days[1].filter(scenario="home"), days[2]])
    assert_counted_from(pipeline, 3, days.values())
    corrected = artifact(pipeline, Examples, 2).scan().filter(pl.col(DAY) == date(1)).collect()
    whole = pl.from_pandas(compute_features(pl.concat([days[0], days[1]]).to_pandas())).tail(3000)
    name = "1d_side_news_view"
    assert corrected[name].sum() == whole.filter(scenario="side")[name].sum()


def test_live_counts_equal_the_examples_while_withheld_and_once_corrected(tmp_path):
    pipeline = untrained(tmp_path)

    def record(number, rows):
        log = read_log(rows.to_pandas(), Config().log)
        ids = pl.format(f"{number}-{{}}", pl.int_range(pl.len()))
        state.append(as_batch(log.with_columns(event_id=ids)))

    def assert_equal_counts(number):
        examples = artifact(pipeline, Examples, number).scan().filter(pl.col(DAY) == date(number))
        rows = examples.with_columns(pl.col("timestamp").to_physical()).collect()
        for row in rows.gather_every(100).rows(named=True):
            live, _ = state.features(
                row["user_id"], row["scenario"], [row["item_id"]], {}, row["timestamp"]
            )
            found = zip(
                live.user_cells + live.item_cells,
                [*live.user_counts, *live.item_counts[0]],
                strict=True,
            )
            assert dict(found) == {name: row[name] for name in cells(rows) if row[name]}

    def cells(rows):
        return [name for name in rows.columns if is_cell(name) and "topic" not in name]

    with closing(open_store(tmp_path / "state.sqlite")) as store:
        state = State(store, Needs((), Features(), None))
        for number, fault in enumerate([None, faults.click_everything, None, None]):
            record(number, day(number, fault))
            run(pipeline, {number: day(number, fault)} | ({1: day(1)} if number == 2 else {}))
            assert_equal_counts(number)
            assert state.read_as(withholding=Withholding.of(pipeline.folder)) == (number in (1, 2))
            assert Seeder(state, pipeline.folder, corrections_only=number < 2).run()


@pytest.mark.parametrize("fault", [faults.lose_half_the_clicks, lambda d, _: d.drop("user_age")])
def test_a_bad_day_that_comes_late_is_withheld_and_blocks_no_other(tmp_path, fault):
    pipeline = untrained(tmp_path)
    run(pipeline, {0: day(0), 2: day(2)})
    assert outcomes(run(pipeline, {1: day(1, fault, None), 3: day(3)})) == ["promoted"]
    assert withheld(pipeline) == [[], ["home", "side"], [], []]
    assert used(pipeline, 3) == sizes({number: day(number) for number in (0, 2, 3)})
    assert accept(pipeline.folder.root, date(1)) == 3000


def test_late_rows_that_complete_a_day_release_it(tmp_path):
    pipeline, rows = untrained(tmp_path), day(1)
    run(
        pipeline,
        {0: day(0), 1: rows.filter((pl.col("click") == 0) | (pl.col("scenario") == "side"))},
    )
    assert withheld(pipeline) == [[], ["home"]]
    run(pipeline, {1: rows, 2: day(2)})
    assert withheld(pipeline) == [[]] * 3
    assert used(pipeline, 2) == sizes({number: day(number) for number in range(3)})


def test_a_day_that_an_earlier_release_blocked_is_wholly_withheld(tmp_path):
    pipeline = untrained(tmp_path)
    run(pipeline, {0: day(0), 1: day(1, faults.duplicate, None)})
    for path in pipeline.folder.root.glob("days/*.json"):
        new = ("withheld", "released", "let_in", "kept_out", "accepted_days")
        record = json.loads(path.read_text())
        path.write_text(json.dumps({key: record[key] for key in record if key not in new}))
    run(pipeline, {2: day(2)})
    assert withheld(pipeline) == [[], ["home", "side"], []]
    assert_counted_from(pipeline, 2, [day(0), day(2)])


@pytest.mark.parametrize(
    ("name", "is_typo"),
    [
        ("Home", True),
        ("hmoe", True),
        ("hom", True),
        ("feed-a", True),
        ("feed_b", False),
        ("tab2", False),
        ("shop", False),
    ],
)
def test_a_new_scenario_is_announced_and_a_slip_is_warned_of(name, is_typo):
    *warnings, note = announce({name: 1200, "home": 5}, {"home", "feed_a", "tab1"})
    assert note == f"New scenario: {name}, with 1,200 rows."
    assert ["typing mistake" in warning for warning in warnings] == [True] * is_typo
