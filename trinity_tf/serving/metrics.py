"""The server's Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_BUCKETS = (0.001, 0.002, 0.004, 0.01, 0.025, 0.1, 0.5, 2.5, 10)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "trinity_requests", "Requests answered", ["method", "code"], registry=registry
        )
        self.seconds = Histogram(
            "trinity_request_seconds",
            "Time to answer",
            ["method"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self.events = Counter(
            "trinity_recorded_events", "Events stored", ["kind"], registry=registry
        )
        self.exploring = Counter(
            "trinity_exploring_candidates", "Candidates in exploration", registry=registry
        )
        self.dropped = Counter(
            "trinity_dropped_candidates", "Candidates filtered out", registry=registry
        )
        self.version = Gauge(
            "trinity_model_version", "The version that last ranked", registry=registry
        )

    def observe(self, method: str, code: str, seconds: float) -> None:
        self.requests.labels(method, code).inc()
        self.seconds.labels(method).observe(seconds)
