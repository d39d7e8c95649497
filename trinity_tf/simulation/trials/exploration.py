"""The user-corpus co-diverted trial: both users and new items are split between the arms."""

import numpy as np
import polars as pl

from trinity_tf.exploration import Candidates, Flags, items_to_drop, posterior, should_filter
from trinity_tf.schema.tasks import is_satisfied
from trinity_tf.serving.ranking.service import RankingService
from trinity_tf.simulation.trials.loop import TRAINING_DAYS, Loop
from trinity_tf.simulation.world import COPILOT_CARD, Ints

ARMS = ("no filter", "fixed threshold", "the paper's rule", "our default")

SCENARIO = "classic"
EXPLORED_PER_REQUEST = 2
EXPLORATION_DAYS = 2  # An item is explored for this long, or until it graduates.
MIN_SATISFIED = 10


class _Filters:
    """The fixed threshold follows the quantile that drops as large a share as the paper's rule."""

    def __init__(self, service: RankingService) -> None:
        self.service = service
        self.dropped_by_paper, self.seen_by_threshold = [False], [0.0]

    def __call__(self, arm: int, explored: set[str], c: Candidates) -> Flags:
        is_explored = np.isin(c.item_ids, list(explored))
        drop = np.zeros(len(c.item_ids), bool)
        if arm == 1:
            self.seen_by_threshold += c.p_satisfied[is_explored].tolist()
            share = np.mean(self.dropped_by_paper)
            drop = c.p_satisfied < np.quantile(self.seen_by_threshold[-1000:], share)
        elif arm == 2 and c.prior:
            drop = should_filter(c.p_satisfied, c.satisfied, c.impressions, *c.prior)
            self.dropped_by_paper += drop[is_explored].tolist()
        elif arm == 3:
            drop = items_to_drop(c, self.service.config)
        return drop & is_explored


def run(loop: Loop, service: RankingService, requests: int) -> dict[str, dict[str, float]]:
    """Each request ranks an established item and two new ones, and shows what is kept.

    An item is recommendable if its exploration found it enough satisfied users, at no less than the
    surface's usual rate.
    """
    items, rng, filters = loop.world.items, loop.rng, _Filters(service)
    eligible = items.card != COPILOT_CARD
    new = np.flatnonzero(eligible & (items.born >= TRAINING_DAYS))
    established = np.flatnonzero(eligible & (items.born < TRAINING_DAYS))[-40:]
    # The arms get separate items that are alike in truth, so that luck in the draw drops out.
    twins = new[: len(new) // len(ARMS) * len(ARMS)].reshape(-1, len(ARMS))
    for values in vars(items).values():
        values[twins] = values[twins[:, :1]]
    item_arm = np.full(len(eligible), -1)
    item_arm[twins] = np.arange(len(ARMS))
    user_arm = loop.split(loop.world.users.classic, len(ARMS))
    shown = np.zeros(len(eligible), int)

    def choose(user: int, time: float) -> Ints:
        arm, age = user_arm[user], time - items.born
        is_open = (age >= 0) & (age < EXPLORATION_DAYS) & (shown < service.config.graduate_after)
        explored = rng.permutation(np.flatnonzero(is_open & (item_arm == arm)))[
            :EXPLORED_PER_REQUEST
        ]
        offered, names = np.append(explored, rng.choice(established)), {f"i{i}" for i in explored}
        ranked = loop.rank(service, SCENARIO, user, time, offered, lambda c: filters(arm, names, c))
        kept = offered[ranked.order[~ranked.dropped]]
        shown[kept] += 1
        return kept

    log = pl.concat(loop.play(SCENARIO, requests, choose, [service]))
    with service.state.current() as index:
        edge = index.needs.satisfied_after_s
    log = log.with_columns(
        arm=item_arm[log["item"].to_numpy()],
        satisfied=is_satisfied(pl.col("click") == 1, pl.col("duration_s"), edge).fill_null(False),
    )
    visits = np.bincount(user_arm[log.unique("request_id")["user"].to_numpy()], minlength=len(ARMS))
    prior, results = service.priors[SCENARIO] or (1, 1), {}
    for arm, name in enumerate(ARMS):
        rows = log.filter(arm=arm)
        by_item = rows.group_by("item").agg(pl.col("satisfied").sum(), pl.len())
        satisfied = by_item["satisfied"].to_numpy()
        mean, _ = posterior(satisfied, by_item["len"].to_numpy(), *prior)
        results[name] = {
            "satisfaction on explored items": satisfied.sum() / max(rows.height, 1),
            "exploration impressions per request": rows.height / max(visits[arm], 1),
            "recommendable corpus": (
                (satisfied >= MIN_SATISFIED) & (mean >= prior[0] / sum(prior))
            ).sum(),
        }
    return results
