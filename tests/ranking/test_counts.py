"""Live counts equal offline ones, however the events come and wherever they are kept."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.features.test_counter import FEATURES, SECOND, brute_force, rows
from tests.ranking.states import DAY, START, cells, counts, opened, stored_keys, view
from trinity_tf.cache import Cache
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.features.live import CHUNK, COLUMNS, LABEL, Marks
from trinity_tf.logs.timestamps import INSTANT
from trinity_tf.schema.features import is_cell
from trinity_tf.serving.state import chunks, reader
from trinity_tf.serving.state.batches import EventBatch, Outcome
from trinity_tf.serving.state.catalog import ItemDetails
from trinity_tf.serving.state.event_log import as_batch
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.packing import pack_marks, unpack_marks

NEEDS = Needs(("item_topic",), FEATURES, 10.0)


@pytest.fixture(autouse=True, scope="module")
def small_sizes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_MARKS", 4)
        patch.setattr(chunks, "FAN_OUT", 2)
        patch.setattr(reader, "_MANY_EVENTS", 2)
        yield


def messages(events):
    """Each impression, its click and its duration as a batch of its own."""
    for number, event in enumerate(events):
        time, user, item, scenario, card, topic, click, delay, seconds = event
        name, own = f"e{number}", f'{{"item_topic": "{topic or ""}"}}'
        yield EventBatch(
            [view(name, time, user or "", item, scenario, card_type=card, item_attributes=own)]
        )
        yield EventBatch(outcomes=[Outcome(name, click == 1, time + delay if delay else 0, None)])
        yield EventBatch(outcomes=[Outcome(name, False, 0, seconds)])


def features(state, event):
    time, user, item, scenario, _, topic, *_ = event
    details = {item: ItemDetails("", {"item_topic": topic or ""})}
    return state.features(user or "", scenario, [item], details, time)[0]


@settings(max_examples=8)
@given(rows, st.randoms(use_true_random=False))
def test_they_match_a_brute_force_count_in_any_order_with_retries(events, random):
    batches = [*messages(events)]
    batches += batches[::4]
    random.shuffle(batches)
    with (
        tempfile.TemporaryDirectory() as folder,
        opened(Path(folder, "state.sqlite"), NEEDS) as one,
        opened(Path(folder, "state.sqlite"), NEEDS) as two,
    ):
        for batch in batches:
            random.choice([one, two]).append(batch)
            if random.random() < 0.15:
                one.tidier.flush()
            features(two, random.choice(events))  # Leaves keys cached, for later events to update.
        for event in events:
            found = features(two, event)
            assert cells(found) == brute_force(events, event)
            assert found.impressions[0] == cells(found).get(f"item_30d_{event[3]}_view", 0)


def test_they_match_the_batch_counts_through_chunks_caches_and_expiry(tmp_path):
    rng, size = np.random.default_rng(0), 4000
    times = START + np.sort(rng.integers(40 * DAY, size=size))
    delay = pl.duration(hours=5, time_unit="ns")
    click = rng.random(size) < 0.4
    log = pl.DataFrame(
        {
            "event_id": np.arange(size).astype(str),
            "timestamp": pl.Series(times).cast(INSTANT),
            "user_id": rng.zipf(1.5, size).astype(str),
            "item_id": rng.zipf(1.5, size).astype(str),
            "scenario": rng.choice(["a", "b"], size),
            "card_type": rng.choice(["x", "y"], size),
            "item_topic": rng.choice(["s", "t"], size),
            "click": click.astype(np.int8),
            "duration_s": pl.Series(np.where(click, rng.exponential(20, size), np.nan)).fill_nan(
                None
            ),
        }
    )
    log = log.with_columns(click_timestamp=pl.when(click=1).then(pl.col("timestamp") + delay))
    offline = pl.concat(EventCounter(log, layout_of(log, FEATURES)).features())
    with opened(tmp_path / "state.sqlite", NEEDS) as state:
        for number, part in enumerate(offline.iter_slices(100)):
            state.append(as_batch(part.select(log.columns)))
            if number % 3 == 0:
                state.tidier.flush()
                state.tidier.expire(lambda *_: None)
            for row in part.with_columns(pl.col("timestamp").to_physical())[::9].to_dicts():
                asked = "timestamp", "user_id", "item_id", "scenario", "card_type", "item_topic"
                found = features(state, [row[name] for name in asked])
                assert cells(found) == {n: v for n, v in row.items() if is_cell(n) and v}
        assert state.journal.view().meta.expired == START // DAY + 6
        assert stored_keys(state.store)["chunks"] > size

        now, everyone = state.newest(), {}
        for batch in state.users("1", ItemDetails(), "a", now):
            values = np.hstack([batch.user_counts, batch.item_counts]).tolist()
            for name, own in zip(batch.user_ids, values, strict=True):
                assert name not in everyone
                everyone[name] = {
                    n: v for n, v in zip(batch.user_cells + batch.item_cells, own, strict=True) if v
                }
        assert everyone.keys() >= {*log[1000:]["user_id"]}
        assert all(found == counts(state, now, name, "1", "a") for name, found in everyone.items())


def test_a_cached_key_follows_a_burst(tmp_path):
    with opened(tmp_path / "state.sqlite") as state:
        for step in range(1, 30):
            now = START + step * SECOND // 4
            state.append(EventBatch([view(f"{step} {n}", now - 1 - n) for n in range(40)]))
            found = counts(state, now)
            assert found["item_1h_all_view"] == found["scenario_5m_view"] == 40 * step


def test_satisfaction_is_by_scenario_and_by_the_edge_of_the_model_that_asks(tmp_path):
    events = [(1, "u", "i", scenario, "x", "t", click, 0, seconds) for scenario, click, seconds in
              [("a", 1, 60.0), ("a", 1, 10.0), ("a", 0, 60.0), ("b", 1, 60.0)]]  # fmt: skip
    with opened(tmp_path / "state.sqlite", NEEDS) as state, pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "FAN_OUT", 16)
        for batch in messages(events):
            state.append(batch)
        state.tidier.flush()
        for edge, expected in ((10.0, [0, 1]), (None, [2, 2]), (5.0, [1, 2]), (60.0, [0, 0])):
            state.read_as(replace(NEEDS, satisfied_after_s=edge))
            found = [state.features("v", "a", ["i"], {}, s * SECOND)[0] for s in (30, 90)]
            assert [one.satisfied[0] for one in found] == expected


def test_junk_labels_lock_nothing_out_and_count_in_the_totals(tmp_path):
    junk = [view(f"{n}", scenario=f"junk{n}", card_type=f"card{n}") for n in range(500)]
    with opened(tmp_path / "state.sqlite", replace(NEEDS, card_types=("news",))) as state:
        state.append(EventBatch([view("first", scenario="new"), *junk]))
        found = counts(state, START + 1, scenario="new")
    assert (found["1h_new_news_view"], found["item_1h_all_view"]) == (1, 501)
    assert len(found) < 500


def test_marks_are_unpacked_as_they_were_packed():
    rng = np.random.default_rng(0)
    table = rng.choice([0, 1, -1, 127, 128, 10**9, 3 * 10**18, -(10**15)], (900, COLUMNS))
    table[:, [LABEL, CHUNK]] = rng.choice(rng.integers(-(2**63), 2**63, 200), (900, 2))
    marks = Marks(np.repeat([0, 2, 3], [1, 600, 299]), table)
    for found, wanted in zip(unpack_marks(pack_marks(marks, 5)), marks, strict=True):
        assert (found == wanted).all()


def test_a_cache_fills_its_bytes_with_the_latest_values():
    cache = Cache(100_000, len)
    for key in range(1000):
        cache.put(key, bytes(1000))
    assert cache.get(range(1000))[1] == list(range(1000 - 100_000 // 1200))
