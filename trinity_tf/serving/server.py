"""`trinity serve`: TF Serving's gRPC and REST, and the ranking service, on one run folder."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Self

import grpc
from absl import logging
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from trinity_tf.runs.folder import RunFolder
from trinity_tf.schema.config import Config, load_config
from trinity_tf.serving import listeners, sizing
from trinity_tf.serving.access import Access
from trinity_tf.serving.limits import MemoryBudget
from trinity_tf.serving.metrics import Metrics
from trinity_tf.serving.predict import grpc_api
from trinity_tf.serving.predict.manager import ModelManager
from trinity_tf.serving.predict.rest_api import RestApi
from trinity_tf.serving.ranking import ranking_pb2_grpc
from trinity_tf.serving.ranking.grpc_api import SERVICE_NAME, RankingServicer
from trinity_tf.serving.ranking.scorers import LocalScorer, RemoteScorer, Scorer
from trinity_tf.serving.ranking.upkeep import open_service, start_upkeep

_WORKERS = max(os.cpu_count() or 1, 8)  # Some wait on the store or the model server.


@dataclass
class Server:
    """Serves inside a `with` block. Port 0 picks a free one, which the attributes then hold."""

    root: str | Path
    port: int = 8500
    rest_port: int = 8501
    host: str = "127.0.0.1"
    _: KW_ONLY
    config: Config | str | Path | None = None
    state: str | Path | None = None  # A Redis URL or an SQLite file; by default in the run folder.
    seed: bool = True
    model_server: str | None = None  # A TF Serving for the ranking service to score with.
    access: Access = field(default_factory=Access)
    announce: Callable[[str], None] = logging.info

    def __post_init__(self) -> None:
        self.access.check(self.host)
        self.folder = RunFolder.open(self.root)
        self.folder.require_serving()

    def address(self, port: int) -> str:
        return listeners.address(self.host, port)

    def __enter__(self) -> Self:
        config = load_config(self.config, default=self.folder.config())
        tls = self.access.ssl_context()
        with ExitStack() as stack:
            rest_socket = stack.enter_context(
                listeners.listen(self.host, self.rest_port, "--rest-port")
            )
            # gRPC would not say why it cannot listen.
            listeners.listen(self.host, self.port, "--port").close()
            self.rest_port = rest_socket.getsockname()[1]
            manager = ModelManager(self.folder.models, self.announce)
            stack.callback(manager.stop)
            scorer = self._scorer(manager, stack)
            self.ranking = open_service(self.folder, scorer, config, self.state, self.seed, stack)

            workers, metrics = stack.enter_context(ThreadPoolExecutor(_WORKERS)), Metrics()
            budget = MemoryBudget()
            sizing.compile_scans()
            server = listeners.grpc_server(workers, self.access, metrics, budget)
            names = [SERVICE_NAME, *grpc_api.add_services(server, manager, budget)]
            ranking_pb2_grpc.add_RankingServicer_to_server(
                RankingServicer(self.ranking, metrics), server
            )
            start_upkeep(self.ranking, self.folder, config, self.seed, self._health(server), stack)
            reflection.enable_server_reflection(
                [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
            )
            self.port = server.add_secure_port(
                self.address(self.port), self.access.grpc_credentials()
            )
            server.start()
            stack.callback(lambda: server.stop(listeners.GRACE_SECONDS).wait())
            rest = RestApi(manager, workers, self.access, metrics, budget)
            listeners.start_rest(rest.application(), rest_socket, tls, stack)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def _scorer(self, manager: ModelManager, stack: ExitStack) -> Scorer:
        if not self.model_server:
            return LocalScorer(manager)
        scorer = RemoteScorer(self.model_server)
        stack.enter_context(scorer.channel)
        return scorer

    def _health(self, server: grpc.Server) -> Callable[[Exception | None], None]:
        """Adds the health service, and returns the function that updates it."""
        servicer, states = health.HealthServicer(), health_pb2.HealthCheckResponse
        health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
        last = [""]

        def report(problem: Exception | None) -> None:
            for name in ("", SERVICE_NAME):
                servicer.set(name, states.NOT_SERVING if problem else states.SERVING)
            if (message := str(problem or "")) != last[0]:
                last[0] = message
                self.announce(
                    f"Ranking is down: {message}" if problem else "Ranking has recovered."
                )

        report(None)
        return report
