"""Content, context, positions and reactions, through the service and back out as a log."""

import datetime as dt
from contextlib import ExitStack
from itertools import islice

import grpc
import numpy as np
import polars as pl
import pytest

from tests.ranking.test_service import serving
from trinity_tf import Config, Pipeline, predict
from trinity_tf.client import impression, outcome
from trinity_tf.components.statistics_gen import StatisticsGen
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.logs.reader import read_log
from trinity_tf.logs.values import as_text
from trinity_tf.schema.columns import is_attribute
from trinity_tf.schema.features import is_cell
from trinity_tf.serving.ranking.snapshot import take_snapshot
from trinity_tf.serving.state.exporting import write_log
from trinity_tf.simulation.traffic import simulate_days

CONFIG = Config(
    log={"outcomes": ["like", "hide"], "timezone": "Etc/GMT-1", "kinds": {"item_title": "text"}},
    model={"satisfied_by": "like"},
)
NOW = dt.datetime(2025, 7, 16, tzinfo=dt.UTC)


@pytest.fixture(scope="module")
def log():
    """Two days. A third of the likes have a time of their own."""
    rows = pl.concat(day for _, day in islice(simulate_days("positions", 25_000, seed=100), 2))
    number = pl.int_range(pl.len())
    is_timed = (pl.col("like") == 1) & (number % 3 == 0)
    return rows.with_columns(
        event_id=number.cast(pl.String),
        like_timestamp=pl.when(is_timed).then(pl.col("timestamp") + dt.timedelta(hours=1)),
        item_title=pl.col("item_tags").list.join(" And "),
        user_joined=pl.date(2025, 1, 1) + pl.duration(days="user_age"),
    ).drop("^true_.*$")


@pytest.fixture(scope="module")
def service(log, tmp_path_factory):
    """The first day is trained on and seeded, and the rest is recorded, outcomes first."""
    base = tmp_path_factory.mktemp("content")
    log.write_parquet(base / "log.parquet")
    pipeline = Pipeline(base / "log.parquet", base / "run", CONFIG, reports=False)
    pipeline.replace(StatisticsGen, StatisticsGen(detailed=False)).run(dt.date(2025, 7, 14))
    with ExitStack() as stack:
        server, client = stack.enter_context(serving(base / "run"))
        seeded_until = server.ranking.state.newest()
        rows = log.filter(pl.col("timestamp").to_physical() > seeded_until).to_dicts()
        ids = "event_id", "timestamp", "user_id", "item_id", "scenario", "card_type"
        shown = ["position", *filter(is_attribute, log.columns)]
        client.record(outcomes=[outcome(row["event_id"], hide=row["hide"]) for row in rows])
        client.record([impression(*map(row.get, ids), **picked(row, shown)) for row in rows])
        for part in (["like", "like_timestamp"], ["click", "click_timestamp", "duration_s"]):
            client.rank("", "classic", ["i"])  # Counts what has come, which the next part moves.
            client.record(outcomes=[outcome(row["event_id"], **picked(row, part)) for row in rows])
        yield server, client


def picked(row, names):
    return {name: row[name] for name in names}


def side(row, prefix):
    return picked(row, [n for n in row if n.startswith(prefix) and is_attribute(n)])


def test_counts_and_scores_equal_offline_ones(log, service):
    server, client = service
    data = server.folder.root.parent / "log.parquet"
    events = read_log(data, CONFIG.log)
    events = events.with_columns(as_text(events[n]) for n in filter(is_attribute, events.columns))
    features = server.ranking.manifest.features
    counts = pl.concat(EventCounter(events, layout_of(events, features)).features())
    cells = counts.select(filter(is_cell, counts.columns))
    scores, used = predict(server.folder.root, data), set()
    for number in range(5, log.height, 41):
        row, expected = log.row(number, named=True), scores.iloc[number]
        item = {row["item_id"]: side(row, "item_")} if number % 2 else {}  # Or as it is stored.
        slate = client.rank(
            *(row["user_id"], row["scenario"], [row["item_id"]]),
            items=item,
            context=side(row, "context_"),
            as_of=row["timestamp"],
            with_counts=True,
        )
        offline = {name: value for name, value in cells.row(number, named=True).items() if value}
        assert slate.counts[row["item_id"]] == pytest.approx(offline, abs=0, rel=5e-7)
        used |= offline.keys()
        (item,) = slate.items
        _, _, p_click, p_satisfied, _, _ = item
        assert p_click == pytest.approx(expected["p_click"], abs=1e-5)
        wanted = {"like": expected["p_like"], "hide": expected["p_hide"]}
        assert item.outcomes == pytest.approx(wanted, abs=1e-5)
        assert p_satisfied == item.outcomes["like"]
    assert len(features.taste_cells) == 6
    assert used >= {*features.taste_cells, "30d_reacted_hide", "item_30d_reacted_like"}
    assert "item_30d_depth" in used


def test_context_is_never_a_default_and_the_hour_may_be_given(log, service):
    row = log.row(-1, named=True)

    def p_click(**context):
        asked = row["user_id"], "classic", [row["item_id"]]
        return service[1].rank(*asked, context=context, as_of=NOW).items[0].p_click

    assert p_click() == p_click(context_device="") != p_click(**side(row, "context_"))
    assert p_click() == p_click(context_local_hour=1) != p_click(context_local_hour=20)


def test_the_audience_of_a_described_item_is_scored_as_rank_scores_it(log, service):
    client, item = service[1], side(log.row(0, named=True), "item_")
    item |= {"item_tags": set(item["item_tags"]), "item_vector": np.float32(item["item_vector"])}
    asked = {"context": {"context_device": "phone"}, "as_of": NOW}
    for member in client.audience("new", 3, scenario="classic", item=item, **asked):
        slate = client.rank(member.user_id, "classic", ["new"], items={"new": item}, **asked)
        assert slate.items[0].p_click == pytest.approx(member.p_click, abs=1e-6)


def test_the_filter_counts_the_satisfying_reaction(log, service):
    ranking = service[0].ranking
    items = log["item_id"].unique().to_list()
    ranked = ranking.rank("", "classic", items, as_of=int(NOW.timestamp() + 86_400) * 10**9)
    assert ranked.features.satisfied.sum() == log["like"].sum()
    ranking.fit_priors()
    assert take_snapshot(ranking).scenarios["classic"].best[0].satisfied > 0


def test_the_exported_log_is_the_recorded_one(log, service, tmp_path):
    write_log(service[0].ranking.state.journal.view(), tmp_path / "out", reactions=["share"])
    assert pl.read_parquet(tmp_path / "out")["share"].unique().to_list() == [0]
    log.write_parquet(tmp_path / "log.parquet")
    exported = read_log(tmp_path / "out", CONFIG.log).sort("event_id")
    original = read_log(tmp_path / "log.parquet", CONFIG.log).sort("event_id")
    original = original.join(exported, "event_id", "semi", maintain_order="left")
    assert original.height > 1000
    for name in ("position", "like", "like_timestamp", "hide", "click", "context_device"):
        assert exported[name].equals(original[name])
    for name in ("item_tags", "item_vector"):
        assert exported[name].equals(as_text(original[name]))


def described(vector):
    return {"i": {"item_vector": vector}}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (
            lambda c: c.rank("u", "s", ["i"], items=described([0.5] * 31)),
            "item_vector has 31 numbers, and the model takes 32",
        ),
        (lambda c: c.audience("i", item=described([0.5] * 33)["i"]), "has 33 numbers"),
        (lambda c: c.rank("u", "s", ["i"], items=described([np.inf] * 32)), "finite numbers"),
        (
            lambda c: c.record([impression("e", NOW, "u", "i", "s", item_vector=[np.nan, 0.5])]),
            r"impressions\[0\]: item_vector is not a list of finite",
        ),
        (lambda c: c.record(outcomes=[outcome("e", liek=True)]), "is not in log.outcomes"),
        (lambda c: c.record(outcomes=[outcome("e", like_timestamp=5)]), "must be nanoseconds"),
        (lambda c: c.rank("u", "s", ["i"], context={"user_age": 3}), "must start with context_"),
    ],
)
def test_bad_values_are_refused_with_their_cause(service, call, cause):
    with pytest.raises(grpc.RpcError, match=cause) as error:
        call(service[1])
    assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_vector_of_another_size_is_recorded_and_ranked_as_absent(service):
    client = service[1]
    longest = ", ".join([repr(-1 / 3e5)] * 4096)
    vectors = {"resized": f"[{longest}]", "blank": None}
    client.record([impression(i, NOW, "", i, "other", item_vector=v) for i, v in vectors.items()])
    one, other = client.rank("u", "classic", vectors, as_of=NOW).items
    assert one.p_click == pytest.approx(other.p_click)


def test_an_outcome_that_names_a_reaction_is_no_click_by_default():
    assert outcome("e").click
    assert not outcome("e", hide=True).click
    assert outcome("e", True, like=np.True_, hide=float("nan")).reactions == {"like": 0}
    with pytest.raises(ValueError, match="duration must be True or False"):
        outcome("e", duration=42)
