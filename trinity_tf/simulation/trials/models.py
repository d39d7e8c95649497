"""The user-split trial of one model against another, on the new surface."""

import numpy as np
import polars as pl

from trinity_tf.serving.ranking.service import RankingService
from trinity_tf.simulation.trials.loop import Loop
from trinity_tf.simulation.world import Ints

SCENARIO = "copilot"
CANDIDATES, SHOWN = 30, 4


def run(
    loop: Loop, services: dict[str, RankingService], requests: int
) -> dict[str, dict[str, float]]:
    """Each request ranks the newest items with the user's model, unfiltered, and shows the top few.

    Users come as often whatever they are shown, so the figures are per visit.
    """
    born, users, models = loop.world.items.born, loop.world.users, list(services.values())
    user_arm = loop.split(users.copilot, len(models))

    def choose(user: int, time: float) -> Ints:
        offered = np.flatnonzero(born <= time)[-CANDIDATES:]
        keep_all = np.zeros(len(offered), bool)
        ranked = loop.rank(
            models[user_arm[user]], SCENARIO, user, time, offered, lambda _: keep_all
        )
        return offered[ranked.order[:SHOWN]]

    log = pl.concat(loop.play(SCENARIO, requests, choose, models))
    log = log.with_columns(arm=user_arm[log["user"].to_numpy()])
    results = {}
    for arm, name in enumerate(services):
        rows = log.filter(arm=arm)
        daily = rows.group_by("user", "day").agg(pl.col("click").max())
        results[name] = {
            "seconds spent per request": float(rows["duration_s"].sum())
            / max(rows["request_id"].n_unique(), 1),
            "share of daily users who click": int(daily["click"].sum()) / max(daily.height, 1),
        }
    return results
