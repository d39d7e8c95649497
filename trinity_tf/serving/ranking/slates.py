"""Turning scored items into a slate: the filter, the pool's picks, and the cut to length."""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trinity_tf import exploration, pool
from trinity_tf.exploration import Candidates, Flags, Floats, Prior
from trinity_tf.models.exported.requests import Inputs
from trinity_tf.schema.config import ExplorationConfig
from trinity_tf.serving.ranking.scorers import OUTPUTS
from trinity_tf.serving.ranking.scoring import Scored, Viewer
from trinity_tf.serving.retrieval.shortlists import Shortlists, Wanted
from trinity_tf.serving.retrieval.stock import InStock
from trinity_tf.serving.state.reader import RequestCounts
from trinity_tf.serving.state.roster import NO_PLACES, Places


@dataclass(frozen=True)
class Ranked:
    """The slate and the items dropped from it, best first, with what the filter made of each."""

    version: int
    candidates: Sequence[str]  # All that were scored: the request's, and then any retrieved.
    order: Places  # Each ranked item's place in `candidates`, and in `features`.
    outputs: Inputs
    outcomes: Inputs  # The probability of each of `log.outcomes`, by its name.
    exploring: Flags
    dropped: Flags
    mean: Floats
    deviation: Floats
    features: RequestCounts
    retired: list[str]  # Candidates that were left out. If all were, the arrays are empty.
    as_of: int  # The time that was used.
    explored: Sequence[str] = ()  # Those that the pool added.
    pool_size: int = 0
    is_retrieval_whole: bool = True

    @property
    def item_ids(self) -> list[str]:
        return [self.candidates[place] for place in self.order.tolist()]


@dataclass(frozen=True)
class Slates:
    """For one request."""

    viewer: Viewer
    prior: Prior | None
    config: ExplorationConfig
    reactions: Collection[str]

    def of_candidates(self, scored: Scored, item_ids: Sequence[str], wanted: Wanted) -> Ranked:
        return self._ranked(scored, item_ids, np.arange(len(item_ids)), NO_PLACES, wanted.top)

    def of_retrieved(
        self, scored: Scored, item_ids: list[str], given: int, found: Shortlists, wanted: Wanted
    ) -> Ranked:
        """`item_ids` are the `given` ones or the catalogue's, and then the rest of the pool's."""
        places = {item_id: place for place, item_id in enumerate(item_ids)}
        offered = np.array([places[item_id] for item_id in found.pool], np.intp)
        slots = min(wanted.explore, wanted.top or wanted.explore)
        picks = self._picks(scored, offered, found.in_stock, slots)
        others = np.setdiff1d(np.arange(given + len(found.catalogue)), picks, assume_unique=True)
        ranked = self._ranked(scored, item_ids, others, picks, wanted.top)
        return replace(
            ranked,
            retired=ranked.retired if given else [],
            explored=[item_ids[place] for place in picks.tolist()],
            pool_size=found.pool_size,
            is_retrieval_whole=found.is_whole,
        )

    def _picks(self, scored: Scored, offered: Places, known: InStock, slots: int) -> Places:
        if not len(offered):
            return NO_PLACES
        outputs, features = scored.outputs, scored.features
        offers = pool.Offers(
            outputs["score"][offered],
            outputs["p_satisfied"][offered],
            features.satisfied[offered],
            features.impressions[offered],
            known.usual,
            known.spread,
            known.cutoff,
        )
        rng = np.random.default_rng([zlib.crc32(self.viewer.user_id.encode()), scored.as_of])
        picks = offered[pool.choose(offers, slots, self.prior, self.config, rng)]
        return picks[~features.items.is_retired[picks]]

    def _ranked(
        self, scored: Scored, item_ids: Sequence[str], others: Places, picks: Places, top: int
    ) -> Ranked:
        """The `picks` are in the slate whatever their scores. The `others` may be dropped."""
        outputs, features = scored.outputs, scored.features
        is_retired = features.items.is_retired[others]
        retired = [item_ids[place] for place in others[is_retired].tolist()]
        order = others[~is_retired]
        order = order[np.argsort(-outputs["score"][order], kind="stable")]
        dropped = self._to_drop(scored, item_ids, order)
        if top:
            kept_before: Places = np.cumsum(~dropped) - ~dropped
            fits = kept_before < top - len(picks)
            order, dropped = order[fits], dropped[fits]
        if len(picks):
            order, dropped = np.append(order, picks), np.append(dropped, np.zeros(len(picks), bool))
            by_score = np.argsort(-outputs["score"][order], kind="stable")
            order, dropped = order[by_score], dropped[by_score]
        counts = features.satisfied[order], features.impressions[order]
        mean, deviation = exploration.posterior(*counts, *(self.prior or Prior(1, 1)))
        learnt = (name for name in self.reactions if f"p_{name}" in outputs)
        return Ranked(
            version=scored.version,
            candidates=item_ids,
            order=order,
            outputs={name: outputs[name][order] for name in OUTPUTS if name in outputs},
            outcomes={name: outputs[f"p_{name}"][order] for name in learnt},
            exploring=exploration.in_exploration(counts[1], self.config),
            dropped=dropped,
            mean=mean,
            deviation=deviation,
            features=features,
            retired=retired,
            as_of=scored.as_of,
        )

    def _to_drop(self, scored: Scored, item_ids: Sequence[str], order: Places) -> Flags:
        features = scored.features
        candidates = Candidates(
            # Or all guests would share one draw of the unfiltered items.
            self.viewer.user_id or str(scored.as_of),
            [item_ids[place] for place in order.tolist()],
            scored.outputs["p_satisfied"][order],
            features.satisfied[order],
            features.impressions[order],
            self.prior,
        )
        return exploration.items_to_drop(candidates, self.config)
