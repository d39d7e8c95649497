from pathlib import Path

import pytest

from tests.support import Accept, artifact, outcomes, untrained, write_days
from trinity_tf import Artifact, Component, Context, InputError, UnavailableError
from trinity_tf.components.artifacts import Events, Examples, Model
from trinity_tf.components.base import LINEAGE_FILE, Lineage
from trinity_tf.pipeline.runner import wire
from trinity_tf.runs.folder import read_json


class Crash(Component):
    def run(self, context: Context, out: Path, examples: Examples) -> Artifact:
        raise OSError("No space left on device")


class Untyped(Component):
    def run(self, context, out, examples):
        return Artifact()


def test_wiring_is_checked_before_anything_runs():
    with pytest.raises(
        InputError, match="Crash needs Examples, which no component before it makes"
    ):
        wire([Crash()])
    with pytest.raises(InputError, match="annotate examples with an Artifact type"):
        wire([Untyped()])


def test_a_rerun_reuses_whole_artifacts_and_remakes_truncated_ones(tmp_path):
    write_days(tmp_path / "log", 1)
    with pytest.raises(OSError, match="No space"):
        untrained(tmp_path).insert(Crash(), before=Accept).run()
    (events,), (examples,) = (
        list(tmp_path.rglob(f"{name}.parquet")) for name in ("events", "train")
    )
    written = events.stat().st_mtime_ns
    examples.write_bytes(examples.read_bytes()[:100])
    pipeline = untrained(tmp_path)
    assert outcomes(pipeline.run()) == ["promoted"]
    assert (artifact(pipeline, Events, 0).path / events.name).stat().st_mtime_ns == written
    assert artifact(pipeline, Examples, 0).scan().collect().height == 3000


def test_lineage_names_inputs_config_and_parent(trained):
    model, parent = artifact(trained, Model, 2), trained.folder.releases()[-2]
    lineage = read_json(Lineage, model.path / LINEAGE_FILE)
    assert lineage.parent_model == parent.model
    assert lineage.inputs["examples"] == trained.folder.days()[2].artifacts["Examples"]
    assert lineage.config["gate"]["mode"] == "default"
    assert model.warm_started


def test_two_runs_cannot_share_a_folder(tmp_path):
    write_days(tmp_path / "log", 1)
    pipeline = untrained(tmp_path)
    with (
        pipeline.folder.locked(),
        pytest.raises(UnavailableError, match="another command is writing"),
    ):
        untrained(tmp_path).run()
