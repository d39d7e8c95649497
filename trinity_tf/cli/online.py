"""The commands that use the online state."""

import gc
import signal
import threading
from argparse import Namespace
from contextlib import ExitStack, closing

from trinity_tf.cli.text import say
from trinity_tf.errors import InputError
from trinity_tf.runs.folder import RunFolder
from trinity_tf.schema.config import load_config
from trinity_tf.serving.access import Access


def serve(arguments: Namespace) -> None:
    token = arguments.token_file and arguments.token_file.read_text(errors="replace").strip()
    access = Access(arguments.tls_cert, arguments.tls_key, token, arguments.insecure)
    access.check(arguments.host)
    RunFolder.open(arguments.root).require_serving()
    from trinity_tf.serving.server import Server

    server = Server(
        *(arguments.root, arguments.port, arguments.rest_port, arguments.host),
        config=arguments.config,
        state=arguments.state,
        seed=not arguments.no_seed,
        model_server=arguments.model_server,
        access=access,
        announce=say,
    )
    with server:
        gc.freeze()  # The index is large and long-lived; scanning it would stall requests.
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        rest = f"{'https' if access.certificate else 'http'}://{server.address(server.rest_port)}"
        say(f"gRPC on {server.address(server.port)}, REST on {rest}")
        stop.wait()


def audience(arguments: Namespace) -> None:
    """Counts are as of the newest event, so that this also works on an old log."""
    folder = RunFolder.open(arguments.root)
    folder.require_serving()
    config = load_config(arguments.config, default=folder.config())
    if arguments.top < 1 or not all("=" in pair for pair in arguments.set):
        raise InputError("--top must be 1 or more, and each --set must be NAME=VALUE")
    from trinity_tf.serving.predict.manager import ModelManager
    from trinity_tf.serving.ranking import messages, ranking_pb2
    from trinity_tf.serving.ranking.scorers import LocalScorer
    from trinity_tf.serving.ranking.upkeep import open_service

    values = dict(pair.split("=", 1) for pair in arguments.set)
    item = ranking_pb2.ItemDetails(card_type=values.pop("card_type", ""), attributes=values)
    top = min(arguments.top, 2**31)
    request = ranking_pb2.AudienceRequest(
        item_id=arguments.item, item=item, scenario=arguments.scenario, top=top
    )
    question = messages.read_audience(request)
    with ExitStack() as stack:
        manager = ModelManager(folder.models, lambda _: None)
        stack.callback(manager.stop)
        service = open_service(folder, LocalScorer(manager), config, arguments.state, True, stack)
        with service.state.current() as index:
            newest, is_new = index.newest, question["item_id"] not in index.items
        question["as_of"] = newest + 1
        found = service.audience(**question)
    never = " It has no recent impressions." if is_new else ""
    say(f"Item {arguments.item} in scenario {found.scenario}, by version {found.version}.{never}")
    say("p_satisfied  p_click  user_id")
    for user_id, p_satisfied, p_click in found.users:
        say(f"{p_satisfied:11.4f}  {p_click:7.4f}  {user_id}")


def export(arguments: Namespace) -> None:
    folder = RunFolder.open(arguments.root)
    timezone = load_config(arguments.config, default=folder.config()).log.timezone
    from trinity_tf.serving.state.batches import EventBatch
    from trinity_tf.serving.state.event_log import write_log
    from trinity_tf.serving.state.stores import entries, open_store

    out = arguments.out or folder.online_log
    with closing(open_store(arguments.state or folder.online_state)) as store:
        rows = write_log((EventBatch.decode(entry.data) for entry in entries(store)), out, timezone)
    say(f"Wrote {rows:,} recorded impressions to {out}." if rows else "Nothing has been recorded.")
