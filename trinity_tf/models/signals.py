"""Smoothed rates and ages, derived from the raw counts inside the model."""

from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np

from trinity_tf.backend import tf
from trinity_tf.models.spec import Spec
from trinity_tf.schema.features import (
    ACTIONS,
    ITEM_ACTIONS,
    ITEM_DWELL,
    ITEM_HERE,
    TENSOR,
    USER_DWELL,
    USER_HERE,
    Count,
)

_PRIOR = 2.0  # Pseudo-counts on each side of a rate.
_VIEWS, _CLICKS = np.s_[:, ::2], np.s_[:, 1::2]
_LONGEST_VIEWS = np.s_[:, -2:-1]


class Sums(NamedTuple):
    """One count's share of a request, with a row for each user or for each candidate."""

    cells: tf.Tensor
    ages: tf.Tensor


class Rows(NamedTuple):
    """Each candidate's scenario, card type and user."""

    scenario: tf.Tensor
    card: tf.Tensor
    owner: tf.Tensor
    live_rate: tf.Tensor | None  # The scenario's click rate right now, if the model follows it.


class _Scope(NamedTuple):
    """Views and clicks [batch, window × action], and the same times their usual click rate."""

    counts: tf.Tensor
    at_usual_rate: tf.Tensor


class _Reach(NamedTuple):
    """A user's or an item's scopes."""

    everywhere: _Scope
    here: _Scope


class Signals:
    """For several scopes and each window: `log1p(views)` and the click rate's lift.

    The lift is the smoothed log-odds of the clicks less that of the clicks expected at each
    scenario's base rate, so a habit seen on one surface reads the same on another. The scopes are
    the user (on this card type, everywhere, in this scenario), the item (everywhere, in this
    scenario), and then each further count.

    The result is [batch, signal, 2]. A new count adds its signals at the end.
    """

    def __init__(self, spec: Spec, all_card_types: bool) -> None:
        self._further = spec.features.further
        self._all_card_types = all_card_types
        self._mean_dwell = spec.dwell
        self._rates = np.array(spec.rates, np.float32)
        self._fields = len(spec.features.windows) * len(ACTIONS)
        self._last_day_fields = spec.last_day_fields

        # Matrices that sum the tensor's groups. They leave out scenario 0, which is `all`.
        scenario, card = np.array(spec.groups).T
        is_real = (scenario > 0)[:, None]
        self._in_scenario = np.eye(len(self._rates), dtype=np.float32)[scenario] * is_real
        self._on_card = np.eye(card.max() + 1, dtype=np.float32)[card] * is_real
        self._rate_on_card = self._on_card * self._rates[scenario, None]
        each_field = np.eye(self._fields, dtype=np.float32)
        real_scenarios = (np.arange(len(self._rates)) > 0).astype(np.float32)[:, None]
        self._item_total = np.kron(real_scenarios, each_field)
        self._item_expected = np.kron(real_scenarios * self._rates[:, None], each_field)

    def __call__(self, sums: Mapping[Count, Sums], rows: Rows) -> tf.Tensor:
        rate = tf.gather(self._rates, rows.scenario)[:, None]
        on_card, user = self._user_scopes(sums[TENSOR].cells, rows, rate)
        item = self._item_scopes(sums[ITEM_ACTIONS].cells, rows, rate)
        if rows.live_rate is not None:
            live_rate, is_unseen = rows.live_rate[:, None], rows.scenario[:, None] == 0
            item = self._made_live(item, sums[ITEM_HERE].cells, is_unseen, rate, live_rate)
            if self._all_card_types:
                here = tf.gather(sums[USER_HERE].cells, rows.owner)
                user = self._made_live(user, here, is_unseen, rate, live_rate)
            rate = tf.where(is_unseen, live_rate, rate)
        # The base rate of the scenarios in which the user has been.
        views = user.everywhere.counts[_LONGEST_VIEWS]
        users_rate = (user.everywhere.at_usual_rate[_LONGEST_VIEWS] + rate) / (views + 1)

        signals = [self._habits(sums[ITEM_ACTIONS].ages, sums[ITEM_DWELL].cells)]
        if self._all_card_types:
            habits = self._habits(sums[TENSOR].ages, sums[USER_DWELL].cells)
            signals.append(tf.gather(habits, rows.owner))

        # Neighbouring counts share one pass, as operations cost more than cells do.
        scopes = [*on_card, *user, *item]
        for (has_clicks, side, owner), counts in groupby(self._further, _kind):
            cells = tf.concat([sums[count].cells for count in counts], axis=1)
            if side == "user":
                cells = tf.gather(cells, rows.owner)
            if has_clicks:
                scopes.append(_Scope(cells, cells * (users_rate if owner == "user_id" else rate)))
            else:
                signals += [*_lifts(scopes), _sizes(cells)]
                scopes = []
        return tf.concat([*signals, *_lifts(scopes)], axis=1)

    def _user_scopes(
        self, cells: tf.Tensor, rows: Rows, rate: tf.Tensor
    ) -> tuple[list[_Scope], _Reach]:
        """The scope of the candidate's card type, unless that is all the model may see."""
        tensor = tf.reshape(cells, [-1, len(self._on_card), self._fields])
        matrices = [self._on_card, self._rate_on_card, self._in_scenario]
        summed = tf.matmul(np.hstack(matrices).T, tensor)
        by_card, expected_by_card, by_scenario = tf.split(summed, [m.shape[1] for m in matrices], 1)

        on_card = _Scope(
            self._pick(by_card, rows.owner, rows.card),
            self._pick(expected_by_card, rows.owner, rows.card),
        )
        if not self._all_card_types:
            is_scenario = tf.gather(self._in_scenario.T, rows.scenario)
            is_card = tf.gather(self._on_card.T, rows.card)
            here = tf.einsum("bgf,bg->bf", tf.gather(tensor, rows.owner), is_scenario * is_card)
            return [], _Reach(on_card, _Scope(here, here * rate))
        everywhere = _Scope(
            tf.gather(tf.reduce_sum(by_card, axis=1), rows.owner),
            tf.gather(tf.reduce_sum(expected_by_card, axis=1), rows.owner),
        )
        here = self._pick(by_scenario, rows.owner, rows.scenario)
        return [on_card], _Reach(everywhere, _Scope(here, here * rate))

    def _item_scopes(self, cells: tf.Tensor, rows: Rows, rate: tf.Tensor) -> _Reach:
        everywhere = _Scope(cells @ self._item_total, cells @ self._item_expected)
        is_known = tf.cast(rows.scenario > 0, tf.float32)[:, None]
        here = self._pick(cells, tf.range(tf.size(rows.scenario)), rows.scenario) * is_known
        return _Reach(everywhere, _Scope(here, here * rate))

    def _made_live(
        self,
        scopes: _Reach,
        named_here: tf.Tensor,
        is_unseen: tf.Tensor,
        usual_rate: tf.Tensor,
        live_rate: tf.Tensor,
    ) -> _Reach:
        """Adds the counts of an unseen scenario, and expects the last day's at the live rate.

        Or a burst would count twice: in the scenario's shift, and as everyone's own lift.
        """
        unseen = named_here * tf.cast(is_unseen, tf.float32)
        last_day = tf.gather(scopes.here.counts, self._last_day_fields, axis=1)
        expected = unseen * live_rate + last_day * (live_rate - usual_rate)
        return _Reach(*(_Scope(s.counts + unseen, s.at_usual_rate + expected) for s in scopes))

    def _habits(self, ages: tf.Tensor, durations: tf.Tensor) -> tf.Tensor:
        """How recent the newest and the oldest event are; how many durations, and how long."""
        timed, dwell = durations[:, 0], durations[:, 1] / 10
        recency = tf.where(ages > 0, 2 - tf.math.log1p(ages) / 7.5, 0)
        dwell_lift = (dwell - timed * self._mean_dwell) / (timed + _PRIOR)
        return tf.stack([recency, tf.stack([_size(timed), dwell_lift], axis=1)], axis=1)

    def _pick(self, table: tf.Tensor, row: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        """`table[row, position]`, where each of those is one group's fields."""
        positions = table.shape[1:].num_elements() // self._fields
        return tf.gather(tf.reshape(table, [-1, self._fields]), row * positions + position)


def _kind(count: Count) -> tuple[bool, str, str]:
    return count.measures == ACTIONS, count.side, count.owner


def _size(counts: tf.Tensor) -> tf.Tensor:
    return tf.math.log1p(counts) / 3


def _sizes(cells: tf.Tensor) -> tf.Tensor:
    return tf.stack([_size(cells), tf.zeros_like(cells)], axis=2)


def _lifts(scopes: list[_Scope]) -> list[tf.Tensor]:
    """One block for all of `scopes`, or none if there are none."""
    if not scopes:
        return []
    counts = tf.concat([scope.counts for scope in scopes], axis=1)
    expected = tf.concat([scope.at_usual_rate for scope in scopes], axis=1)[_VIEWS]
    views, clicks = counts[_VIEWS], counts[_CLICKS]
    click_ratio = (clicks + _PRIOR) / (expected + _PRIOR)
    # A late click can be in a window that its view has left, so clicks may exceed views.
    miss_ratio = (tf.nn.relu(views - clicks) + _PRIOR) / (views - expected + _PRIOR)
    return [tf.stack([_size(views), 2 * tf.math.log(click_ratio / miss_ratio)], axis=2)]
