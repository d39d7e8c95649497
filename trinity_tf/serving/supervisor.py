"""`trinity serve --workers N`: starting the workers, replacing any that dies, and stopping them.

This process answers no request, and loads no model. The workers all listen on the same two ports,
and the kernel gives each new connection to one of them.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import wait
from typing import Any, Self

from prometheus_client.multiprocess import mark_process_dead

from trinity_tf.errors import UnavailableError
from trinity_tf.serving import listeners
from trinity_tf.serving.metrics import FOLDER_VARIABLE
from trinity_tf.serving.worker import READY, STOP_SECONDS

MAX_WORKERS = 64

_POLL_S = 0.1
_LONGEST_PAUSE_S = 30  # Between tries to replace a worker.
_ECHO_S = 10  # Within this time, a line that another worker has said is not said again.


class _Worker:
    """It loads its libraries at once, and starts to serve when it is sent the options."""

    def __init__(self, number: int, metrics_folder: str, failures: int = 0) -> None:
        self.number, self.failures = number, failures
        self.is_told = self.is_ready = False
        self.error: Exception | None = None
        self.pipe, far_end = multiprocessing.Pipe()
        with far_end:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "trinity_tf.serving.worker", str(far_end.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[far_end.fileno()],
                env=os.environ | {FOLDER_VARIABLE: metrics_folder, "PYTHONPATH": _import_path()},
            )

    def cause_of_death(self) -> str:
        status = self.process.wait()
        ending = f"killed by signal {-status}" if status < 0 else f"exit status {status}"
        return str(self.error or ending)


class Supervisor:
    """Entering waits until every worker serves, or until `stop` is set. Leaving ends them all."""

    def __init__(
        self,
        count: int,
        options: dict[str, Any],
        announce: Callable[[str], None],
        stop: threading.Event,
    ) -> None:
        """`options` are those of `Server`."""
        self.port, self.rest_port = options["port"], options["rest_port"]
        self._count, self._options, self._announce, self._stop = count, options, announce, stop
        self._workers: list[_Worker] = []
        self._vacant: list[tuple[float, _Worker]] = []  # When to replace each that has died.
        self._said: dict[str, tuple[int, float]] = {}
        self._has_started = False

    def __enter__(self) -> Self:
        host = self._options["host"]
        with ExitStack() as stack:
            claim = stack.enter_context(listeners.claim(host, self.port, "--port"))
            rest_claim = stack.enter_context(listeners.claim(host, self.rest_port, "--rest-port"))
            self.port, self.rest_port = claim.getsockname()[1], rest_claim.getsockname()[1]
            self._metrics = stack.enter_context(tempfile.TemporaryDirectory(prefix="trinity-"))
            stack.callback(self._end_all)
            for number in range(self._count):
                self._workers.append(_Worker(number, self._metrics))
            first, *others = self._workers
            self._start([first])  # It alone seeds the state, or migrates it.
            self._start(others)
            self._has_started = True
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def watch(self) -> None:
        """Returns once `stop` is set."""
        while not self._stop.is_set():
            self._listen()
            for due, dead in self._vacant[:]:
                if time.monotonic() >= due:
                    self._vacant.remove((due, dead))
                    self._workers.append(_Worker(dead.number, self._metrics, dead.failures))
                    self._tell(self._workers[-1])

    def _start(self, workers: list[_Worker]) -> None:
        while not (self._stop.is_set() or all(worker.is_ready for worker in workers)):
            for worker in workers:
                self._tell(worker)
            self._listen()

    def _tell(self, worker: _Worker) -> None:
        own = {"port": self.port, "rest_port": self.rest_port, "worker": worker.number}
        if not worker.is_told:
            worker.is_told = True
            with suppress(OSError):  # It has died, as `_listen` will find.
                worker.pipe.send(self._options | own)

    def _listen(self) -> None:
        readable = wait([worker.pipe for worker in self._workers], _POLL_S)
        for worker in [worker for worker in self._workers if worker.pipe in readable]:
            try:
                message = worker.pipe.recv()
            except (EOFError, OSError):
                self._bury(worker)
                continue
            if message is READY:
                worker.is_ready, worker.failures = True, 0
                if self._has_started:
                    self._announce(f"Worker {worker.number} is serving again.")
            elif isinstance(message, Exception):
                worker.error = message
            else:
                self._repeat(worker, message)

    def _repeat(self, worker: _Worker, line: str) -> None:
        now = time.monotonic()
        if self._has_started:
            self._said = {text: by for text, by in self._said.items() if now < by[1] + _ECHO_S}
        if self._said.get(line, (worker.number,))[0] == worker.number:
            self._said[line] = worker.number, now
            self._announce(line)

    def _bury(self, worker: _Worker) -> None:
        cause = worker.cause_of_death()
        self._workers.remove(worker)
        worker.pipe.close()
        mark_process_dead(worker.process.pid, self._metrics)  # Its counts stay in the sums.
        if self._stop.is_set():
            return
        if not self._has_started:
            raise worker.error or UnavailableError(f"worker {worker.number} died: {cause}")
        pause = min(2**worker.failures - 1, _LONGEST_PAUSE_S)
        worker.failures += 1
        self._vacant.append((time.monotonic() + pause, worker))
        self._announce(f"Worker {worker.number} has died ({cause}); starting another.")

    def _end_all(self) -> None:
        for worker in self._workers:
            worker.process.terminate()
        deadline = time.monotonic() + STOP_SECONDS
        for worker in self._workers:
            with suppress(subprocess.TimeoutExpired):
                worker.process.wait(max(deadline - time.monotonic(), 0))
            worker.process.kill()
            worker.process.wait()
            worker.pipe.close()


def _import_path() -> str:
    """So that a worker runs the same code, wherever this process found it."""
    return os.pathsep.join(entry or os.curdir for entry in sys.path)
