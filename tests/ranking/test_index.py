import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.features.test_counter import FEATURES, SECOND, brute_force, rows
from trinity_tf.features.kernel import build_timeline, window_ages, window_bounds, window_sums
from trinity_tf.features.live import LiveTimeline
from trinity_tf.serving.state.batches import EventBatch, Impression, Outcome
from trinity_tf.serving.state.catalog import ItemDetails
from trinity_tf.serving.state.index import Index, Needs

NEEDS = Needs(("item_topic",), FEATURES, 10.0)


def messages(events):
    """Each impression, its click and its duration as a batch of its own."""
    for number, (time, user, item, scenario, card, topic, click, delay, seconds) in enumerate(
        events
    ):
        name, attributes = f"e{number}", f'{{"item_topic": "{topic or ""}"}}'
        yield EventBatch(
            [Impression(name, time, user or "", item, scenario, card, "", "{}", attributes)]
        )
        yield EventBatch(outcomes=[Outcome(name, click == 1, time + delay if delay else 0, None)])
        yield EventBatch(outcomes=[Outcome(name, False, 0, seconds)])


def features(index, event):
    time, user, item, scenario, _, topic, *_ = event
    return index.features(
        user or "", scenario, [item], {item: ItemDetails("", {"item_topic": topic or ""})}, time
    )


@given(rows, st.randoms(use_true_random=False))
def test_live_counts_match_a_brute_force_count_in_any_order_with_retries(events, random):
    index, batches = Index(NEEDS), [*messages(events)] * 2
    random.shuffle(batches)
    for batch in batches:
        index.apply(EventBatch.decode(batch.encode()))
        index.flush()
        features(
            index, random.choice(events)
        )  # Leaves sums cached, which later events must update.
    for event in events:
        found = features(index, event)
        values = [*found.user_counts, *found.item_counts[0]]
        counts = dict(zip(found.user_cells + found.item_cells, values, strict=True))
        assert counts == brute_force(events, event)
        assert found.impressions[0] == counts.get(f"item_30d_{event[3]}_view", 0)


def test_satisfaction_is_counted_by_scenario_once_the_duration_has_run_out():
    events = [(1, "u", "i", scenario, "x", "t", click, 0, seconds) for scenario, click, seconds in
              [("a", 1, 60.0), ("a", 1, 5.0), ("a", 0, 60.0), ("b", 1, 60.0)]]  # fmt: skip
    for needs, expected in ((NEEDS, [0, 1]), (Needs((), FEATURES, None), [2, 2])):
        index = Index(needs)
        for batch in messages(events):
            index.apply(batch)
        index.flush()
        found = [index.features("v", "a", ["i"], {}, seconds * SECOND) for seconds in (30, 90)]
        assert [f.satisfied[0] for f in found] == expected


def test_a_growing_timeline_agrees_with_the_batch_kernel():
    rng, windows = np.random.default_rng(0), np.array([10, 300])
    events = rng.integers([0, 0, 0, 3, -2, 0], [40, 1000, 3, 4, 5, 1], (20_000, 6))
    live, keys = LiveTimeline(windows, 4), np.arange(40)
    for part in np.array_split(events, 7):
        live.add(part)
        live.sums(keys, rng.integers(1000))
    timeline, now = (
        build_timeline(40, 4, *events.T[:2].copy(), events[:, 2:5].copy()),
        np.full(40, 700),
    )
    bounds = window_bounds(timeline, keys, now, windows)
    sums, ages = live.sums(keys, 700)
    assert (sums.reshape(40, -1) == window_sums(timeline, bounds).T).all()
    assert (ages == window_ages(timeline, bounds, now).T).all()
