import shutil
import socket
import subprocess

import pytest

from tests.support import wait_until


class Redis:
    """A Redis server of the test's own, as durable as the compose file's."""

    def __init__(self, folder):
        self.program = shutil.which("redis-server") or pytest.skip("redis-server is not installed")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.folder, self.port = folder, free.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        options = f"--bind 127.0.0.1 --port {self.port} --appendonly yes --appendfsync always"
        self.process = subprocess.Popen(
            [self.program, *options.split()], cwd=self.folder, stdout=subprocess.DEVNULL
        )
        wait_until(self.answers)

    def answers(self):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self.port)):
                return False
            probe.sendall(b"PING\r\n")
            return probe.recv(5) == b"+PONG"

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def redis_server(tmp_path):
    server = Redis(tmp_path)
    server.start()
    yield server
    server.kill()


@pytest.fixture(params=["sqlite", "redis"])
def state(request, tmp_path):
    """The address of an empty store of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "state.sqlite")
    return request.getfixturevalue("redis_server").url
