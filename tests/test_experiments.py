from dataclasses import replace

import pytest

from trinity_tf import Config
from trinity_tf.pipeline.daily import Listener
from trinity_tf.simulation.trials import exploration, loop
from trinity_tf.simulation.trials.run import run_trials, summarise


def test_changes_are_paired_by_seed():
    by_seed = [
        {"control": {"m": base}, "arm": {"m": base + gain}} for base, gain in ((5, 1), (15, 3))
    ]
    control, arm = summarise("t", by_seed)
    assert (control.value, control.change, arm.value) == (10, None, 12)
    assert (arm.change, arm.margin) == pytest.approx((0.2, 12.706 * 0.1), rel=1e-3)


def test_both_trials_run_in_a_closed_loop(tmp_path, monkeypatch):
    small = replace(loop.PRESET, rows=40_000, days=4, launch_day=0, rows_per_user=100)
    monkeypatch.setattr(loop, "PRESET", small)
    for module in (loop, exploration):
        monkeypatch.setattr(module, "TRAINING_DAYS", 1)
    figures = {(f.metric, f.arm): f for f in run_trials(tmp_path, 1, 3000, Config(), Listener())}
    assert figures["exploration impressions per request", "the paper's rule"].change < 0
    assert 0.02 < figures["satisfaction on explored items", "our default"].value < 0.4
    assert figures["seconds spent per request", "trinity"].value > 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["index.html", "results.parquet"]
