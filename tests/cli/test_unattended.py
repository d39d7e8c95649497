import datetime as dt
import socket
import subprocess
import sys
from pathlib import Path

from tests.support import date, make_day, metric, untrained, write_day, write_days
from trinity_tf import accept, status
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.last_run import LastRun


def trinity(*arguments):
    command = [Path(sys.executable).with_name("trinity"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def kinds(root):
    return [concern["kind"] for concern in status(root)["concerns"]]


def test_a_retry_does_not_turn_a_blocked_day_green(tmp_path):
    write_days(tmp_path / "log", 1)
    write_day(tmp_path / "log", 1, make_day(1).with_columns(click=1))
    pipeline, root = untrained(tmp_path), tmp_path / "run"
    pipeline.run()
    assert pipeline.run() == []
    checked = trinity("status", "--root", root, "--check")
    assert checked.returncode == 3
    assert f"trinity accept --day {date(1)}" in checked.stdout
    page = trinity("status", "--root", root, "--prometheus").stdout
    assert metric(page, "trinity_pipeline_concerns", kind="withheld") == 1
    accept(root, date(1))
    assert trinity("status", "--root", root, "--check").returncode == 0


def test_a_failed_or_a_stopped_run_needs_a_person(root, tmp_path):
    assert kinds(root) == []
    assert trinity("run", "--root", root, "--data", tmp_path / "gone").returncode == 2
    assert kinds(root) == ["failed"]
    long_ago = dt.datetime.now(dt.UTC) - dt.timedelta(3)
    RunFolder(root).last_run.write_text(LastRun(progressed=long_ago).model_dump_json())
    assert kinds(root) == ["stopped"]


def test_a_busy_folder_and_a_store_that_is_down_are_outages(root, trained, tmp_path):
    with RunFolder(root).locked():
        busy = trinity("run", "--root", root, "--data", trained.data, "-v", "debug")
    assert busy.returncode == 4
    assert "Traceback" in busy.stderr
    assert kinds(root) == []
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        state = f"redis://127.0.0.1:{unused.getsockname()[1]}"
        down = trinity("export", "--root", root, "--state", state)
    assert down.returncode == 4
    assert "Traceback" not in down.stderr
