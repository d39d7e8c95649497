"""Redis servers of a test's own, on loopback."""

import shutil
import socket
import subprocess
from contextlib import suppress

import pytest
import redis

from tests.support import wait_until

DURABLE = "--appendonly yes --appendfsync always"
_QUICK = "--repl-diskless-sync-delay 0 --repl-ping-replica-period 1"
_SLOTS = 16_384


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Redis:
    """By default as durable as the compose file's."""

    def __init__(self, folder, options=DURABLE):
        self.program = shutil.which("redis-server") or pytest.skip("redis-server is not installed")
        folder.mkdir(exist_ok=True)
        self.folder, self.port, self.options = folder, _free_port(), options
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        options = f"--bind 127.0.0.1 --port {self.port} {_QUICK} {self.options}"
        self.process = subprocess.Popen(
            [self.program, *options.split()], cwd=self.folder, stdout=subprocess.DEVNULL
        )
        wait_until(self.answers)

    def answers(self):
        with suppress(redis.ConnectionError):
            return self.ask("PING")

    def ask(self, *words):
        with redis.Redis("127.0.0.1", self.port, protocol=2, retry=None) as client:
            return client.execute_command(*words)

    def replication(self):
        return self.ask("INFO", "replication")

    def has_a_replica(self):
        return self.replication().get("slave0", {}).get("state") == "online"

    def kill(self):
        self.process.kill()
        self.process.wait()


class Cluster:
    """Three primaries, each with a replica."""

    def __init__(self, folder, node_timeout_ms=500):
        self._bus_ports = [_free_port() for _ in range(6)]
        options = f"{DURABLE} --cluster-enabled yes --cluster-node-timeout {node_timeout_ms}"
        self.nodes = [
            Redis(folder / str(number), f"{options} --cluster-port {port}")
            for number, port in enumerate(self._bus_ports)
        ]
        self.primaries, self.replicas = self.nodes[:3], self.nodes[3:]
        self.url = self.nodes[0].url

    def __enter__(self):
        for number, node in enumerate(self.nodes):
            node.start()
            node.ask("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for number, node in enumerate(self.primaries):
            first, end = (_SLOTS * n // 3 for n in (number, number + 1))
            node.ask("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
        for node in self.nodes:
            for other, bus_port in zip(self.nodes, self._bus_ports, strict=True):
                node.ask("CLUSTER", "MEET", "127.0.0.1", other.port, bus_port)
        wait_until(lambda: all(map(self._knows_everyone, self.nodes)))
        for primary, replica in zip(self.primaries, self.replicas, strict=True):
            replica.ask("CLUSTER", "REPLICATE", primary.ask("CLUSTER", "MYID"))
        wait_until(lambda: all(primary.has_a_replica() for primary in self.primaries))
        wait_until(lambda: all(n.ask("CLUSTER", "NODES").count(b"slave") == 3 for n in self.nodes))
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.kill()

    def primary_of_the_log(self):
        slot = self.nodes[0].ask("CLUSTER", "KEYSLOT", "{log}")
        return self.primaries[3 * slot // _SLOTS]

    @staticmethod
    def _knows_everyone(node):
        is_up = b"cluster_state:ok" in node.ask("CLUSTER", "INFO")
        return is_up and b"handshake" not in node.ask("CLUSTER", "NODES")
