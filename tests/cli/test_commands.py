import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from tests.support import REPO, make_day, write_day
from trinity_tf.cli.text import printable

TRINITY = Path(sys.executable).with_name("trinity")
SAMPLE = REPO / "data" / "sample.csv"


def trinity(*arguments, cwd=None):
    return subprocess.run([TRINITY, *map(str, arguments)], capture_output=True, text=True, cwd=cwd)


def test_the_scheduler_entry_runs_a_day_and_reports_a_blocked_one(root, tmp_path):
    write_day(tmp_path / "log", 3, make_day(3, launch=2).drop("click"))
    write_day(tmp_path / "log", 4, make_day(4, launch=2))
    command = (REPO / "pipeline" / "crontab").read_text().splitlines()[-1].split(maxsplit=5)[-1]
    paths = {
        "/opt/trinity/.venv/bin/trinity": TRINITY,
        "/srv/impressions": tmp_path / "log",
        "/srv/trinity": root,
    }
    command = re.sub("|".join(paths), lambda match: str(paths[match[0]]), command)
    mail = subprocess.run(command, shell=True, capture_output=True, text=True).stdout
    devices, blocked, judged, serving, _ = mail.splitlines()
    assert devices.startswith("Training uses ")
    assert root.with_suffix(".log").read_text() == "Read 6,000 rows from 2 files.\n" + mail
    assert re.match(r"2024-03-04 +3,000 rows +blocked .*no column click", blocked)
    assert re.match(r"2024-03-05 +3,000 rows .*home: AUC 0\.\d+ COPC \d\.\d+ .*version", judged)
    assert serving.startswith("Serving version")

    again = trinity("run", "--data", tmp_path / "log", "--root", root)
    assert (again.returncode, again.stderr) == (0, "")
    assert again.stdout.startswith("Nothing to do")


def test_status_rollback_report_and_predict(root, tmp_path):
    state = json.loads(trinity("status", "--root", root, "--json").stdout)
    assert state["days"][0].items() >= {"day": "2024-03-01", "outcome": "promoted"}.items()
    assert trinity("rollback", "--root", root, "--to", 1).returncode == 0
    assert (
        f"Serving version {state['serving_version'] + 1}"
        in trinity("status", "--root", root).stdout
    )
    (root / "reports" / "index.html").unlink()
    trinity("report", "--root", root)
    assert "restores version 1" in (root / "reports" / "index.html").read_text()
    done = trinity("predict", "--root", root, "--data", SAMPLE, "--out", tmp_path / "p.parquet")
    assert (done.returncode, done.stderr) == (0, "")
    scores = pl.read_parquet(tmp_path / "p.parquet")
    assert scores.columns[10:] == [
        "p_click",
        "p_satisfied",
        "expected_seconds",
        "score",
        *(f"p_duration_{n}" for n in range(1, 5)),
    ]
    assert scores["p_click"].is_between(0, 1).sum() == 12


def test_simulate_then_features(tmp_path):
    assert trinity("simulate", "--out", "log", "--rows", 2000, cwd=tmp_path).returncode == 0
    done = trinity("features", "--data", "log", "--out", "f.parquet", cwd=tmp_path)
    rows = pl.read_parquet(tmp_path / "log" / "*.parquet").height
    assert done.stdout.startswith(f"Read {rows:,} rows from 12 files.\n")
    assert "true_p_click" in done.stdout
    assert pl.read_parquet(tmp_path / "f.parquet").width == 14 + 120


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required"),
        ("status --root nowhere", "not a run folder"),
        ("serve --root nowhere", "not a run folder"),
        ("run --data nowhere --root r", "no such file"),
        (f"run --data {SAMPLE} --root r --until tomorrow", "must be a date"),
        (f"run --data {SAMPLE} --root r --config nowhere.toml", "nowhere.toml"),
        (f"features --data {SAMPLE} --out f.csv", "must end in .parquet"),
        ("import kuairand . --out o", "holds no log_standard"),
        ("serve --root r --host 0.0.0.0", "--insecure"),
        ("simulate --out o --rows 5", "rows must be"),
    ],
)
def test_a_mistake_exits_2_with_no_traceback_and_leaves_nothing(tmp_path, arguments, message):
    done = trinity(*arguments.split(), cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_help_and_status_load_no_heavy_library(trained):
    for arguments in (["--help"], ["status", "--root", trained.folder.root]):
        command = [sys.executable, "-X", "importtime", "-m", "trinity_tf", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert "absl" in done.stderr
        assert not re.search(
            r"\| +(tensorflow|polars|pandas|numba|numpy)$", done.stderr, re.MULTILINE
        )


def test_serve_answers_the_client_and_stops_on_sigterm(trained):
    command = [TRINITY, "serve", "--root", trained.folder.root, "--port", "0", "--rest-port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stdout.readline().startswith("Serving version")
            address = re.search(r"gRPC on (\S+),", server.stdout.readline())[1]
            client = [sys.executable, REPO / "serving" / "client.py", "--address", address]
            lines = subprocess.run(client, capture_output=True, check=True).stdout.splitlines()
        finally:
            server.send_signal(signal.SIGTERM)
        assert (server.wait(30), server.stderr.read()) == (0, "")
    assert [0 < json.loads(line)["p_click"] < 1 for line in lines] == [True] * 3


def test_control_characters_do_not_reach_the_terminal():
    assert printable("a\x1b[2Jb\né") == r"a\x1b[2Jb\né"
