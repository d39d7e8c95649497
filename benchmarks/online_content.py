"""Rank's latency and the server's memory, with 20 tags and a 384-number vector for each item.

    python -m benchmarks.online_content --work DIR [--items 1000000]

It trains on a small simulated log, once for each DIR. Then it records one impression of each of
`--items` items, shared among users who have 500 each, and ranks candidates drawn from all of them.
"""

import argparse
import re
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.online import BATCH, CANDIDATES, served
from benchmarks.printing import print_table
from trinity_tf import Pipeline
from trinity_tf.client import Client, impression, outcome
from trinity_tf.runs.folder import RunFolder
from trinity_tf.schema import lists
from trinity_tf.simulation.presets import PRESETS
from trinity_tf.simulation.traffic import simulate_days, write_days

TAGS, VECTOR_SIZE, USER_EVENTS = 20, 384, 500

_TRAINING_ROWS = 100_000  # In ten days, of which the first is used.
_SCENARIO = "classic"
_TAG_NAMES = np.array([f"tag{number}" for number in range(200)])
_NOW = 1_752_700_000 * 10**9


def train(work: Path) -> Path:
    root = work / "run"
    if not RunFolder(root).serving():
        preset = replace(PRESETS["content"], tags_per_item=TAGS, vector_size=VECTOR_SIZE)
        write_days(islice(simulate_days(preset, _TRAINING_ROWS), 1), work / "log")
        Pipeline(work / "log", root, reports=False).run(preset.start)
    return root


def new_item(rng: np.random.Generator) -> dict[str, object]:
    return {
        "item_tags": rng.choice(_TAG_NAMES, TAGS, replace=False),
        "item_vector": lists.pack(rng.standard_normal(VECTOR_SIZE, np.float32).tobytes()),
        "item_published": _NOW // 10**9 - int(rng.integers(86_400)),
    }


def fill(client: Client, items: int, users: int, rng: np.random.Generator) -> float:
    """Returns the impressions a second, counting only the time that the server takes."""
    seconds = 0.0
    for first in range(0, items, BATCH):
        batch = range(first, min(first + BATCH, items))
        shown = [
            impression(n, _NOW - (items - n) * 10**6, n % users, n, _SCENARIO, **new_item(rng))
            for n in batch
        ]
        clicks = [outcome(n, duration_s=30) for n in batch if rng.random() < 0.2]
        started = time.perf_counter()
        client.record(shown, clicks)
        client.rank("", _SCENARIO, [0], as_of=_NOW)  # Until the batch counts.
        seconds += time.perf_counter() - started
    return items / seconds


def memory(pid: int) -> str:
    status = Path(f"/proc/{pid}/status").read_text()
    now, peak = (int(re.search(rf"{key}:\s+(\d+)", status)[1]) for key in ("VmRSS", "VmHWM"))
    return f"{now / 2**20:.2f} GiB (peak {peak / 2**20:.2f})"


def measure(root: Path, items: int, calls: int) -> None:
    rng, users = np.random.default_rng(0), max(items // USER_EVENTS, 1)
    described = {f"new{number}": new_item(rng) for number in range(CANDIDATES)}

    def stored() -> dict:
        return {"item_ids": rng.choice(items, CANDIDATES, replace=False).astype(str).tolist()}

    cases: dict[str, Callable[[], dict]] = {
        "a guest, stored items": lambda: {"user_id": ""} | stored(),
        "any user, stored items": lambda: {"user_id": rng.integers(users)} | stored(),
        "any user, items described in the request": lambda: {
            "user_id": rng.integers(users),
            "item_ids": described,
            "items": described,
        },
    }
    rows = []
    with served(root, None, "--no-seed") as (client, pid):
        empty = memory(pid)
        rate = fill(client, items, users, rng)
        for name, ask in cases.items():
            seconds = []
            for _ in range(calls):
                asked = ask() | {"context": {"context_device": "phone"}}
                started = time.perf_counter()
                client.rank(scenario=_SCENARIO, as_of=_NOW, **asked)
                seconds.append(time.perf_counter() - started)
            rows.append([name, *(f"{1000 * s:.1f}" for s in np.quantile(seconds, [0.5, 0.99]))])
        full = memory(pid)
    print_table(f"Rank of {CANDIDATES} among {items:,} items, ms", ["Who", "p50", "p99"], rows)
    print(f"\nRecord, each with a new item: {rate:,.0f} impressions/s")
    print(f"The server's memory: {empty} when empty, {full} at the end")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--calls", type=int, default=500)
    arguments = parser.parse_args()
    measure(train(arguments.work), arguments.items, arguments.calls)


if __name__ == "__main__":
    main()
