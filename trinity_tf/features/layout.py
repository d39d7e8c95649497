"""Where each count's cells lie, for the scenarios and card types that a log has."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from trinity_tf.errors import InputError
from trinity_tf.features.kernel import Ints
from trinity_tf.schema.columns import DEFAULT_CARD_TYPE
from trinity_tf.schema.features import TENSOR, Count, Features, Group, Measure

MAX_SCENARIOS = 200
MAX_TENSOR_CELLS = 20_000

Label = tuple[str, str]  # A scenario and a card type.


class Slots:
    """One count's groups, numbered as they first appear, as the counting kernel takes them.

    The kernel keeps one cell for each group and measure, and sums it over each window.
    """

    def __init__(self, features: Features, count: Count, labels: Iterable[Label] = ()) -> None:
        self._features, self.count = features, count
        self.groups: dict[Group, int] = {} if count.by else {(): 0}
        self._slots: list[tuple[int, int]] = []  # Each label's own group and its total.
        self.extend(list(labels))

    def extend(self, labels: Sequence[Label]) -> None:
        pairs = [self.count.groups_of(*label) for label in labels]
        for group in [own for own, _ in pairs] + [total for _, total in pairs]:
            self.groups.setdefault(group, len(self.groups))
        self._slots += [(self.groups[own], self.groups[total]) for own, total in pairs]

    def payload(self, measure: Measure, labels: Ints, amounts: Ints) -> Ints:
        """The kernel's [event, 3], for events whose labels are numbered in the order given."""
        measures = self.count.measures
        cells = np.zeros((len(self._slots), 3), np.int16)
        cells[:, :2] = np.reshape(self._slots, (-1, 2)) * len(measures) + measures.index(measure)
        payload = cells.take(labels, axis=0)
        payload[:, 2] = amounts
        return payload

    @property
    def cells(self) -> int:
        return len(self.groups) * len(self.count.measures)

    @property
    def names(self) -> list[str]:
        """Of the kernel's sums, which come window by window, and then of the ages."""
        windows = len(self._features.windows_of(self.count))
        declared = np.array(self._features.cells(self.count, list(self.groups)), object)
        by_group = declared.reshape(len(self.groups), windows, len(self.count.measures))
        return by_group.swapaxes(0, 1).ravel().tolist() + self.count.age_cells


@dataclass(frozen=True)
class Layout:
    """The axes of the count tensor, and what is counted along them."""

    scenarios: Sequence[str]
    card_types: Sequence[str]
    features: Features = field(default_factory=Features)

    def __post_init__(self) -> None:
        scenarios, card_types = len(self.scenarios), len(self.card_types)
        cells = (scenarios + 1) * card_types * len(self.features.windows) * len(TENSOR.measures)
        if scenarios > MAX_SCENARIOS or cells > MAX_TENSOR_CELLS:
            raise InputError(
                f"{scenarios:,} scenarios and {card_types:,} card types make {cells:,} counts; "
                f"the limits are {MAX_SCENARIOS} scenarios and {MAX_TENSOR_CELLS:,} counts, "
                "so group the rare values"
            )
        for name, uses in Counter(self.tensor_cells).most_common(1):
            if uses > 1:
                raise InputError(
                    f"two pairs of scenario and card type would both be named {name}; "
                    "rename one of the values that hold an underscore"
                )

    def slots(self, count: Count) -> Slots:
        """A row's label is numbered `scenario × len(card_types) + card type`."""
        labels = ((scenario, card) for scenario in self.scenarios for card in self.card_types)
        return Slots(self.features, count, labels)

    def cells(self, counts: Iterable[Count]) -> list[str]:
        return [name for count in counts for name in self.slots(count).names]

    @property
    def all_cells(self) -> list[str]:
        return self.cells(self.features.counts) + self.features.taste_cells

    @property
    def tensor_cells(self) -> list[str]:
        return [name for name in self.cells([TENSOR]) if name not in TENSOR.age_cells]


def with_card_type(log: pl.DataFrame) -> pl.DataFrame:
    """Gives the rows that have no card type the default one."""
    given = pl.col("card_type") if "card_type" in log.columns else pl.lit(None, pl.String)
    return log.with_columns(given.fill_null(DEFAULT_CARD_TYPE).alias("card_type"))


def layout_of(events: pl.DataFrame, features: Features | None = None) -> Layout:
    labels = pl.col("scenario", "card_type").unique().sort().implode()
    scenarios, card_types = with_card_type(events).select(labels).row(0)
    return Layout(scenarios, card_types, features or Features())
