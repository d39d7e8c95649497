"""Faults injected into real and simulated days: what is missed, and what is wrongly withheld.

    python -m benchmarks.gate --kuairand FOLDER

Each log first runs clean. Each fault then branches from that run's state before a day, so the
faulty days are independent trials. Ours stop after validation. Those of the paper's rule must
train, as it has no checks of the labels; it also replays no earlier rows. With no gate, every
finite candidate of those trials would be promoted.

`--develop` uses other seeds and KuaiRand's earlier days, and leaves the unforeseen faults out.
"""

import argparse
import datetime as dt
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import Log, in_parallel, real_log, simulated_log
from benchmarks.gate_branch import Tally, branch, changed, run_days
from benchmarks.gate_cases import run_cases
from benchmarks.printing import WORK, print_table
from benchmarks.unforeseen_faults import UNFORESEEN
from trinity_tf import Config, atomic
from trinity_tf.runs.folder import RunFolder
from trinity_tf.simulation.faults import FAULTS, Fault, on_scenario

GATES = ("no gate", "the paper's rule", "ours")
DIVERGED, CLEAN = "diverged training", "clean"
COMPARED = ("shuffled labels", "half the clicks lost", "bot clicks", "duplicated day")

_TRIAL_DAYS = 4  # The last ones. Each fault is tried on two, and the paper's rule on one.
_DIVERGING = {"learning_rate": 0.5}
_DEVELOPMENT_SEED = 100


@dataclass
class Results:
    tallies: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    days: Counter[tuple[str, str]] = field(default_factory=Counter)  # By gate and fault,
    promoted: Counter[tuple[str, str]] = field(default_factory=Counter)  # and those learned from.
    aucs: dict[tuple[str, str], float] = field(default_factory=dict)  # By log and gate.

    def count(self, gate: str, kind: str, promoted: bool) -> None:
        self.days[gate, kind] += 1
        self.promoted[gate, kind] += promoted


def run_ours(log: Log, faults: dict[str, Fault]) -> Results:
    """A fault strikes the whole log on one day, and a single scenario two days later."""
    results, root, config = Results(), _new_root(log, "ours"), Config(log=log.config.log)
    rng, trial_days = np.random.default_rng(0), list(log.days)[-_TRIAL_DAYS:]
    for day, rows in log.days.items():
        for number, (name, fault) in enumerate(faults.items()):
            if day == trial_days[number % 2]:
                faulty = fault(rows, rng)
            elif day == trial_days[number % 2 + 2]:
                faulty = on_scenario(fault, _one_of_the_scenarios(rows, rng))(rows, rng)
            else:
                continue
            run_days(copy := branch(root), {day: faulty}, config, train=False)
            tally = Tally.of(copy, {day: faulty}, changed(day, rows, faulty))
            results.tallies[name] += tally
            if day in trial_days[:2]:
                results.count("ours", name, tally.missed > 0)
        if day == trial_days[0]:
            diverging = Config(log=log.config.log, training=_DIVERGING)
            (record,) = run_days(branch(root), {day: rows}, diverging)
            results.count("ours", DIVERGED, record.outcome == "promoted")
        (record,) = run_days(root, {day: rows}, config)
        if day in trial_days:
            results.count("ours", CLEAN, record.outcome == "promoted")
    results.tallies[CLEAN] = Tally.of(root, log.days, ())
    results.aucs[log.name, "ours"] = _next_day_auc(root, trial_days)
    return results


def run_papers(log: Log) -> Results:
    results, root = Results(), _new_root(log, "paper")
    rng, trial_days = np.random.default_rng(0), list(log.days)[-_TRIAL_DAYS:]

    def run(
        at: Path, day: dt.date, rows: pl.DataFrame, kind: str | None, **training: float
    ) -> None:
        settings = {"gate": {"mode": "paper"}, "training": {"replay_rows": 0, **training}}
        (record,) = run_days(at, {day: rows}, Config(log=log.config.log, **settings))
        if kind:
            is_promoted = record.outcome == "promoted"
            results.count("the paper's rule", kind, is_promoted)
            results.count("no gate", kind, is_promoted or "lost:" in record.reason)

    for day, rows in log.days.items():
        for name, fault in FAULTS.items():
            if name in COMPARED and day == trial_days[list(FAULTS).index(name) % 2]:
                run(branch(root), day, fault(rows, rng), name)
        if day == trial_days[0]:
            run(branch(root), day, rows, DIVERGED, **_DIVERGING)
        run(root, day, rows, CLEAN if day in trial_days else None)
    results.aucs[log.name, "the paper's rule"] = _next_day_auc(root, trial_days)
    return results


def _new_root(log: Log, gate: str) -> Path:
    folder = WORK / f"gate-{log.name}-{gate}"
    atomic.remove(folder)
    return folder / "clean"


def _one_of_the_scenarios(rows: pl.DataFrame, rng: np.random.Generator) -> str:
    sizes = rows["scenario"].value_counts().filter(pl.col("count") >= 0.03 * rows.height)
    return str(rng.choice(sorted(sizes["scenario"])))


def _next_day_auc(root: Path, days: list[dt.date]) -> float:
    """The serving model's, by scenario, weighted by rows."""
    records = (record for record in RunFolder(root).days() if record.day in days)
    known = [s for record in records for s in record.scenarios.values() if s.auc is not None]
    return float(np.average([s.auc for s in known], weights=[s.rows for s in known]))


def _call(job: Callable[[], object]) -> object:
    return job()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kuairand", type=Path, metavar="FOLDER")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--develop", action="store_true")
    arguments = parser.parse_args()
    first_seed = _DEVELOPMENT_SEED if arguments.develop else 0
    logs = [real_log(arguments.kuairand)] if arguments.kuairand else []
    if arguments.develop:
        logs = [replace(g, days={d: r for d, r in g.days.items() if d < g.test_from}) for g in logs]
    small = {"rows": 90_000, "days": 8, "launch_day": 1, "volatile_days": ()}
    logs += [simulated_log("demo", first_seed + n, **small) for n in range(arguments.seeds)]
    faults = FAULTS if arguments.develop else FAULTS | UNFORESEEN
    jobs = [partial(run_cases, first_seed), *(partial(run_ours, log, faults) for log in logs)]
    jobs += [] if arguments.develop else [partial(run_papers, log) for log in logs]
    cases, *results = in_parallel(_call, [(job,) for job in jobs])
    report(results, cases)


def report(results: list[Results], cases: dict[str, Tally]) -> None:
    def total(names: Iterable[str]) -> Tally:
        return sum((one.tallies[name] for name in names for one in results), Tally())

    for title, names in ("Faults with a rule", FAULTS), ("Unforeseen faults", UNFORESEEN):
        if total(names).corrupt:
            rows = [[name, *total([name]).cells()] for name in names]
            print_table(title, ["Fault", *Tally.HEADER], [*rows, ["all", *total(names).cells()]])
    tallies = {"the clean logs": total([CLEAN]), **cases}
    rows = [[name, *tally.cells()] for name, tally in tallies.items()]
    print_table("What stays withheld", ["Case", *Tally.HEADER], rows)

    days = sum((one.days for one in results), Counter())
    promoted = sum((one.promoted for one in results), Counter())
    rows = [
        [kind, *(f"{promoted[gate, kind]} of {days[gate, kind]}" for gate in GATES)]
        for kind in (*COMPARED, DIVERGED, CLEAN)
    ]
    print_table("Days promoted; for ours, with any corrupt scenario let in", ["Day", *GATES], rows)
    rows = [[*key, f"{auc:.4f}"] for one in results for key, auc in one.aucs.items()]
    print_table("Next-day AUC by scenario on the clean logs", ["Log", "Gate", "AUC"], sorted(rows))


if __name__ == "__main__":
    main()
