"""The A/B test in a run folder's stored events: `trinity ab` and its Python twin."""

import datetime as dt
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from trinity_tf.components.artifacts import Events
from trinity_tf.components.support.history import all_events, as_it_stands
from trinity_tf.errors import InputError
from trinity_tf.evaluation.ab_test import MAX_ARMS, ReadOut, control_first, read_out
from trinity_tf.logs.reader import FAULT
from trinity_tf.pipeline.daily import as_date
from trinity_tf.runs.events import without
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.inbox import DAY
from trinity_tf.schema.columns import VARIANT
from trinity_tf.schema.config import Config, load_config

if TYPE_CHECKING:
    import pandas as pd


def ab_test(
    root: str | Path,
    first: dt.date | str | None = None,
    last: dt.date | str | None = None,
    config: Config | str | Path | None = None,
) -> "pd.DataFrame":
    """Each arm's figures, by scenario, for the whole test and by day, with the split's `split_p`.

    The default is the latest test, or the latest that was running by `last`.
    """
    found = read_test(root, first, last, config)
    splits = pl.DataFrame(
        [(split.scenario, split.p_value) for split in found.splits],
        {"scenario": pl.String, "split_p": pl.Float64},
        orient="row",
    )
    figures = found.figures.join(splits, "scenario", nulls_equal=True, maintain_order="left")
    return figures.to_pandas()


def read_test(
    root: str | Path,
    first: dt.date | str | None,
    last: dt.date | str | None,
    config: Config | str | Path | None,
) -> ReadOut:
    tests = StoredTests(RunFolder.open(root), config)
    end = as_date(last, "the last day") if last else dt.date.max
    if first:
        start = as_date(first, "the first day")
        days = [day for day in tests.days if start <= day <= end]
    else:
        days = tests.latest(end)
    if not days:
        raise InputError(f"{root}: none of those days has two values in the column {VARIANT}")
    return tests.read(days)


class StoredTests:
    """The days on which the log had two arms or more."""

    def __init__(self, folder: RunFolder, config: Config | str | Path | None = None) -> None:
        self._config = load_config(config, default=folder.config()).ab
        self._batches, self._withheld = all_events(folder), folder.withheld_before()
        self.days = [day for day, batch in self._batches.items() if len(batch.arms) > 1]

    def latest(self, end: dt.date = dt.date.max) -> list[dt.date]:
        """A test starts after a day without one, or when no two of its arms ran the day before."""
        days: list[dt.date] = []
        before: set[str] = set()
        for day, batch in self._batches.items():
            if day > end or batch.rows == batch.faults:
                continue
            if len(batch.arms) > 1:
                days = [*days, day] if len(before.intersection(batch.arms)) > 1 else [day]
            before = set(batch.arms)
        return days

    def read(self, days: Sequence[dt.date]) -> ReadOut:
        names = (arm for day in days for arm in self._batches[day].arms)
        arms, control = control_first(names, self._config), self._config.control
        if len(arms) > MAX_ARMS:
            raise InputError(f"column {VARIANT} has more values than a test's {MAX_ARMS} arms")
        if control and arms[0].casefold() != control.casefold():
            raise InputError(f"ab.control: {control!r} is not one of the arms, {', '.join(arms)}")
        events = ((day, without(_sound_rows(self._batches, day), self._withheld)) for day in days)
        return read_out(events, arms, self._config)


def _sound_rows(batches: Mapping[dt.date, Events], day: dt.date) -> pl.LazyFrame:
    """A calendar day's rows, with those that came late and their later outcomes."""
    names = [DAY, "user_id", "scenario", VARIANT, "click", "duration_s"]
    tables = (
        as_it_stands(batch.scan(), arrival, batches)
        for arrival, batch in batches.items()
        if day in batch.days
    )
    is_wanted = (pl.col(DAY) == day) & pl.col(FAULT).is_null()
    return pl.concat(
        table.filter(is_wanted).select(names)
        for table in tables
        if VARIANT in table.collect_schema()
    )
