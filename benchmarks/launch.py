"""Launches rehearsed on KuaiRand: Trinity's replay beside two forms of LightGBM.

    python -m benchmarks.launch --kuairand FOLDER

Figures are on the launched tabs: log loss, their AUCs weighted by rows, and the COPC furthest from
1 among those with 30 clicks.
"""

import argparse
import datetime as dt
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import Log, in_parallel, real_log
from benchmarks.printing import WORK, print_table
from trinity_tf import atomic
from trinity_tf.evaluation import metrics
from trinity_tf.evaluation.launches import is_hidden

PEERS = {"LightGBM, live offset": "live offset", "LightGBM, relative": "relative"}
MODELS = ["Trinity", *PEERS]

_MIN_CLICKS = 30
_HOURS = (0, 1, 2, 6, 12, 18, 24)


@dataclass(frozen=True)
class Launch:
    tabs: tuple[str, ...]
    day: dt.date

    def __str__(self) -> str:
        return f"{', '.join(self.tabs)} on {self.day:%m-%d}"


# Settings were chosen on launches of 04-28 and 04-29, with no later day in sight.
LAUNCHES = (
    Launch(("0", "2", "4", "6"), dt.date(2022, 5, 3)),
    Launch(("0", "6"), dt.date(2022, 5, 1)),
    Launch(("2", "4"), dt.date(2022, 5, 2)),
    Launch(("1",), dt.date(2022, 5, 1)),
)


def predictions(log: Log, launch: Launch, model: str) -> pl.DataFrame:
    """The launched tabs' rows of the first two days, with `p_click`."""
    days = {day: rows for day, rows in log.days.items() if day <= launch.day + dt.timedelta(1)}
    launches = dict.fromkeys(launch.tabs, launch.day)
    local = pl.col("timestamp").dt.convert_time_zone(log.config.log.timezone)
    visible = pl.concat(days.values()).with_columns(day=local.dt.date(), hour=local.dt.hour())
    visible = visible.filter(~is_hidden(launches, pl.col("day")))
    if model in PEERS:
        from benchmarks import trees

        scores = pl.Series(trees.predict(visible, log.config, launch.day, PEERS[model]))
    else:
        from trinity_tf import replay

        atomic.remove(folder := WORK / f"launch {launch}")
        data = replace(log, days=days).write(folder / "log")
        replay(data, launch.day, folder, config=log.config, launches=launches)
        scores = pl.read_parquet(folder / "trinity" / "predictions.parquet")["p_click"]
    test = visible.filter(pl.col("day") >= launch.day).with_columns(p_click=scores.cast(float))
    return test.filter(pl.col("scenario").is_in(launch.tabs))


def _scored(rows: pl.DataFrame) -> metrics.Scored:
    return metrics.Scored.of(rows["click"], rows["p_click"], rows["user_id"])


def _auc(rows: pl.DataFrame) -> metrics.Estimate:
    scored, tabs = _scored(rows), metrics.slices(rows["scenario"]).values()
    return metrics.mean([metrics.auc(scored.where(tab)) for tab in tabs], [t.sum() for t in tabs])


def _figures(rows: pl.DataFrame) -> str:
    tabs = (tab for tab in rows.partition_by("scenario") if tab["click"].sum() >= _MIN_CLICKS)
    ratios = [metrics.copc(_scored(tab)).value for tab in tabs]
    worst = f"{max(ratios, key=lambda ratio: abs(np.log(ratio))):.2f}" if ratios else "–"
    return f"{metrics.log_loss(_scored(rows)).value:.3f}, {_auc(rows).value:.3f}, {worst}"


def _lead(by_model: list[pl.DataFrame]) -> str:
    ours, *peers = map(_auc, by_model)
    lead = ours - max(peers, key=lambda estimate: estimate.value)
    return f"{lead.value:+.3f} ± {1.96 * lead.error:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kuairand", type=Path, metavar="FOLDER", required=True)
    log = real_log(parser.parse_args().kuairand)
    jobs = [(log, launch, model) for model in MODELS for launch in LAUNCHES]
    results = dict(zip((job[1:] for job in jobs), in_parallel(predictions, jobs), strict=True))

    by_day = []
    for launch in LAUNCHES:
        for number in (1, 2):
            day = launch.day + dt.timedelta(number - 1)
            parts = [results[launch, model].filter(day=day) for model in MODELS]
            by_day.append([launch, number, *map(_figures, parts), _lead(parts)])
    print_table("Log loss, AUC, worst COPC", ["Tabs", "Day", *MODELS, "Lead in AUC"], by_day)

    by_hour, launch = [], LAUNCHES[0]
    for start, end in pairwise(_HOURS):
        when = (pl.col("day") == launch.day) & pl.col("hour").is_between(start, end, "left")
        parts = [results[launch, model].filter(when) for model in MODELS]
        by_hour.append([f"{start} to {end}", f"{parts[0].height:,}", *map(_figures, parts)])
    print_table(f"The first day of {launch}", ["Hours", "Rows", *MODELS], by_hour)


if __name__ == "__main__":
    main()
