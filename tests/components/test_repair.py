import json
import os

import polars as pl
import pytest

from tests.support import artifact, date, make_day, outcomes, untrained, write_day, write_days
from trinity_tf import InputError
from trinity_tf.components.artifacts import Events, Examples
from trinity_tf.components.base import Lineage
from trinity_tf.pipeline import integrity
from trinity_tf.pipeline.repair import _same_as


@pytest.fixture
def pipeline(tmp_path):
    """Two of three days are done, so the first day's artifacts have been read and found whole."""
    write_days(tmp_path / "log", 3)
    pipeline = untrained(tmp_path)
    pipeline.run(date(0))
    pipeline.run(date(1))
    return pipeline


def test_damage_that_keeps_the_size_and_the_time_is_repaired(pipeline):
    file = artifact(pipeline, Examples, 0).path / "train.parquet"
    content, stat = file.read_bytes(), file.stat()
    file.write_bytes(content[:100] + bytes(100) + content[200:])
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert outcomes(pipeline.run()) == ["promoted"]
    assert file.read_bytes() == content


def test_other_rows_are_not_taken_for_the_lost_ones(pipeline):
    (artifact(pipeline, Events, 0).path / "events.parquet").unlink()
    write_day(pipeline.data, 0, make_day(0).with_columns(pl.col("click").reverse()))
    with pytest.raises(InputError, match="its inputs have changed"):
        pipeline.run()


def test_a_remade_file_of_equal_size_is_not_equal(tmp_path):
    def lineage(digest):
        return Lineage.model_construct(files={"weights.npz": 9}, digests={"weights.npz": digest})

    check = _same_as(lineage("a"), tmp_path)
    check(lineage("a"))
    with pytest.raises(InputError, match="its inputs have changed"):
        check(lineage("b"))


def test_a_lineage_with_only_sizes_still_serves(pipeline):
    for path in pipeline.folder.root.glob("artifacts/*/*/lineage.json"):
        lineage = json.loads(path.read_text())
        del lineage["digests"]
        path.write_text(json.dumps(lineage))
    intact = artifact(pipeline, Events, 0).path / "events.parquet"
    file = artifact(pipeline, Examples, 0).path / "train.parquet"
    content, written = file.read_bytes(), intact.stat().st_mtime_ns
    file.write_bytes(content[:100])
    assert outcomes(pipeline.run()) == ["promoted"]
    assert (file.read_bytes(), intact.stat().st_mtime_ns) == (content, written)


def test_a_run_reads_only_the_artifacts_that_are_new(pipeline, monkeypatch):
    days, digest = set(), integrity.digest

    def recorded(file):
        days.add(file.parent.parent.name)
        return digest(file)

    monkeypatch.setattr(integrity, "digest", recorded)
    pipeline.run()
    assert days == {str(date(1))}
