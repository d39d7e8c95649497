"""`trinity demo`: a simulated launch from raw log to a gRPC answer."""

import datetime as dt
from collections.abc import Iterator
from pathlib import Path

import grpc
import numpy as np
import polars as pl

from trinity_tf import atomic
from trinity_tf.cli.progress import console_listener
from trinity_tf.cli.text import say
from trinity_tf.components.artifacts import Examples
from trinity_tf.config import Config
from trinity_tf.errors import InputError
from trinity_tf.pipeline import Pipeline
from trinity_tf.simulation.faults import lose_half_the_clicks
from trinity_tf.simulation.presets import PRESETS
from trinity_tf.simulation.traffic import simulate_days, write_days
from trinity_tf.store.folder import RunFolder

_ROWS = 150_000
_FAULTY_DAY = 7


def run_demo(root: Path, config: Config) -> None:
    """Run again on the same folder, it carries on where it stopped."""
    log, preset = root / "demo-log", PRESETS["demo"]
    if root.exists() and not log.exists() and any(root.iterdir()):
        raise InputError(f"{root}: exists and is not a demo's folder; choose another --root")
    launch, faulty, volatile = (
        preset.start + dt.timedelta(day)
        for day in (preset.launch_day, _FAULTY_DAY, *preset.volatile_days)
    )
    say(f"Simulating {preset.days} days. A copilot surface joins the classic on {launch}.")
    say(f"Two days are bad: half the clicks get lost on {faulty}, and {volatile} is volatile.")
    say(
        "AUC and COPC (clicks ÷ predicted clicks) are the serving model's, on rows it has not seen."
    )
    if not any(log.glob("*.toml")):
        atomic.remove(log)
        write_days(_days(faulty), log)
    pipeline = Pipeline(log, root, config)
    with console_listener() as listener:
        pipeline.run(listener=listener)
    _call_the_model(pipeline.folder)
    say(f"Reports: {pipeline.folder.reports / 'index.html'}")
    say(f"Keep it serving with: trinity serve --root {root}")


def _days(faulty: dt.date) -> Iterator[tuple[dt.date, pl.DataFrame]]:
    for day, log in simulate_days("demo", _ROWS):
        yield day, lose_half_the_clicks(log, np.random.default_rng(0)) if day == faulty else log


def _call_the_model(folder: RunFolder) -> None:
    from trinity_tf.models.manifest import MANIFEST_FILE, Manifest
    from trinity_tf.serving.protocol import predict_request, prediction_service_pb2_grpc
    from trinity_tf.serving.requests import rank_request
    from trinity_tf.serving.server import Server

    export = folder.models / str(folder.require_serving().version)
    manifest = Manifest.model_validate_json((export / MANIFEST_FILE).read_bytes())
    examples = Examples.load(folder.root / folder.days()[-1].artifacts["Examples"]).scan("holdout")
    rows = examples.filter(pl.col("scenario") == "copilot").collect()
    slate = rows.filter(timestamp=rows["timestamp"][-1], user_id=rows["user_id"][-1])
    request = predict_request("rank", rank_request(manifest, slate))
    with (
        Server(folder.root, port=0, rest_port=0) as server,
        grpc.insecure_channel(
            server.address(server.port), [("grpc.enable_http_proxy", 0)]
        ) as channel,
    ):
        response = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(
            request, timeout=30
        )
    version = response.model_spec.version.value
    say("")
    say(f"gRPC Predict, version {version}: copilot user {slate['user_id'][0]}'s candidates")
    outputs = (
        pl.Series(name, list(tensor.float_val))
        for name, tensor in response.outputs.items()
        if name != "p_duration"
    )
    for row in slate.with_columns(outputs).sort("score", descending=True).iter_rows(named=True):
        say(
            f"  {row['item_id']:<6} {row['card_type']:<16} p_click {row['p_click']:.4f}  "
            f"p_satisfied {row['p_satisfied']:.4f}  expected seconds {row['expected_seconds']:.2f}"
        )
