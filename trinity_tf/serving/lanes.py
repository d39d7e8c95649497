"""Threads for each kind of call, so that one kind cannot keep another waiting."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self

import grpc

from trinity_tf.models.exported.refusal import ServingError
from trinity_tf.serving import limits

_THREADS = max(os.cpu_count() or 1, 8)  # Some wait on the store or the model server.

_QUIET_S = 0.005  # Background work waits until there has been no urgent call for this long,
_PATIENCE = 9  # but no longer than this many times its last step, and so gets a tenth at least.
_LONGEST_WAIT_S = 2.0


class Lane(ThreadPoolExecutor):
    """A pool that knows how many calls it holds, whether they run or wait."""

    def __init__(self, what: str, threads: int, limit: int) -> None:
        super().__init__(threads, thread_name_prefix=what)
        self.in_flight, self._what, self._limit = 0, what, limit
        self.last_used = 0.0
        self._counting = threading.Lock()

    def check_room(self) -> None:
        if self.in_flight >= self._limit:
            message = f"{self._limit} {self._what} are in flight already; try again"
            raise ServingError(message, grpc.StatusCode.RESOURCE_EXHAUSTED)

    def submit(self, work: Callable, /, *arguments: Any, **named: Any) -> Future:
        future = super().submit(work, *arguments, **named)
        self._count(1)
        future.add_done_callback(lambda _: self._count(-1))
        return future

    @contextmanager
    def place(self) -> Iterator[None]:
        """Counts a call that needs no thread yet."""
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self._counting:
            self.in_flight += change
            self.last_used = time.monotonic()


class Lanes:
    """Shared by gRPC and REST. The threads end with the `with` block."""

    def __init__(self) -> None:
        self.reads = Lane("requests", _THREADS, limits.MAX_IN_FLIGHT)
        self.writes = Lane("Record and Upsert calls", _THREADS, limits.MAX_IN_FLIGHT)
        self.searches = Lane("Audience calls", limits.MAX_SEARCHES, limits.MAX_SEARCHES)
        self.streams = Lane("streams", _THREADS, limits.MAX_IN_FLIGHT)  # gRPC's reflection.
        self.instant = ThreadPoolExecutor(_THREADS)  # Health checks and refusals.
        self._by_method = {"Record": self.writes, "Upsert": self.writes, "Audience": self.searches}
        self._background, self._last_step_s = ThreadPoolExecutor(1), 0.0

    def of(self, method: str) -> Lane:
        return self._by_method.get(method, self.reads)

    def in_background(self, step: Callable[[], object]) -> Future:
        """Steps run in turn on one thread, which pauses between them for reads and writes.

        Threads share the interpreter's lock, so lowering this one's priority would not help.
        """
        return self._background.submit(self._after_the_urgent, step)

    def _after_the_urgent(self, step: Callable[[], object]) -> object:
        waited_enough = time.monotonic() + min(_PATIENCE * self._last_step_s, _LONGEST_WAIT_S)
        while self._is_busy() and time.monotonic() < waited_enough:
            time.sleep(_QUIET_S)
        started = time.monotonic()
        result = step()
        self._last_step_s = time.monotonic() - started
        return result

    def _is_busy(self) -> bool:
        recently = time.monotonic() - _QUIET_S
        return any(x.in_flight or x.last_used > recently for x in (self.reads, self.writes))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pool in (self.reads, self.writes, self.searches, self.streams, self.instant):
            pool.shutdown()
        self._background.shutdown()
