"""A scenario's click rate right now, estimated inside the model from its latest counts.

The rate may be as usual or may have moved, and may have changed at the start of any window. Each
such story is weighed by how well it explains the counts (a beta-binomial change-point model). So a
steady surface stays at its usual rate, and a burst is followed as fast as the evidence allows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trinity_tf.backend import tf
from trinity_tf.models.spec import Spec
from trinity_tf.schema.features import SURFACE, window_seconds

_WINDOW_SECONDS = np.array([window_seconds(window) for window in SURFACE.windows or ()])

# Standard deviations of a rate's log-odds.
_USUAL_SPREAD = 0.08  # It varies with who comes and what they see, which the network explains.
_MOVED_SPREAD = 1.0
_UNSEEN_SPREAD = 1.5

_P_MOVED = 0.1
_P_CHANGE = 0.05  # At the start of each window but the longest.
_CLUSTERING = 1.3  # Impressions come in visits, so they tell less than independent ones would.
_MAX_EVIDENCE = 5000  # In clicks a day. However large a surface is, its hours differ a little.


class Rates(NamedTuple):
    """Each is [row]."""

    live: tf.Tensor
    shift: tf.Tensor  # Its log-odds less those of the usual rate.


class LiveRate:
    """Counts [row, window × action] of `SURFACE`, and scenario [row] → `Rates`.

    With no counts, the rate is the usual one. The usual rate of an unseen scenario is the overall.
    """

    def __init__(self, spec: Spec) -> None:
        rate = np.array(spec.rates)
        self._log_odds = np.log(rate / (1 - rate))
        # [scenario, usual or moved]
        spread = np.tile([_USUAL_SPREAD, _MOVED_SPREAD], (len(rate), 1))
        spread[0] = _UNSEEN_SPREAD
        self._followed = (spread > _USUAL_SPREAD).astype(float)
        strength = 1 / (spread**2 * (rate * (1 - rate))[:, None])
        self._prior = strength[..., None] * np.stack([rate, 1 - rate], axis=1)[:, None]

        self._segments = _segments(spec.click_delays)
        self._windows = windows = len(_WINDOW_SECONDS) - 1
        change = np.append(np.full(windows - 1, _P_CHANGE), 1 - _P_CHANGE * (windows - 1))
        self._log_p_change = np.log(change)[:, None]
        self._log_p_level = np.log([1 - _P_MOVED, _P_MOVED])

    def __call__(self, counts: tf.Tensor, scenario: tf.Tensor) -> Rates:
        # [row, recent or older, window, 1, clicks or misses]; doubles, as large terms cancel.
        seen = tf.nn.relu(tf.cast(counts, tf.float64) @ self._segments)
        seen = tf.reshape(seen, [-1, 2, self._windows, 1, 2])
        whole_day = seen[:, :1, -1:]
        evidence = tf.reduce_min(whole_day, axis=4, keepdims=True)
        prior = tf.gather(self._prior, scenario)[:, None, None]
        posterior = prior + seen / (_CLUSTERING + evidence / _MAX_EVIDENCE)

        # [row, window, usual or moved]
        fit = _log_beta(posterior) - _log_beta(prior) + self._log_p_level
        recent, older = tf.unstack(fit, axis=1)
        stories = recent + tf.reduce_logsumexp(older, axis=2, keepdims=True) + self._log_p_change
        belief = tf.nn.softmax(tf.reshape(stories, [-1, self._windows * 2]))

        usual = tf.gather(self._log_odds, scenario)
        clicks, misses = tf.unstack(posterior[:, 0], axis=3)
        shifts = tf.math.log(clicks / misses) - usual[:, None, None]
        shifts *= tf.gather(self._followed, scenario)[:, None]
        shift = tf.reduce_sum(belief * tf.reshape(shifts, tf.shape(belief)), axis=1)
        return Rates(tf.cast(tf.sigmoid(usual + shift), tf.float32), tf.cast(shift, tf.float32))


def _log_beta(pairs: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.math.lgamma(pairs), -1) - tf.math.lgamma(tf.reduce_sum(pairs, -1))


def _segments(click_delays: list[float]) -> NDArray[np.float64]:
    """A matrix from the counts to the clicks and misses within each window, and before it.

    A click that takes `d` seconds and falls in the last `w` belongs to a view between `d` and
    `w + d` old. Those views are set against it, so clicks still to come don't look like misses. The
    longest window serves only for that.
    """
    lengths, delays = _WINDOW_SECONDS, np.array(click_delays or [0.0])

    def views_within(ages: NDArray[np.float64]) -> NDArray[np.float64]:
        """Weights on each window's views, averaged over `ages`. Between windows, views are even."""
        unit = np.eye(len(lengths))
        return np.array([np.interp(ages, [0, *lengths], [0, *row]).mean() for row in unit])

    within = np.zeros((len(lengths), 2, len(lengths) - 1, 2))
    for window, length in enumerate(lengths[:-1]):
        within[window, 1, window] = 1, -1
        within[:, 0, window, 1] = views_within(length + delays) - views_within(delays)
    before = within[:, :, -1:] - within
    return np.stack([within, before], axis=2).reshape(2 * len(lengths), -1)
