import json
import os
import socket
import subprocess
import sys

import polars as pl
import pytest

from tests.support import artifact, make_day, outcomes, write_days
from trinity_tf import Config, predict
from trinity_tf.components import example_gen
from trinity_tf.components.artifacts import Examples, Model
from trinity_tf.evaluation.metrics import Scored, auc, copc
from trinity_tf.models import blockwise, feed
from trinity_tf.pipeline.replay import lean_pipeline
from trinity_tf.runs.folder import RunFolder


def quality(root):
    rows = pl.from_pandas(predict(root, make_day(3, launch=2).to_pandas()))
    scored = Scored.of(rows["click"], rows["p_click"], rows["user_id"])
    return auc(scored).value, copc(scored).value


def assert_as_good(root, trained):
    (got_auc, got_copc), (wanted_auc, wanted_copc) = quality(root), quality(trained.folder.root)
    assert got_auc == pytest.approx(wanted_auc, abs=0.01)
    assert got_copc == pytest.approx(wanted_copc, abs=0.07)


def test_the_workers_chunks_hold_every_row_once(monkeypatch):
    monkeypatch.setattr(feed, "_WHOLE_ROWS", 0)
    monkeypatch.setattr(feed, "_CHUNK_CELLS", 100)
    tables = [pl.LazyFrame({"row": range(*span)}) for span in ((0, 1003), (1003, 1005))]
    feeds = [feed.Feed(tables, 7, worker=worker, workers=3) for worker in range(3)]
    chunks = [one.chunk(number) for one in feeds for number in range(one.chunks)]
    assert sorted(pl.concat(chunks)["row"]) == list(range(1005))
    assert max(chunk.height for chunk in chunks) <= 100


def test_training_in_chunks_with_samples_is_as_good(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "_WHOLE_ROWS", 0)
    monkeypatch.setattr(feed, "_CHUNK_CELLS", 200_000)
    monkeypatch.setattr(blockwise, "_TRACE_ROWS", 1000)
    for module in (example_gen, feed):
        monkeypatch.setattr(module, "SAMPLE_ROWS", 2000)
    pipeline = lean_pipeline(trained.data, tmp_path, Config(scale={"shard_rows": 4000}))
    pipeline.run()
    examples = artifact(pipeline, Examples, 2)
    sample = examples.sample("train").collect()
    assert sample.height < 2200
    assert sample["weight"].sum() == pytest.approx(examples.rows["train"], rel=0.05)
    assert_as_good(tmp_path, trained)


@pytest.fixture
def machines(tmp_path):
    """`trinity run` twice, as a chief and a worker on loopback."""
    write_days(tmp_path / "log", 3, launch=2)
    (tmp_path / "log" / "trinity.toml").write_text("scale.distribute = true")
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in (one, two)]}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "trinity_tf", "run", "--data", "log", "--root", "run"],
            cwd=tmp_path,
            env=os.environ
            | {
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": n}}
                )
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for n in range(2)
    ]
    yield processes
    for process in processes:
        process.kill()
        process.communicate()


def test_two_workers_train_as_well_as_one_and_only_the_chief_pushes(trained, machines, tmp_path):
    chief, worker = (process.communicate(timeout=300)[0] for process in machines)
    assert [process.returncode for process in machines] == [0, 0], chief + worker
    assert worker == "The chief has finished.\n"
    folder = RunFolder(tmp_path / "run")
    assert len(folder.releases()) == outcomes(folder.days()).count("promoted") > 1
    model = Model.load(folder.root / folder.days()[0].artifacts["Model"])
    assert model.steps == artifact(trained, Model, 0).steps
    assert_as_good(folder.root, trained)
