"""Record, Upsert and Rank, apart from their wire format."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from trinity_tf import exploration
from trinity_tf.exploration import Prior
from trinity_tf.features.kernel import Ints
from trinity_tf.schema.config import ExplorationConfig
from trinity_tf.serving.ranking.checks import (
    check_given,
    check_reactions,
    check_recorded_vectors,
    refused_labels,
)
from trinity_tf.serving.ranking.scorers import Scorer, describe
from trinity_tf.serving.ranking.scoring import Scored, Viewer, score
from trinity_tf.serving.ranking.slates import Ranked, Slates
from trinity_tf.serving.retrieval.indexes import Indexes
from trinity_tf.serving.retrieval.shortlists import DEFAULT_TOP, NO_MORE, Wanted, shortlists
from trinity_tf.serving.state.batches import EventBatch, Impression, Outcome
from trinity_tf.serving.state.catalog import ItemDetails
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.replica import State
from trinity_tf.serving.state.store import Store
from trinity_tf.serving.state.withholding import Withholding

_PRIOR_PAGES = 10  # Of about a thousand items.
_NO_ITEM = "-"


class RankingService:
    def __init__(
        self,
        store: Store,
        scorer: Scorer,
        config: ExplorationConfig,
        withholding: Withholding | None = None,
        reactions: Sequence[str] = (),
    ) -> None:
        """`reactions` may be recorded, beside those that a served model has known."""
        self.scorer, self.config, self.reactions = scorer, config, frozenset(reactions)
        self.state = State(store, self._read_manifest(), withholding)
        self.indexes = Indexes(self.state, self._score, config.graduate_after)
        self.indexes.version = self._version
        self.address: str | Path = ""  # Of the store, for a process that is to open it too.
        self.priors: dict[str, Prior | None] = {}
        self.offered: Counter[str] = Counter()  # Candidates in exploration, by scenario,
        self.dropped: Counter[str] = Counter()  # and those filtered out.

    def record(
        self, impressions: Sequence[Impression], outcomes: Sequence[Outcome]
    ) -> list[tuple[int, str]]:
        """Returns the position of each impression that was refused, with the reason."""
        check_recorded_vectors(impressions, self.manifest.vector_sizes)
        check_reactions(outcomes, self.reactions)
        refused = refused_labels(impressions, self.manifest)
        kept = [event for position, event in enumerate(impressions) if position not in refused]
        self.state.append(EventBatch(kept, list(outcomes)))
        return list(refused.items())

    def upsert(
        self,
        users: Mapping[str, Mapping[str, str]],
        items: Mapping[str, ItemDetails],
        retired: Sequence[str],
    ) -> None:
        """Merges attributes into the stored ones; an empty value clears one."""
        self.state.upsert(users, items, retired)

    def rank(
        self,
        user_id: str,
        scenario: str,
        item_ids: Sequence[str],
        user_attributes: Mapping[str, str] = {},
        details: Mapping[str, ItemDetails] = {},
        as_of: int = 0,
        context: Mapping[str, str] = {},
        version: int = 0,
        wanted: Wanted = NO_MORE,
    ) -> Ranked:
        """With no `item_ids`, the candidates come from the whole live catalogue."""
        viewer = Viewer(user_id, scenario, as_of, {**user_attributes, **context}, version)
        check_given(self.manifest, viewer.given, details)
        prior = self.priors.get(scenario)
        slates = Slates(viewer, prior, self.config, self.reactions)
        if item_ids and not wanted.explore:
            ranked = slates.of_candidates(self._score(viewer, item_ids, details), item_ids, wanted)
        else:
            ranked = self._rank_retrieved(slates, viewer, item_ids, details, wanted)
        if prior:
            self.offered[scenario] += int(ranked.exploring.sum())
            self.dropped[scenario] += int(ranked.dropped.sum())
        return ranked

    def _rank_retrieved(
        self,
        slates: Slates,
        viewer: Viewer,
        given: Sequence[str],
        details: Mapping[str, ItemDetails],
        wanted: Wanted,
    ) -> Ranked:
        viewer = viewer._replace(as_of=self.state.as_of(viewer.as_of))
        wanted = wanted if given or wanted.top else wanted._replace(top=DEFAULT_TOP)
        index = self.indexes.of(viewer.scenario, viewer.as_of, with_graduates=not given)
        history = self.state.history(viewer.user_id)
        found = shortlists(index, self._score, viewer, history, given, wanted, self.config)
        item_ids = list(dict.fromkeys([*given, *found.catalogue, *found.pool]))
        # Even an empty slate says which version answered.
        scored = self._score(viewer, item_ids or [_NO_ITEM], details)
        ranked = slates.of_retrieved(scored, item_ids, len(given), found, wanted)
        with index.lock:
            index.stock.offered(index.roster.places_of(ranked.explored), viewer.as_of)
        return ranked

    def follow_the_model(self) -> None:
        """A new version may read other attributes or counts, or have another edge."""
        if self.state.read_as(self._read_manifest()):
            self.fit_priors()
        self.indexes.version = self._version

    def fit_priors(self) -> None:
        """One for each scenario, or the one with the lowest rate would lose every item."""
        pages: dict[str, list[tuple[Ints, Ints]]] = {}
        for _, exposure in islice(self.state.exposures(), _PRIOR_PAGES):
            for scenario, counts in exposure.items():
                pages.setdefault(scenario, []).append(counts)
        samples = {scenario: np.concatenate(parts, axis=1) for scenario, parts in pages.items()}
        busiest_first = sorted(samples.items(), key=lambda pair: (-pair[1][0].sum(), pair[0]))
        self.priors = {
            scenario: exploration.fit_prior(satisfied, impressions)
            for scenario, (impressions, satisfied) in busiest_first
        }

    def _score(
        self, viewer: Viewer, item_ids: Sequence[str], details: Mapping[str, ItemDetails] = {}
    ) -> Scored:
        return score(self.state, self.scorer, viewer, item_ids, details)

    def _read_manifest(self) -> Needs:
        self._version, self.manifest = describe(self.scorer)
        self.reactions |= {*self.manifest.outcomes, *self.manifest.features.reactions}
        return Needs.of(self.manifest)
