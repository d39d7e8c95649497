"""What the state is made of: batches of impressions and outcomes."""

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import orjson
import zstandard

from trinity_tf.errors import InputError
from trinity_tf.schema.columns import DEFAULT_CARD_TYPE
from trinity_tf.schema.spelling import spell, spell_attribute

FORMAT_VERSION = 2


class Impression(NamedTuple):
    """Whole in itself, so that it keeps its meaning after earlier events have expired."""

    event_id: str
    time: int
    user_id: str  # Empty for a guest.
    item_id: str
    scenario: str
    card_type: str
    request_id: str
    user_attributes: str  # JSON objects.
    item_attributes: str


class Outcome(NamedTuple):
    event_id: str
    click: bool
    click_time: int  # 0 for the impression's own time.
    duration_s: float | None


@dataclass(frozen=True)
class EventBatch:
    impressions: list[Impression] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    seeded: bool = False  # From the pipeline's log, so not to be written back to it.

    def encode(self) -> bytes:
        parts = FORMAT_VERSION, self.impressions, self.outcomes, self.seeded
        return zstandard.compress(orjson.dumps(parts, default=tuple), 1)

    @classmethod
    def decode(cls, data: bytes) -> "EventBatch":
        version, *parts = orjson.loads(zstandard.decompress(data))
        if version > FORMAT_VERSION:
            raise InputError(f"the online state has format {version}; upgrade Trinity")
        impressions, outcomes, seeded = parts
        batch = cls([*map(Impression._make, impressions)], [*map(Outcome._make, outcomes)], seeded)
        return _respelt(batch) if version == 1 else batch


def _respelt(batch: EventBatch) -> EventBatch:
    """Format 1 kept values as they were sent."""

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
    return EventBatch(impressions, outcomes, batch.seeded)
