"""What the state is made of: batches of impressions and outcomes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import orjson
import zstandard

from trinity_tf.errors import InputError

FORMAT_VERSION = 1


class Impression(NamedTuple):
    """Whole in itself, so that it keeps its meaning after earlier events have expired."""

    event_id: str
    time: int
    user_id: str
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
class Batch:
    impressions: list[Impression] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    seeded: bool = False  # From the pipeline's log, so not to be written back to it.

    def encode(self) -> bytes:
        parts = FORMAT_VERSION, self.impressions, self.outcomes, self.seeded
        return zstandard.compress(orjson.dumps(parts, default=tuple), 1)

    @classmethod
    def decode(cls, data: bytes) -> "Batch":
        version, *parts = orjson.loads(zstandard.decompress(data))
        if version > FORMAT_VERSION:
            raise InputError(f"the online state has format {version}; upgrade Trinity")
        impressions, outcomes, seeded = parts
        return cls([*map(Impression._make, impressions)], [*map(Outcome._make, outcomes)], seeded)
