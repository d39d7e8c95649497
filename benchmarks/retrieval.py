"""Rank with no candidates: how much of the ranker's own top ten it finds, and how fast.

    python -m benchmarks.retrieval --work DIR [--preset content] [--items 100000]
    python -m benchmarks.retrieval --root RUN

The first form trains on a simulated log, once for each DIR, and upserts all of its world's items.
The second takes a run folder's own items. The truth is every item scored through `Rank`.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.online import BATCH, started_server
from benchmarks.printing import print_table
from benchmarks.state import latency, peak_memory
from trinity_tf import Pipeline
from trinity_tf.client import Client, RankingWarning, Slate
from trinity_tf.components.support.history import all_events
from trinity_tf.runs.folder import RunFolder
from trinity_tf.simulation.content import ContentWorld
from trinity_tf.simulation.presets import PRESETS, Preset
from trinity_tf.simulation.traffic import simulate_days, write_days
from trinity_tf.simulation.world import CARD_TYPES, World

TOP, EXPLORE = 10, 2

_ROWS, _DAYS, _ROWS_PER_USER = 400_000, 3, 100
_SLATE = 5000  # The most candidates that one call takes.
_TIE = 1e-5
_WARM_CALLS = 1000  # The model is compiled for each size of call meanwhile.


def train(work: Path, preset: Preset, seed: int) -> Path:
    root = work / "run"
    if not RunFolder(root).serving():
        write_days(simulate_days(preset, seed=seed), work / "log")
        Pipeline(work / "log", root, reports=False).run()
    return root


def publish(client: Client, world: World) -> list[str]:
    """Upserts every item of the world, and returns their ids."""
    items = np.arange(len(world.items.born))
    for part in np.split(items, items[BATCH::BATCH]):
        columns = world.attributes(np.zeros_like(part), part, np.zeros(len(part)))
        described = pl.DataFrame(columns).select(
            "^item_.*$", card_type=pl.Series(CARD_TYPES).gather(world.items.card[part])
        )
        client.upsert(items=dict(zip((f"i{n}" for n in part), described.to_dicts(), strict=True)))
    return [f"i{n}" for n in items]


def recall(rank: Callable[..., Slate], item_ids: list[str]) -> float:
    """An item that ties with the tenth best counts as found."""
    parts = (item_ids[first : first + _SLATE] for first in range(0, len(item_ids), _SLATE))
    scores = sorted(item.score for part in parts for item in rank(part, top=TOP).items)
    return sum(item.score >= scores[-TOP] - _TIE for item in rank(top=TOP).items) / TOP


def timed(calls: list[Callable[..., Slate]], cases: dict[str, dict]) -> list[tuple[str, str]]:
    """The cases take turns, so that a drift in the machine's speed slows them alike."""
    seconds: dict[str, list[float]] = {name: [] for name in cases}
    for rank, name in zip(calls, cycle(cases)):
        started = time.perf_counter()
        rank(**cases[name])
        seconds[name].append(time.perf_counter() - started)
    return [(name, latency(taken)) for name, taken in seconds.items()]


def measure(root: Path, world: World | None, users: int, calls: int) -> None:
    log = pl.concat(
        day.scan().select("timestamp", "user_id", "item_id", "scenario")
        for day in all_events(RunFolder.open(root)).values()
    ).collect()
    now, scenario = log["timestamp"].to_physical().max() + 1, log["scenario"].mode()[0]
    visits = log.filter(scenario=scenario)["user_id"]
    visitors = visits.sample(calls + _WARM_CALLS, with_replacement=True, seed=0)
    warnings.simplefilter("ignore", RankingWarning)
    with started_server(root, None) as (address, pid), Client(address) as client:
        item_ids = publish(client, world) if world else log["item_id"].unique().to_list()
        asks = [partial(client.rank, user, scenario, as_of=now) for user in visitors]
        started = time.perf_counter()
        while asks[0]().warnings:
            time.sleep(1)
        rows = [("The index is whole after", f"{time.perf_counter() - started:.0f} s")]
        cases = {
            "200 candidates": {"item_ids": item_ids[:200]},
            f"The same, and {EXPLORE} from the pool": {
                "item_ids": item_ids[:200],
                "explore": EXPLORE,
            },
            "The catalogue's top ten": {},
            f"The same, with {EXPLORE} from the pool": {"explore": EXPLORE},
        }
        timed(asks[:_WARM_CALLS], cases)
        rows += timed(asks[_WARM_CALLS:], cases)
        rows.append(("The server's peak memory", f"{next(peak_memory(pid)):.2f} GB"))
        found = np.array([recall(ask, item_ids) for ask in asks[:users]])
    margin = 1.96 * found.std(ddof=1) / np.sqrt(users)
    rows.append((f"Of the ranker's top ten, {users} users", f"{found.mean():.1%} ± {margin:.1%}"))
    print_table(f"Retrieval among {len(item_ids):,} items", ["Measure", "Result"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--work", type=Path)
    source.add_argument("--root", type=Path)
    parser.add_argument("--preset", choices=["demo", "content"], default="demo")
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--users", type=int, default=50, help="for whom every item is scored")
    parser.add_argument("--calls", type=int, default=2000)
    arguments = parser.parse_args()
    root, world = arguments.root, None
    if arguments.work:
        preset = replace(
            PRESETS[arguments.preset],
            rows=_ROWS,
            days=_DAYS,
            launch_day=0,
            rows_per_user=_ROWS_PER_USER,
            items=arguments.items,
        )
        root = train(arguments.work, preset, arguments.seed)
        world = (ContentWorld if preset.has_content else World)(preset, arguments.seed)
    measure(root, world, arguments.users, arguments.calls)


if __name__ == "__main__":
    main()
