"""What one request may hold, and the memory that the requests in flight share."""

import ctypes
import threading
from types import TracebackType
from typing import Self

import grpc

from trinity_tf.models.exported.refusal import ServingError

MAX_REQUEST_BYTES = 64 * 2**20  # After decompression. It also bounds the text in the tensors.
MAX_VALUES = MAX_REQUEST_BYTES // 4  # In a gRPC message, or in its tensors' shapes.
MAX_TEXT_VALUES = 5_000_000  # In the tensors' shapes: 250 for each of the most rows.
MAX_JSON_VALUES = 5_000_000
MAX_JSON_CONTAINERS = 1_000_000  # Lists and objects.
MAX_JSON_DEPTH = 16  # The deepest input, in base64, takes 6.
MAX_IN_FLIGHT = 256  # Over gRPC and REST together: this many reads, and as many writes.
MAX_SEARCHES = 8  # Audience calls in flight.
BACKLOG = 512  # Connections that wait to be accepted.
GRACE_SECONDS = 5.0  # For the calls in flight when the server stops.
MAX_BODY_SECONDS = 60  # For a REST body to arrive, as it holds memory meanwhile.

SHARED_BYTES = 2**30
OWN_BYTES = 4 * 2**20  # Each request has this much, so large ones cannot shut out ordinary ones.

# The memory that one value takes on its way into the model.
JSON_VALUE_BYTES = 120
TEXT_VALUE_BYTES = 120
WIRE_VALUE_BYTES = 16

_TRIM_BYTES = 64 * 2**20
_trim_heap = getattr(ctypes.CDLL(None), "malloc_trim", None)  # Only glibc has it.


class MemoryBudget:
    """A request says what it is about to need, and is refused if others hold too much."""

    def __init__(self) -> None:
        self.free = SHARED_BYTES
        self._lock = threading.Lock()

    def take(self, size: int) -> None:
        with self._lock:
            if size > self.free:
                message = "large requests are using the server's memory; try again"
                raise ServingError(message, grpc.StatusCode.RESOURCE_EXHAUSTED)
            self.free -= size
        if size >= _TRIM_BYTES and _trim_heap:
            _trim_heap(0)  # Otherwise each thread keeps the memory of its largest request.

    def give_back(self, size: int) -> None:
        with self._lock:
            self.free += size


class Reservation:
    """One request's part of the budget, until its `with` block ends."""

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget, self._needed, self._taken = budget, 0, 0

    def add(self, size: int) -> None:
        self._needed += size
        if (more := self._needed - OWN_BYTES - self._taken) > 0:
            self._budget.take(more)
            self._taken += more

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        if self._taken:
            self._budget.give_back(self._taken)
