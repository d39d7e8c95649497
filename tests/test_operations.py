"""Overrides, retention and faults."""

import datetime as dt
import random
import shutil

import numpy as np
import pytest

from benchmarks import faults
from tests.support import artifact, date, make_day, outcomes, untrained, write_day, write_days
from trinity_tf import Config, InputError, accept, promote, rollback, status
from trinity_tf.components.artifacts import Split
from trinity_tf.pipeline.replay import lean_pipeline
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.records import DayRecord
from trinity_tf.runs.releases import publish
from trinity_tf.runs.retention import prune
from trinity_tf.schema.config import RetentionConfig
from trinity_tf.simulation.faults import lose_half_the_clicks


def test_an_accepted_day_joins_the_next_training(tmp_path):
    write_days(tmp_path / "log", 3)
    write_day(tmp_path / "log", 1, lose_half_the_clicks(make_day(1), np.random.default_rng(0)))
    pipeline = untrained(tmp_path)
    pipeline.run(date(1))
    with pytest.raises(InputError, match="was promoted"):
        accept(tmp_path / "run", date(0))
    assert accept(tmp_path / "run", date(1)) == 3000
    pipeline.run()
    assert date(1) in {part.day for part in artifact(pipeline, Split, 2).fresh}
    day = status(tmp_path / "run")["days"][1]
    assert (day["outcome"], day["accepted"]) == ("blocked", True)
    assert day["notes"][-1].startswith("Accepted by hand")


def test_a_forced_promotion_is_recorded_and_can_be_rolled_back(root, tmp_path):
    write_day(tmp_path / "log", 3, make_day(3, launch=2))
    before = RunFolder(root).serving()
    config = Config(training={"learning_rate": 0.5})
    assert outcomes(lean_pipeline(tmp_path / "log", root, config).run()) == ["rejected"]
    release = promote(root, date(3))
    assert (release.version, release.forced) == (before.version + 1, True)
    assert (RunFolder(root).models / str(release.version) / "saved_model.pb").exists()
    assert "by hand" in status(root)["days"][3]["notes"][-1]
    assert rollback(root).model == before.model


def test_a_stale_model_is_warned_of(root):
    assert status(root)["warning"] is None
    RunFolder(root).commit(DayRecord(day=date(9), outcome="skipped", reason=""))
    assert "7 days behind" in status(root)["warning"]


def test_old_days_expire_and_their_rows_are_not_taken_again(tmp_path, monkeypatch):
    monkeypatch.setattr("trinity_tf.components.splitter.TRAINING_DAYS", 2)
    for day in (0, 40, 80):
        write_day(tmp_path / "log", day, make_day(day))
    pipeline = untrained(tmp_path, Config(retention={"days": 35}, gate={"holdout_days": 1}))
    pipeline.run()
    assert [bool(record.artifacts) for record in pipeline.folder.days()] == [False, True, True]
    assert not list(pipeline.folder.root.glob(f"artifacts/{date(0)}/*"))
    write_day(tmp_path / "log", 0, make_day(0))
    write_day(tmp_path / "log", 81, make_day(81))
    (record,) = pipeline.run()
    assert record.notes == [f"Passed over 3,000 rows from before {date(32)}; see retention.days."]


def test_retention_keeps_the_rollback_targets_and_their_models(tmp_path):
    folder, parent = RunFolder(tmp_path), None
    folder.set_config(Config())
    for day in range(20):
        (tmp_path / (model := f"artifacts/{date(day)}/Trainer")).mkdir(parents=True)
        parent = publish(folder, lambda _: None, day=date(day), model=model, parent=parent).version
        folder.commit(
            DayRecord(day=date(day), outcome="promoted", reason="", artifacts={"Model": model})
        )
    rollback(tmp_path, to=8)
    folder.commit(DayRecord(day=date(99), outcome="skipped", reason=""))
    prune(folder, RetentionConfig(days=35, versions=6), dt.date.max)
    assert [release.version for release in folder.releases()] == [3, 4, 5, 6, 7, *range(16, 22)]
    assert {*tmp_path.glob("artifacts/*/*")} == {tmp_path / r.model for r in folder.releases()}
    assert rollback(tmp_path).restored_from == 7


def test_truncated_artifacts_are_made_again_and_change_no_decision(trained, root, tmp_path):
    log = shutil.copytree(trained.data, tmp_path / "log")
    write_day(log, 3, make_day(3, launch=2))
    undisturbed = lean_pipeline(
        log, shutil.copytree(root, tmp_path / "undisturbed"), Config()
    ).run()
    for name in ("events.parquet", "train.parquet", "weights.npz", "statistics.pb"):
        (file,) = root.glob(f"artifacts/{date(2)}/*/{name}")
        file.write_bytes(file.read_bytes()[:500])
    assert [r.reason for r in lean_pipeline(log, root, Config()).run()] == [undisturbed[0].reason]


def test_a_damaged_artifact_whose_source_is_gone_stops_the_run(root, tmp_path):
    write_day(tmp_path / "log", 3, make_day(3, launch=2))
    next(root.glob(f"artifacts/{date(2)}/*/events.parquet")).unlink()
    with pytest.raises(InputError, match="restore it from a backup"):
        lean_pipeline(tmp_path / "log", root, Config()).run()


def test_kill_9_changes_no_decision(trained, tmp_path):
    write_days(tmp_path / "log", 1)
    assert faults.survive(tmp_path / "log", tmp_path / "run", 4, random.Random(0), longest=4) > 0
    assert faults.decisions(tmp_path / "run") == faults.decisions(trained.folder.root)[:1]
