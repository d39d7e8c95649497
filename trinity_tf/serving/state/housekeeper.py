"""A process that folds and expires, so that no request waits for that or lends it memory.

It starts when there is first work for it, and ends when its input closes: with the server, however
that ends. It may be killed at any point.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from trinity_tf.diagnostics import inherit_verbosity, logger
from trinity_tf.serving.state.exporting import write_log
from trinity_tf.serving.state.journal import Journal
from trinity_tf.serving.state.stores import open_store
from trinity_tf.serving.state.tidying import Tidier

_FOLD_S = 0.25
_EXPIRY_S = 1
_RESTART_S = 10


class Housekeeper:
    def __init__(self, address: str | Path, log: Path, reactions: Sequence[str]) -> None:
        """Recorded events are written to the folder `log` before they expire."""
        self._orders = json.dumps([str(address), str(log), list(reactions)])
        self._process: subprocess.Popen[str] | None = None
        self._not_before = 0.0

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        if time.monotonic() < self._not_before:
            return
        self.stop()
        self._not_before = time.monotonic() + _RESTART_S
        command = [sys.executable, "-m", __name__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, text=True)
        # The address may hold a password, so it is no argument.
        print(self._orders, file=self._process.stdin, flush=True)

    def stop(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
            self._process = None


def repeat(
    chores: Sequence[Callable[[], object]], seconds: float, stopped: threading.Event
) -> None:
    """Rank works without any of these, so a failure is only logged, once, and tried again."""
    failures: dict[str, str] = {}
    while not stopped.wait(seconds):
        for chore in chores:
            try:
                chore()
            except Exception as error:
                if failures.get(chore.__name__) != str(error):
                    failures[chore.__name__] = str(error)
                    logger.warning("The state's chore %s failed: %s", chore.__name__, error)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    inherit_verbosity()
    address, log, reactions = json.loads(sys.stdin.readline())
    tidier = Tidier(Journal(open_store(address), lambda *_: None))

    def expire() -> None:
        tidier.expire(lambda view, day: write_log(view, Path(log), reactions, day))

    for chores, seconds in (([tidier.fold, tidier.trim], _FOLD_S), ([expire], _EXPIRY_S)):
        threading.Thread(target=repeat, args=(chores, seconds, threading.Event())).start()
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
