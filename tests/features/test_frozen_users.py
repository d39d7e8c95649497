import polars as pl

from trinity_tf import Config
from trinity_tf.features.attributes import features_to_count, find_attributes
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.logs.reader import read_log
from trinity_tf.simulation.traffic import simulate


def test_a_frozen_user_knows_nothing_of_the_day_and_the_items_stay_live(tmp_path):
    simulate(tmp_path, "content", 2000)
    config = Config(log={"outcomes": ["like", "hide"]})
    log = read_log(tmp_path, config.log).drop("click_timestamp")
    features = features_to_count(find_attributes(log, config.log), config)
    layout, day = layout_of(log, features), pl.col("timestamp").dt.date()
    first_seen = log.select(pl.col("timestamp").min().over(day, "user_id")).to_series()
    is_last_day = log.select(day == day.max()).to_series()

    def counted(events, freeze):
        counter = EventCounter(events, layout)
        if freeze:
            counter = counter.with_users_at(first_seen.to_physical().to_numpy())
        return pl.concat(counter.features()).filter(is_last_day)

    of_users = layout.cells(c for c in features.counts if c.owner == "user_id")
    of_users += features.taste_cells
    others = layout.cells(c for c in features.counts if c.owner != "user_id")
    frozen, live = counted(log, True), counted(log, False)
    all_at_once = counted(
        log.with_columns(timestamp=pl.when(is_last_day).then(first_seen).otherwise("timestamp")),
        False,
    )
    assert frozen.select(of_users).equals(all_at_once.select(of_users))
    assert not frozen.select(features.taste_cells).equals(live.select(features.taste_cells))
    assert frozen.select(others).equals(live.select(others))
