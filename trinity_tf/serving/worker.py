"""One process of `trinity serve --workers N`, which talks with its supervisor over a pipe.

It is sent the options of a `Server`. It sends back lines to announce, `READY`, or its error.
"""

import gc
import os
import queue
import shutil
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from trinity_tf.diagnostics import inherit_verbosity
from trinity_tf.errors import InputError
from trinity_tf.serving import limits
from trinity_tf.serving.metrics import FOLDER_VARIABLE

STOP_SECONDS = 3 * limits.GRACE_SECONDS  # After this, a worker that was told to stop is killed.
READY = True


def tune_interpreter() -> None:
    """For a process that has started, and from now on does nothing but serve."""
    gc.freeze()  # What it has loaded lives on, and scanning that would stall requests.
    gc.set_threshold(50_000)  # A large Record would otherwise set off dozens of collections.
    sys.setswitchinterval(0.001)  # How long a busy thread keeps a short call waiting, each time.


class _Link:
    """The pipe closes when the supervisor dies, however that happens, and so the worker ends."""

    def __init__(self, pipe: Connection) -> None:
        self.options: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self.stop, self.is_serving = threading.Event(), False
        self._pipe, self._sending, self._is_orphan = pipe, threading.Lock(), False
        threading.Thread(target=self._watch, daemon=True).start()

    def send(self, message: object) -> None:
        with self._sending, suppress(OSError):
            self._pipe.send(message)

    def exit(self, status: int) -> None:
        """At once, as unloading TensorFlow takes a second and prints errors."""
        if self._is_orphan:
            shutil.rmtree(os.environ[FOLDER_VARIABLE], ignore_errors=True)
        os._exit(status)

    def _watch(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self.options.put(self._pipe.recv())
        self._is_orphan = True
        self.stop.set()
        threading.Event().wait(STOP_SECONDS if self.is_serving else 0)
        self.exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the supervisor too.
    inherit_verbosity()
    pipe = Connection(int(sys.argv[1]))
    os.set_inheritable(pipe.fileno(), False)
    link = _Link(pipe)
    from trinity_tf.serving.server import Server

    try:
        with Server(**link.options.get(), announce=link.send):
            tune_interpreter()
            signal.signal(signal.SIGTERM, lambda *_: link.stop.set())
            link.is_serving = True
            link.send(READY)
            link.stop.wait()
    except (InputError, OSError) as error:
        link.send(error)
        link.exit(1)
    link.exit(0)


if __name__ == "__main__":
    main()
