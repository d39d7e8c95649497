"""The ranking service on a large state: its size, start-up, memory, latency and throughput.

    python -m benchmarks.state --work DIR [--events 30000000] [--state URL] [--workers N]

It trains a model and seeds the state once for each DIR; later runs use them again. The server is
`trinity serve`, called over gRPC from this machine with requests that were made beforehand.
"""

import argparse
import itertools
import multiprocessing
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import grpc
import numpy as np
import polars as pl

from benchmarks.online import CANDIDATES, started_server
from benchmarks.printing import print_table
from benchmarks.state_log import FULL_EVENTS, Traffic, build, train
from trinity_tf.client import impression, outcome
from trinity_tf.serving.ranking import ranking_pb2
from trinity_tf.serving.state.store import SPACES
from trinity_tf.serving.state.stores import open_store

STEADY_RATE, STEADY_BATCH, BULK_BATCH = 5000, 100, 2000  # Events a second, and impressions a call.

_WARM_CALLS = 6000
_CALLERS = 8
_MAX_RATE = 60_000
_IDS = "event_id", "timestamp", "user_id", "item_id", "scenario", "card_type"
_ATTRIBUTES = "user_age", "user_device", "item_topic", "item_length"

Call = Callable[[bytes], bytes]


class Load:
    """Its clock starts at the state's newest event."""

    def __init__(self, address: str, events: int, newest: int) -> None:
        self._address, self._offset = address, newest - time.time_ns()
        self._traffic = Traffic(events, seed=time.time_ns())

    def now(self) -> int:
        return time.time_ns() + self._offset

    @contextmanager
    def method(self, name: str) -> Iterator[Call]:
        """On a connection of its own, so that the server's workers share the callers."""
        options = [("grpc.use_local_subchannel_pool", 1)]
        with grpc.insecure_channel(self._address, options) as channel:
            yield channel.unary_unary(f"/trinity.v1.Ranking/{name}")

    def questions(self, count: int) -> list[bytes]:
        """Half of the candidates are drawn by popularity and half evenly. Item 0 is always one."""
        traffic, requests = self._traffic, []
        for user, scenario in zip(
            traffic.user_numbers(count), traffic.scenarios(count), strict=True
        ):
            popular = traffic.item_numbers(CANDIDATES // 2).tolist()
            others = traffic.rng.integers(traffic.items, size=2 * CANDIDATES).tolist()
            item_ids = [f"i{n}" for n in dict.fromkeys([0, *popular, *others])][:CANDIDATES]
            request = ranking_pb2.RankRequest(
                user_id=f"u{user}", scenario=scenario, item_ids=item_ids
            )
            requests.append(request.SerializeToString())
        return requests

    def ask(self, questions: list[bytes]) -> list[float]:
        seconds = []
        with self.method("Rank") as rank:
            for question in questions:
                timed = question + ranking_pb2.RankRequest(as_of_ns=self.now()).SerializeToString()
                started = time.perf_counter()
                rank(timed)
                seconds.append(time.perf_counter() - started)
        return seconds

    def batches(self, size: int, rate: int, seconds: float) -> list[tuple[int, bytes]]:
        """Each with its number of events. A click comes in the batch after its impression."""
        total = int(rate * seconds)
        start = self.now() + total * 40_000  # About when these will have been made.
        rows = self._traffic.rows(total, start, start + int(seconds * 1.15e9))
        made, clicks = [], []
        for part in rows.with_columns(pl.col("timestamp").to_physical()).iter_slices(size):
            events = part.to_dicts()
            shown = [
                impression(*map(e.get, _IDS), **{n: e[n] for n in _ATTRIBUTES}) for e in events
            ]
            request = ranking_pb2.RecordRequest(impressions=shown, outcomes=clicks)
            made.append((len(shown) + len(clicks), request.SerializeToString()))
            clicks = [
                outcome(e["event_id"], duration_s=e["duration_s"]) for e in events if e["click"]
            ]
        return made

    def record(self, batches: list[tuple[int, bytes]], rate: float, done: threading.Event) -> int:
        """Returns how many events it sent, at no more than `rate`."""
        sent, started = 0, time.perf_counter()
        with self.method("Record") as record:
            for events, request in batches:
                if done.wait(started + sent / rate - time.perf_counter()):
                    break
                record(request)
                sent += events
        return sent


def store_bytes(address: str) -> dict[str, int]:
    """Of the files, for SQLite, and of the values in each space."""
    with closing(open_store(address, read_only=True)) as store:
        sizes = {s: sum(sum(map(len, page.values())) for page in store.scan(s)) for s in SPACES}
    if "://" in address:
        return sizes
    files = Path(address).parent.glob(Path(address).name + "*")
    return {"files": sum(file.stat().st_size for file in files)} | sizes


def peak_memory(pid: int) -> Iterator[float]:
    """In GB, of a process and then of each that it started."""
    yield int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e9
    listing = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True)
    for child in listing.stdout.split():
        yield from peak_memory(int(child))


def latency(seconds: list[float]) -> str:
    return "p50 {:.2f} ms, p99 {:.1f} ms".format(*1000 * np.quantile(seconds, [0.5, 0.99]))


def measure(load: Load, seconds: float) -> Iterator[tuple[str, str]]:
    yield f"Rank, the first {_WARM_CALLS:,}", latency(load.ask(load.questions(_WARM_CALLS)))
    calls = int(300 * seconds)
    yield "Rank, idle", latency(load.ask(load.questions(calls // 3)))

    with ThreadPoolExecutor(_CALLERS) as pool:
        shares = [load.questions(calls // _CALLERS) for _ in range(_CALLERS)]
        started = time.perf_counter()
        answered = sum(map(len, pool.map(load.ask, shares)))
        yield (
            f"Rank, {_CALLERS} callers",
            f"{answered / (time.perf_counter() - started):,.0f} a second",
        )

        questions, done = load.questions(3 * calls), threading.Event()
        batches = load.batches(STEADY_BATCH, STEADY_RATE, seconds)
        started, taken = time.perf_counter(), []
        writer = pool.submit(load.record, batches, STEADY_RATE, done)
        for first in itertools.takewhile(
            lambda _: not writer.done(), range(0, len(questions), 500)
        ):
            taken += load.ask(questions[first : first + 500])
        done.set()
        rate = writer.result() / (time.perf_counter() - started)
        yield f"Rank, while {rate:,.0f} events/s are recorded", latency(taken)

        batches = load.batches(BULK_BATCH, _MAX_RATE, seconds / 3)
        started = time.perf_counter()
        writers = [
            pool.submit(load.record, batches[n::2], np.inf, threading.Event()) for n in (0, 1)
        ]
        sent = sum(writer.result() for writer in writers)
        rate = sent / (time.perf_counter() - started)
        yield f"Record, {sent:,} events in batches of {BULK_BATCH:,}", f"{rate:,.0f} events/s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--events", type=int, default=FULL_EVENTS)
    parser.add_argument("--state", help="a Redis URL, in place of SQLite")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=30, help="of Rank beside Record")
    arguments = parser.parse_args()
    events, rows = arguments.events, []
    address = arguments.state or str(arguments.work / f"state-{events}.sqlite")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as builder:
        root = builder.submit(train, arguments.work).result()
        newest, rate = builder.submit(build, root, address, events).result()
    if rate:
        sizes = ", ".join(
            f"{name} {size / events:.1f}" for name, size in store_bytes(address).items()
        )
        rows += [("Seeding", f"{rate:,.0f} impressions/s"), ("Bytes an impression", sizes)]
    flags = "--no-seed", "--workers", str(arguments.workers)
    started = time.perf_counter()
    with started_server(root, address, *flags) as (server, pid):
        rows.append(("Ready after", f"{time.perf_counter() - started:.1f} s"))
        rows.append(("Memory when ready", f"{max(peak_memory(pid)):.2f} GB"))
        rows += measure(Load(server, events, newest), arguments.seconds)
        rows.append(
            ("Each process's peak memory", ", ".join(f"{x:.2f} GB" for x in peak_memory(pid)))
        )
    print_table(f"{events:,} impressions, {CANDIDATES} candidates", ["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
