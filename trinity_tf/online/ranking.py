"""Record, Rank and Audience, apart from their wire format."""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from trinity_tf import exploration
from trinity_tf.config import ExplorationConfig
from trinity_tf.errors import InputError, LimitError
from trinity_tf.exploration import Candidates, Flags, Floats, Prior
from trinity_tf.features.cells import Layout, escape
from trinity_tf.models.manifest import Manifest
from trinity_tf.online.batches import Batch, Impression, Outcome
from trinity_tf.online.catalog import NO_ATTRIBUTES, ItemDetails
from trinity_tf.online.index import UNKNOWN, Features, Index, Needs
from trinity_tf.online.scorers import OUTPUTS, Scorer, describe
from trinity_tf.online.state import State
from trinity_tf.online.stores import Store
from trinity_tf.serving.requests import Inputs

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
    features: Features


@dataclass(frozen=True)
class Audience:
    version: int
    scenario: str
    users: list[tuple[str, float, float]]  # Id, p_satisfied and p_click, best first.


class RankingService:
    def __init__(self, store: Store, scorer: Scorer, config: ExplorationConfig) -> None:
        self.scorer, self.config = scorer, config
        self.state = State(store, _needs(describe(scorer)))
        self.priors: dict[str, Prior | None] = {}
        self.offered: Counter[str] = Counter()  # Candidates in exploration, by scenario,
        self.dropped: Counter[str] = Counter()  # and those filtered out.

    def record(self, impressions: Sequence[Impression], outcomes: Sequence[Outcome]) -> None:
        """An empty card type or set of attributes is filled in from what is stored."""
        with self.state.current() as index:
            filled = _filled(impressions, index)
            labels = {(event.scenario, event.card_type) for event in filled}
            if not labels <= index.groups.keys():
                _check_layout(labels | {(s, c) for s, c in index.groups if s is not None})
        self.state.append(Batch(filled, list(outcomes)))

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
            "rank", _rank_inputs(user_id, scenario, item_ids, features)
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
            users, features = pool[start : start + _AUDIENCE_BATCH], []
            for user_id in users:  # One at a time, so that Rank requests get their turns.
                with self.state.current() as index:
                    features.append(
                        index.features(user_id, scenario, [item_id], {item_id: details}, now)
                    )
            version, outputs = self.scorer.predict(
                "serving_default", _audience_inputs(users, scenario, item_id, features)
            )
            scores = (outputs[name].tolist() for name in ("p_satisfied", "p_click"))
            members += zip(users, *scores, strict=True)
        return Audience(version, scenario, heapq.nlargest(top, members, lambda member: member[1]))

    def follow_the_model(self) -> None:
        """Rebuilds the index if a new version reads other item attributes or another edge."""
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
    return Needs(
        tuple(manifest.item_attributes), tuple(manifest.crosses), manifest.satisfied_after_s
    )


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


def _check_layout(labels: set[tuple[str, str]]) -> None:
    try:
        Layout(list({scenario for scenario, _ in labels}), list({card for _, card in labels}))
    except InputError as error:
        raise LimitError(str(error)) from error


def _rank_inputs(
    user_id: str, scenario: str, item_ids: Sequence[str], features: Features
) -> Inputs:
    items = features.items
    return {
        "user_id": _text([user_id]),
        "scenario": _text([scenario]),
        "user_count_names": _text([",".join(features.user_cells)]),
        "user_counts": _padded([features.user_counts], 0, np.float32),
        "user_attribute_names": _text([",".join(map(escape, features.user_attributes))]),
        "user_attributes": _padded([_user_values(features)], "", object),
        "item_id": _text([item_ids]),
        "card_type": items.card_types[None],
        "item_count_names": _text([",".join(features.item_cells)]),
        "item_counts": _padded([features.item_counts], 0, np.float32),
        "item_attribute_names": _text([items.attribute_names]),
        "item_attributes": items.attributes[None],
    }


def _audience_inputs(
    users: list[str], scenario: str, item_id: str, features: list[Features]
) -> Inputs:
    """For `serving_default`, a row for each user.

    Sent to `rank`, a batching server would pad each user to the candidates of someone's slate.
    """
    counts = [np.concatenate([f.user_counts, f.item_counts[0]]) for f in features]
    names = [[*map(escape, f.user_attributes), f.items.attribute_names] for f in features]
    attributes = [np.concatenate([_user_values(f), f.items.attributes[0]]) for f in features]
    return {
        "user_id": _text(users),
        "scenario": _text([scenario] * len(users)),
        "item_id": _text([item_id] * len(users)),
        "card_type": _text([f.items.card_types[0] for f in features]),
        "count_names": _text([",".join(f.user_cells + f.item_cells) for f in features]),
        "counts": _padded(counts, 0, np.float32),
        "attribute_names": _text([",".join(row) for row in names]),
        "attributes": _padded(attributes, "", object),
    }


def _user_values(features: Features) -> np.ndarray:
    return _text([value or "" for value in features.user_attributes.values()])


def _text(values: Sequence) -> np.ndarray:
    return np.array(values, object)


def _padded(rows: list[np.ndarray], blank: object, dtype: type) -> np.ndarray:
    """Stacks lists of values, with a spare one, because TF Serving cannot batch an empty tensor."""
    width = max(row.shape[-1] for row in rows) + 1
    table: np.ndarray = np.full((len(rows), *rows[0].shape[:-1], width), blank, dtype)
    for target, row in zip(table, rows, strict=True):
        target[..., : row.shape[-1]] = row
    return table
