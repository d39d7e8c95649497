"""What is timed. Each module runs in its peer's environment, and prints its figures as JSON."""

import json
import statistics
import sys
import time
from collections.abc import Callable

BATCH, CANDIDATES = 1024, 200

# The peers' PLE: two levels, with the widths of Trinity's ids, shared layer and towers.
EMBEDDING, EXPERT, TOWER = 6, 64, 32


def median_seconds(call: Callable[[], object], repeats: int, warm_ups: int = 0) -> float:
    seconds = []
    for _ in range(warm_ups + repeats):
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[warm_ups:])


def main(*tasks: Callable[..., dict | None]) -> None:
    """Runs the task that the first argument names, on the other arguments."""
    task = next(task for task in tasks if task.__name__ == sys.argv[1])
    print(json.dumps(task(*sys.argv[2:]) or {}))
