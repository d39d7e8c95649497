"""Opening a run folder's ranking service, and the chores that keep it fit."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from trinity_tf import atomic
from trinity_tf.runs.folder import RunFolder
from trinity_tf.schema.config import Config
from trinity_tf.serving.ranking.scorers import Scorer
from trinity_tf.serving.ranking.service import RankingService
from trinity_tf.serving.ranking.snapshot import take_snapshot
from trinity_tf.serving.state.event_log import seed_batches, write_log
from trinity_tf.serving.state.stores import open_store
from trinity_tf.serving.state.withholding import Withholding

_TICK_S = 1.0
_PRIOR_S = 60
_EXPIRY_S = 3600


def open_service(
    folder: RunFolder,
    scorer: Scorer,
    config: Config,
    state: str | Path | None,
    seed: bool,
    stack: ExitStack,
) -> RankingService:
    """The store closes with `stack`."""
    store = open_store(state or folder.online_state)
    stack.callback(store.close)
    service = RankingService(store, scorer, config.exploration, Withholding.of(folder))
    if seed:
        service.state.seed(partial(seed_batches, folder))
    service.fit_priors()
    service.rank("-", "-", ["-"])  # Loads the compiled kernels before the first real request.
    return service


def expire(service: RankingService, folder: RunFolder, config: Config) -> None:
    """Recorded events are written to the run folder's log before they leave the state."""
    state = service.state
    state.expire(
        lambda cut: write_log(state.batches(), folder.online_log, config.log.timezone, cut)
    )


def start_upkeep(
    service: RankingService,
    folder: RunFolder,
    config: Config,
    seed: bool,
    report: Callable[[Exception | None], None],
    stack: ExitStack,
) -> None:
    """Until `stack` closes, calls `report` each second with what is wrong, or with None."""
    stopped, seeded_days = threading.Event(), 0
    followed: object = None

    def follow_the_days() -> None:
        nonlocal followed
        if (stamp := folder.days_stamp()) != followed:
            if service.state.withhold(Withholding.of(folder)):
                service.fit_priors()
            followed = stamp

    def write_snapshot() -> None:
        with suppress(OSError):  # A report must not take the service down.
            atomic.write_text(folder.exploration, take_snapshot(service).model_dump_json())

    def refit() -> None:
        nonlocal seeded_days
        if seed and (days := len(folder.days())) != seeded_days:
            service.state.seed(partial(seed_batches, folder))
            seeded_days = days
        service.fit_priors()
        write_snapshot()

    chores = {_PRIOR_S: refit, _EXPIRY_S: lambda: expire(service, folder, config)}
    due = {_PRIOR_S: time.monotonic() + _PRIOR_S, _EXPIRY_S: 0.0}

    def keep() -> None:
        while not stopped.wait(_TICK_S):
            try:
                service.follow_the_model()
                follow_the_days()
                for period, chore in chores.items():
                    if time.monotonic() >= due[period]:
                        due[period] = time.monotonic() + period
                        chore()
                report(None)
            except Exception as error:  # Whatever failed is tried again; the thread must live on.
                report(error)

    thread = threading.Thread(target=keep, daemon=True)
    thread.start()
    stack.callback(write_snapshot)
    stack.callback(thread.join)
    stack.callback(stopped.set)
