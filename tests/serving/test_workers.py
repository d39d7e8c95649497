"""`trinity serve --workers`, as real processes."""

import os
import re
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import metric, wait_until
from trinity_tf import InputError
from trinity_tf.client import Client, impression
from trinity_tf.serving import listeners

NOW = 1_709_510_400 * 10**9


def children(process):
    return [*map(int, Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split())]


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def read_until(process, pattern):
    for line in process.stdout:
        if found := re.search(pattern, line):
            return found
    pytest.fail(f"the server ended before it said {pattern}")


def test_a_claimed_port_admits_workers_and_neither_callers_nor_another_server():
    with listeners.claim("127.0.0.1", 0, "--port") as claim:
        host, port = claim.getsockname()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((host, port))
        with pytest.raises(InputError, match="cannot listen on"):
            listeners.claim(host, port, "--port")
        with (
            listeners.listen(host, port, "--port", shared=True) as worker,
            socket.create_connection((host, port)),
        ):
            worker.accept()[0].close()  # Closing first leaves the connection lingering on the port.
            with pytest.raises(InputError, match="cannot listen on"):
                listeners.claim(host, port, "--port")
    listeners.claim(host, port, "--port").close()


def test_workers_share_state_and_metrics_outlive_one_and_die_with_their_parent(root, tmp_path):
    flags = f"serve --root {root} --port 0 --rest-port 0 --workers 2 --no-seed"
    (temporary := tmp_path / "temporary").mkdir()
    parent = subprocess.Popen(
        [sys.executable, "-m", "trinity_tf", *flags.split(), "--state", tmp_path / "state"],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(temporary)},
    )
    try:
        address, rest = read_until(parent, r"gRPC on (\S+), REST on (\S+)").groups()

        def reported(name, **labels):
            with urllib.request.urlopen(f"{rest}/metrics") as reply:
                return metric(reply.read().decode(), name, **labels)

        for number in range(1, 17):  # Each connection goes to either worker.
            with Client(address) as client:
                client.record([impression(number, NOW, "u", "i", "home")])
            with Client(address) as client:
                slate = client.rank("u", "home", ["i"], as_of=NOW + 1, with_counts=True)
            assert slate.counts["i"]["pair_1h_view"] == number
        assert reported("trinity_workers") == 2
        assert reported("trinity_model_version") == slate.model_version

        first, second = children(parent)
        os.kill(first, signal.SIGKILL)
        read_until(parent, r"Worker 0 has died \(killed by signal 9\); starting another")
        assert reported("trinity_workers") == 1
        assert reported("trinity_requests_total", method="Rank", code="OK") == 16
        wait_until(lambda: len(children(parent)) == 2)
        workers = children(parent)
        assert second in workers
    finally:
        parent.kill()
        parent.wait()
    wait_until(lambda: not any(map(is_running, workers)))
    assert not list(temporary.glob("trinity-*"))
