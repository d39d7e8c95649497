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
from trinity_tf.schema.columns import is_attribute, reactions

CANDIDATES, HEAVY_EVENTS, BATCH = 200, 50_000, 1000

_CALLS = 1500
_DAY_NS = 86_400 * 10**9


@contextmanager
def served(root: Path, state: str | None, *flags: str) -> Iterator[tuple[Client, int]]:
    """A client, and the server's process id."""
    with started_server(root, state, *flags) as (address, pid), Client(address) as client:
        yield client, pid


@contextmanager
def started_server(root: Path, state: str | None, *flags: str) -> Iterator[tuple[str, int]]:
    """Its gRPC address, and its process id."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "trinity_tf", "serve", "--root", root, "--port", "0"]
        command += ["--rest-port", "0", "--state", state or f"{scratch}/state.sqlite", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                found = (re.search(r"gRPC on (\S+),", line) for line in server.stdout)
                yield next(filter(None, found))[1], server.pid
            finally:
                server.terminate()


def speed(root: Path, state: str | None) -> None:
    log = list(all_events(RunFolder.open(root)).values())[-1].scan().collect()
    now, scenario = log["timestamp"].to_physical().max() + 1, log["scenario"].mode()[0]
    users, items = (
        log[name].unique(maintain_order=True).to_list() for name in ("user_id", "item_id")
    )
    rng, rows = np.random.default_rng(0), []
    with served(root, state) as (client, _):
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
    from trinity_tf.logs.values import as_text
    from trinity_tf.models.loading import load_ranker
    from trinity_tf.schema.features import is_cell

    folder = RunFolder.open(root)
    config = folder.config().log
    log = read_log(data, config).with_columns(p=predict(root, data)["p_click"].to_numpy())
    log = log.sort("timestamp").with_columns(event_id=pl.int_range(pl.len()))
    log = log.with_columns(pl.col("^(.*_)?timestamp$").to_physical())
    log = log.with_columns(as_text(log[name]) for name in filter(is_attribute, log.columns))
    features = load_ranker(root / folder.require_serving().model).spec.features
    names, checked, wrong, gap = list(filter(is_attribute, log.columns)), 0, 0, 0.0
    ids = "event_id", "timestamp", "user_id", "item_id", "scenario", "card_type"
    shown = [name for name in ("position", *names) if name in log.columns]
    labels = "click", "click_timestamp", "duration_s", *reactions(config)
    followed = [name for name in labels if name in log.columns]
    tastes = set(features.taste_cells)

    def part_of(row: dict, prefix: str) -> dict:
        return {name: row[name] for name in names if name.startswith(prefix)}

    def differs(name: str, live: int, offline: int) -> bool:
        return abs(live - offline) > (name in tastes)  # A taste is a rounded sum of floats.

    with served(root, None, "--no-seed") as (client, _):
        for block in EventCounter(log, layout_of(log, features)).features():
            cells = list(filter(is_cell, block.columns))
            for part in block.iter_slices(BATCH):
                events = part.drop(cells).to_dicts()
                client.record(
                    [impression(*map(e.get, ids), **{n: e[n] for n in shown}) for e in events],
                    [outcome(e["event_id"], **{n: e[n] for n in followed}) for e in events],
                )
                for row in part.gather_every(every).to_dicts():
                    item = {row["item_id"]: part_of(row, "item_") | {"card_type": row["card_type"]}}
                    slate = client.rank(
                        row["user_id"],
                        row["scenario"],
                        item,
                        user=part_of(row, "user_"),
                        items=item,
                        context=part_of(row, "context_"),
                        as_of=row["timestamp"],
                        with_counts=True,
                    )
                    live = slate.counts[row["item_id"]]
                    checked += 1
                    wrong += any(differs(n, live.get(n, 0), row.get(n, 0)) for n in {*cells, *live})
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
