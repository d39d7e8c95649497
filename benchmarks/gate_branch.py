"""Running days on a copy of a run folder, and scoring what was withheld against the truth."""

import datetime as dt
import os
import shutil
from collections.abc import Collection, Mapping
from dataclasses import astuple, dataclass
from pathlib import Path

import polars as pl

from trinity_tf import Artifact, Component, Config, Context, Verdict, atomic
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.records import DayRecord, ScenarioDay
from trinity_tf.runs.withheld import covers

Days = Mapping[dt.date, pl.DataFrame]


class Trust(Component):
    """Stands in for training, so the model that was serving stays."""

    def run(self, context: Context, out: Path) -> Artifact:
        return Artifact(verdict=Verdict(outcome="promoted", reason="Not trained."))


@dataclass(frozen=True)
class Tally:
    """Scenario-days and their rows. A corrupt one that is not withheld is missed."""

    corrupt: int = 0
    missed: int = 0
    corrupt_rows: int = 0
    missed_rows: int = 0
    clean: int = 0
    wronged: int = 0
    clean_rows: int = 0
    wronged_rows: int = 0

    HEADER = (
        "Corrupt scenario-days missed",
        "Their share of the corrupt ones' rows",
        "Clean scenario-days withheld",
        "Their share of the clean rows",
    )

    @classmethod
    def of(cls, root: Path, days: Days, corrupt: Collection[ScenarioDay]) -> "Tally":
        withheld, total = RunFolder(root).withheld_before(), cls()
        for day, rows in days.items():
            for name, size in rows["scenario"].value_counts().iter_rows():
                is_out = covers(withheld, day, name)
                if ScenarioDay(day, name) in corrupt:
                    total += cls(1, int(not is_out), size, size * (not is_out))
                else:
                    total += cls(0, 0, 0, 0, 1, int(is_out), size, size * is_out)
        return total

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def cells(self) -> list[str]:
        def pair(part: int, whole: int, part_rows: int, rows: int) -> list[str]:
            return [f"{part} of {whole}", f"{part_rows / rows:.1%}"] if whole else ["", ""]

        return [
            *pair(self.missed, self.corrupt, self.missed_rows, self.corrupt_rows),
            *pair(self.wronged, self.clean, self.wronged_rows, self.clean_rows),
        ]


def changed(day: dt.date, clean: pl.DataFrame, faulty: pl.DataFrame) -> set[ScenarioDay]:
    """The scenarios in which a fault has changed any row."""

    def contents(rows: pl.DataFrame, name: str) -> list[int]:
        own = rows.filter(scenario=name).select(
            "timestamp", "user_id", "item_id", "click", "duration_s"
        )
        return sorted(own.hash_rows())

    names = faulty["scenario"].unique()
    return {ScenarioDay(day, n) for n in names if contents(clean, n) != contents(faulty, n)}


def branch(root: Path) -> Path:
    """Files in a run folder are replaced and never edited, so hard links make a safe copy."""
    copy = root.with_name("branch")
    atomic.remove(copy)
    skipped = shutil.ignore_patterns(".lock", "inbox")
    return shutil.copytree(root, copy, ignore=skipped, copy_function=os.link)


def run_days(root: Path, days: Days, config: Config, train: bool = True) -> list[DayRecord]:
    """Runs a log that holds these days' files alone."""
    from trinity_tf.pipeline.replay import lean_pipeline

    log = root.with_name("log")
    atomic.remove(log)
    log.mkdir(parents=True)
    for day, rows in days.items():
        rows.write_parquet(log / f"{day}.parquet")
    pipeline = lean_pipeline(log, root, config)
    if not train:
        pipeline.components[-5:] = [Trust()]
    return pipeline.run()
