"""Signals from the counts that only some logs have: reactions, positions and tastes."""

from collections.abc import Mapping

import numpy as np

from trinity_tf.backend import tf
from trinity_tf.layers.projection import by_row
from trinity_tf.models.signals import Sums, size
from trinity_tf.models.spec import Spec
from trinity_tf.schema.features import (
    ITEM_ACTIONS,
    ITEM_SLOTS,
    TASTE_UNIT,
    TASTE_ZERO,
    TENSOR,
    Count,
)

_PRIOR = 2.0
_MOST_DEVIATIONS = 5.0


class Responses:
    """For each reaction, its number and its lift over the usual rate; for the slots in which an
    item was shown, how much lower than usual they were.

    The result is [batch, count, 2].
    """

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        # These pick the views of the longest window from the groups that cover all scenarios.
        longest_views = np.eye(spec.group_fields, dtype=np.float32)[:, -2:-1]
        is_total = np.array([[scenario == 0] for scenario, _ in spec.groups], np.float32)
        self._user_views = np.kron(is_total, longest_views)
        self._item_views = np.kron(np.eye(len(spec.rates), 1, dtype=np.float32), longest_views)

    def __call__(self, sums: Mapping[Count, Sums], owner: tf.Tensor | None) -> tf.Tensor:
        views = {
            "user": sums[TENSOR].cells @ self._user_views,
            "item": sums[ITEM_ACTIONS].cells @ self._item_views,
        }
        signals = []
        for count in self._spec.features.responses:
            cells = sums[count].cells
            if count == ITEM_SLOTS:
                placed, tenths = tf.split(cells, 2, axis=1)
                depth = (tenths / 10 - placed * self._spec.depth) / (placed + _PRIOR)
                signal = tf.concat([depth * size(placed), 2 * depth], axis=1)
            else:
                expected = views[count.side] * self._spec.reaction_rates.get(count.reaction, 0)
                signal = tf.concat([size(cells), tf.math.log((cells + 1) / (expected + 1))], axis=1)
            signals.append(by_row(signal, owner) if count.side == "user" else signal)
        return tf.stack(signals, axis=1)


def taste_signals(cells: tf.Tensor, spec: Spec) -> tf.Tensor:
    """Cells [batch, taste × 2] → [batch, taste, 2], standardised, and zero where unknown."""
    scales = [spec.taste_scales.get(name, (0, 1)) for name in spec.features.taste_cells]
    centre, spread = np.array(scales, np.float32).T
    standard = ((cells - TASTE_ZERO) / TASTE_UNIT - centre) / spread
    bounded = tf.clip_by_value(standard, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    return tf.reshape(tf.where(cells > 0, bounded, 0), [-1, len(spec.features.tastes), 2])
