import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

from tests.support import REPO


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [str(server.getsockname()[1]) for server in servers]


def test_the_walkthrough_runs_as_written(tmp_path):
    text = (REPO / "docs" / "walkthrough.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    ports = dict(zip(("8500", "8501"), free_ports(2), strict=True))
    script = re.sub("|".join(ports), lambda found: ports[found[0]], script)
    (tmp_path / "pipeline").symlink_to(REPO / "pipeline")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with (tmp_path / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        status = shell.wait(400)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)

    said = (tmp_path / "output").read_text()
    assert status == 0, said
    assert "for the baseline, old_score: +0." in said
    assert re.search(r'"item_ids":\["\d+","\d+","\d+"\]', said)
    assert re.search(r"time spent +trinity .* better", said)
    reports = tmp_path / "run" / "reports"
    assert "against the baseline" in (reports / "days" / "2025-03-03.html").read_text()
    assert "split passes" in (reports / "ab" / "index.html").read_text()
