"""A run folder and online state that release 0.1.0 stored; make.py shows what is in them."""

import datetime as dt
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.formats.make import ITEMS, NOW, exported_day
from tests.ranking.test_service import serving
from tests.support import artifact, write_day
from trinity_tf import Pipeline, compute_features, predict, rollback, status
from trinity_tf.components.artifacts import Examples, Model
from trinity_tf.runs import migrations
from trinity_tf.runs.folder import RunFolder
from trinity_tf.schema.features import is_cell


def unpacked(folder):
    folder.mkdir(exist_ok=True)
    subprocess.run(
        ["tar", "-xf", Path(__file__).with_name("format1.tar.xz"), "-C", folder], check=True
    )
    return folder / "run"


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    """The first attempt is interrupted part-way."""
    root = unpacked(tmp_path_factory.mktemp("format1"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(migrations, "republish", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            RunFolder.open(root)
    return RunFolder.open(root).root


@pytest.fixture
def old(migrated, tmp_path):
    return shutil.copytree(migrated, tmp_path / "run")


@pytest.fixture
def expected(migrated):
    return json.loads((migrated.parent / "expected.json").read_text())


def test_status_reads_it_as_it_is(tmp_path):
    state = status(unpacked(tmp_path))
    assert state["serving_version"] == 2
    assert [day["outcome"] for day in state["days"]] == ["promoted"] * 2


def test_its_model_keeps_its_scores(old, expected):
    day = exported_day(1)
    scores, is_user = (
        predict(old, day.to_pandas())["p_click"],
        (day["user_id"] != "NULL").to_numpy(),
    )
    assert_allclose(scores[is_user], np.array(expected["predicted"])[is_user], atol=1e-6)


def test_its_state_is_served_with_the_same_scores(old, expected):
    with serving(old) as (_, client):
        for user in ({}, {"user_premium": True}):
            slate = client.rank("u2", "home", ITEMS, user=user, as_of=NOW + dt.timedelta(minutes=5))
            scores = {item.item_id: item.p_click for item in slate.items}
            assert scores == pytest.approx(expected["ranked"], abs=1e-6)


def test_served_versions_stay_as_they_were_and_a_rollback_is_respelt_too(old, tmp_path):
    before = RunFolder(unpacked(tmp_path / "untouched")).models
    for file in before.rglob("*.pb"):
        assert (RunFolder(old).models / file.relative_to(before)).read_bytes() == file.read_bytes()
    restored = RunFolder(old).models / str(rollback(old, to=1).version)
    assert "3" in json.loads((restored / "assets.extra/manifest.json").read_text())["card_types"]


def test_it_trains_on_with_every_row_counted_once(old, tmp_path):
    for day in range(4):
        write_day(tmp_path / "log", day, exported_day(day))
    pipeline = Pipeline(tmp_path / "log", old)
    records = pipeline.run()
    assert [(r.rows, r.outcome, r.notes) for r in records] == [(1500, "promoted", [])] * 2
    assert artifact(pipeline, Model, 2).warm_started
    whole = pl.from_pandas(compute_features(tmp_path / "log")).sort("event_id")
    daily = pl.concat(
        [artifact(pipeline, Examples, day).scan().collect() for day in range(4)], how="diagonal"
    )
    cells = list(filter(is_cell, whole.columns))
    assert daily.sort("event_id").select(cells).fill_null(0).equals(whole.select(cells))


def test_no_value_changes_bin():
    mean, scale = np.float32([[4.3]]), np.float32([[2.7]])
    edges = np.append((np.float32([-3, 0, 3, 5]) - mean) / scale, np.float32(np.inf))[None]
    own = migrations._in_own_units(edges, mean, scale)
    values = np.concatenate([own[0, :4], np.nextafter(own[0, :4], np.float32(9)), np.float32([3])])
    before = np.searchsorted(edges[0], ((values - mean) / scale)[0])
    assert (np.searchsorted(own[0], values) == before).all()
