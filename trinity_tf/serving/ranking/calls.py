"""The ranking service's calls, from request to response, for gRPC and JSON alike."""

import time
from collections.abc import Callable
from concurrent.futures import wait
from itertools import chain
from typing import Any, Protocol

import numpy as np
from grpc import StatusCode

from trinity_tf.models.exported.refusal import ServingError
from trinity_tf.serving.gate import Gate
from trinity_tf.serving.health import Health
from trinity_tf.serving.ranking import messages, ranking_pb2, responses
from trinity_tf.serving.ranking.audience import Search
from trinity_tf.serving.ranking.responses import Fields
from trinity_tf.serving.ranking.service import RankingService
from trinity_tf.serving.ranking.versions import Versions

SERVICE = ranking_pb2.DESCRIPTOR.services_by_name["Ranking"]

SEARCH_SECONDS = 30.0  # For a caller who sets no limit.

_NO_DEADLINE_S = 10**8  # gRPC gives centuries for a call that has none.
_ANSWER_SHARE, _ANSWER_S = 0.2, 1.0  # The lesser is kept back from a deadline, to answer in.
_WATCH_S = 0.05  # How often a search looks whether it is still wanted.


class Caller(Protocol):
    """The part of gRPC's context that an HTTP connection can stand in for."""

    def is_active(self) -> bool: ...

    def time_remaining(self) -> float | None: ...


class Calls:
    def __init__(
        self, service: RankingService, versions: Versions, gate: Gate, health: Health
    ) -> None:
        self._service, self._versions, self._health = service, versions, health
        self._metrics, self._lanes = gate.metrics, gate.lanes
        self.by_name: dict[str, Callable[[Any, Caller], Fields]] = {
            "Record": self.record,
            "Upsert": self.upsert,
            "Rank": self.rank,
            "Audience": self.audience,
        }

    def record(self, request: Any, _: Caller) -> Fields:
        impressions, outcomes = messages.read_record(request)
        refused = self._service.record(impressions, outcomes)
        self._metrics.events.labels("impression").inc(len(impressions) - len(refused))
        self._metrics.events.labels("outcome").inc(len(outcomes))
        self._metrics.refused.inc(len(refused))
        return responses.of_record(refused, request)

    def upsert(self, request: Any, _: Caller) -> Fields:
        self._service.upsert(*messages.read_upsert(request))
        return {}

    def rank(self, request: Any, _: Caller) -> Fields:
        now, asked = time.time_ns(), messages.read_rank(request)
        ranked = self._service.rank(**asked)
        exploring, dropped = np.count_nonzero(ranked.exploring), np.count_nonzero(ranked.dropped)
        self._metrics.exploring.inc(exploring)
        self._metrics.dropped.inc(dropped)
        if slots := asked["wanted"].explore:
            self._metrics.observe_pool(slots, len(ranked.explored))
        if self._service.priors.get(asked["scenario"]):  # So a caller cannot make up a series.
            self._metrics.observe_filter(asked["scenario"], exploring, dropped)

        known = self._versions.known(ranked.version)
        of_items = (item.attributes for item in asked["details"].values())
        attributes = chain(asked["user_attributes"], asked["context"], *of_items)
        warnings = responses.time_warnings(ranked.as_of, asked["as_of"], now)
        if not ranked.is_retrieval_whole:
            warnings.append("Retrieval is still indexing this scenario's items, and drew on some.")
        if asked["version"]:
            warnings += known.warnings(ranked.version, self._service.manifest)
        return responses.of_rank(ranked, request, asked["item_ids"]) | {
            "unknown_scenario": asked["scenario"] not in known.scenarios,
            "unknown_attributes": known.unknown(attributes),
            "warnings": warnings,
        }

    def audience(self, request: Any, caller: Caller) -> Fields:
        now, asked = time.time_ns(), messages.read_audience(request)
        deadline = time.monotonic() + _search_seconds(request.max_seconds, caller)
        search = Search(self._service, **asked)
        self._run(search, deadline, caller)
        found = search.found
        warnings = responses.time_warnings(found.as_of, asked["as_of"], now)
        if not found.is_complete:
            warnings.append("The search ran out of time before it had scored every user.")
        version = found.version or self._versions.serving()
        return responses.of_audience(found._replace(version=version)) | {"warnings": warnings}

    def _run(self, search: Search, deadline: float, caller: Caller) -> None:
        step = self._lanes.in_background(search.step)
        try:
            while (left := deadline - time.monotonic()) > 0 and not self._health.is_stopping:
                if not caller.is_active():
                    raise ServingError("the caller has gone", StatusCode.CANCELLED)
                if wait([step], min(left, _WATCH_S)).done:
                    step.result()
                    if search.found.is_complete:
                        return
                    step = self._lanes.in_background(search.step)
        finally:
            step.cancel()


def _search_seconds(asked: float, caller: Caller) -> float:
    left = caller.time_remaining()
    if left is None or left > _NO_DEADLINE_S:
        return asked or SEARCH_SECONDS
    in_time = left - min(left * _ANSWER_SHARE, _ANSWER_S)
    return min(asked or in_time, in_time)
