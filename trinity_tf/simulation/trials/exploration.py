"""The trial of the pool's policies. Every arm has the same items, budgets, users and requests."""

import numpy as np
import polars as pl

from trinity_tf.exploration import Prior, posterior
from trinity_tf.schema.tasks import is_satisfied
from trinity_tf.serving.retrieval.shortlists import Wanted
from trinity_tf.simulation.trials.loop import Loop, numbers_of
from trinity_tf.simulation.world import COPILOT_CARD, Ints

POLICIES = ("user", "threshold", "paper", "posterior", "audience")  # The first is the control.

SCENARIO = "classic"
BUDGET = 100
MIN_SATISFIED = 10
THRESHOLD = 2.5  # Times the usual rate. It gave that rival its largest corpus, on seed 100.

SATISFACTION = "satisfaction on explored items"
IMPRESSIONS = "exploration impressions"
CORPUS = "recommendable corpus"
SERVED = "items given half their budget"

_ESTABLISHED = 2  # In each request, beside the new items.


def run(loop: Loop, policy: str) -> dict[str, float]:
    """Each request has its own candidates, asks for new items too, and shows all that it gets.

    Items keep coming to the end, but those of the last day are not measured: it cuts them short.
    """
    items, plan = loop.world.items, loop.plan
    settings = {"policy": policy, "graduate_after": BUDGET, "threshold": THRESHOLD}
    is_new = items.born >= plan.training_days
    new, old = np.flatnonzero(is_new & (items.card != COPILOT_CARD)), np.flatnonzero(~is_new)
    rng, wanted = np.random.default_rng([loop.seed, 10]), Wanted(explore=plan.slots)

    with loop.serve("trinity", loop.config.exploration.model_copy(update=settings)) as service:
        prior = service.priors.get(SCENARIO) or Prior(1, 1)
        established = _established(loop)
        service.upsert({}, {}, [f"i{item}" for item in np.setdiff1d(old, established)])

        def choose(user: int, time: float) -> Ints:
            own = rng.choice(established, _ESTABLISHED, replace=False)
            ranked = loop.rank(service, SCENARIO, user, time, own, wanted)
            return np.append(own, numbers_of(list(ranked.explored)))

        log = loop.play(service, SCENARIO, plan.requests, new, choose)
        edge = service.state.needs.satisfied_after_s

    measured = new[items.born[new] < plan.preset.days - 1]
    by_item = (
        log.filter(pl.col("item").is_in(measured.tolist()))
        .group_by("item")
        .agg(is_satisfied(pl.col("click") == 1, pl.col("duration_s"), edge).sum(), pl.len())
    )
    _, satisfied, impressions = by_item.to_numpy().T
    mean, _ = posterior(satisfied, impressions, *prior)
    return {
        SATISFACTION: satisfied.sum() / max(impressions.sum(), 1),
        IMPRESSIONS: impressions.sum(),
        CORPUS: ((satisfied >= MIN_SATISFIED) & (mean >= prior.mean)).sum(),
        SERVED: (impressions >= BUDGET / 2).sum() / len(measured),
    }


def _established(loop: Loop) -> Ints:
    """The items that had a whole budget of impressions here in the training days."""
    log = pl.scan_parquet(loop.folder / "log" / "*.parquet").filter(scenario=SCENARIO)
    shown = log.group_by("item_id").len().filter(pl.col("len") >= BUDGET).sort("item_id")
    return numbers_of(shown.collect()["item_id"].to_list())
