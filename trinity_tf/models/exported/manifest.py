"""What an exported model reads and returns, for those who build its requests."""

from typing import Any

from pydantic import BaseModel, model_validator

from trinity_tf.features.clock import Clock
from trinity_tf.models.spec import Spec
from trinity_tf.schema.features import Features, cross

MANIFEST_FILE = "assets.extra/manifest.json"


class Manifest(BaseModel):
    """Saved in the export, and returned by its `describe` signature."""

    model: str
    scenarios: list[str]
    card_types: list[str]
    user_cells: list[str]
    item_cells: list[str]
    user_attributes: list[str]
    item_attributes: list[str]
    context_attributes: list[str] = []  # Sent with the user's.
    clock: Clock = Clock()  # The times that are sent as ages, and the zone of the local hour.
    vector_sizes: dict[str, int] = {}
    outcomes: list[str] = []
    satisfied_by: str | None = None  # The outcome that is satisfaction, in place of a long click.
    crosses: list[str]  # The item attributes that have `pair_30d_*` cells.
    duration_edges: list[float]
    satisfied_after_s: float | None  # None where any click satisfies.
    features: Features

    @property
    def request_attributes(self) -> list[str]:
        """Those that are sent once for all the candidates."""
        return self.user_attributes + self.context_attributes

    @model_validator(mode="before")
    @classmethod
    def _read_format_1(cls, stored: Any) -> Any:
        """Its exports took the default windows, and named their crosses alone."""
        return {"features": Features().adding(map(cross, stored["crosses"]))} | stored

    @classmethod
    def of(cls, spec: Spec) -> "Manifest":
        return cls(
            model=spec.model.name,
            scenarios=spec.scenarios,
            card_types=spec.card_types,
            user_cells=spec.user_cells,
            item_cells=spec.item_cells,
            user_attributes=[name for name in spec.user.attributes if name.startswith("user_")],
            item_attributes=spec.item.attributes,
            context_attributes=[n for n in spec.user.attributes if n.startswith("context_")],
            clock=spec.clock,
            vector_sizes={one.name: one.size for one in spec.user.vectors + spec.item.vectors},
            outcomes=spec.outcomes,
            satisfied_by=spec.model.satisfied_by,
            crosses=spec.features.crosses,
            duration_edges=spec.duration_edges,
            satisfied_after_s=spec.satisfied_after_s,
            features=spec.features,
        )
