"""A month of a large product's traffic, and a state that holds it."""

import datetime as dt
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf import Pipeline
from trinity_tf.logs.timestamps import INSTANT
from trinity_tf.models.exported.manifest import MANIFEST_FILE, Manifest
from trinity_tf.runs.folder import RunFolder
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.replica import State
from trinity_tf.serving.state.seeding import append_all, log_batches
from trinity_tf.serving.state.stores import open_store
from trinity_tf.serving.state.tidying import Chore

FULL_EVENTS, FULL_USERS, FULL_ITEMS, DAYS = 30_000_000, 2_000_000, 200_000, 30
SCENARIOS = {"home": 0.7, "search": 0.2, "copilot": 0.1}
DAY_NS = 86_400 * 10**9

_HOT_SHARE = 1 / 30  # Of the events, which go to item 0.
_CLICK_RATE = 0.15
_TRAINING_ROWS = 20_000


class Traffic:
    """Users and items scale with the events. Popularity is Zipfian, and activity log-normal."""

    def __init__(self, events: int, seed: int = 0) -> None:
        self.rng, scale = np.random.default_rng(seed), events / FULL_EVENTS
        self.users, self.items = (max(int(n * scale), 1000) for n in (FULL_USERS, FULL_ITEMS))
        activity = np.random.default_rng(0).lognormal(size=self.users)
        popularity = 1 / (np.arange(self.items) + 20.0)
        popularity[0] = popularity[1:].sum() * _HOT_SHARE / (1 - _HOT_SHARE)
        self._user_odds, self._item_odds = (x.cumsum() / x.sum() for x in (activity, popularity))

    def user_numbers(self, size: int) -> np.ndarray:
        return self._user_odds.searchsorted(self.rng.random(size))

    def item_numbers(self, size: int) -> np.ndarray:
        return self._item_odds.searchsorted(self.rng.random(size))

    def scenarios(self, size: int) -> pl.Series:
        drawn = self.rng.choice(len(SCENARIOS), size, p=list(SCENARIOS.values()))
        return pl.Series(list(SCENARIOS)).gather(drawn)

    def rows(self, size: int, start: int, end: int) -> pl.DataFrame:
        """Times are in whole milliseconds, and an event id is 64 random bits."""
        rng, user, item = self.rng, self.user_numbers(size), self.item_numbers(size)
        click = rng.random(size) < _CLICK_RATE * (0.5 + (user + item) % 2)
        seconds = np.where(click, rng.lognormal(3, 1, size).round(1), np.nan)
        times = np.sort(rng.integers(start // 10**6, end // 10**6, size)) * 10**6
        return pl.DataFrame(
            {
                "event_id": pl.Series(rng.integers(2**63, size=size)).cast(pl.String),
                "timestamp": pl.Series(times).cast(INSTANT),
                "user_id": _named("u", user),
                "item_id": _named("i", item),
                "scenario": self.scenarios(size),
                "card_type": _named("card", item % 3),
                "user_age": 18 + user % 60,
                "user_device": _named("device", user % 7),
                "item_topic": _named("topic", item % 20),
                "item_length": item % 997,
                "click": click.astype(np.int8),
                "duration_s": pl.Series(seconds, nan_to_null=True),
            }
        )


def train(work: Path) -> Path:
    root = work / "run"
    if not RunFolder(root).serving():
        start = int(dt.datetime(2025, 1, 1, tzinfo=dt.UTC).timestamp()) * 10**9
        work.mkdir(parents=True, exist_ok=True)
        Traffic(0).rows(_TRAINING_ROWS, start, start + DAY_NS).write_parquet(work / "log.parquet")
        Pipeline(work / "log.parquet", root, reports=False).run()
    return root


def needs_of(root: Path) -> Needs:
    folder = RunFolder(root)
    path = folder.models / str(folder.require_serving().version) / MANIFEST_FILE
    return Needs.of(Manifest.model_validate_json(path.read_text()))


def build(root: Path, address: str, events: int) -> tuple[int, float | None]:
    """Seeds an empty state up to a day ago. Returns its newest time, and the events a second."""
    with closing(open_store(address)) as store:
        state = State(store, needs_of(root))
        if state.newest():
            return state.newest(), None
        traffic, start = Traffic(events), time.time_ns() - (DAYS + 1) * DAY_NS
        days = (
            traffic.rows(events // DAYS, start + day * DAY_NS, start + (day + 1) * DAY_NS)
            for day in range(DAYS)
        )
        started = time.perf_counter()
        batches = (batch for rows in days for batch in log_batches(rows.lazy()))
        append_all(state, batches, Chore(store, "seed"))
        state.tidier.compact()
        return state.newest(), events / (time.perf_counter() - started)


def _named(prefix: str, numbers: np.ndarray) -> pl.Series:
    return prefix + pl.Series(numbers).cast(pl.String)
