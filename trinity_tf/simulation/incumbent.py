"""The ranker that ordered a simulated log's slates, and how far down people look."""

import numpy as np

from trinity_tf.simulation.content import ContentWorld
from trinity_tf.simulation.world import Floats, Ints

# Standard deviations, in the log-odds of a click.
TAG_BIAS = 1.0
ITEM_BIAS = 1.0
NOISE = 1.0

EXAMINATION_DECAY = 0.7


def examination(position: Ints) -> Floats:
    """The chance that a slot is looked at: 1 for the first, and 0.23 for the eighth."""
    return position**-EXAMINATION_DECAY


class Incumbent:
    """Knows the appeal roughly, and favours some tags and some items whatever their appeal."""

    def __init__(self, world: ContentWorld, seed: int) -> None:
        rng = np.random.default_rng([seed, 7])
        self._world = world
        by_tags = world.tags.effect(TAG_BIAS, rng)
        self._bias = by_tags + rng.normal(0, ITEM_BIAS, len(by_tags))

    def arrange(
        self, user: Ints, item: Ints, time: Floats, rng: np.random.Generator
    ) -> tuple[Ints, Ints]:
        """For rows of whole slates: the order that ranks each slate, and the positions in it."""
        slate = self._world.preset.slate
        belief = self._world.appeal(user, item, time) + self._bias[item]
        score = belief + rng.normal(0, NOISE, len(item))
        request, slot = np.divmod(np.arange(len(item)), slate)
        return np.lexsort((-score, request)), slot + 1
