"""Summing exploration up for the report site."""

import datetime as dt
import heapq
from collections.abc import Callable
from operator import attrgetter

import numpy as np

from trinity_tf.exploration import Prior, in_exploration, posterior
from trinity_tf.runs.exploration import ItemPosterior, ScenarioExploration, Snapshot
from trinity_tf.serving.ranking.service import RankingService

_SHOWN_ITEMS = 20


def take_snapshot(
    service: RankingService, is_stopped: Callable[[], bool] = bool
) -> Snapshot | None:
    """Reads every item, a page at a time; None if it was stopped before the last."""
    priors = service.priors
    exploring, graduated = dict.fromkeys(priors, 0), dict.fromkeys(priors, 0)
    best: dict[str, list[ItemPosterior]] = {scenario: [] for scenario in priors}
    for item_ids, exposure in service.state.exposures():
        if is_stopped():
            return None
        for scenario in priors.keys() & exposure.keys():
            impressions, satisfied = exposure[scenario]
            mean, deviation = posterior(satisfied, impressions, *(priors[scenario] or Prior(1, 1)))
            is_open = in_exploration(impressions, service.config)
            shown = np.flatnonzero(is_open & (impressions > 0))
            exploring[scenario] += len(shown)
            graduated[scenario] += int((~is_open).sum())
            leaders = [
                ItemPosterior(
                    item_id=item_ids[n],
                    impressions=impressions[n],
                    satisfied=satisfied[n],
                    mean=mean[n],
                    deviation=deviation[n],
                )
                for n in shown[np.argsort(-mean[shown])[:_SHOWN_ITEMS]]
            ]
            best[scenario] = heapq.nlargest(
                _SHOWN_ITEMS, best[scenario] + leaders, attrgetter("mean")
            )
    scenarios = {
        scenario: ScenarioExploration(
            prior=prior,
            exploring=exploring[scenario],
            graduated=graduated[scenario],
            offered=service.offered[scenario],
            dropped=service.dropped[scenario],
            best=best[scenario],
        )
        for scenario, prior in priors.items()
    }
    return Snapshot(taken=dt.datetime.now(dt.UTC), scenarios=scenarios)
