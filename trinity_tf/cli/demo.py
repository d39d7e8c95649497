"""`trinity demo`: a simulated launch from raw log to a gRPC answer."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf import atomic
from trinity_tf.api import Pipeline
from trinity_tf.cli.progress import console_listener
from trinity_tf.cli.text import say
from trinity_tf.client import Client
from trinity_tf.components.artifacts import Events
from trinity_tf.errors import InputError
from trinity_tf.runs.folder import RunFolder
from trinity_tf.schema.config import Config
from trinity_tf.simulation.faults import lose_half_the_clicks
from trinity_tf.simulation.presets import PRESETS
from trinity_tf.simulation.traffic import simulate_days, write_days

_PRESET = replace(PRESETS["demo"], rows=100_000, days=9, launch_day=2, volatile_days=(5,))
_FAULTY_DAY = 7


def run_demo(root: Path, config: Config) -> None:
    """Run again on the same folder, it carries on where it stopped."""
    log, preset = root / "demo-log", _PRESET
    if root.exists() and not log.exists() and any(root.iterdir()):
        raise InputError(f"{root}: exists and is not a demo's folder; choose another --root")
    launch, faulty, volatile = (
        preset.start + dt.timedelta(day)
        for day in (preset.launch_day, _FAULTY_DAY, *preset.volatile_days)
    )
    say(f"Simulating {preset.days} days. A copilot surface joins the classic on {launch}.")
    say(f"Two days are bad: {volatile} is volatile, and half the clicks get lost on {faulty}.")
    say(
        "AUC and COPC (clicks ÷ predicted clicks) are the serving model's, on rows it has not seen."
    )
    if not any(log.glob("*.toml")):
        atomic.remove(log)
        write_days(_days(faulty), log)
    pipeline = Pipeline(log, root, config)
    with console_listener() as listener:
        pipeline.run(listener=listener)
    _rank_a_slate(pipeline.folder)
    say(f"Reports: {pipeline.folder.reports / 'index.html'}")
    say(f"Keep it serving with: trinity serve --root {root}")


def _days(faulty: dt.date) -> Iterator[tuple[dt.date, pl.DataFrame]]:
    for day, log in simulate_days(_PRESET):
        yield day, lose_half_the_clicks(log, np.random.default_rng(0)) if day == faulty else log


def _rank_a_slate(folder: RunFolder) -> None:
    """Ranks recent items, over gRPC, for the last user for whom the filter drops some."""
    from trinity_tf.serving.server import Server

    events = Events.load(folder.root / folder.days()[-1].artifacts["Events"]).scan().collect()
    recent = events.filter(scenario="classic").reverse()
    now = events["timestamp"].to_physical()[-1] + 1
    cards = dict(recent.select("item_id", "card_type").unique(maintain_order=True).head(8).rows())
    with (
        Server(folder.root, port=0, rest_port=0) as server,
        Client(server.address(server.port)) as client,
    ):
        for user in recent["user_id"].unique(maintain_order=True).head(100):
            slate = client.rank(user, "classic", cards, as_of=now)
            if 2 <= len(slate.dropped) <= 4:
                break
    say("")
    say(f"gRPC Rank, version {slate.model_version}: the slate for user {user} on classic")
    for item in slate.items:
        numbers = f"p_satisfied {item.p_satisfied:.3f}  p_click {item.p_click:.3f}"
        state = "exploring" if item.exploring else "graduated"
        say(f"  {item.item_id:<6} {cards[item.item_id]:<8} kept     {numbers}  {state}")
    for drop in slate.dropped:
        rule = f"{drop.p_satisfied:.3f} < μ {drop.mean:.3f} − 2σ {2 * drop.deviation:.3f}"
        say(f"  {drop.item_id:<6} {cards[drop.item_id]:<8} dropped  p_satisfied {rule}")
