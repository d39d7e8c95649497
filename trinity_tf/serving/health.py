"""Whether the server should be sent requests, for gRPC's health service and for /healthz."""

from collections.abc import Callable, Sequence

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

SERVICE_NAME = health.SERVICE_NAME

_States = health_pb2.HealthCheckResponse


class Health:
    def __init__(self, services: Sequence[str], announce: Callable[[str], None]) -> None:
        self.problem: str | None = None
        self.is_stopping = False
        self._names, self._announce = ("", *services), announce
        self._servicer = health.HealthServicer()
        self.report(None)

    def add_to(self, server: grpc.Server) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self._servicer, server)

    def report(self, error: Exception | None) -> None:
        if self.is_stopping:
            return
        for name in self._names:
            self._servicer.set(name, _States.NOT_SERVING if error else _States.SERVING)
        problem = (str(error) or repr(error)) if error else None
        if problem != self.problem:
            self.problem = problem
            self._announce(f"Ranking is down: {problem}" if problem else "Ranking has recovered.")

    def stop(self) -> None:
        self.is_stopping, self.problem = True, "the server is stopping"
        self._servicer.enter_graceful_shutdown()
