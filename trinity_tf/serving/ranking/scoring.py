"""Scoring some items for one user, with the state's counts."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trinity_tf.features.live_clock import at_request
from trinity_tf.models.exported.requests import Inputs, Named, Question
from trinity_tf.serving.ranking.scorers import Scorer
from trinity_tf.serving.state.catalog import ItemDetails
from trinity_tf.serving.state.reader import RequestCounts
from trinity_tf.serving.state.replica import State


class Viewer(NamedTuple):
    """Who is asking, where and when."""

    user_id: str
    scenario: str
    as_of: int = 0
    given: Mapping[str, str] = {}  # The request's user attributes and context.
    version: int = 0
    frozen: Named | None = None  # The user's counts and attributes, in place of the live ones.


class Scored(NamedTuple):
    version: int
    outputs: Inputs  # [item]
    features: RequestCounts
    user: Named
    as_of: int  # The time that was used.


def score(
    state: State,
    scorer: Scorer,
    viewer: Viewer,
    item_ids: Sequence[str],
    details: Mapping[str, ItemDetails] = {},
) -> Scored:
    counts, now = state.features(viewer.user_id, viewer.scenario, item_ids, details, viewer.as_of)
    if (user := viewer.frozen) is None:
        attributes = at_request({**counts.user_attributes, **viewer.given}, state.needs.clock, now)
        values = np.array([value or "" for value in attributes.values()], object)
        user = Named(counts.user_cells, counts.user_counts, list(attributes), values)
    described = counts.items
    items = Named(
        counts.item_cells, counts.item_counts, described.attribute_names, described.attributes
    )
    question = Question(
        viewer.user_id, viewer.scenario, user, item_ids, described.card_types, items
    )
    version, outputs = scorer.rank(question, viewer.version)
    return Scored(version, {name: x[0] for name, x in outputs.items()}, counts, user, now)
