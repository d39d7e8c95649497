"""What `trinity status` says, as Prometheus metrics."""

import datetime as dt
from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from trinity_tf.errors import InputError
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.last_run import last_run
from trinity_tf.runs.records import DayOutcome, DayRecord
from trinity_tf.runs.status import Kind, concerns
from trinity_tf.runs.withheld import withheld_after

_PREFIX = "trinity_pipeline_"
_ATTENTION = "needs_attention", "1 while `trinity status --check` fails"


class StatusMetrics(Collector):
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def collect(self) -> Iterator[GaugeMetricFamily]:
        folder = self._folder
        try:
            days, releases, run = folder.days(), folder.releases(), last_run(folder)
        except (InputError, OSError):  # A server's own metrics outlive a damaged folder.
            yield _gauge(*_ATTENTION, 1)
            return
        kinds = [concern.kind for concern in concerns(days, releases, run)]
        yield _gauge(*_ATTENTION, bool(kinds))
        by_kind = {kind: kinds.count(kind) for kind in get_args(Kind)}
        yield _gauges("concerns", "What needs a person", "kind", by_kind)
        version = releases[-1].version if releases else 0
        yield _gauge("serving_version", "The latest version that was pushed", version)
        if releases:
            pushed = releases[-1].published.timestamp()
            yield _gauge("push_timestamp_seconds", "When that was", pushed)
        if run.progressed:
            progressed = run.progressed.timestamp()
            yield _gauge("progress_timestamp_seconds", "When a day was last processed", progressed)
        yield _gauge("withheld", "Scenario-days that stand withheld", len(withheld_after(days)))
        if days:
            yield from _of_the_day(days[-1])


def _of_the_day(day: DayRecord) -> Iterator[GaugeMetricFamily]:
    midnight = dt.datetime.combine(day.day, dt.time(), dt.UTC).timestamp()
    yield _gauge("day_timestamp_seconds", "The latest day's date, at 00:00 UTC", midnight)
    outcomes = {name: name == day.outcome for name in get_args(DayOutcome)}
    yield _gauges("day_outcome", "1 for the latest day's outcome", "outcome", outcomes)
    for field in ("rows", "clicks", "auc", "copc"):
        values = {name: getattr(result, field) for name, result in day.scenarios.items()}
        yield _gauges(f"day_{field}", f"The latest day's {field}", "scenario", values)


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(_PREFIX + name, meaning, value)


def _gauges(
    name: str, meaning: str, label: str, values: Mapping[str, float | None]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(_PREFIX + name, meaning, labels=[label])
    for key, value in values.items():
        if value is not None:
            family.add_metric([key], value)
    return family
