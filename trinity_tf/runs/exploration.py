"""The state of exploration, written by the server for the report site."""

import datetime as dt

from trinity_tf.runs.records import Frozen


class ItemPosterior(Frozen):
    item_id: str
    impressions: int
    satisfied: int
    mean: float
    deviation: float


class ScenarioExploration(Frozen):
    prior: tuple[float, float] | None
    exploring: int
    graduated: int
    offered: int  # Candidates in exploration that were ranked since the server started,
    dropped: int  # and how many of those were filtered out.
    best: list[ItemPosterior]  # Of those in exploration.


class Snapshot(Frozen):
    taken: dt.datetime
    scenarios: dict[str, ScenarioExploration]
