import numpy as np
import pytest
from scipy.stats import kstest

from trinity_tf import Config, InputError
from trinity_tf.pipeline.daily import Listener
from trinity_tf.simulation.trials import exploration, loop, models
from trinity_tf.simulation.trials.draws import CommonDraws
from trinity_tf.simulation.trials.loop import Plan
from trinity_tf.simulation.trials.run import run_trials, summarise


def test_changes_are_paired_by_seed():
    by_seed = [
        {"control": {"m": base}, "arm": {"m": base + gain}} for base, gain in ((5, 1), (15, 3))
    ]
    control, arm = summarise("t", by_seed)
    assert (control.value, control.change, arm.value) == (10, None, 12)
    assert (arm.change, arm.margin) == pytest.approx((0.2, 12.706 * 0.1), rel=1e-3)


def test_a_row_draws_the_same_numbers_whatever_is_shown_beside_it():
    request, item = np.arange(20_000) // 4, np.arange(20_000) % 97
    whole, part = CommonDraws(1, 2, request, item), CommonDraws(1, 2, request[::7], item[::7])
    first, second = whole.random(20_000), whole.random(20_000)
    assert part.random(2858).tolist() == first[::7].tolist()
    assert kstest(first, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


def test_both_trials_run_in_a_closed_loop(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_ROUNDS_A_DAY", 12)
    plan = Plan(requests=800, training_days=1, trial_days=2)
    results = run_trials(tmp_path, [100], plan, ["audience", "trinity"], Config(), Listener())
    figures = {(result.metric, result.arm): result for result in results}
    assert figures[exploration.SATISFACTION, "audience"].change > 0
    assert figures[exploration.SERVED, "audience"].value == 1
    assert figures[models.SECONDS, "trinity"].value > 0
    written = {path.name for path in tmp_path.iterdir()}
    assert written == {"index.html", "results.csv", "results.parquet"}


def test_an_unknown_arm_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"one of threshold, .* not 'best'"):
        run_trials(tmp_path, [0], Plan(), ["best"], Config(), Listener())
