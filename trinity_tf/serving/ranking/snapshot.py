"""Summing exploration up for the report site."""

import datetime as dt

import numpy as np

from trinity_tf.exploration import Prior, in_exploration, posterior
from trinity_tf.runs.exploration import ItemPosterior, ScenarioExploration, Snapshot
from trinity_tf.serving.ranking.service import RankingService

_SHOWN_ITEMS = 20
_BLOCK_ITEMS = 5000  # Between blocks, requests get their turn.


def take_snapshot(service: RankingService) -> Snapshot:
    with service.state.current() as index:
        item_ids, scenarios = list(index.items), {}
    for scenario, prior in service.priors.items():
        counts = np.zeros((2, len(item_ids)), int)
        for keys in np.array_split(np.arange(len(item_ids)), len(item_ids) // _BLOCK_ITEMS + 1):
            with service.state.current() as index:
                counts[:, keys] = index.exposure(scenario, keys, index.newest + 1)
        impressions, satisfied = counts
        mean, deviation = posterior(satisfied, impressions, *(prior or Prior(1, 1)))
        is_open = in_exploration(impressions, service.config)
        exploring = np.flatnonzero(is_open & (impressions > 0))
        best = [
            ItemPosterior(
                item_id=item_ids[n],
                impressions=impressions[n],
                satisfied=satisfied[n],
                mean=mean[n],
                deviation=deviation[n],
            )
            for n in exploring[np.argsort(-mean[exploring])[:_SHOWN_ITEMS]]
        ]
        scenarios[scenario] = ScenarioExploration(
            prior=prior,
            exploring=len(exploring),
            graduated=int((~is_open).sum()),
            offered=service.offered[scenario],
            dropped=service.dropped[scenario],
            best=best,
        )
    return Snapshot(taken=dt.datetime.now(dt.UTC), scenarios=scenarios)
