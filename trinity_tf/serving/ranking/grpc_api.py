"""The ranking service on gRPC."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from trinity_tf.errors import InputError, LimitError, UnavailableError
from trinity_tf.serving.metrics import Metrics
from trinity_tf.serving.ranking import messages, ranking_pb2, ranking_pb2_grpc
from trinity_tf.serving.ranking.service import RankingService

SERVICE_NAME = ranking_pb2.DESCRIPTOR.services_by_name["Ranking"].full_name


@contextmanager
def _refusals(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except LimitError as error:
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, str(error))
    except InputError as error:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
    except UnavailableError as error:
        context.abort(grpc.StatusCode.UNAVAILABLE, str(error))


class RankingServicer(ranking_pb2_grpc.RankingServicer):
    def __init__(self, service: RankingService, metrics: Metrics) -> None:
        self._service, self._metrics = service, metrics

    def Record(self, request: Any, context: grpc.ServicerContext) -> Any:
        with _refusals(context):
            impressions, outcomes = messages.read_record(request)
            self._service.record(impressions, outcomes)
        self._metrics.events.labels("impression").inc(len(impressions))
        self._metrics.events.labels("outcome").inc(len(outcomes))
        return ranking_pb2.RecordResponse()

    def Rank(self, request: Any, context: grpc.ServicerContext) -> Any:
        with _refusals(context):
            ranked = self._service.rank(**messages.read_rank(request))
        self._metrics.exploring.inc(int(ranked.exploring.sum()))
        self._metrics.dropped.inc(int(ranked.dropped.sum()))
        self._metrics.version.set(ranked.version)
        return messages.rank_response(ranked, request)

    def Audience(self, request: Any, context: grpc.ServicerContext) -> Any:
        with _refusals(context):
            return messages.audience_response(
                self._service.audience(**messages.read_audience(request))
            )
