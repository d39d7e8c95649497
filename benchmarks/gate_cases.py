"""Changes and faults that take several days to play out, on a simulated log."""

import datetime as dt
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from benchmarks.common import simulated_log
from benchmarks.gate_branch import Days, Tally, branch, changed, run_days
from benchmarks.printing import WORK
from trinity_tf import Config, atomic
from trinity_tf.runs.records import ScenarioDay
from trinity_tf.simulation import faults
from trinity_tf.simulation.faults import Fault, on_scenario, with_clicks

_TRAINED_DAYS = 4  # From a Monday, so the cases start on a Friday.
_SMALL = "copilot"


@dataclass(frozen=True)
class Case:
    name: str
    runs: list[Days]  # The files of each run. A later file of a day adds to it, or corrects it.
    corrupt: set[ScenarioDay] = field(default_factory=set)


def run_cases(seed: int) -> dict[str, Tally]:
    """What stands withheld at the end of each case. The model of the fourth day serves."""
    size = {"rows": 168_000, "days": 21, "launch_day": 0, "volatile_days": ()}
    days = simulated_log("demo", seed, **size).days
    folder = WORK / f"gate-cases-{seed}"
    atomic.remove(folder)
    run_days(folder / "clean", dict(list(days.items())[:_TRAINED_DAYS]), Config())
    later, tallies = dict(list(days.items())[_TRAINED_DAYS:]), {}
    for case in _cases(later, np.random.default_rng(seed)):
        root, seen = branch(folder / "clean"), {}
        for files in case.runs:
            run_days(root, files, Config(), train=False)
            seen |= files
        tallies[case.name] = Tally.of(root, seen, case.corrupt)
    return tallies


def _cases(days: Days, rng: np.random.Generator) -> Iterator[Case]:
    dates = list(days)
    first, second = dates[:2]

    def over(count: int, change: Fault, when: Callable[[dt.date], bool] = lambda _: True) -> Days:
        return {d: change(days[d], rng) if when(d) else days[d] for d in dates[:count]}

    def faulty(name: str, files: Days) -> Case:
        corrupt = {one for day, rows in files.items() for one in changed(day, days[day], rows)}
        return Case(name, [files], corrupt)

    for factor in (1.5, 0.6):
        weekends = over(len(dates), _real(factor), lambda day: day.weekday() >= 5)
        yield Case(f"three weekends at {factor} times the rate", [weekends])
        yield Case(f"a holiday at {factor} times the rate", [over(2, _real(factor), first.__eq__)])
        yield Case(f"a lasting change to {factor} times the rate", [over(4, _real(factor))])
    yield faulty(
        "the small surface's clicks stop", over(5, on_scenario(faults.lose_clicks, _SMALL))
    )
    yield faulty("labels shuffled for four days", over(4, faults.shuffle_labels))
    yield faulty("half the clicks lost for four days", over(4, faults.lose_half_the_clicks))
    launched = over(4, _launch_without_clicks)
    yield Case("a launch with no clicks", [launched], {ScenarioDay(d, "new") for d in launched})

    bad = faults.lose_half_the_clicks(days[first], rng)
    late = [{second: days[second]}, {first: bad, dates[2]: days[dates[2]]}]
    yield Case("a bad day comes late", late, changed(first, days[first], bad))
    late = [{second: days[second]}, {first: days[first], dates[2]: days[dates[2]]}]
    yield Case("a good day comes late", late)
    bots = faults.add_bot_clicks(days[first], rng)
    late = [{first: days[first]}, {first: bots, second: days[second]}]
    yield Case("bot rows come late", late, changed(first, days[first], bots))
    yield Case("a day is exported again without its bots", [{first: bots}, over(2, _as_it_is)])


def _real(factor: float) -> Fault:
    """People click more or less, with the same tastes."""

    def change(day: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        chance = day["true_p_click"].to_numpy()
        return with_clicks(day, pl.Series(rng.random(day.height) < factor * chance))

    return change


def _launch_without_clicks(day: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    new = day.filter(scenario=_SMALL).with_columns(scenario=pl.lit("new"))
    return pl.concat([day, faults.lose_clicks(new, rng)])


def _as_it_is(day: pl.DataFrame, _: np.random.Generator) -> pl.DataFrame:
    return day
