"""The embedded server: TF Serving's gRPC and REST on one run folder."""

import asyncio
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from absl import logging
from aiohttp import web

from trinity_tf.backend import silenced
from trinity_tf.errors import InputError
from trinity_tf.serving.grpc_api import grpc_server
from trinity_tf.serving.manager import ModelManager
from trinity_tf.serving.rest_api import RestApi
from trinity_tf.store.folder import RunFolder

_GRACE_SECONDS = 5.0


class Server:
    """Serves inside a `with` block. Port 0 picks a free one, which the attributes then hold."""

    def __init__(
        self,
        root: str | Path,
        port: int = 8500,
        rest_port: int = 8501,
        host: str = "127.0.0.1",
        announce: Callable[[str], None] = logging.info,
    ) -> None:
        self.folder, self.host, self.port, self.rest_port = (
            RunFolder.open(root),
            host,
            port,
            rest_port,
        )
        self.folder.require_serving()
        self._announce = announce

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            rest_socket = stack.enter_context(self._listen(self.rest_port, "--rest-port"))
            self._listen(self.port, "--port").close()  # gRPC would not say why it cannot bind.
            self.rest_port = rest_socket.getsockname()[1]
            manager = ModelManager(self.folder.models, self._announce)
            stack.callback(manager.stop)
            workers = stack.enter_context(ThreadPoolExecutor(max(os.cpu_count() or 1, 2)))

            server = grpc_server(manager, workers)
            with silenced():
                self.port = server.add_insecure_port(self.address(self.port))
            server.start()
            stack.callback(lambda: server.stop(_GRACE_SECONDS).wait())
            _start_rest(RestApi(manager, workers).application(), rest_socket, stack)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def _listen(self, port: int, flag: str) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server((self.host, port), family=family, backlog=512)
        except (OSError, OverflowError) as error:
            message = f"cannot listen on {self.address(port)} ({error}); check --host and {flag}"
            raise InputError(message) from error


def _start_rest(app: web.Application, listener: socket.socket, stack: ExitStack) -> None:
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    stack.callback(loop.close)
    stack.callback(thread.join)
    stack.callback(loop.call_soon_threadsafe, loop.stop)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_GRACE_SECONDS)

    async def start() -> None:
        await runner.setup()
        await web.SockSite(runner, listener).start()

    asyncio.run_coroutine_threadsafe(start(), loop).result()
    stack.callback(lambda: asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result())
