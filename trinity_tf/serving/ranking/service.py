"""Record, Rank and Audience, apart from their wire format."""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from trinity_tf import exploration
from trinity_tf.errors import InputError, LimitError
from trinity_tf.exploration import Candidates, Flags, Floats, Prior
from trinity_tf.features.layout import Layout
from trinity_tf.models.exported.manifest import Manifest
from trinity_tf.models.exported.requests import Inputs, Named, Question, flat_inputs, rank_inputs
from trinity_tf.schema.config import ExplorationConfig
from trinity_tf.schema.features import Features
from trinity_tf.serving.ranking.scorers import OUTPUTS, Scorer, describe
from trinity_tf.serving.state.batches import EventBatch, Impression, Outcome
from trinity_tf.serving.state.catalog import NO_ATTRIBUTES, ItemDetails
from trinity_tf.serving.state.index import UNKNOWN, Index, Needs, RequestCounts
from trinity_tf.serving.state.replica import State
from trinity_tf.serving.state.stores import Store
from trinity_tf.serving.state.withholding import Withholding

MAX_AUDIENCE_POOL = 50_000  # The most recently active users are searched.

_AUDIENCE_BATCH = 200  # Within the max_batch_size of serving/batching.config.
_PRIOR_ITEMS = 20_000

Policy = Callable[[Candidates], Flags]


@dataclass(frozen=True)
class Ranked:
    """Every candidate, best first, with what the filter made of it."""

    version: int
    item_ids: list[str]
    outputs: Inputs
    exploring: Flags
    dropped: Flags
    mean: Floats
    deviation: Floats
    order: np.ndarray  # Each candidate's position in the request, and in `features`.
    features: RequestCounts


@dataclass(frozen=True)
class Audience:
    version: int
    scenario: str
    users: list[tuple[str, float, float]]  # Id, p_satisfied and p_click, best first.


class RankingService:
    def __init__(
        self,
        store: Store,
        scorer: Scorer,
        config: ExplorationConfig,
        withholding: Withholding | None = None,
    ) -> None:
        self.scorer, self.config = scorer, config
        self.state = State(store, _needs(describe(scorer)), withholding)
        self.priors: dict[str, Prior | None] = {}
        self.offered: Counter[str] = Counter()  # Candidates in exploration, by scenario,
        self.dropped: Counter[str] = Counter()  # and those filtered out.

    def record(self, impressions: Sequence[Impression], outcomes: Sequence[Outcome]) -> None:
        """An empty card type or set of attributes is filled in from what is stored."""
        with self.state.current() as index:
            filled = _filled(impressions, index)
            labels = {(event.scenario, event.card_type) for event in filled}
            if not labels <= index.labels.keys():
                _check_layout(labels | index.labels.keys(), index.needs.features)
        self.state.append(EventBatch(filled, list(outcomes)))

    def rank(
        self,
        user_id: str,
        scenario: str,
        item_ids: Sequence[str],
        user_attributes: Mapping[str, str] = {},
        details: Mapping[str, ItemDetails] = {},
        as_of: int = 0,
        policy: Policy | None = None,
    ) -> Ranked:
        now = as_of or time.time_ns()
        with self.state.current() as index:
            features = index.features(user_id, scenario, item_ids, details, now)
        features.user_attributes.update(user_attributes)
        version, outputs = self.scorer.predict(
            "rank", rank_inputs(_question(user_id, scenario, item_ids, features))
        )
        order = np.argsort(-outputs["score"][0], kind="stable")
        outputs = {name: outputs[name][0, order] for name in OUTPUTS if name in outputs}
        ranked_ids = [item_ids[position] for position in order.tolist()]
        counts = (features.satisfied[order], features.impressions[order])
        prior = self.priors.get(scenario)
        policy = policy or partial(exploration.items_to_drop, config=self.config)
        viewer = user_id or str(now)  # Or all guests would share one draw of the unfiltered items.
        dropped = policy(Candidates(viewer, ranked_ids, outputs["p_satisfied"], *counts, prior))
        mean, deviation = exploration.posterior(*counts, *(prior or Prior(1, 1)))
        exploring = exploration.in_exploration(counts[1], self.config)
        if prior:
            self.offered[scenario] += int(exploring.sum())
            self.dropped[scenario] += int(dropped.sum())
        return Ranked(
            version, ranked_ids, outputs, exploring, dropped, mean, deviation, order, features
        )

    def audience(
        self, item_id: str, details: ItemDetails, scenario: str = "", top: int = 10, as_of: int = 0
    ) -> Audience:
        now, version = as_of or time.time_ns(), 0
        members: list[tuple[str, float, float]] = []
        with self.state.current() as index:
            pool = heapq.nlargest(
                MAX_AUDIENCE_POOL, index.users, lambda name: index.users[name].seen
            )
            scenario = scenario or _busiest(index)
        for start in range(0, len(pool), _AUDIENCE_BATCH):
            users, questions = pool[start : start + _AUDIENCE_BATCH], []
            for user_id in users:  # One at a time, so that Rank requests get their turns.
                with self.state.current() as index:
                    counts = index.features(user_id, scenario, [item_id], {item_id: details}, now)
                questions.append(_question(user_id, scenario, [item_id], counts))
            version, outputs = self.scorer.predict("serving_default", flat_inputs(questions))
            scores = (outputs[name].tolist() for name in ("p_satisfied", "p_click"))
            members += zip(users, *scores, strict=True)
        return Audience(version, scenario, heapq.nlargest(top, members, lambda member: member[1]))

    def follow_the_model(self) -> None:
        """Rebuilds the index if a new version reads other attributes, counts or another edge."""
        needs = _needs(describe(self.scorer))
        with self.state.current() as index:
            changed = index.needs != needs
        if changed:
            self.state.rebuild(needs)
            self.fit_priors()

    def fit_priors(self) -> None:
        """One for each scenario, or the one with the lowest rate would lose every item."""
        with self.state.current() as index:
            scenarios = list(index.scenarios)
        priors = {}
        for scenario in scenarios:
            with self.state.current() as index:
                impressions, satisfied = index.exposure(scenario, _sample(index), index.newest + 1)
            priors[scenario] = exploration.fit_prior(satisfied, impressions)
        self.priors = priors


def _needs(manifest: Manifest) -> Needs:
    return Needs(tuple(manifest.item_attributes), manifest.features, manifest.satisfied_after_s)


def _sample(index: Index) -> np.ndarray:
    return np.arange(0, len(index.items), len(index.items) // _PRIOR_ITEMS + 1)


def _busiest(index: Index) -> str:
    views = {
        s: index.exposure(s, _sample(index), index.newest + 1)[0].sum() for s in index.scenarios
    }
    return max(views, key=views.__getitem__, default="")


def _filled(impressions: Sequence[Impression], index: Index) -> list[Impression]:
    """What an impression leaves out comes from earlier in the batch, or else from the index."""
    users: dict[str, str] = {}
    items: dict[str, tuple[str, str]] = {}
    filled = []
    for event in impressions:
        user, item = event.user_attributes, event.item_attributes
        if user == NO_ATTRIBUTES:
            user = users.get(event.user_id) or index.users.get(event.user_id, UNKNOWN).attributes
        stored = index.items.get(event.item_id, UNKNOWN)
        known = items.get(event.item_id) or (stored.card_type, stored.attributes)
        card_type, item = event.card_type or known[0], known[1] if item == NO_ATTRIBUTES else item
        items[event.item_id] = card_type, item
        if event.user_id:  # One guest's attributes are not the next one's.
            users[event.user_id] = user
        filled.append(Impression(*event[:5], card_type, event.request_id, user, item))
    return filled


def _check_layout(labels: set[tuple[str, str]], features: Features) -> None:
    try:
        Layout(
            list({scenario for scenario, _ in labels}), list({card for _, card in labels}), features
        )
    except InputError as error:
        raise LimitError(str(error)) from error


def _question(
    user_id: str, scenario: str, item_ids: Sequence[str], counts: RequestCounts
) -> Question:
    values = np.array([value or "" for value in counts.user_attributes.values()], object)
    user = Named(counts.user_cells, counts.user_counts, list(counts.user_attributes), values)
    described = counts.items
    items = Named(
        counts.item_cells, counts.item_counts, described.attribute_names, described.attributes
    )
    return Question(user_id, scenario, user, item_ids, described.card_types, items)
