"""Smoothed rates and ages, derived from the raw counts inside the model."""

from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np

from trinity_tf.backend import tf
from trinity_tf.layers.projection import by_row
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
_LONGEST_VIEWS = np.s_[:, -2:-1]


class Sums(NamedTuple):
    """One count's share of a request, with a row for each user or for each candidate."""

    cells: tf.Tensor
    ages: tf.Tensor


class Rows(NamedTuple):
    """The scenario of each case, or of each candidate."""

    scenario: tf.Tensor
    live_rate: tf.Tensor | None  # Its click rate right now, if the model follows it.

    def of_candidates(self, owner: tf.Tensor | None) -> "Rows":
        live_rate = None if self.live_rate is None else by_row(self.live_rate, owner)
        return Rows(by_row(self.scenario, owner), live_rate)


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

    def __call__(
        self, sums: Mapping[Count, Sums], cases: Rows, card: tf.Tensor, owner: tf.Tensor | None
    ) -> tf.Tensor:
        """The user's sums and `card` have a row for each case. `owner` gives each candidate's."""
        candidates = cases.of_candidates(owner)
        on_card, user = self._user_scopes(sums[TENSOR].cells, cases, card)
        item = self._item_scopes(sums[ITEM_ACTIONS].cells, candidates)
        rate = self._usual_rate(cases)
        if cases.live_rate is not None:
            item = self._made_live(item, sums[ITEM_HERE].cells, candidates)
            if self._all_card_types:
                user = self._made_live(user, sums[USER_HERE].cells, cases)
            rate = tf.where(cases.scenario[:, None] == 0, cases.live_rate[:, None], rate)
        # The base rate of the scenarios in which the user has been.
        views = user.everywhere.counts[_LONGEST_VIEWS]
        users_rate = (user.everywhere.at_usual_rate[_LONGEST_VIEWS] + rate) / (views + 1)
        rate, users_rate = by_row(rate, owner), by_row(users_rate, owner)

        of_user = _lifts([*on_card, *user])
        if self._all_card_types:
            of_user.insert(0, self._habits(sums[TENSOR].ages, sums[USER_DWELL].cells))
        signals = [
            self._habits(sums[ITEM_ACTIONS].ages, sums[ITEM_DWELL].cells),
            by_row(tf.concat(of_user, axis=1), owner),
        ]

        # Neighbouring counts share one pass, as operations cost more than cells do.
        scopes = [*item]
        for (has_clicks, side, whose), counts in groupby(self._further, _kind):
            cells = tf.concat([sums[count].cells for count in counts], axis=1)
            if side == "user":
                cells = by_row(cells, owner)
            if has_clicks:
                scopes.append(_Scope(cells, cells * (users_rate if whose == "user_id" else rate)))
            else:
                signals += [*_lifts(scopes), _sizes(cells)]
                scopes = []
        return tf.concat([*signals, *_lifts(scopes)], axis=1)

    def _usual_rate(self, rows: Rows) -> tf.Tensor:
        return tf.gather(self._rates, rows.scenario)[:, None]

    def _user_scopes(
        self, cells: tf.Tensor, rows: Rows, card: tf.Tensor
    ) -> tuple[list[_Scope], _Reach]:
        """The scope of the candidate's card type, unless that is all the model may see."""
        rate = self._usual_rate(rows)
        tensor = tf.reshape(cells, [-1, len(self._on_card), self._fields])
        matrices = [self._on_card, self._rate_on_card, self._in_scenario]
        summed = tf.matmul(np.hstack(matrices).T, tensor)
        by_card, expected_by_card, by_scenario = tf.split(summed, [m.shape[1] for m in matrices], 1)

        on_card = _Scope(self._pick(by_card, card), self._pick(expected_by_card, card))
        if not self._all_card_types:
            is_scenario = tf.gather(self._in_scenario.T, rows.scenario)
            is_card = tf.gather(self._on_card.T, card)
            here = tf.einsum("bgf,bg->bf", tensor, is_scenario * is_card)
            return [], _Reach(on_card, _Scope(here, here * rate))
        everywhere = _Scope(tf.reduce_sum(by_card, axis=1), tf.reduce_sum(expected_by_card, axis=1))
        here = self._pick(by_scenario, rows.scenario)
        return [on_card], _Reach(everywhere, _Scope(here, here * rate))

    def _item_scopes(self, cells: tf.Tensor, rows: Rows) -> _Reach:
        everywhere = _Scope(cells @ self._item_total, cells @ self._item_expected)
        is_known = tf.cast(rows.scenario > 0, tf.float32)[:, None]
        here = self._pick(cells, rows.scenario) * is_known
        return _Reach(everywhere, _Scope(here, here * self._usual_rate(rows)))

    def _made_live(self, scopes: _Reach, named_here: tf.Tensor, rows: Rows) -> _Reach:
        """Adds the counts of an unseen scenario, and expects the last day's at the live rate.

        Or a burst would count twice: in the scenario's shift, and as everyone's own lift.
        """
        live_rate = tf.expand_dims(rows.live_rate, 1)
        unseen = named_here * tf.cast(rows.scenario[:, None] == 0, tf.float32)
        last_day = tf.gather(scopes.here.counts, self._last_day_fields, axis=1)
        expected = unseen * live_rate + last_day * (live_rate - self._usual_rate(rows))
        return _Reach(*(_Scope(s.counts + unseen, s.at_usual_rate + expected) for s in scopes))

    def _habits(self, ages: tf.Tensor, durations: tf.Tensor) -> tf.Tensor:
        """How recent the newest and the oldest event are; how many durations, and how long."""
        timed, dwell = durations[:, 0], durations[:, 1] / 10
        recency = tf.where(ages > 0, 2 - tf.math.log1p(ages) / 7.5, 0)
        dwell_lift = (dwell - timed * self._mean_dwell) / (timed + _PRIOR)
        return tf.stack([recency, tf.stack([size(timed), dwell_lift], axis=1)], axis=1)

    def _pick(self, table: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        """Each row's group of fields at its `position`."""
        positions = table.shape[1:].num_elements() // self._fields
        row = tf.range(tf.size(position))
        return tf.gather(tf.reshape(table, [-1, self._fields]), row * positions + position)


def _kind(count: Count) -> tuple[bool, str, str]:
    return count.measures == ACTIONS, count.side, count.owner


def size(counts: tf.Tensor) -> tf.Tensor:
    """A count on the scale of the other signals."""
    return tf.math.log1p(counts) / 3


def _sizes(cells: tf.Tensor) -> tf.Tensor:
    return tf.stack([size(cells), tf.zeros_like(cells)], axis=2)


def _lifts(scopes: list[_Scope]) -> list[tf.Tensor]:
    """One block for all of `scopes`, or none if there are none."""
    if not scopes:
        return []
    counts = tf.concat([scope.counts for scope in scopes], axis=1)
    expected = tf.concat([scope.at_usual_rate for scope in scopes], axis=1)
    # Products with these take every other column, and interleave, much faster than slicing does.
    columns = np.eye(counts.shape[1], dtype=np.float32)
    even, odd = columns[:, ::2], columns[:, 1::2]
    views, clicks, expected = counts @ even, counts @ odd, expected @ even
    click_ratio = (clicks + _PRIOR) / (expected + _PRIOR)
    # A late click can be in a window that its view has left, so clicks may exceed views.
    miss_ratio = (tf.nn.relu(views - clicks) + _PRIOR) / (views - expected + _PRIOR)
    pairs = size(views) @ even.T + tf.math.log(click_ratio / miss_ratio) @ (2 * odd.T)
    return [tf.reshape(pairs, [-1, even.shape[1], 2])]
