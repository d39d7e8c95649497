"""What the state must know of the model."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from trinity_tf.features.clock import Clock
from trinity_tf.features.live import stay_of
from trinity_tf.schema.features import REACTED, Features, Measure

if TYPE_CHECKING:
    from trinity_tf.models.exported.manifest import Manifest


@dataclass(frozen=True)
class Needs:
    item_attributes: tuple[str, ...]
    features: Features
    satisfied_after_s: float | None
    satisfied_by: str | None = None
    clock: Clock = field(default_factory=Clock)
    scenarios: tuple[str, ...] = ()
    card_types: tuple[str, ...] = ()

    @classmethod
    def of(cls, manifest: "Manifest") -> "Needs":
        return cls(
            tuple(manifest.item_attributes),
            manifest.features,
            manifest.satisfied_after_s,
            manifest.satisfied_by,
            manifest.clock,
            tuple(manifest.scenarios),
            tuple(manifest.card_types),
        )

    @property
    def satisfaction(self) -> Measure:
        """What the exploration filter counts."""
        return REACTED + self.satisfied_by if self.satisfied_by else "satisfied"

    @property
    def aliases(self) -> dict[Measure, Measure]:
        return {"satisfied": "click"} if self.satisfied_after_s is None else {}

    @property
    def edge(self) -> int:
        return int(stay_of(self.satisfied_after_s or 0))

    @property
    def described(self) -> list[str]:
        """The item attributes that the model or a taste reads."""
        tasted = (taste.attribute for taste in self.features.tastes)
        return list(dict.fromkeys([*self.item_attributes, *tasted]))

    @property
    def traits(self) -> list[str]:
        """The item's columns that counts are keyed by."""
        return ["item_id", *self.features.attributes]
