"""`trinity experiment`: both trials over several seeds, with intervals."""

import multiprocessing
import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import t as student

from trinity_tf.errors import InputError
from trinity_tf.logs.writer import write_result
from trinity_tf.pipeline.daily import Listener
from trinity_tf.reports import wording
from trinity_tf.reports.pages import run_folder_of, write_page, write_sheet
from trinity_tf.reports.site import link_from_site
from trinity_tf.schema.config import Config
from trinity_tf.simulation.trials import exploration, models
from trinity_tf.simulation.trials.loop import Loop, Plan

EXPLORATION, MODELS = "Exploration", "Trinity against PLE"

_MIN_REQUESTS, _MAX_REQUESTS = 400, 1_000_000
_MAX_SLOTS = 100
_MAX_PROCESSES = 8  # Each takes about 2 GB.

Results = dict[str, dict[str, float]]  # Arm → metric → value. The first arm is the control.


@dataclass(frozen=True)
class ArmResult:
    """An arm's mean over seeds, and its change from the control with a 95% half-width."""

    trial: str
    metric: str
    arm: str
    value: float
    change: float | None
    margin: float | None

    @property
    def versus_control(self) -> str:
        return wording.change(self.change, self.margin)

    def __str__(self) -> str:
        return f"{self.metric:<32} {self.arm:<9} {self.value:9.5g}  {self.versus_control}".rstrip()


def run_trials(
    out: Path,
    seeds: Sequence[int],
    plan: Plan,
    arms: Sequence[str],
    config: Config,
    listener: Listener,
) -> list[ArmResult]:
    """Writes `results.parquet` and `index.html` into `out`. No `arms` stands for all of them."""
    _check(seeds, plan, arms)
    out.mkdir(parents=True, exist_ok=True)
    by_trial: dict[str, list[Results]] = {}
    listener.working(f"playing {len(seeds)} seeds")
    played = _each_seed(partial(_play, out, plan, arms, config), seeds)
    for seed, trials in zip(seeds, played, strict=True):
        for trial, results in trials.items():
            by_trial.setdefault(trial, []).append(results)
        listener.noted(f"Seed {seed} is done.")
    figures = [figure for trial in by_trial for figure in summarise(trial, by_trial[trial])]
    table = pl.DataFrame(figures, infer_schema_length=None)
    write_result([table], out / "results.parquet")
    write_sheet(table, out / "results.csv")
    facts = {
        "budget": exploration.BUDGET,
        "min_satisfied": exploration.MIN_SATISFIED,
        "threshold": exploration.THRESHOLD,
        "in_site": run_folder_of(out) is not None,
    }
    page = out / "index.html"
    write_page("experiment.html", page, figures=figures, seeds=seeds, plan=plan, **facts)
    link_from_site(out)
    return figures


def _check(seeds: Sequence[int], plan: Plan, arms: Sequence[str]) -> None:
    known = [*exploration.POLICIES[1:], *models.MODELS[1:]]
    if not seeds or seeds[0] < 0:
        raise InputError("--seeds must be 1 or more, and --first-seed 0 or more")
    if not _MIN_REQUESTS <= plan.requests <= _MAX_REQUESTS:
        raise InputError(f"--requests must be from {_MIN_REQUESTS} to {_MAX_REQUESTS:,}")
    if not 1 <= plan.slots <= _MAX_SLOTS:
        raise InputError(f"--slots must be from 1 to {_MAX_SLOTS}")
    if unknown := set(arms).difference(known):
        raise InputError(f"--arm must be one of {', '.join(known)}, not {min(unknown)!r}")


def _each_seed(play: partial[dict[str, Results]], seeds: Sequence[int]) -> Iterator[dict]:
    processes = min(len(seeds), len(os.sched_getaffinity(0)), _MAX_PROCESSES)
    if processes == 1:
        yield from map(play, seeds)
        return
    # A forked copy of TensorFlow would hang.
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as workers:
        yield from workers.map(play, seeds)


def _play(
    out: Path, plan: Plan, arms: Sequence[str], config: Config, seed: int
) -> dict[str, Results]:
    def chosen(names: Sequence[str]) -> list[str]:
        control, *others = names
        wanted = [name for name in others if name in arms or not arms]
        return [control, *wanted] if wanted else []

    policies, rivals = chosen(exploration.POLICIES), chosen(models.MODELS)
    with tempfile.TemporaryDirectory(dir=out) as folder:
        loop = Loop(Path(folder), plan, seed, config)
        for model in rivals or ["trinity"]:
            loop.train(model)
        trials = {
            EXPLORATION: {policy: exploration.run(loop, policy) for policy in policies},
            MODELS: {model: models.run(loop, model) for model in rivals},
        }
    return {trial: results for trial, results in trials.items() if results}


def summarise(trial: str, by_seed: list[Results]) -> list[ArmResult]:
    """The interval is Student's, on each seed's difference from its own control."""
    control, figures = next(iter(by_seed[0])), []
    for metric in by_seed[0][control]:
        base = np.array([results[control][metric] for results in by_seed], float)
        for arm in by_seed[0]:
            values = np.array([results[arm][metric] for results in by_seed], float)
            change = margin = None
            if arm != control and base.mean():
                gains = (values - base) / base.mean()
                change = float(gains.mean())
                if len(gains) > 1:
                    error = gains.std(ddof=1) / len(gains) ** 0.5
                    margin = float(student.ppf(0.975, len(gains) - 1) * error)
            figures.append(ArmResult(trial, metric, arm, float(values.mean()), change, margin))
    return figures
