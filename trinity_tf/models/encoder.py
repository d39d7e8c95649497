"""From counts and attribute values to the network's inputs. Nothing here is learned by gradient."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from trinity_tf.backend import keras, tf
from trinity_tf.features.cells import ACTIONS, USER_EXTRAS, WINDOWS
from trinity_tf.layers.bins import BinEdges, EqualFrequencyBins
from trinity_tf.layers.signals import Signals
from trinity_tf.logs.values import as_text
from trinity_tf.models.spec import Side, Spec
from trinity_tf.variants import VARIANTS

GROUP_FIELDS = len(WINDOWS) * len(ACTIONS)
COUNT_BINS = 8
NUMBER_BINS = 16
LONGEST_NUMBER = 31  # TensorFlow parses no more characters, so longer text is an absent value.

Batch = dict[str, Any]


class SideValues(NamedTuple):
    """One side's inputs, in the order of the spec's lists."""

    counts: Any  # [rows, cell], float32
    tokens: Any  # [rows, categorical], int32
    numbers: Any  # [rows, numeric], float32, NaN where absent


@dataclass(frozen=True)
class Bins:
    tensor: BinEdges
    user: BinEdges
    item: BinEdges

    @classmethod
    def fit(cls, spec: Spec, rows: pl.DataFrame) -> "Bins":
        tensor = _counts(rows, spec.user_cells[: -len(USER_EXTRAS)])
        user, item = (_numbers(rows, side.numeric).T for side in (spec.user, spec.item))
        return cls(
            BinEdges.fit([column[column > 0] for column in tensor], COUNT_BINS),
            BinEdges.fit([column[np.isfinite(column)] for column in user], NUMBER_BINS),
            BinEdges.fit([column[np.isfinite(column)] for column in item], NUMBER_BINS),
        )


class Encoder(keras.layers.Layer):
    """Bins the counts and numeric attributes, and derives the signals.

    Training runs it once over its rows; the export runs it on each request.
    """

    def __init__(self, spec: Spec, bins: Bins, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.variant = VARIANTS[spec.model.name]
        self.groups = len(spec.groups)
        self.tensor_bins = EqualFrequencyBins(bins.tensor)
        self.user_bins = EqualFrequencyBins(bins.user)
        self.item_bins = EqualFrequencyBins(bins.item)
        self.signals = Signals(spec.groups, spec.rates, spec.dwell, self.variant.all_card_types)

    def call(
        self,
        user: SideValues,
        item: SideValues,
        scenario: tf.Tensor,
        card: tf.Tensor,
        owner: tf.Tensor | None = None,
    ) -> Batch:
        """`owner` gives each item row's user row; without it they pair up one to one."""
        tensor = user.counts[:, : -len(USER_EXTRAS)]
        batch = {
            "tensor": tf.reshape(
                self.tensor_bins(tensor, tensor > 0), [-1, self.groups, GROUP_FIELDS]
            ),
            "user_tokens": user.tokens,
            "user_bins": self.user_bins(user.numbers, tf.math.is_finite(user.numbers)),
            "item_tokens": item.tokens,
            "item_bins": self.item_bins(item.numbers, tf.math.is_finite(item.numbers)),
            "scenario": scenario,
            "card": card,
        }
        if owner is not None:
            batch["owner"] = owner
        if self.variant.extras:
            rows = tf.range(tf.shape(scenario)[0]) if owner is None else owner
            batch["signals"] = self.signals(user.counts, item.counts, scenario, card, rows)
        return batch


class TableReader:
    """Lines a table's columns up with a spec, as the export does with a request's names."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._vocabularies = {
            name: _Vocabulary(values, numbers)
            for side in (spec.user, spec.item)
            for name, (values, numbers) in _by_field(side).items()
        }
        self._scenarios = _Vocabulary(spec.scenarios, range(1, len(spec.scenarios) + 1))
        self._cards = _Vocabulary(spec.card_types, range(1, len(spec.card_types) + 1))

    def __call__(self, rows: pl.DataFrame) -> tuple[SideValues, SideValues, Any, Any]:
        spec = self._spec
        return (
            self._side(rows, spec.user, spec.user_cells),
            self._side(rows, spec.item, spec.item_cells),
            self._scenarios(rows["scenario"]),
            self._cards(rows["card_type"]),
        )

    def _side(self, rows: pl.DataFrame, side: Side, cells: list[str]) -> SideValues:
        tokens = [self._vocabularies[name](_text(rows, name)) for name in side.categorical]
        counts = _counts(rows, cells).T
        return SideValues(counts, np.stack(tokens, axis=1), _numbers(rows, side.numeric))


class _Vocabulary:
    def __init__(self, values: list[str], numbers: Any) -> None:
        self._type, self._numbers = pl.Enum(values), np.array([0, *numbers], np.int32)

    def __call__(self, text: pl.Series) -> Any:
        position = text.cast(self._type, strict=False).to_physical().cast(pl.Int32)
        return self._numbers[(position + 1).fill_null(0).to_numpy()]


def _by_field(side: Side) -> dict[str, tuple[list[str], list[int]]]:
    fields: dict[str, tuple[list[str], list[int]]] = {name: ([], []) for name in side.categorical}
    for number, (field, value) in enumerate(side.tokens, 1):
        values, numbers = fields[side.categorical[field]]
        values.append(value)
        numbers.append(number)
    return fields


def _text(rows: pl.DataFrame, name: str) -> pl.Series:
    if name not in rows.columns:
        return pl.repeat(None, rows.height, dtype=pl.String, eager=True)
    return rows[name] if rows[name].dtype == pl.String else as_text(rows[name])


def _counts(rows: pl.DataFrame, names: list[str]) -> Any:
    """[name, row]. A count that the table lacks is zero."""
    counts, columns = np.zeros((len(names), rows.height), np.float32), rows.to_dict()
    for position, name in enumerate(names):
        if name in columns:
            column = columns[name]
            counts[position] = (column.fill_null(0) if column.has_nulls() else column).to_numpy()
    return counts


def _numbers(rows: pl.DataFrame, names: list[str]) -> Any:
    numbers = np.empty((rows.height, len(names)), np.float32)
    for position, name in enumerate(names):
        text = _text(rows, name)
        numbers[:, position] = text.cast(pl.Float32, strict=False).to_numpy()
        numbers[(text.str.len_bytes() > LONGEST_NUMBER).arg_true().to_numpy(), position] = np.nan
    return numbers
