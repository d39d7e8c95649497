import polars as pl
import pytest

from trinity_tf.evaluation.sparing import measure_sparing


def test_a_policy_is_set_beside_a_threshold_that_drops_as_many_in_each_scenario():
    day = pl.DataFrame(
        [
            ("home", "strong", 1, 0.9, False),
            ("home", "strong", 1, 0.6, True),
            ("home", "weak", 0, 0.3, False),
            ("home", "weak", 0, 0.2, True),
            ("new", "other", 1, 0.01, False),
        ],
        ["scenario", "item_id", "satisfied", "p_satisfied", "audience"],
        orient="row",
    )
    policy, threshold = measure_sparing([day]).filter(slice="all").select(pl.col(pl.Float64)).rows()
    assert policy == pytest.approx((0.4, 2 / 3, 0.5, 1))
    assert threshold == pytest.approx((0.4, 1, 0, 2 / 3))
