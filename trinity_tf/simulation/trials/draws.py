"""Common random numbers: a user answers an item in the same way in every arm."""

import numpy as np
from scipy.special import ndtri

from trinity_tf.features.live import mixed
from trinity_tf.simulation.world import Floats, Ints


class CommonDraws:
    """Stands in for a generator. A row's nth draw depends on its request and item alone."""

    def __init__(self, seed: int, day: int, request: Ints, item: Ints) -> None:
        self._rows, self._draws = mixed(request, item, seed, day), 0

    def random(self, size: int) -> Floats:
        self._draws += 1
        # Each further column stirs the bits again.
        bits = mixed(self._rows, self._draws, 0, 0).view(np.uint64) >> np.uint64(12)
        return (bits + 0.5) / 2**52

    def integers(self, low: int, high: int, size: int) -> Ints:
        return low + (self.random(size) * (high - low)).astype(np.int64)

    def lognormal(self, mean: Floats, sigma: float) -> Floats:
        return np.exp(mean + sigma * ndtri(self.random(len(mean))))
