"""`trinity serve`: TF Serving's gRPC and REST, and the ranking service, on one run folder."""

import socket
import ssl
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Self

from grpc_reflection.v1alpha import reflection

from trinity_tf.diagnostics import logger
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.status_metrics import StatusMetrics
from trinity_tf.schema.config import Config, load_config
from trinity_tf.serving import health, limits, listeners, sizing, store_record
from trinity_tf.serving.access import Access
from trinity_tf.serving.gate import Gate
from trinity_tf.serving.grpc_front import grpc_server
from trinity_tf.serving.lanes import Lanes
from trinity_tf.serving.limits import MemoryBudget
from trinity_tf.serving.metrics import Metrics
from trinity_tf.serving.predict.grpc_api import add_services
from trinity_tf.serving.predict.manager import ModelManager
from trinity_tf.serving.predict.rest_api import ModelRoutes
from trinity_tf.serving.ranking.calls import SERVICE, Calls
from trinity_tf.serving.ranking.grpc_api import add_service
from trinity_tf.serving.ranking.rest_api import JsonRoutes
from trinity_tf.serving.ranking.scorers import LocalScorer, RemoteScorer, Scorer
from trinity_tf.serving.ranking.upkeep import open_service, start_upkeep
from trinity_tf.serving.ranking.versions import Versions
from trinity_tf.serving.rest_front import RestFront, start_rest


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
    announce: Callable[[str], None] = logger.info
    worker: int | None = None  # Its number under a `Supervisor`. Worker 0 does the shared chores.

    def __post_init__(self) -> None:
        self.access.check(self.host)
        self.folder = RunFolder.open(self.root)
        self.folder.require_serving()

    def address(self, port: int) -> str:
        return listeners.address(self.host, port)

    def __enter__(self) -> Self:
        config = load_config(self.config, default=self.folder.config())
        tls, is_worker, leads = self.access.ssl_context(), self.worker is not None, not self.worker
        with ExitStack() as stack:
            claims = [] if is_worker else self._claim_ports(stack)
            manager = ModelManager(self.folder.models, self.announce)
            stack.callback(manager.stop)
            scorer = self._scorer(manager, stack)
            state = store_record.with_password(self.state)
            seed = self.seed and leads
            self.ranking = open_service(self.folder, scorer, config, state, seed, stack)

            versions = Versions(scorer, None if self.model_server else manager)
            metrics = Metrics(versions.serving, shared=is_worker)
            metrics.include(StatusMetrics(self.folder))
            self.health = health.Health([SERVICE.full_name], self.announce)

            def report(problem: Exception | None) -> None:
                self.health.report(problem)
                versions.follow()
                metrics.refresh()
                if self.worker == 0:  # Its snapshot of exploration speaks for all of them.
                    self.ranking.offered, self.ranking.dropped = metrics.filter_totals()

            lanes = stack.enter_context(Lanes())
            chores = report, stack, lanes.in_background
            start_upkeep(self.ranking, self.folder, config, seed, *chores, leads)
            self.gate = Gate(self.access, lanes, MemoryBudget(), metrics)
            calls = Calls(self.ranking, versions, self.gate, self.health)
            sizing.compile_scans()
            if leads:
                store_record.write(self.folder, self.state, self.announce)
            for claim in claims:
                claim.close()
            self._listen(manager, calls, tls, stack)
            stack.callback(self.health.stop)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def _claim_ports(self, stack: ExitStack) -> list[socket.socket]:
        """Before the slow part of starting. And gRPC would not say why it cannot listen."""
        claim = stack.enter_context(listeners.claim(self.host, self.port, "--port"))
        rest_claim = stack.enter_context(listeners.claim(self.host, self.rest_port, "--rest-port"))
        self.port, self.rest_port = claim.getsockname()[1], rest_claim.getsockname()[1]
        return [claim, rest_claim]

    def _scorer(self, manager: ModelManager, stack: ExitStack) -> Scorer:
        if not self.model_server:
            return LocalScorer(manager)
        scorer = RemoteScorer(self.model_server)
        stack.enter_context(scorer.channel)
        return scorer

    def _listen(
        self, manager: ModelManager, calls: Calls, tls: ssl.SSLContext | None, stack: ExitStack
    ) -> None:
        shared = self.worker is not None
        server = grpc_server(self.gate, shared)
        add_service(server, calls)
        self.health.add_to(server)
        names = [SERVICE.full_name, *add_services(server, manager, self.gate.budget)]
        reflection.enable_server_reflection(
            [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
        )
        server.add_secure_port(self.address(self.port), self.access.grpc_credentials())
        server.start()
        stack.callback(lambda: server.stop(limits.GRACE_SECONDS).wait())

        listener = listeners.listen(self.host, self.rest_port, "--rest-port", shared)
        front = RestFront(self.gate, self.health, JsonRoutes(calls), ModelRoutes(manager))
        start_rest(front, stack.enter_context(listener), tls, stack)
