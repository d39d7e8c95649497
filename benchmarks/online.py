"""The ranking service's latency and throughput, and its parity with the offline path.

    python -m benchmarks.online speed --root RUN
    python -m benchmarks.online parity --root RUN --data LOG

Both start `trinity serve` on a scratch state, and call it over gRPC from this process.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.printing import print_table
from trinity_tf.client import Client, impression, outcome
from trinity_tf.components.support.history import all_events
from trinity_tf.runs.folder import RunFolder
from trinity_tf.schema.columns import is_attribute

CANDIDATES, HEAVY_EVENTS, BATCH = 200, 50_000, 1000

_CALLS = 1500
_DAY_NS = 86_400 * 10**9


@contextmanager
def served(root: Path, state: str | None, *flags: str) -> Iterator[Client]:
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "trinity_tf", "serve", "--root", root, "--port", "0"]
        command += ["--rest-port", "0", "--state", state or f"{scratch}/state.sqlite", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                found = (re.search(r"gRPC on (\S+),", line) for line in server.stdout)
                with Client(next(filter(None, found))[1]) as client:
                    yield client
            finally:
                server.terminate()


def speed(root: Path, state: str | None) -> None:
    log = list(all_events(RunFolder.open(root)).values())[-1].scan().collect()
    now, scenario = log["timestamp"].to_physical().max() + 1, log["scenario"].mode()[0]
    users, items = (
        log[name].unique(maintain_order=True).to_list() for name in ("user_id", "item_id")
    )
    rng, rows = np.random.default_rng(0), []
    with served(root, state) as client:
        times = (now - rng.integers(29 * _DAY_NS, size=HEAVY_EVENTS)).tolist()
        shown = rng.choice(items, HEAVY_EVENTS).tolist()
        started = time.perf_counter()
        for first in range(0, HEAVY_EVENTS, BATCH):
            batch = range(first, first + BATCH)
            views = [impression(f"h{n}", times[n], "heavy", shown[n], scenario) for n in batch]
            client.record(views, [outcome(f"h{n}", duration_s=30) for n in batch[::5]])
        client.rank("heavy", scenario, items[:1], as_of=now)  # Until the last batch counts.
        rate = HEAVY_EVENTS * 1.2 / (time.perf_counter() - started)
        for name, who in (
            ("users of the log", users),
            (f"a user with {HEAVY_EVENTS:,} events", ["heavy"]),
        ):
            seconds = []
            for call in range(_CALLS):
                candidates = [items[n] for n in rng.choice(len(items), CANDIDATES, replace=False)]
                started = time.perf_counter()
                client.rank(who[call % len(who)], scenario, candidates, as_of=now + call * 10**7)
                seconds.append(time.perf_counter() - started)
            rows.append([name, *(f"{1000 * s:.1f}" for s in np.quantile(seconds, [0.5, 0.99]))])
    print_table(f"Rank of {CANDIDATES} candidates, ms", ["Who", "p50", "p99"], rows)
    print(f"\nRecord, in batches of {BATCH:,} impressions and their clicks: {rate:,.0f} events/s")


def parity(root: Path, data: Path, every: int) -> None:
    """Records the whole log in order, and after each batch ranks every `every`th of its rows."""
    from trinity_tf import predict
    from trinity_tf.features.counter import EventCounter
    from trinity_tf.features.layout import layout_of
    from trinity_tf.logs.reader import read_log
    from trinity_tf.models.loading import load_ranker
    from trinity_tf.schema.features import is_cell

    folder = RunFolder.open(root)
    log = read_log(data, folder.config().log).with_columns(
        p=predict(root, data)["p_click"].to_numpy()
    )
    log = (
        log.sort("timestamp").with_row_index("n").with_columns(ns=pl.col("timestamp").to_physical())
    )
    features = load_ranker(root / folder.require_serving().model).spec.features
    names, checked, wrong, gap = list(filter(is_attribute, log.columns)), 0, 0, 0.0
    with served(root, None, "--no-seed") as client:
        for block in EventCounter(log, layout_of(log, features)).features():
            cells = list(filter(is_cell, block.columns))
            for part in block.iter_slices(BATCH):
                events = part.drop(cells).to_dicts()
                ids = "ns", "user_id", "item_id", "scenario", "card_type"
                client.record(
                    [
                        impression(str(e["n"]), *map(e.get, ids), **{n: e[n] for n in names})
                        for e in events
                    ],
                    [
                        outcome(
                            str(e["n"]),
                            bool(e["click"]),
                            e.get("click_timestamp"),
                            e.get("duration_s"),
                        )
                        for e in events
                    ],
                )
                for row in part.gather_every(every).to_dicts():
                    item = {
                        row["item_id"]: {n: row[n] for n in ["card_type", *names] if n[0] != "u"}
                    }
                    slate = client.rank(
                        row["user_id"],
                        row["scenario"],
                        item,
                        items=item,
                        as_of=row["ns"],
                        with_counts=True,
                    )
                    checked += 1
                    wrong += slate.counts[row["item_id"]] != {n: row[n] for n in cells if row[n]}
                    gap = max(gap, abs(slate.items[0].p_click - row["p"]))
    print(f"{log.height:,} rows recorded, {checked:,} ranked: {wrong} with a count that differs,")
    print(f"and p_click at most {gap:.1e} from `trinity predict`.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("speed", "parity"))
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--state", help="an empty Redis database, in place of SQLite")
    parser.add_argument("--every", type=int, default=10)
    arguments = parser.parse_args()
    if arguments.what == "speed":
        speed(arguments.root, arguments.state)
    else:
        parity(arguments.root, arguments.data, arguments.every)


if __name__ == "__main__":
    main()
