import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trinity_tf.evaluation import metrics
from trinity_tf.evaluation.metrics import Scored


def scored(label, p, user):
    return Scored(np.float64(label), np.float64(p), np.array(user), max(user) + 1)


@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from([0.1, 0.2, 0.5, 0.9])), min_size=1))
def test_auc_counts_pairs(rows):
    wins = [np.sign(p - q) / 2 + 0.5 for y, p in rows if y for z, q in rows if not z]
    table = scored(*zip(*rows, strict=True), [0] * len(rows))
    expected = pytest.approx(np.mean(wins) if wins else np.nan, nan_ok=True)
    assert metrics.auc(table).value == expected
    assert metrics.user_auc(table, table.user).value == expected


def test_by_hand():
    rows = scored([1, 0, 0, 1, 0, 1], [0.8, 0.2, 0.2, 0.2, 0.8, 0.8], [0, 0, 0, 1, 1, 2])
    assert metrics.copc(rows).value == pytest.approx(1)
    assert metrics.user_auc(rows, rows.user).value == pytest.approx(3 / 5)
    assert metrics.log_loss(rows).value == pytest.approx(-np.log([0.8] * 4 + [0.2] * 2).mean())
    assert metrics.calibration_error(rows).value == pytest.approx(1 / 3 - 0.2)


def test_ndcg_shares_ties_and_passes_over_requests_of_one_class():
    slate = np.array([0, 0, 0, 1, 1, 2, 2, 3])
    rows = scored([0, 1, 1, 1, 0, 0, 0, 1], [0.9, 0.5, 0.1, 0.3, 0.3, 0.2, 0.1, 0.5], slate)
    second = 1 / np.log2(3)
    expected = np.mean([(second + 0.5) / (1 + second), (1 + second) / 2])
    assert metrics.slate_ndcg(rows, slate).value == pytest.approx(expected)
    assert np.isnan(metrics.slate_ndcg(rows.where(slate > 1), slate[slate > 1]).value)
    assert np.isnan(metrics.slate_ndcg(rows.where(slate > 9), slate[slate > 9]).value)


@pytest.mark.parametrize("metric", [metrics.auc, metrics.copc, metrics.log_loss])
def test_errors_match_resampling_users(metric):
    rng = np.random.default_rng(0)
    user, noise = np.arange(200).repeat(15), rng.normal(size=3000)
    label = rng.random(3000) < 1 / (1 + np.exp(1 - noise - rng.normal(0, 1.5, 200)[user]))
    rows = scored(label, 1 / (1 + np.exp(1 - noise)), user)
    draws = (rng.integers(200, size=(200, 1)) * 15 + np.arange(15) for _ in range(400))
    values = [metric(rows.where(draw.ravel())).value for draw in draws]
    assert metric(rows).error == pytest.approx(np.std(values), rel=0.12)
