import math

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import REPO, make_day
from trinity_tf import InputError, compute_features
from trinity_tf.features import counter as counting
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import Layout
from trinity_tf.features.tensor import by_user, tensor_blocks
from trinity_tf.logs.reader import read_log
from trinity_tf.logs.timestamps import INSTANT
from trinity_tf.schema.features import SURFACE, Features, cross, is_cell, window_seconds
from trinity_tf.schema.log_config import LogConfig

SECOND = 10**9
WINDOWS = {"1h": 3600, "1d": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400}
SURFACE_WINDOWS = {window: window_seconds(window) for window in SURFACE.windows}
FEATURES = Features().adding([cross("item_topic")])
LAYOUT = Layout(["a", "b"], ["x", "y"], FEATURES)
SCHEMA = {
    "timestamp": pl.Int64,
    **dict.fromkeys(["user_id", "item_id", "scenario", "card_type", "item_topic"], pl.String),
    "click": pl.Int8,
    "delay": pl.Int64,
    "duration_s": pl.Float64,
}

# Times sit on the windows' edges and a nanosecond to either side, so ties are common.
edges = st.sampled_from([0, *(seconds * SECOND for seconds in WINDOWS.values())])
times = st.builds(lambda a, b, c: a + b + c, edges, edges, st.integers(1, 3))
rows = st.lists(
    st.tuples(
        times,
        *map(
            st.sampled_from,
            (["u", "v", None], ["i", "j"], "ab", "xy", ["t", "s", None], [0, 1, 1, None]),
        ),
        st.none() | edges,
        st.sampled_from([None, 0.0, 3600.0]),
    ),
    max_size=14,
)


def counts(events):
    table = pl.DataFrame(events, SCHEMA, orient="row").with_columns(
        pl.col("timestamp").cast(INSTANT),
        click_timestamp=(pl.col("timestamp") + pl.col("delay")).cast(INSTANT),
    )
    result = pl.concat(EventCounter(table, LAYOUT).features())
    return [{n: v for n, v in row.items() if is_cell(n) and v} for row in result.to_dicts()]


def brute_force(events, query):
    now, result, ages = query[0], {}, {"": [], "item_": []}

    def add(name, amount=1):
        if amount:
            result[name] = result.get(name, 0) + amount

    for time, user, item, scenario, card, topic, click, delay, seconds in events:
        same_user, same_item = user is not None and user == query[1], item == query[2]
        same_scenario = scenario == query[3]
        clicked_at = time + (delay or 0)
        sides = [prefix for prefix, same in (("", same_user), ("item_", same_item)) if same]
        for action, at in [("view", time)] + [("click", clicked_at)] * (click == 1):
            for window, length in SURFACE_WINDOWS.items():
                if now - length * SECOND <= at < now:
                    add(f"scenario_{window}_{action}", same_scenario)
            for window in (w for w, length in WINDOWS.items() if now - length * SECOND <= at < now):
                add(f"here_{window}_{action}", same_user and same_scenario)
                add(f"item_here_{window}_{action}", same_item and same_scenario)
                for scope in (scenario, "all"):
                    add(f"{window}_{scope}_{card}_{action}", same_user)
                    add(f"item_{window}_{scope}_{action}", same_item)
                add(f"pair_{window}_{action}", same_user and same_item)
                if window == "30d":
                    add(
                        f"pair_30d_item_topic_{action}",
                        same_user and bool(topic) and topic == query[5],
                    )
                    for prefix in sides:
                        ages[prefix].append(-((at - now) // SECOND))
        if seconds is not None:
            ended = (clicked_at if click == 1 else time) + int(seconds) * SECOND
            for prefix in sides if now - WINDOWS["30d"] * SECOND <= ended < now else ():
                add(f"{prefix}30d_timed")
                add(f"{prefix}30d_dwell", round(10 * math.log1p(seconds)))
    for prefix, found in ages.items():
        add(f"{prefix}since_last_s", min(found, default=0))
        add(f"{prefix}since_first_s", max(found, default=0))
    return result


@given(rows)
def test_counts_match_a_brute_force_count(events):
    assert counts(events) == [brute_force(events, event) for event in events]


@given(rows, rows, times)
def test_no_row_at_or_after_an_instant_changes_its_counts(events, others, cut):
    past = [event for event in events if event[0] <= cut]
    future = [(event[0] + cut - 1, *event[1:]) for event in others]
    assert counts(future + past)[len(future) :] == counts(past)


@given(rows)
def test_blocks_do_not_matter(events):
    whole = counts(events)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counting, "_BLOCK_CELLS", 300)
        assert counts(events) == whole


def test_the_sample_by_hand():
    table = compute_features(REPO / "data" / "sample.csv")
    assert sum(map(is_cell, table.columns)) == 120
    assert table["1h_classic_news_click"].tolist()[:6] == [0, 0, 1, 1, 0, 0]
    assert table.loc[
        10, ["7d_all_news_view", "30d_all_news_view", "30d_copilot_news_view"]
    ].tolist() == [0, 3, 1]


def test_names_stay_distinct_and_within_limits():
    names = Layout(["all", "a,b"], ["x"]).tensor_cells
    assert {"1h_all_x_view", "1h_%61ll_x_view", "1h_a%2Cb_x_view"} < set(names)
    with pytest.raises(InputError, match="would both be named 1h_a_b_c_view"):
        Layout(["a", "a_b"], ["c", "b_c"])
    with pytest.raises(InputError, match="group the rare values"):
        Layout(["a"], [str(n) for n in range(5000)])


def test_a_shuffled_log_and_one_grouped_by_user_get_the_same_counts():
    log = read_log(make_day(0).to_pandas(), LogConfig()).with_row_index("n")
    shuffled = log.sample(fraction=1, shuffle=True, seed=0)
    grouped = by_user(shuffled)
    assert grouped["user_id"].rle_id().max() + 1 == log["user_id"].n_unique()
    in_order, *others = (pl.concat(tensor_blocks(one)) for one in (log, shuffled, grouped))
    assert all(table.sort("n").equals(in_order) for table in others)
