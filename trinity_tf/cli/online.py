"""The commands that use the online state."""

import math
import signal
import tempfile
import threading
from argparse import Namespace
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from trinity_tf.cli.text import say
from trinity_tf.errors import InputError
from trinity_tf.runs.folder import RunFolder
from trinity_tf.schema.config import load_config
from trinity_tf.serving import listeners, store_record
from trinity_tf.serving.access import Access
from trinity_tf.serving.supervisor import MAX_WORKERS, Supervisor
from trinity_tf.serving.worker import tune_interpreter


def serve(arguments: Namespace) -> None:
    token = arguments.token_file and arguments.token_file.read_text(errors="replace").strip()
    access = Access(arguments.tls_cert, arguments.tls_key, token, arguments.insecure)
    access.check(arguments.host)
    RunFolder.open(arguments.root).require_serving()
    if not 1 <= arguments.workers <= MAX_WORKERS:
        raise InputError(f"--workers must be from 1 to {MAX_WORKERS}")
    options = {
        "root": arguments.root,
        "port": arguments.port,
        "rest_port": arguments.rest_port,
        "host": arguments.host,
        "config": arguments.config,
        "state": arguments.state,
        "seed": not arguments.no_seed,
        "model_server": arguments.model_server,
        "access": access,
    }
    if arguments.workers == 1:
        _serve_here(options)
    else:
        _serve_in_workers(arguments.workers, options)


def _serve_here(options: dict[str, Any]) -> None:
    from trinity_tf.serving.server import Server

    with Server(**options, announce=say) as server:
        tune_interpreter()
        stop = _stop_signal()
        say(_addresses(options, server.port, server.rest_port))
        stop.wait()


def _serve_in_workers(count: int, options: dict[str, Any]) -> None:
    stop = _stop_signal()
    with Supervisor(count, options, say, stop) as workers:
        if not stop.is_set():
            say(f"Started {count} workers.")
            say(_addresses(options, workers.port, workers.rest_port))
        workers.watch()


def _stop_signal() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


def _addresses(options: dict[str, Any], port: int, rest_port: int) -> str:
    host, scheme = options["host"], "https" if options["access"].certificate else "http"
    rest = f"{scheme}://{listeners.address(host, rest_port)}"
    return f"gRPC on {listeners.address(host, port)}, REST on {rest}"


def audience(arguments: Namespace) -> None:
    """Counts are as of the newest event, so that this also works on an old log."""
    folder = RunFolder.open(arguments.root)
    folder.require_serving()
    config = load_config(arguments.config, default=folder.config())
    if arguments.top < 1 or not all("=" in pair for pair in arguments.set):
        raise InputError("--top must be 1 or more, and each --set must be NAME=VALUE")
    address = store_record.address_to_read(folder, arguments.state)
    from trinity_tf.serving.predict.manager import ModelManager
    from trinity_tf.serving.ranking import messages, ranking_pb2
    from trinity_tf.serving.ranking.audience import Search
    from trinity_tf.serving.ranking.scorers import LocalScorer
    from trinity_tf.serving.ranking.upkeep import open_service

    values = dict(pair.split("=", 1) for pair in arguments.set)
    context = {name: values.pop(name) for name in list(values) if name.startswith("context_")}
    item = ranking_pb2.ItemDetails(card_type=values.pop("card_type", ""), attributes=values)
    top = min(arguments.top, 2**31)
    request = ranking_pb2.AudienceRequest(
        item_id=arguments.item, item=item, scenario=arguments.scenario, top=top, context=context
    )
    request.max_seconds = arguments.max_seconds or 0
    question = messages.read_audience(request)
    with ExitStack() as stack:
        manager = ModelManager(folder.models, lambda _: None)
        stack.callback(manager.stop)
        # Before any server has run there is no state, so the run folder's days fill a passing one.
        never_served = address == folder.online_state and not folder.online_state.exists()
        if never_served:
            address = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "state.sqlite"
        service = open_service(
            folder,
            LocalScorer(manager),
            config,
            address,
            seed=never_served,
            stack=stack,
            read_only=not never_served,
        )
        question["as_of"] = service.state.newest() + 1
        found = Search(service, **question).run(arguments.max_seconds or math.inf)
    if found.is_complete and not found.users:
        say("The state holds no users.")
        return
    never = "" if found.item_was_shown else " It has no recent impressions."
    say(f"Item {arguments.item} in scenario {found.scenario}, by version {found.version}.{never}")
    say("p_satisfied  p_click  user_id")
    for user_id, p_satisfied, p_click in found.users:
        say(f"{p_satisfied:11.4f}  {p_click:7.4f}  {user_id}")
    if not found.is_complete:
        say(f"Time ran out: these are the best of the first {found.searched:,} users.")


def export(arguments: Namespace) -> None:
    folder = RunFolder.open(arguments.root)
    log = load_config(arguments.config, default=folder.config()).log
    from trinity_tf.serving.state.exporting import write_log
    from trinity_tf.serving.state.journal import Journal
    from trinity_tf.serving.state.migration import readable

    out = arguments.out or folder.online_log
    address = store_record.address_to_read(folder, arguments.state)
    if address == folder.online_state and not folder.online_state.exists():
        say("Nothing has been recorded.")
        return
    with (
        closing(store_record.open_whole(folder, address, read_only=True)) as store,
        ExitStack() as stack,
    ):
        journal = Journal(readable(store, log.timezone, stack), lambda *_: None)
        rows = write_log(journal.view(), out, log.outcomes)
    say(f"Wrote {rows:,} recorded impressions to {out}." if rows else "Nothing has been recorded.")
