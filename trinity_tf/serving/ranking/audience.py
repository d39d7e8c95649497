"""Searching every user for those whom one item suits best."""

import heapq
import math
import time
from collections.abc import Iterator, Mapping
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from trinity_tf.features.clock import Clock
from trinity_tf.features.live_clock import at_request
from trinity_tf.models.exported.requests import Named, Question
from trinity_tf.serving.ranking.checks import check_given
from trinity_tf.serving.ranking.service import RankingService
from trinity_tf.serving.state.catalog import ItemDetails
from trinity_tf.serving.state.reader import UserCounts

_STEP_USERS = 200  # Within the max_batch_size of serving/batching.config.


class Member(NamedTuple):
    user_id: str
    p_satisfied: float
    p_click: float


class Audience(NamedTuple):
    scenario: str
    as_of: int
    version: int = 0  # 0 until a user has been scored.
    users: list[Member] = []  # The best of those searched, best first.
    searched: int = 0
    is_complete: bool = False
    item_was_shown: bool = False  # Lately, to anyone.


class Search:
    """Goes a step at a time, so that its caller can pause it, or stop and take what it `found`."""

    def __init__(
        self,
        service: RankingService,
        item_id: str,
        details: ItemDetails,
        scenario: str = "",
        top: int = 10,
        as_of: int = 0,
        context: Mapping[str, str] = {},
    ) -> None:
        state, manifest = service.state, service.manifest
        check_given(manifest, context, {item_id: details})
        self.found = found = Audience(scenario or state.busiest_scenario(), state.as_of(as_of))
        self._scorer, self._top = service.scorer, top
        self._questions = (
            question
            for batch in state.users(item_id, details, found.scenario, found.as_of)
            for question in _questions(batch, item_id, found, context, manifest.clock)
        )

    def step(self) -> None:
        """`found` is replaced whole, so another thread may read it at any time."""
        found, questions = self.found, list(islice(self._questions, _STEP_USERS))
        if questions:
            version, outputs = self._scorer.score_each(questions)
            user_ids = [question.user_id for question in questions]
            scores = outputs["p_satisfied"].tolist(), outputs["p_click"].tolist()
            members = [*found.users, *map(Member, user_ids, *scores)]
            best = heapq.nlargest(self._top, members, attrgetter("p_satisfied"))
            found = found._replace(
                version=version,
                users=best,
                searched=found.searched + len(questions),
                item_was_shown=any(name.startswith("item_") for name in questions[0].items.cells),
            )
        self.found = found._replace(is_complete=len(questions) < _STEP_USERS)

    def run(self, seconds: float = math.inf) -> Audience:
        deadline = time.monotonic() + seconds
        while not self.found.is_complete and time.monotonic() < deadline:
            self.step()
        return self.found


def _questions(
    batch: UserCounts, item_id: str, search: Audience, context: Mapping[str, str], clock: Clock
) -> Iterator[Question]:
    item = batch.item
    for row, user_id in enumerate(batch.user_ids):
        attributes = at_request({**batch.user_attributes[row], **context}, clock, search.as_of)
        values = np.array([value or "" for value in attributes.values()], object)
        user = Named(batch.user_cells, batch.user_counts[row], list(attributes), values)
        item_counts = batch.item_counts[row : row + 1]
        items = Named(batch.item_cells, item_counts, item.attribute_names, item.attributes)
        yield Question(user_id, search.scenario, user, [item_id], item.card_types, items)
