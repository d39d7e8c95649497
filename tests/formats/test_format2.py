"""A run folder and online state of format 2, which took lists and dates as categories."""

import datetime as dt
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.formats.make import ITEMS, NOW, write_described_day
from tests.ranking.test_service import serving
from tests.support import artifact
from trinity_tf import Pipeline, predict
from trinity_tf.components.artifacts import Examples, Model
from trinity_tf.pipeline.integrity import is_whole
from trinity_tf.runs.folder import FORMAT_VERSION, RunFolder


def unpacked(folder):
    folder.mkdir(exist_ok=True)
    subprocess.run(
        ["tar", "-xf", Path(__file__).with_name("format2.tar.xz"), "-C", folder], check=True
    )
    return folder / "run"


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    return RunFolder.open(unpacked(tmp_path_factory.mktemp("format2"))).root


@pytest.fixture
def old(migrated, tmp_path):
    return shutil.copytree(migrated, tmp_path / "run")


def test_it_opens_whole_and_keeps_its_scores(migrated, old, tmp_path):
    assert json.loads((old / "trinity-run.json").read_text())["format_version"] == FORMAT_VERSION
    assert all(map(is_whole, old.glob("artifacts/*/*")))
    expected = json.loads((migrated.parent / "expected.json").read_text())
    write_described_day(tmp_path / "log", 1)
    scores = predict(old, tmp_path / "log")["p_click"]
    assert_allclose(scores, np.array(expected["predicted"]), atol=1e-6)
    with serving(old) as (_, client):
        for items in ({}, {ITEMS[1]: {"item_tags": ["a3", "z2"]}}):
            slate = client.rank(
                "u2", "home", ITEMS, items=items, as_of=NOW + dt.timedelta(minutes=5)
            )
            scores = {item.item_id: item.p_click for item in slate.items}
            assert scores == pytest.approx(expected["ranked"], abs=1e-6)


def test_damage_still_shows_after_migrating(tmp_path):
    root = unpacked(tmp_path)
    for weights in root.glob("artifacts/*/*/weights.npz"):
        weights.write_bytes(weights.read_bytes()[::-1])
    RunFolder.open(root)
    damaged = [path.name.split("-")[0] for path in root.glob("artifacts/*/*") if not is_whole(path)]
    assert damaged == ["Trainer"] * 2


def test_it_trains_on_though_its_columns_change_kind(old, tmp_path):
    for day in range(3):
        write_described_day(tmp_path / "log", day)
    pipeline = Pipeline(tmp_path / "log", old, reports=False)
    (record,) = pipeline.run()
    assert (record.rows, record.outcome) == (1500, "promoted")
    assert artifact(pipeline, Model, 2).warm_started
    found = artifact(pipeline, Examples, 2).attributes
    kinds = [found.kinds[f"item_{name}"] for name in ("tags", "vector", "published")]
    assert kinds == ["tags", "vector", "time"]
    assert found.has_position
