"""Faults injected into real and simulated days, under no gate, the paper's rule and ours.

    python -m benchmarks.gate --kuairand FOLDER

Each gate first runs the clean log. Each fault then branches from that run's state before a day, so
the faulty days are independent trials. With no gate, every finite candidate is promoted; that row
is counted from the candidates of the paper's rule.
"""

import argparse
import datetime as dt
import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import Log, in_parallel, real_log, simulated_log
from benchmarks.printing import WORK, print_table
from trinity_tf import Config, atomic
from trinity_tf.evaluation import metrics
from trinity_tf.simulation.faults import FAULTS

MODES = {"off": "no gate", "paper": "the paper's rule", "default": "ours"}
DIVERGED = "diverged training"
SHIFTS = (0.6, 1.6)

_WARM_UP_DAYS = 4
_TRIAL_DAYS = 7
_SHIFT_DAYS = 4
_DIVERGING = {"learning_rate": 0.5}


class Trial:
    """One log under one gate."""

    def __init__(self, log: Log, mode: str) -> None:
        self.log, self.mode, self.folder = log, mode, WORK / f"gate-{log.name}-{mode}"
        self.counts: Counter[tuple[str, str, str]] = Counter()
        self.adoptions: list[int | None] = []
        self.rng = np.random.default_rng(0)

    def run(self) -> "Trial":
        atomic.remove(self.folder)
        days = list(self.log.days)
        trial_days = days[_WARM_UP_DAYS:][-_TRIAL_DAYS:]
        for day in days:
            if day in trial_days and self.mode != "off":
                self._inject(day)
            if day == days[-_SHIFT_DAYS] and self.mode == "default":
                self.adoptions = [self._shift(days[-_SHIFT_DAYS:], factor) for factor in SHIFTS]
            record = self._run("clean", {day: self.log.days[day]})[0]
            if day in trial_days:
                self._count(self.mode, "clean", record.outcome == "promoted")
        return self.finished(trial_days[0])

    def finished(self, first: dt.date) -> "Trial":
        """Scores the clean run, and lets go of the log."""
        from trinity_tf.pipeline.replay import score_days
        from trinity_tf.runs.folder import RunFolder
        from trinity_tf.runs.inbox import DAY

        events = pl.concat(
            rows.with_columns(pl.lit(d).alias(DAY)) for d, rows in self.log.days.items()
        )
        rows = score_days(RunFolder(self.folder / "clean"), events, first)
        self.auc = np.mean(
            [
                metrics.auc(metrics.Scored.of(r["click"], r["p_click"], r["user_id"])).value
                for r in rows.partition_by(DAY)
            ]
        )
        self.name, self.log = self.log.name, None
        return self

    def _inject(self, day: dt.date) -> None:
        rows = self.log.days[day]
        trials = {name: (fault(rows, self.rng), {}) for name, fault in FAULTS.items()}
        for name, (faulty, training) in (trials | {DIVERGED: (rows, _DIVERGING)}).items():
            (record,) = self._run(self._branch(), {day: faulty}, training)
            self._count(self.mode, name, record.outcome == "promoted")
            if self.mode == "paper":
                self._count("off", name, record.outcome == "promoted" or "lost:" in record.reason)
            elif record.outcome == "promoted":
                print(f"Let through on {self.log.name} {day}: {name}", flush=True)

    def _shift(self, days: list[dt.date], factor: float) -> int | None:
        """On which day of a lasting change in every click rate a model is first promoted."""
        shifted, rng = {}, np.random.default_rng(1)
        for day in days:
            rows, draw = self.log.days[day], pl.lit(rng.random(self.log.days[day].height))
            click, rate = pl.col("click"), pl.col("click").mean().over("scenario")
            gained = draw < (factor - 1) * rate / (1 - rate)
            changed = (click == 1) & (draw < factor) | gained
            shifted[day] = rows.with_columns(click=changed.cast(pl.Int8))
        outcomes = [record.outcome for record in self._run(self._branch(), shifted)]
        return outcomes.index("promoted") + 1 if "promoted" in outcomes else None

    def _branch(self) -> str:
        """Files in a run folder are replaced and never edited, so hard links make a safe copy."""
        atomic.remove(self.folder / "branch")
        skipped = shutil.ignore_patterns(".lock", "inbox")
        shutil.copytree(
            self.folder / "clean", self.folder / "branch", ignore=skipped, copy_function=os.link
        )
        return "branch"

    def _run(
        self, root: str, days: dict[dt.date, pl.DataFrame], training: dict | None = None
    ) -> list:
        from trinity_tf.pipeline.replay import lean_pipeline

        atomic.remove(self.folder / "log")
        data = Log("", days, self.log.config, min(days)).write(self.folder / "log")
        if self.mode == "paper":  # Algorithm 1 replays no earlier rows.
            training = (training or {}) | {"replay_rows": 0}
        config = Config(log=self.log.config.log, gate={"mode": self.mode}, training=training or {})
        return lean_pipeline(data, self.folder / root, config).run()

    def _count(self, mode: str, kind: str, promoted: bool) -> None:
        self.counts.update({(mode, kind, "days"): 1, (mode, kind, "promoted"): int(promoted)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kuairand", type=Path, metavar="FOLDER")
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    logs = [real_log(arguments.kuairand)] if arguments.kuairand else []
    small = {"rows": 120_000, "days": 11, "volatile_days": ()}
    logs += [simulated_log("demo", seed, **small) for seed in range(arguments.seeds)]
    jobs = [(Trial(log, mode),) for mode in ("paper", "default", "off") for log in logs]
    report(in_parallel(Trial.run, jobs))


def report(trials: list[Trial]) -> None:
    counts = sum((trial.counts for trial in trials), Counter())
    rows = (
        [kind, *(f"{counts[m, kind, 'promoted']} of {counts[m, kind, 'days']}" for m in MODES)]
        for kind in (*FAULTS, DIVERGED, "clean")
    )
    print_table("Days promoted", ["Day", *MODES.values()], rows)
    by_log = {one.name: {t.mode: t for t in trials if t.name == one.name} for one in trials}
    rows = ([name, *(f"{by_mode[m].auc:.4f}" for m in MODES)] for name, by_mode in by_log.items())
    print_table("Mean next-day AUC on the clean logs", ["Log", *MODES.values()], rows)
    rows = ([name, *by_mode["default"].adoptions] for name, by_mode in by_log.items())
    print_table(
        "The day of a lasting shift on which ours promotes again",
        ["Log", *(f"rate × {f}" for f in SHIFTS)],
        rows,
    )


if __name__ == "__main__":
    main()
