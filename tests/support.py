"""Small logs with a strong signal, and a pipeline that stops short of training."""

import datetime as dt
import time
from pathlib import Path

import numpy as np
import polars as pl
from prometheus_client.parser import text_string_to_metric_families

from trinity_tf import Artifact, Component, Context, Pipeline, Verdict
from trinity_tf.components.artifacts import Split
from trinity_tf.components.statistics_gen import StatisticsGen

REPO = Path(__file__).parent.parent
START = dt.date(2024, 3, 1)
NEW_SCENARIO = "<script>alert('new')</script>, $x$"


def date(day):
    return START + dt.timedelta(day)


def make_day(day, rows=3000, launch=99):
    """Clicks follow the user, the item and its topic. The new scenario has a fifth of the odds."""
    rng, world = np.random.default_rng(day), np.random.default_rng(99)
    user, item = rng.integers(300, size=rows), rng.integers(60, size=rows) + 5 * day
    new = (rng.random(rows) < 0.3) & (day >= launch)
    logit = world.normal(0, 0.7, 300)[user] + world.normal(0, 0.7, 500)[item] + item % 3 - 1.7
    click = rng.random(rows) < 1 / (1 + np.exp(-(logit - np.log(5) * new)))
    midnight = np.datetime64(date(day), "ms")
    return pl.DataFrame(
        {
            "timestamp": midnight + np.sort(rng.integers(86_400_000, size=rows)),
            "user_id": [f"u{u}" for u in user],
            "item_id": [f"i{i}" for i in item],
            "scenario": np.where(new, NEW_SCENARIO, "home"),
            "card_type": np.where(
                new & (item % 4 == 0), "answer", np.array(["news", "video"])[item % 2]
            ),
            "click": click.astype(int),
            "duration_s": np.where(click, rng.lognormal(3 + item % 2, 0.6).round(1), np.nan),
            "user_age": 20 + user % 50,
            "item_topic": np.array(["sport", "food", "film"])[item % 3],
        }
    ).fill_nan(None)


def write_day(folder, day, rows):
    folder.mkdir(exist_ok=True)
    rows.write_csv(folder / f"{date(day)}.csv")


def write_days(folder, days, **options):
    for day in range(days):
        write_day(folder, day, make_day(day, **options))


class Accept(Component):
    def run(self, context: Context, out: Path, split: Split) -> Artifact:
        return Artifact(verdict=Verdict(outcome="promoted", reason="Accepted."))


def untrained(base, config=None):
    """Reads, counts, validates and splits `base/log`, and accepts whatever gets that far."""
    pipeline = Pipeline(base / "log", base / "run", config, reports=False)
    pipeline.replace(StatisticsGen, StatisticsGen(detailed=False))
    pipeline.components[-4:] = [Accept()]
    return pipeline


def artifact(pipeline, kind, day):
    record = next(record for record in pipeline.folder.days() if record.day == date(day))
    return kind.load(pipeline.folder.root / record.artifacts[kind.__name__])


def outcomes(records):
    return [record.outcome for record in records]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def metric(text, name, **labels):
    """One series of a Prometheus page, or 0 if it has none yet."""
    samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
    return sum(s.value for s in samples if s.name == name and s.labels == labels)
