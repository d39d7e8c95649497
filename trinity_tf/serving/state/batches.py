"""What the state takes in: batches of impressions and outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import starmap
from typing import Any, NamedTuple

import orjson
import zstandard

from trinity_tf.schema.columns import DEFAULT_CARD_TYPE
from trinity_tf.schema.spelling import spell, spell_attribute

FORMAT_VERSION = 4
ANONYMOUS = "\0"  # Starts the id given to a seeded row that had none.
NO_ATTRIBUTES = "{}"
NO_POSITION = -1

_SPELT_SINCE = 3


class Impression(NamedTuple):
    """A card type or an attribute that it leaves out is the stored one."""

    event_id: str
    time: int
    user_id: str  # Empty for a guest.
    item_id: str
    scenario: str
    card_type: str
    request_id: str
    user_attributes: str  # JSON objects.
    item_attributes: str
    context: str = NO_ATTRIBUTES  # Kept for the exported log alone.
    position: int = NO_POSITION
    variant: str = ""
    score: float | None = None  # The one that was served.


class Outcome(NamedTuple):
    event_id: str
    click: bool
    click_time: int  # 0 for the impression's own time.
    duration_s: float | None
    reactions: Mapping[str, int] = {}  # When each happened; 0 if it has no time of its own.


class ByColumn(Sequence[Impression]):
    """Many impressions, without an object for each."""

    def __init__(self, columns: Sequence[Sequence[Any]]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, place: Any) -> Any:
        return Impression._make(column[place] for column in self.columns)


def columns_of(impressions: Sequence[Impression]) -> Any:
    """An `Impression` in which each field is a column."""
    if isinstance(impressions, ByColumn):
        return Impression._make(impressions.columns)
    return Impression._make([*zip(*impressions, strict=True)] or [()] * len(Impression._fields))


@dataclass(frozen=True)
class EventBatch:
    impressions: Sequence[Impression] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    seeded: bool = False  # From the pipeline's log, so not to be written back to it.
    revision: int = 0  # For rows that correct a scenario-day, the day on which that was done.
    is_whole: bool = False  # Its attributes replace the stored ones, and are not merged in.

    @classmethod
    def decode(cls, data: bytes) -> "EventBatch":
        """Earlier formats stored the batches themselves."""
        version, impressions, outcomes, seeded = orjson.loads(zstandard.decompress(data))
        events = [*starmap(Impression, impressions)], [*starmap(Outcome, outcomes)]
        batch = cls(*events, seeded, is_whole=True)
        return _respelt(batch) if version < _SPELT_SINCE else batch


def _respelt(batch: EventBatch) -> EventBatch:
    """Format 1 kept values as they were sent, and format 2 kept lists so."""

    @cache
    def name(text: str) -> str:
        return spell(text) or text

    @cache
    def attributes(text: str) -> str:
        values = {key: spell_attribute(value) for key, value in orjson.loads(text).items()}
        return orjson.dumps(values).decode()

    impressions = [
        old._replace(
            event_id=name(old.event_id),
            user_id=spell(old.user_id),
            item_id=name(old.item_id),
            scenario=name(old.scenario),
            card_type=spell(old.card_type) or DEFAULT_CARD_TYPE,
            user_attributes=attributes(old.user_attributes),
            item_attributes=attributes(old.item_attributes),
        )
        for old in batch.impressions
    ]
    outcomes = [old._replace(event_id=name(old.event_id)) for old in batch.outcomes]
    return replace(batch, impressions=impressions, outcomes=outcomes)
