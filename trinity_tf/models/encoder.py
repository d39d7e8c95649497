"""From counts and attribute values to the network's inputs. Nothing here is learned by gradient."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from trinity_tf.backend import tf
from trinity_tf.layers.bins import BinEdges, find_bins
from trinity_tf.layers.projection import by_row
from trinity_tf.models.cases import Cases
from trinity_tf.models.live_rate import LiveRate
from trinity_tf.models.responses import Responses, taste_signals
from trinity_tf.models.sides import Vector
from trinity_tf.models.signals import Rows, Signals, Sums
from trinity_tf.models.spec import Spec
from trinity_tf.models.table_reader import SideValues, Values, read_counts, read_numbers
from trinity_tf.schema.features import SURFACE, TENSOR, Count

COUNT_BINS = 8
NUMBER_BINS = 16

_MOST_DEVIATIONS = 8.0

Batch = dict[str, Any]  # Arrays or tensors whose first axis is the row.


@dataclass(frozen=True)
class Bins:
    tensor: BinEdges
    user: BinEdges
    item: BinEdges

    @classmethod
    def fit(cls, spec: Spec, rows: pl.DataFrame) -> "Bins":
        rows = spec.clock.derive(rows)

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
        self._responses = Responses(spec)
        self._live_rate = LiveRate(spec)

    def __call__(self, values: Values, cases: Cases | None = None) -> Batch:
        """Without `cases`, the users' and the items' rows pair up one to one.

        With them, what depends on no item has a row for each case.
        """
        spec = self._spec
        users, card, owner = cases or (None, values.card, None)
        user = tf.nest.map_structure(lambda x: x if x is None else by_row(x, users), values.user)
        scenario = by_row(values.scenario, users)
        user_sums, _ = self._by_count(user, "user")
        item_sums, tastes = self._by_count(values.item, "item")
        sums = user_sums | item_sums
        tensor = sums[TENSOR].cells
        tensor_bins = find_bins(tensor, tensor > 0, self._bins.tensor.edges)
        batch = {
            "tensor": tf.reshape(tensor_bins, [-1, len(spec.groups), spec.group_fields]),
            "user_bins": _number_bins(user, self._bins.user),
            "item_bins": _number_bins(values.item, self._bins.item),
            "scenario": scenario,
            "card": card,
            **self.described(user, "user"),
            **self.described(values.item, "item"),
        }
        live_rate = None
        if spec.is_live:
            rates = self._live_rate(values.user.counts[:, spec.span(SURFACE)], values.scenario)
            live_rate = by_row(rates.live, users)
            batch["live_shift"] = by_row(by_row(rates.shift, users), owner)
        if owner is not None:
            batch["owner"] = owner
        if spec.variant.extras:
            batch["signals"] = self._signals(sums, Rows(scenario, live_rate), card, owner)
            if spec.features.responses:
                batch["responses"] = self._responses(sums, owner)
            if spec.features.tastes:
                batch["tastes"] = taste_signals(tastes, spec)
        return batch

    def described(self, values: SideValues, side: str) -> Batch:
        """What `Embeddings.describe` takes, as far as `values` have it."""
        batch = {} if values.tokens is None else {f"{side}_tokens": values.tokens}
        if values.bags:
            batch[f"{side}_bags"] = values.bags
        if values.vectors:
            known = getattr(self._spec, side).vectors
            batch[f"{side}_vectors"] = tuple(map(_standardised, values.vectors, known))
        return batch

    def _by_count(self, values: SideValues, side: str) -> tuple[dict[Count, Sums], tf.Tensor]:
        """Also returns the cells that follow the counts."""
        counts = [count for count in self._spec.features.counts if count.side == side]
        sizes = [size for c in counts for size in (len(self._spec.cells(c)), len(c.age_cells))]
        *parts, rest = tf.split(values.counts, [*sizes, -1], axis=1)
        return dict(zip(counts, map(Sums, parts[::2], parts[1::2]), strict=True)), rest


def _number_bins(values: SideValues, fitted: BinEdges) -> tf.Tensor:
    return find_bins(values.numbers, tf.math.is_finite(values.numbers), fitted.edges)


def _standardised(values: tf.Tensor, vector: Vector) -> tf.Tensor:
    """Zeros for an absent vector. Half precision halves what training holds."""
    standard = (values - tf.constant(vector.centre)) / tf.constant(vector.spread)
    is_present = tf.reduce_all(tf.math.is_finite(values), axis=1, keepdims=True)
    bounded = tf.clip_by_value(standard, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    return tf.cast(tf.where(is_present, bounded, 0), tf.float16)
