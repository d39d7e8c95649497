"""Which of a log's columns are attributes, and whether each holds numbers or categories."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from trinity_tf.logs.values import as_text
from trinity_tf.schema import columns
from trinity_tf.schema.config import Config, LogConfig
from trinity_tf.schema.features import Features, cross, is_cell

MAX_CROSSES = 8

_NUMERIC_SHARE = 0.9  # A few stray words don't make a numeric attribute categorical.


@dataclass(frozen=True)
class Attributes:
    numeric: list[str]
    categorical: list[str]

    @property
    def names(self) -> list[str]:
        return self.numeric + self.categorical

    def without(self, names: Collection[str]) -> "Attributes":
        return Attributes(
            numeric=[name for name in self.numeric if name not in names],
            categorical=[name for name in self.categorical if name not in names],
        )


def find_attributes(
    rows: pl.DataFrame, config: LogConfig, known_categorical: Collection[str] = ()
) -> Attributes:
    """One that was categorical stays so, even on a day when its values are all digits."""
    found = Attributes([], [])
    for name in columns.attributes(rows.columns, config):
        if is_cell(name) or not rows[name].count():
            continue
        values = rows[name].drop_nulls()
        text = values if values.dtype == pl.String else as_text(values)
        is_code = columns.is_code(name, config) or text.str.contains(r"^0\d").any()
        numbers = text.cast(pl.Float64, strict=False).count()
        is_numeric = not is_code and numbers >= _NUMERIC_SHARE * len(text)
        kind = found.numeric if is_numeric and name not in known_categorical else found.categorical
        kind.append(name)
    return found


def features_to_count(
    attributes: Attributes, config: Config, earlier: Features | None = None
) -> Features:
    """The declared counts, and crosses with the first few categorical attributes of the item.

    What was counted `earlier` still is, because the models of that time may serve again.
    """
    declared = Features(windows=config.features.windows)
    features = (earlier or declared).adding(declared.counts, declared.windows)
    new = [n for n in attributes.categorical if n.startswith("item_") and n not in features.crosses]
    return features.adding(map(cross, new[: MAX_CROSSES - len(features.crosses)]))
