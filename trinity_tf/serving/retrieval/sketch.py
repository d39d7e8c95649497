"""Estimating a user's scores for every item from a few of them.

Each item has been scored for the same panel of users. Any other user's scores are close to a mix
of the panel's, and a ridge regression on a few items that were scored exactly finds that mix. This
is the CUR decomposition of Yadav et al. (2022), "Efficient Nearest Neighbor Search for
Cross-Encoder Models using Matrix Factorization".
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.linalg import qr

from trinity_tf.exploration import Floats
from trinity_tf.features.live import grown
from trinity_tf.pool import distribution
from trinity_tf.serving.state.roster import NO_PLACES, Places

_RIDGE = 0.02
_PROBE_CHOICES = 2000
_SAMPLE_STEP = 16


class Regression(NamedTuple):
    """From a user's exact values for the probes to that user's mix of the panel."""

    usual: Floats  # [probe], the panel's mean.
    centre: Floats  # [panel user], the probes' mean.
    weights: Floats  # [panel user, probe]


class Sketch:
    """One output of the model, as [item, panel user]. A row is NaN until it is `put`."""

    def __init__(self, panel: int) -> None:
        self._values = np.zeros((0, panel), np.float32)
        self.mean = np.zeros(0, np.float32)

    def make_room(self, items: int) -> None:
        self._values = grown(self._values, items, np.nan)
        self.mean = grown(self.mean, items, np.nan)

    def put(self, places: Places, values: Floats) -> None:
        self._values[places] = values
        self.mean[places] = values.mean(axis=1)

    def regression(self, probes: Places) -> Regression:
        rows = self._values[probes].astype(float)
        centre = rows.mean(axis=0)
        centred = rows - centre
        gram = centred.T @ centred + _RIDGE * np.eye(len(centre))
        return Regression(self.mean[probes], centre, np.linalg.solve(gram, centred.T))

    def estimate(self, regression: Regression, exact: Floats, among: Places) -> Floats:
        """For the items `among`, given a user's `exact` values for the probes."""
        surprise = exact - regression.usual
        # The ridge shrinks towards the panel's average user, whose mix is even.
        mix = 1 / len(regression.centre) + regression.weights @ (surprise - surprise.mean())
        level = exact.mean() - regression.centre @ mix
        return _weighted_sums(self._values, among, mix.astype(np.float32)) + np.float32(level)

    def telling(self, among: Places, count: int) -> Places:
        """The items whose scores say most about a user's mix, some from the top and some not."""
        top = among[best(self.mean[among], _PROBE_CHOICES)]
        spaced = among[:: max(len(among) // _PROBE_CHOICES, 1)]
        chosen: list[int] = []
        for choices in (top, spaced) * count:
            choices = np.setdiff1d(choices, chosen)
            if len(chosen) >= count or not len(choices):
                break
            rows = self._values[choices]
            _, order = qr((rows - rows.mean(axis=0)).T, mode="r", pivoting=True)
            chosen += choices[order[: min(rows.shape[1], count // 2)]].tolist()
        return np.array(chosen[:count], np.intp)


class OddsSketch(Sketch):
    """The log-odds of satisfaction, with how far each item's reach above their mean."""

    def __init__(self, panel: int) -> None:
        super().__init__(panel)
        self.spread = np.zeros(0, np.float32)

    def make_room(self, items: int) -> None:
        super().make_room(items)
        self.spread = grown(self.spread, items, np.nan)

    def put(self, places: Places, values: Floats) -> None:
        super().put(places, values)
        _, self.spread[places] = distribution(values)


def warm_up() -> None:
    """Loads the compiled kernel, so that no request waits for it."""
    _weighted_sums(np.zeros((1, 1), np.float32), NO_PLACES, np.zeros(1, np.float32))


def best(values: NDArray[np.floating], count: int) -> Places:
    """The places of the `count` highest values, in no order. NaN is lowest."""
    if len(values) <= count:
        return np.arange(len(values))
    places, sample = np.arange(0), values[::_SAMPLE_STEP]
    if len(sample) > count:  # Its own best rule most values out, at a fraction of the cost.
        places = np.flatnonzero(values >= -np.partition(-sample, count)[count])
    if len(places) <= count:
        places = np.arange(len(values))
    return places[np.argpartition(-values[places], count)[:count]]


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _weighted_sums(values: Floats, rows: Places, weights: Floats) -> Floats:
    """`values[rows] @ weights`, without the copy or BLAS's threads, which a busy server starves."""
    sums = np.empty(len(rows), np.float32)
    for number, row in enumerate(rows):
        total = np.float32(0)
        for column in range(len(weights)):
            total += values[row, column] * weights[column]
        sums[number] = total
    return sums
