"""`audience` and `export` read the store that the server used, and leave it as it is."""

import shutil

import polars as pl
import pytest

from trinity_tf import Server
from trinity_tf.cli.arguments import parse
from trinity_tf.cli.main import execute
from trinity_tf.client import Client, impression

NOW = 1_709_510_400 * 10**9


@pytest.fixture
def trinity(root, capsys):
    shutil.rmtree(root / "online", ignore_errors=True)

    def run(command):
        assert execute(parse(["trinity", *command.split(), "--root", str(root)])) == 0
        return capsys.readouterr().out.splitlines()

    return run


def test_they_find_a_store_outside_the_run_folder_and_seed_nothing(root, trinity, tmp_path):
    state = tmp_path / "elsewhere" / "state.sqlite"
    with (
        Server(root, 0, 0, state=state, seed=False) as server,
        Client(server.address(server.port)) as client,
    ):
        client.record([impression("e", NOW, "only", "i", "home", variant="b", score=0.5)])
    stored = {file: file.read_bytes() for file in state.parent.iterdir()}
    _, _, *users = trinity("audience --item i")
    assert [line.split()[-1] for line in users] == ["only"]
    assert trinity("export")[0].startswith("Wrote 1 recorded")
    log = pl.read_parquet(server.folder.online_log / "*.parquet")
    assert log.select("variant", "served_score").rows() == [("b", 0.5)]
    assert {file: file.read_bytes() for file in stored} == stored
    assert not server.folder.online_state.exists()


def test_before_any_server_audience_counts_the_days_and_leaves_no_state(root, trinity):
    heading, _, *users = trinity("audience --item unseen --top 3")
    assert heading.endswith("It has no recent impressions.")
    assert len(users) == 3
    assert trinity("export") == ["Nothing has been recorded."]
    assert not (root / "online").exists()
