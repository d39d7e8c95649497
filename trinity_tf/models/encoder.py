"""From counts and attribute values to the network's inputs. Nothing here is learned by gradient."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from trinity_tf.backend import tf
from trinity_tf.layers.bins import BinEdges, find_bins
from trinity_tf.models.live_rate import LiveRate
from trinity_tf.models.signals import Rows, Signals, Sums
from trinity_tf.models.spec import Spec
from trinity_tf.models.table_reader import SideValues, Values, read_counts, read_numbers
from trinity_tf.schema.features import SURFACE, TENSOR, Count

COUNT_BINS = 8
NUMBER_BINS = 16

Batch = dict[str, Any]  # Arrays or tensors whose first axis is the row.


@dataclass(frozen=True)
class Bins:
    tensor: BinEdges
    user: BinEdges
    item: BinEdges

    @classmethod
    def fit(cls, spec: Spec, rows: pl.DataFrame) -> "Bins":
        def of_numbers(names: list[str]) -> BinEdges:
            columns = read_numbers(rows, names).T
            return BinEdges.fit((column[np.isfinite(column)] for column in columns), NUMBER_BINS)

        tensor = read_counts(rows, spec.cells(TENSOR)).T
        return cls(
            tensor=BinEdges.fit((column[column > 0] for column in tensor), COUNT_BINS),
            user=of_numbers(spec.user.numeric),
            item=of_numbers(spec.item.numeric),
        )


class Encoder:
    """Bins the counts and numeric attributes, and derives the signals.

    Training runs it once over its rows; the export runs it on each request.
    """

    def __init__(self, spec: Spec, bins: Bins) -> None:
        self._spec, self._bins = spec, bins
        self._signals = Signals(spec, spec.variant.all_card_types)
        self._live_rate = LiveRate(spec)

    def __call__(self, values: Values, owner: tf.Tensor | None = None) -> Batch:
        """`owner` gives each item row's user row; without it they pair up one to one."""
        spec, user, item = self._spec, values.user, values.item
        sums = self._by_count(user, "user") | self._by_count(item, "item")
        tensor = sums[TENSOR].cells
        tensor_bins = find_bins(tensor, tensor > 0, self._bins.tensor.edges)
        batch = {
            "tensor": tf.reshape(tensor_bins, [-1, len(spec.groups), spec.group_fields]),
            "user_tokens": user.tokens,
            "user_bins": _number_bins(user, self._bins.user),
            "item_tokens": item.tokens,
            "item_bins": _number_bins(item, self._bins.item),
            "scenario": _by_candidate(values.scenario, owner),
            "card": values.card,
        }
        live_rate = None
        if spec.is_live:
            rates = self._live_rate(sums[SURFACE].cells, values.scenario)
            live_rate = _by_candidate(rates.live, owner)
            batch["live_shift"] = _by_candidate(rates.shift, owner)
        if owner is None:
            owner = tf.range(tf.shape(values.scenario)[0])
        else:
            batch["owner"] = owner
        if spec.variant.extras:
            rows = Rows(batch["scenario"], values.card, owner, live_rate)
            batch["signals"] = self._signals(sums, rows)
        return batch

    def _by_count(self, values: SideValues, side: str) -> dict[Count, Sums]:
        counts = [count for count in self._spec.features.counts if count.side == side]
        sizes = [size for c in counts for size in (len(self._spec.cells(c)), len(c.age_cells))]
        parts = tf.split(values.counts, sizes, axis=1)
        return dict(zip(counts, map(Sums, parts[::2], parts[1::2]), strict=True))


def _by_candidate(by_user: tf.Tensor, owner: tf.Tensor | None) -> tf.Tensor:
    return by_user if owner is None else tf.gather(by_user, owner)


def _number_bins(values: SideValues, fitted: BinEdges) -> tf.Tensor:
    return find_bins(values.numbers, tf.math.is_finite(values.numbers), fitted.edges)
