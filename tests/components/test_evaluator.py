import pytest

from tests.support import artifact, date
from trinity_tf import Config, rollback
from trinity_tf.components.artifacts import Evaluation
from trinity_tf.components.evaluator import references_for
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.releases import publish


def promote(folder, times):
    for _ in range(times):
        serving = folder.serving()
        parent = serving and serving.version
        publish(folder, lambda _: None, day=date(0), model=f"after {parent}", parent=parent)


def references(folder, oldest_kept=1):
    kept = [release for release in folder.releases() if release.version >= oldest_kept]
    return [release.version for release in references_for(folder.serving(), kept)]


@pytest.mark.parametrize(("promotions", "expected"), [(1, [1]), (3, [3, 1]), (8, [8, 3])])
def test_the_ancestor_is_five_promotions_back_or_the_first(tmp_path, promotions, expected):
    promote(RunFolder(tmp_path), promotions)
    assert references(RunFolder(tmp_path)) == expected


def test_the_ancestor_follows_a_rollback_and_stops_at_what_is_kept(tmp_path):
    folder = RunFolder(tmp_path)
    folder.set_config(Config())
    promote(folder, 9)
    rollback(tmp_path, to=5)  # Version 10 is the fifth model again.
    promote(folder, 2)
    assert references(folder) == [12, 2]
    assert references(folder, oldest_kept=4) == [12, 4]


def test_the_gate_judges_against_both(trained):
    assert {c.against for c in artifact(trained, Evaluation, 2).checks} == {
        "version 2",
        "version 1",
    }
