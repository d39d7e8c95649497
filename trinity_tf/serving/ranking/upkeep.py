"""Opening a run folder's ranking service, and the chores that keep it fit."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from trinity_tf import atomic
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.forgotten import Forgotten
from trinity_tf.schema.config import Config
from trinity_tf.serving.ranking.scorers import Scorer
from trinity_tf.serving.ranking.service import RankingService
from trinity_tf.serving.ranking.snapshot import take_snapshot
from trinity_tf.serving.retrieval import sketch
from trinity_tf.serving.state.housekeeper import Housekeeper, repeat
from trinity_tf.serving.state.migration import migrate, readable
from trinity_tf.serving.state.seeding import Seeder
from trinity_tf.serving.state.warming import warm_up
from trinity_tf.serving.state.withholding import Withholding
from trinity_tf.serving.store_record import open_whole

_TICK_S = 1.0
_WAIT_S = 0.25
_PRIOR_S = 60
_SNAPSHOT_SHARE = 0.01  # Of the time, at most: a snapshot reads every item.
_QUICK_SNAPSHOT_S = 1.0
_ROWS_BEFORE_SERVING = 200_000  # After the first seeding, more than these go in beside requests.


def open_service(
    folder: RunFolder,
    scorer: Scorer,
    config: Config,
    state: str | Path | None,
    seed: bool,
    stack: ExitStack,
    read_only: bool = False,
) -> RankingService:
    """The store closes with `stack`. Corrected rows are taken in even without `seed`."""
    store = open_whole(folder, state, read_only)
    stack.callback(store.close)
    withholding = Withholding.of(folder)
    if read_only:
        store = readable(store, withholding.timezone, stack)
    service = RankingService(store, scorer, config.exploration, withholding, config.log.outcomes)
    service.address = state or folder.online_state
    service.state.forgotten = Forgotten(folder.root)
    if not read_only:
        while not migrate(service.state):
            time.sleep(_WAIT_S)
        while (seeder := Seeder(service.state, folder, corrections_only=not seed)).is_due:
            if (seeder.rows > _ROWS_BEFORE_SERVING and not seeder.is_first) or seeder.run():
                break
            time.sleep(_WAIT_S)
        warm_up(service.state.needs)
        sketch.warm_up()
    service.fit_priors()
    service.rank("-", "-", ["-"])
    return service


def start_upkeep(
    service: RankingService,
    folder: RunFolder,
    config: Config,
    seed: bool,
    report: Callable[[Exception | None], None],
    stack: ExitStack,
    in_background: Callable[[Callable[[], bool]], Future],
    leads: bool = True,
) -> None:
    """Until `stack` closes, calls `report` each second with what keeps Rank from working, or None.

    Only the worker that `leads` seeds, has a housekeeper and writes the snapshot.
    """
    chores = _Chores(service, folder, config, seed)
    jobs = [partial(chores.watch, report)]

    def index_items() -> None:
        indexes = service.indexes
        while indexes and not chores.stopped.is_set() and in_background(indexes.step).result():
            pass

    jobs.append(partial(repeat, [index_items], _WAIT_S, chores.stopped))
    slow = [chores.fit_priors]
    if leads:
        slow = [chores.seed, chores.recount, *slow, chores.write_snapshot]
        jobs.append(partial(repeat, [chores.keep_house], _TICK_S, chores.stopped))
        stack.callback(chores.housekeeper.stop)
        stack.callback(chores.write_last_snapshot)
    jobs.append(partial(repeat, slow, _TICK_S, chores.stopped))
    threads = [threading.Thread(target=job, daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
        stack.callback(thread.join)
    stack.callback(chores.stopped.set)


class _Chores:
    def __init__(
        self, service: RankingService, folder: RunFolder, config: Config, seed: bool
    ) -> None:
        self._service, self._state, self._folder = service, service.state, folder
        self._seeds, self.stopped = seed, threading.Event()
        self.housekeeper = Housekeeper(service.address, folder.online_log, config.log.outcomes)
        self._followed: object = None  # The run folder's days, as they were last seen
        self._seeded: object = None  # and seeded.
        self._due = dict.fromkeys(("priors", "snapshot"), time.monotonic() + _PRIOR_S)
        self._snapshot_s = 0.0

    def watch(self, report: Callable[[Exception | None], None]) -> None:
        while not self.stopped.wait(_TICK_S):
            try:
                self._state.journal.catch_up()
                self._service.follow_the_model()
                if (stamp := self._folder.days_stamp()) != self._followed:
                    if self._state.read_as(withholding=Withholding.of(self._folder)):
                        self._service.fit_priors()
                    self._followed = stamp
                report(None)
            except Exception as error:  # Whatever failed is tried again; the thread must live on.
                report(error)

    def seed(self) -> None:
        if (stamp := self._folder.days_stamp()) != self._seeded:
            seeder = Seeder(self._state, self._folder, corrections_only=not self._seeds)
            if not seeder.is_due or seeder.run(self.stopped.is_set):
                self._seeded = stamp

    def recount(self) -> None:
        self._state.recount(self.stopped.is_set)

    def fit_priors(self) -> None:
        if self._is_due("priors", _PRIOR_S):
            self._service.fit_priors()

    def keep_house(self) -> None:
        if not self.housekeeper.is_running and self._state.tidier.has_work():
            self.housekeeper.start()

    def write_snapshot(self) -> None:
        if self._is_due("snapshot", _PRIOR_S):
            started = time.monotonic()
            self._write_snapshot(self.stopped.is_set)
            self._snapshot_s = time.monotonic() - started
            self._due["snapshot"] = started + max(_PRIOR_S, self._snapshot_s / _SNAPSHOT_SHARE)

    def write_last_snapshot(self) -> None:
        deadline = time.monotonic() + _QUICK_SNAPSHOT_S
        if self._snapshot_s < _QUICK_SNAPSHOT_S:
            self._write_snapshot(lambda: time.monotonic() > deadline)

    def _write_snapshot(self, is_stopped: Callable[[], bool]) -> None:
        with suppress(OSError):  # A report must not take the service down.
            if snapshot := take_snapshot(self._service, is_stopped):
                atomic.write_text(self._folder.exploration, snapshot.model_dump_json())

    def _is_due(self, name: str, period: float) -> bool:
        if is_due := time.monotonic() >= self._due[name]:
            self._due[name] = time.monotonic() + period
        return is_due
