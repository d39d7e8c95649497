import json
import runpy

import numpy as np
import polars as pl
import pytest

from tests.support import REPO, artifact, date, make_day, outcomes, write_day
from trinity_tf import Config, InputError, Pipeline, predict, rollback, status
from trinity_tf.components import pusher
from trinity_tf.components.artifacts import Examples, Model, Split
from trinity_tf.models.loading import load_ranker
from trinity_tf.pipeline.replay import lean_pipeline
from trinity_tf.runs.folder import RunFolder
from trinity_tf.simulation.faults import shuffle_labels


@pytest.fixture
def log(trained, tmp_path):
    """Just the next day: the run folder holds the history."""
    write_day(tmp_path / "log", 3, make_day(3, launch=2))
    return tmp_path / "log"


def test_a_second_call_does_nothing(trained):
    def files():
        return {p: p.stat().st_mtime_ns for p in trained.folder.root.rglob("[!.]*") if p.is_file()}

    trained.run()
    before = files()
    assert trained.run() == []
    assert files() == before


def test_the_same_seed_gives_the_same_models_in_one_run_or_several(trained, tmp_path):
    for day in range(3):
        again = lean_pipeline(trained.data, tmp_path, Config())
        again.run(date(day))
    decisions = [[(r.outcome, r.reason) for r in p.folder.days()] for p in (trained, again)]
    assert decisions[0] == decisions[1]
    assert artifact(again, Model, 2).losses == artifact(trained, Model, 2).losses


def test_the_next_day_builds_on_a_rollback(root, log):
    last = status(root)["serving_version"]
    restored = rollback(root, to=1)
    assert (restored.version, restored.restored_from) == (last + 1, 1)
    models = RunFolder(root).models
    graphs = [(models / str(v) / "saved_model.pb").read_bytes() for v in (1, restored.version)]
    assert graphs[0] == graphs[1]
    with pytest.raises(InputError, match="first model"):
        rollback(root)
    pipeline = lean_pipeline(log, root, Config())
    assert outcomes(pipeline.run()) == ["promoted"]
    lineage = json.loads((artifact(pipeline, Model, 3).path / "lineage.json").read_text())
    assert lineage["parent_model"] == restored.model
    fresh = [part.day for part in artifact(pipeline, Split, 3).fresh if part.share == "train"]
    assert fresh == [date(1), date(2), date(3)]
    assert rollback(root).model == restored.model


@pytest.mark.parametrize("learning_rate", [3, 1e30])
def test_a_diverged_candidate_is_rejected(root, log, learning_rate):
    before = status(root)["serving_version"]
    config = Config(training={"learning_rate": learning_rate, "weight_decay": 0})
    assert outcomes(lean_pipeline(log, root, config).run()) == ["rejected"]
    assert status(root)["serving_version"] == before


def test_shuffled_labels_are_blocked_however_long_they_last(root, log):
    for day in range(3, 6):
        write_day(log, day, shuffle_labels(make_day(day, launch=2), np.random.default_rng(day)))
    records = lean_pipeline(log, root, Config()).run()
    assert outcomes(records) == ["blocked"] * 3
    assert all("wrong rows" in record.reason for record in records)


def test_an_export_that_disagrees_is_rejected_and_an_interrupted_push_is_not_repeated(
    root, log, monkeypatch
):
    before = status(root)["serving_version"]
    pipeline = lean_pipeline(log, root, Config()).replace(pusher.Pusher, pusher.Pusher())
    with monkeypatch.context() as patch:
        patch.setattr(
            pusher,
            "flat_request",
            lambda m, rows, real=pusher.flat_request: real(m, rows.reverse()),
        )
        (record,) = pipeline.run()
    assert (record.outcome, record.serving_version) == ("rejected", before)
    assert record.reason.startswith("The export is wrong: signature serving_default gives p_click")
    assert len(list(pipeline.folder.models.iterdir())) == before
    write_day(log, 4, make_day(4, launch=2))
    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "commit", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            pipeline.run()
    assert [record.serving_version for record in pipeline.run()] == [before + 1]


def test_another_network_starts_afresh_and_must_pass_the_gate(root, log):
    pipeline = lean_pipeline(log, root, Config(model={"name": "trinity-ple"}))
    (record,) = pipeline.run()
    assert "new weights" in record.notes[0]
    assert "for version" in record.reason


def test_predict_uses_the_stored_history(trained):
    examples = artifact(trained, Examples, 2).scan().sort("timestamp", "user_id").collect()
    ranker = load_ranker(trained.folder.root / trained.folder.serving().model)
    expected = ranker.score(examples)["p_click"].to_numpy()
    day = make_day(2, launch=2).sort("timestamp", "user_id")
    for data in (trained.data, day.to_pandas(), day.drop("click", "duration_s").to_pandas()):
        scores = predict(trained.folder.root, data).tail(3000).sort_values(["timestamp", "user_id"])
        np.testing.assert_allclose(scores["p_click"], expected, atol=1e-6)


def test_the_custom_pipeline(tmp_path):
    day = make_day(0)
    write_day(
        tmp_path / "log",
        0,
        day.with_columns(user_id=pl.when(click=1).then(pl.lit("bot")).otherwise("user_id")),
    )
    write_day(tmp_path / "log", 1, make_day(1, rows=100))
    build = runpy.run_path(REPO / "pipeline" / "custom_pipeline.py")["build"]
    records = build(tmp_path / "log", tmp_path / "run").run()
    assert outcomes(records) == ["blocked", "skipped"]
    assert records[0].reason == "One user made 100% of the clicks."


def test_a_folder_from_a_later_release_is_refused(root):
    (root / "trinity-run.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="upgrade Trinity"):
        Pipeline(root, root)
