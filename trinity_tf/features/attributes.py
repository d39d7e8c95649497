"""Which of a log's columns are attributes, and of which kind each is."""

from collections.abc import Collection

import polars as pl
from pydantic import BaseModel, ConfigDict

from trinity_tf.logs.content import vector_sizes
from trinity_tf.logs.values import as_text
from trinity_tf.schema import columns, lists
from trinity_tf.schema.attributes import Kind
from trinity_tf.schema.config import Config
from trinity_tf.schema.features import (
    ITEM_SLOTS,
    Count,
    Features,
    Taste,
    cross,
    is_cell,
    reaction_counts,
)
from trinity_tf.schema.log_config import LogConfig

MAX_CROSSES = 8
MAX_TASTES = 8

_ENOUGH = 0.9  # A few stray words don't change an attribute's kind.
_SAMPLE = 2000
_LIST = rf'^(\[["\d-].*\]$|{lists.PACKED})'
_ISO_DATE = r"^\d{4}-\d\d-\d\d($|[ T]\d)"


class Attributes(BaseModel):
    model_config = ConfigDict(frozen=True)

    kinds: dict[str, Kind] = {}
    sizes: dict[str, int] = {}  # Of the vectors.
    has_position: bool = False

    @property
    def names(self) -> list[str]:
        return list(self.kinds)

    @property
    def numeric(self) -> list[str]:
        return self.of("number")

    @property
    def categorical(self) -> list[str]:
        return self.of("category")

    def of(self, *kinds: Kind) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def without(self, names: Collection[str]) -> "Attributes":
        kinds = {name: kind for name, kind in self.kinds.items() if name not in names}
        return self.model_copy(update={"kinds": kinds})


def find_attributes(
    rows: pl.DataFrame, config: LogConfig, earlier: Attributes | None = None
) -> Attributes:
    """Categories and tags stay so, even on a day when their values look like numbers or vectors."""
    kinds: dict[str, Kind] = {}
    sizes = {}
    for name in columns.attributes(rows.columns, config):
        values = rows[name].drop_nulls()
        sample = as_text(values.gather_every(len(values) // _SAMPLE + 1)).drop_nulls()
        if is_cell(name) or sample.is_empty():
            continue
        known = earlier.kinds.get(name) if earlier else None
        kind = columns.declared_kind(name, config) or _kind_of(values, sample, known)
        if kind == "vector":
            sizes[name] = vector_sizes(sample).mode().sort()[-1]
        if sizes.get(name) != 0:
            kinds[name] = kind
    has_position = columns.POSITION not in config.ignore and columns.POSITION in rows.columns
    return Attributes(
        kinds=kinds, sizes=sizes, has_position=has_position and rows[columns.POSITION].count() > 0
    )


def _kind_of(values: pl.Series, sample: pl.Series, known: Kind | None) -> Kind:
    if _mostly(sample.str.contains(_LIST)):
        if _mostly(sample.str.starts_with(lists.PACKED)) or known == "vector":
            return "vector"
        # Whole numbers are the ids of tags, unless every list is as long as the next.
        sizes = vector_sizes(sample)
        return "vector" if known != "tags" and sizes[0] > 1 and sizes.n_unique() == 1 else "tags"
    if _mostly(sample.str.contains(_ISO_DATE)):
        return "time"
    text = values if values.dtype == pl.String else as_text(values)
    is_code = known == "category" or text.str.contains(r"^0\d").any()
    is_number = _mostly(text.cast(pl.Float64, strict=False).is_not_null())
    return "number" if is_number and not is_code else "category"


def _mostly(flags: pl.Series) -> bool:
    return flags.sum() >= _ENOUGH * len(flags)


def features_to_count(
    attributes: Attributes, config: Config, earlier: Features | None = None
) -> Features:
    """The declared counts, and those that this log's attributes, reactions and slots allow.

    What was counted `earlier` still is, because the models of that time may serve again.
    """
    declared = Features(windows=config.features.windows)
    features = (earlier or declared).adding(declared.counts, declared.windows)
    new = [n for n in attributes.categorical if n.startswith("item_") and n not in features.crosses]
    crosses = map(cross, new[: MAX_CROSSES - len(features.crosses)])
    counts = [*crosses, *optional_counts(attributes, config)]
    return features.adding(counts, tastes=tastes_for(attributes)[:MAX_TASTES])


def optional_counts(attributes: Attributes, config: Config) -> list[Count]:
    counts = [count for name in config.log.outcomes for count in reaction_counts(name)]
    return [*counts, ITEM_SLOTS] if attributes.has_position else counts


def tastes_for(attributes: Attributes) -> list[Taste]:
    return [
        Taste(attribute=name, kind=kind, size=attributes.sizes.get(name, 0))
        for name, kind in attributes.kinds.items()
        if name.startswith("item_") and kind in ("tags", "text", "vector")
    ]
