import numpy as np
import polars as pl
import pytest

from trinity_tf.engines.summaries import summary
from trinity_tf.evaluation.gate import Check
from trinity_tf.reports.distributions import shared_bins, shift


def bins_of(name, now, before):
    return shared_bins(summary(pl.Series(name, now)), summary(pl.Series(name, before)))


def test_counts_share_bins_whatever_each_days_range():
    bins = bins_of("item_1d_all_view", [0, 0, 1, 3], [0, 2, 5, 900])
    assert bins.labels == ["0", "1", "2 to 3", "4 to 5", "512 to 900"]
    assert bins.now == [0.5, 0.25, 0.25, 0, 0]
    assert bins.before == [0.25, 0, 0.25, 0.25, 0.25]


def test_an_outlier_is_no_shift_and_a_doubling_is():
    rng = np.random.default_rng(0)
    usual, again = rng.lognormal(3, 1, (2, 20_000))

    def moved(now):
        bins = bins_of("user_spend", now, usual)
        return shift(bins.now, bins.before, (20_000, 20_000))

    assert moved(np.append(again, 1e6)) < 0.01
    assert moved(2 * again) == pytest.approx(0.26, abs=0.03)  # Two normals 0.69 σ apart: 0.27.


def test_a_check_shows_what_its_tolerance_bounds():
    assert Check("COPC", "a", "v1", "pass", 1.3, 0.67, 0.31).worse_by == pytest.approx(-0.03)
    assert Check("AUC", None, "v1", "fail", 0.7, 0.72, 0.01).worse_by == pytest.approx(0.02)
    assert Check("log loss", None, "v1", "fail", 0.5, 0.4, 0.01).worse_by == pytest.approx(0.1)
