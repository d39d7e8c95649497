"""The server's Prometheus metrics. Workers keep theirs in one folder, and each reports the sums."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

import prometheus_client as prometheus
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from trinity_tf.diagnostics import logger

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # The library reads it as it is imported.

_FILTER = "trinity_filter_candidates"
_BUCKETS = (0.001, 0.002, 0.004, 0.01, 0.025, 0.1, 0.5, 2.5, 10)


class Metrics:
    def __init__(self, version: Callable[[], int], shared: bool = False) -> None:
        """`version` gives the one that is serving. `shared` is for a worker."""
        own = self._reported = prometheus.CollectorRegistry()
        self._included = prometheus.CollectorRegistry()
        counter = partial(prometheus.Counter, registry=own)
        gauge = partial(prometheus.Gauge, registry=own)
        requests = counter("trinity_requests", "Requests answered or refused", ["method", "code"])
        seconds = prometheus.Histogram(
            "trinity_request_seconds", "Time to answer", ["method"], buckets=_BUCKETS, registry=own
        )
        # Finding a series by its labels takes longer than counting in it.
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        self.events = counter("trinity_recorded_events", "Events stored", ["kind"])
        self.refused = counter("trinity_refused_impressions", "Impressions left out of a Record")
        self.exploring = counter("trinity_exploring_candidates", "Candidates in exploration")
        self.dropped = counter("trinity_dropped_candidates", "Candidates filtered out")
        by_scenario = counter(_FILTER, "Candidates where the filter is on", ["scenario", "kind"])
        self._filter = cache(by_scenario.labels)
        self._pool = counter("trinity_pool_slots", "Slots offered to new items", ["kind"])
        self._read_version = version
        self._version = gauge(
            "trinity_model_version", "The version that is serving", multiprocess_mode="livemin"
        )
        self.refresh()
        gauge("trinity_workers", "Processes that are serving", multiprocess_mode="livesum").set(1)
        if shared:
            self._reported = prometheus.CollectorRegistry()
            MultiProcessCollector(self._reported)
            self._reported.register(_Processes(Path(os.environ[FOLDER_VARIABLE])))
        else:
            prometheus.ProcessCollector(registry=own)

    def include(self, collector: Collector) -> None:
        self._included.register(collector)

    def observe(self, method: str, code: str, seconds: float) -> None:
        self._requests(method, code).inc()
        self._seconds(method).observe(seconds)
        say = logger.debug if code == "OK" else logger.info
        say("%s: %s in %.1f ms", method, code, 1000 * seconds)

    def observe_filter(self, scenario: str, offered: int, dropped: int) -> None:
        self._filter(scenario, "offered").inc(offered)
        self._filter(scenario, "dropped").inc(dropped)

    def observe_pool(self, slots: int, filled: int) -> None:
        self._pool.labels("offered").inc(slots)
        self._pool.labels("filled").inc(filled)

    def filter_totals(self) -> tuple[Counter[str], Counter[str]]:
        """The candidates offered and those dropped, by scenario, over all the workers."""
        totals: dict[str, Counter[str]] = {"offered": Counter(), "dropped": Counter()}
        for family in self._reported.collect():
            for sample in family.samples:
                if sample.name == f"{_FILTER}_total":
                    totals[sample.labels["kind"]][sample.labels["scenario"]] = int(sample.value)
        return totals["offered"], totals["dropped"]

    def refresh(self) -> None:
        self._version.set(self._read_version())

    def as_text(self) -> bytes:
        self.refresh()
        return prometheus.generate_latest(self._reported) + prometheus.generate_latest(
            self._included
        )


class _Processes(Collector):
    """The usual `process_*` metrics, over the workers that are alive."""

    _NOT_SUMMED = ("process_start_time_seconds", "process_max_fds")

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def collect(self) -> Iterable[Any]:
        families: dict[str, Any] = {}
        for file in self._folder.glob("gauge_livesum_*.db"):
            pid = file.stem.rpartition("_")[2]
            process = prometheus.ProcessCollector(pid=partial(str, pid), registry=None)
            for family in process.collect():
                total = families.setdefault(family.name, family)
                if total is not family:
                    combine = min if family.name in self._NOT_SUMMED else sum
                    value = combine([total.samples[0].value, family.samples[0].value])
                    total.samples[0] = total.samples[0]._replace(value=value)
        return families.values()
