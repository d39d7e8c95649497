"""Smoothed rates and ages, derived from the raw counts inside the model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trinity_tf.backend import keras, tf
from trinity_tf.features.cells import USER_EXTRAS, WINDOWS

_PRIOR = 2.0  # Pseudo-counts on each side of a rate.
_EXTRAS = len(USER_EXTRAS)
_FIELDS = 2 * len(WINDOWS)


class Signals(keras.layers.Layer):
    """For several scopes and each window: `log1p(views)` and the click rate's lift.

    The lift is the smoothed log-odds of the clicks less that of the clicks expected at each
    scenario's base rate, so a habit seen on one surface reads the same on another. The scopes are
    the user (everywhere, in this scenario, on this card type), the item (everywhere, in this
    scenario), and the user with this item or its attributes.

    `groups` gives each tensor group's scenario and card type; scenario 0 is `all`.

    Shapes: user [user, cell], item [batch, cell], scenario and card [batch] → [batch, signal, 2].
    """

    def __init__(
        self,
        groups: Sequence[tuple[int, int]],
        rates: Sequence[float],
        dwell: float,
        all_card_types: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.rates = np.array(rates, np.float32)
        self.dwell = dwell
        self.all_card_types = all_card_types
        scenario, card = np.array(groups).T
        self.by_scenario = np.eye(len(rates), dtype=np.float32)[scenario] * (scenario > 0)[:, None]
        self.by_card = np.eye(card.max() + 1, dtype=np.float32)[card] * (scenario > 0)[:, None]
        self.card_rates = self.by_card * self.rates[scenario, None]
        weights = np.stack([np.ones_like(self.rates), self.rates]) * (np.arange(len(rates)) > 0)
        self.item_sums = np.kron(weights[:, :, None], np.eye(_FIELDS, dtype=np.float32))

    def call(
        self,
        user: tf.Tensor,
        item: tf.Tensor,
        scenario: tf.Tensor,
        card: tf.Tensor,
        owner: tf.Tensor,
    ) -> tf.Tensor:
        tensor = tf.reshape(user[:, :-_EXTRAS], [-1, len(self.by_card), _FIELDS])
        sums = np.hstack([self.by_card, self.card_rates, self.by_scenario])
        cards = self.by_card.shape[1]
        by_card, expected, by_scenario = tf.split(
            tf.matmul(sums.T, tensor), [cards, cards, len(self.rates)], axis=1
        )
        # Each scope is its counts [batch, window × action], and the same times the base rate.
        rate = tf.gather(self.rates, scenario)[:, None]
        scopes = [(_pick(by_card, owner, card), _pick(expected, owner, card))]
        if self.all_card_types:
            totals = (tf.gather(tf.reduce_sum(x, axis=1), owner) for x in (by_card, expected))
            scopes.append((next(totals), next(totals)))
            here = _pick(by_scenario, owner, scenario)
        else:
            own = tf.gather(self.by_scenario.T, scenario) * tf.gather(self.by_card.T, card)
            here = tf.einsum("bgf,bg->bf", tf.gather(tensor, owner), own)
        usual = (scopes[-1][1][:, -2:-1] + rate) / (scopes[-1][0][:, -2:-1] + 1)

        width = len(self.rates) * _FIELDS
        items, item_extras, pairs = tf.split(item, [width, _EXTRAS, -1], axis=1)
        known = tf.cast(scenario > 0, tf.float32)[:, None]
        item_here = _pick(items, tf.range(tf.size(scenario)), scenario) * known
        scopes += [
            (here, here * rate),
            (items @ self.item_sums[0], items @ self.item_sums[1]),
            (item_here, item_here * rate),
            (pairs, pairs * usual),
        ]
        extras = [item_extras]
        if self.all_card_types:
            extras.append(tf.gather(user[:, -_EXTRAS:], owner))
        return tf.concat([*map(self._habits, extras), _lift(scopes)], axis=1)

    def _habits(self, extras: tf.Tensor) -> tf.Tensor:
        ages, timed, dwell = extras[:, :2], extras[:, 2], extras[:, 3] / 10
        lift = (dwell - timed * self.dwell) / (timed + _PRIOR)
        recency = tf.where(ages > 0, 2 - tf.math.log1p(ages) / 7.5, 0)
        return tf.stack([recency, tf.stack([tf.math.log1p(timed) / 3, lift], axis=1)], axis=1)


def _pick(table: tf.Tensor, row: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
    positions = table.shape[1:].num_elements() // _FIELDS
    return tf.gather(tf.reshape(table, [-1, _FIELDS]), row * positions + position)


def _lift(scopes: list[tuple[tf.Tensor, tf.Tensor]]) -> tf.Tensor:
    counts, at_base_rate = (tf.concat(parts, axis=1) for parts in zip(*scopes, strict=True))
    views, clicks, expected = counts[:, ::2], counts[:, 1::2], at_base_rate[:, ::2]
    # A late click can be in a window that its view has left, so clicks may exceed views.
    misses = (tf.nn.relu(views - clicks) + _PRIOR) / (views - expected + _PRIOR)
    lift = tf.math.log((clicks + _PRIOR) / (expected + _PRIOR) / misses)
    return tf.stack([tf.math.log1p(views) / 3, 2 * lift], axis=2)
