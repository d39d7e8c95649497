import json
import shutil

import numpy as np
import polars as pl
import pytest

from tests.support import artifact, date, make_day, untrained, write_day
from trinity_tf import Config, InputError, Pipeline, Server, forget, replay
from trinity_tf.components.artifacts import Events, Examples, Model
from trinity_tf.pipeline.integrity import is_whole
from trinity_tf.serving.state.batches import Impression

NAME = "ann-to-be-erased"


def holders(root, text):
    """The files that have `text`, outside the versions already pushed."""

    def content(file):
        if file.suffix == ".parquet":
            return pl.read_parquet(file).select(pl.col(pl.String)).write_csv().encode()
        return file.read_bytes()

    files = (file for file in root.rglob("*") if file.is_file() and "models" not in file.parts)
    return [file.relative_to(root) for file in files if text.encode() in content(file)]


def write_tables(base, day):
    user = pl.col("user_id").replace("u7", NAME)
    rows = make_day(day).with_columns(user_id=user).with_row_index("n")
    rows = rows.with_columns(event_id=pl.format("{}-{}-{}", "user_id", pl.lit(day), "n"))
    write_day(base / "log", day, rows.drop("n", "click", "duration_s"))
    write_day(base / "clicks", day, rows.filter(click=1).select("event_id", "click", "duration_s"))
    return rows


@pytest.mark.parametrize("shard_rows", [10**7, 3000])
def test_a_user_leaves_every_table_and_stays_out(tmp_path, shard_rows):
    days = [write_tables(tmp_path, day) for day in range(3)]
    tables = {"outcomes": str(tmp_path / "clicks")}
    pipeline = untrained(tmp_path, Config(log={"tables": tables}, scale={"shard_rows": shard_rows}))
    pipeline.run(date(1))
    root = pipeline.folder.root
    assert {file.parts[0] for file in holders(root, NAME)} == {"artifacts", "inbox", "outcomes"}

    erased = forget(root, NAME)
    assert erased.stored_events == pl.concat(days[:2]).filter(user_id=NAME).height > 0
    assert holders(root, NAME) == []
    assert all(map(is_whole, root.glob("artifacts/*/*")))
    assert forget(root, [NAME]).stored_events == 0

    for name in ("log", "clicks"):
        for file in list((tmp_path / name).iterdir()):
            file.rename(file.with_name(f"again-{file.name}"))
    (artifact(pipeline, Events, 0).path / "events.parquet").write_bytes(b"damaged")
    (record,) = pipeline.run()
    assert holders(root, NAME) == []
    assert (record.outcome, artifact(pipeline, Events, 2).late_rows) == ("promoted", 0)

    clean = tmp_path / "clean"
    clean.mkdir()
    for day, rows in enumerate(days):
        write_day(clean / "log", day, rows.filter(pl.col("user_id") != NAME).drop("n"))
    (never := untrained(clean)).run()
    counts = [
        artifact(one, Examples, 2).scan().sort("event_id").select(r"^.*_(view|click)$").collect()
        for one in (pipeline, never)
    ]
    assert counts[0].equals(counts[1].select(counts[0].columns))


def test_a_message_that_quotes_the_user_loses_the_id(tmp_path):
    rows = make_day(0).with_columns(pl.col("click").cast(str))
    rows[5, "click"] = NAME
    write_day(tmp_path / "log", 0, rows)
    untrained(tmp_path).run()
    assert any(file.suffix == ".json" for file in holders(tmp_path / "run", NAME))
    forget(tmp_path / "run", NAME)
    assert holders(tmp_path / "run", NAME) == []


def test_a_running_server_and_the_next_model_know_the_user_no_more(trained, root, tmp_path):
    def user_ids(model):
        tokens = json.loads((model.path / "spec.json").read_text())["user"]["tokens"]
        return {value for field, value in tokens if field == 0}

    def scores(user):
        return server.ranking.rank(user, "home", ["i11", "i12"]).outputs["p_click"]

    with Server(root, 0, 0) as server:
        state = server.ranking.state
        now = state.newest()
        shown = Impression("e1", now, "u7", "i11", "home", "news", "", "{}", "{}")
        server.ranking.record([shown], [])
        assert state.history("u7")
        assert np.isfinite(scores("u7")).all()
        erased = forget(root, "u7")
        assert erased.online_events == erased.stored_events + 1
        server.ranking.record([shown], [])
        assert state.history("u7") == []
        server.ranking.record([shown._replace(event_id="e2", time=2 * 10**18)], [])
        assert len(state.history("u7")) == 1

    pipeline = Pipeline(shutil.copytree(trained.data, tmp_path / "log"), root, reports=False)
    write_day(tmp_path / "log", 3, make_day(3, launch=2))
    pipeline.run()
    assert "u7" in user_ids(artifact(trained, Model, 2))
    model = artifact(pipeline, Model, 3)
    assert model.warm_started
    assert user_ids(model) == {f"u{n}" for n in range(300)} - {"u7"}


def test_no_id_is_refused(root):
    with pytest.raises(InputError, match="give from 1 to"):
        forget(root, [" "])


def test_a_replay_in_the_reports_does_not_bring_the_user_back(tmp_path):
    for day in range(2):
        rows = make_day(day).with_columns(pl.col("user_id").replace("u7", NAME))
        write_day(tmp_path / "log", day, rows)
    untrained(tmp_path).run()
    forget(tmp_path / "run", NAME)
    reports = tmp_path / "run" / "reports"
    replay(tmp_path / "log", date(1), reports / "replay")
    assert holders(tmp_path / "run", NAME) == []
    assert 'href="replay/index.html"' in (reports / "index.html").read_text()
    assert 'href="../index.html"' in (reports / "replay" / "index.html").read_text()
