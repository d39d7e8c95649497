"""The trial of one model against another, on the new surface. Both serve the same requests."""

import numpy as np
import polars as pl

from trinity_tf.schema.config import ExplorationConfig
from trinity_tf.simulation.traffic import Surface
from trinity_tf.simulation.trials.loop import Loop
from trinity_tf.simulation.world import Ints

MODELS = ("ple", "trinity")  # The first is the control.

SCENARIO = "copilot"
CANDIDATES, SHOWN = 30, 4

SECONDS = "seconds spent per request"
CLICKERS = "share of daily users who click"

_TRAFFIC = 0.25  # As a share of the classic surface's.


def run(loop: Loop, model: str) -> dict[str, float]:
    """Each request ranks candidates drawn as the log's slates are, and shows the top few.

    What users do feeds the counts. The measures are its expected values, which are far less noisy.
    """
    world, requests = loop.world, round(loop.plan.requests * _TRAFFIC)
    surface, rng = Surface(world, SCENARIO, loop.seed), np.random.default_rng([loop.seed, 11])
    with loop.serve(model, ExplorationConfig(enabled=False)) as service:

        def choose(user: int, time: float) -> Ints:
            offered = np.unique(surface.slates(loop.published, 1, CANDIDATES, rng))
            return offered[loop.rank(service, SCENARIO, user, time, offered).order[:SHOWN]]

        log = loop.play(service, SCENARIO, requests, np.arange(len(world.items.born)), choose)

    p_click = log["true_p_click"].to_numpy()
    seconds = p_click * world.mean_seconds(log["user"].to_numpy(), log["item"].to_numpy())
    daily = log.group_by("user", "day").agg(p=1 - (1 - pl.col("true_p_click")).product())
    return {
        SECONDS: seconds.sum() / log["request_id"].n_unique(),
        CLICKERS: daily["p"].to_numpy().mean(),
    }
