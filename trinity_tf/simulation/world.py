"""Simulated people and items, and the true response of one to the other."""

from typing import Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trinity_tf.simulation.presets import Preset

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

CARD_TYPES = ("weather", "finance", "news", "video", "copilot-content")
COPILOT_CARD = 4
CARD_APPEAL = np.array([0.3, -0.2, 0.0, 0.1, -0.1])
TOPICS = ("politics", "sport", "money", "science", "travel", "food", "film", "health")
DEVICES = ("desktop", "laptop", "tablet")

_CARD_SHARE = (0.08, 0.14, 0.40, 0.23, 0.15)
_CARD_SECONDS = np.array([8.0, 25.0, 35.0, 60.0, 45.0])
_NEWCOMER_SHARE = 0.75  # Of the copilot's users; the others also use the classic surface.
_SECONDS_SIGMA = 0.7


class Draws(Protocol):
    """The part of NumPy's generator from which people's responses are drawn, one for each row."""

    def random(self, size: int, /) -> Floats: ...

    def integers(self, low: int, high: int, size: int, /) -> Ints: ...

    def lognormal(self, mean: Floats, sigma: float, /) -> Floats: ...


class Users:
    """Classic users come first, then those who use both surfaces, then copilot newcomers.

    A liking for copilot content follows the likings for finance and news, and topics cut across
    card types, so what a person does on one surface says something about the other.
    """

    def __init__(self, preset: Preset, rng: np.random.Generator) -> None:
        count = max(round(preset.rows / preset.rows_per_user), 20)
        copilot = max(round(count * preset.copilot_user_share), 4)
        self.classic = np.arange(count - round(copilot * _NEWCOMER_SHARE))
        self.copilot = np.arange(count - copilot, count)
        # A third of the copilot's users are there at launch, and the rest join day by day.
        joins = rng.integers(preset.launch_day, preset.days, copilot)
        self.joins_copilot = np.where(np.arange(copilot) % 3 == 0, preset.launch_day, joins)

        self.activity = rng.lognormal(0, 1, count)
        self.age = rng.integers(18, 75, count)
        self.device = rng.choice(len(DEVICES), count, p=(0.5, 0.4, 0.1))
        maturity = (self.age - 46) / 16
        self.eagerness = rng.normal(0.2 * maturity - 0.3 * (self.device == 2), 0.8)
        self.cards = rng.standard_normal((count, len(CARD_TYPES)), np.float32) * 0.7
        self.cards[:, COPILOT_CARD] = self.cards[:, [1, 2, COPILOT_CARD]] @ [0.6, 0.6, 0.5]
        self.topics = rng.standard_normal((count, len(TOPICS)), np.float32) * 0.5
        self.topics += np.outer(maturity, np.linspace(0.3, -0.3, len(TOPICS)))


class Items:
    """Items appear at a steady rate, starting before the log does, and fade with age."""

    def __init__(self, preset: Preset, rng: np.random.Generator) -> None:
        count = preset.items or max(round(preset.rows / preset.rows_per_item), 30 * preset.days)
        self.born = np.sort(rng.uniform(-3 * preset.item_half_life_days, preset.days, count))
        self.card = rng.choice(len(CARD_TYPES), count, p=_CARD_SHARE)
        self.topic = rng.integers(len(TOPICS), size=count)
        self.quality = rng.normal(0, 0.6, count)
        self.length = rng.lognormal(0, 0.4, count)
        self.reach = rng.lognormal(0.3 * self.quality, 0.7)


class World:
    """Holds the truth that a model tries to learn. The same seed gives the same world."""

    def __init__(self, preset: Preset, seed: int) -> None:
        self.preset = preset
        self.users = Users(preset, np.random.default_rng([seed, 0]))
        self.items = Items(preset, np.random.default_rng([seed, 1]))

    def taste(self, user: Ints, item: Ints) -> Floats:
        """How much more than usual, in log-odds, each user likes each item's kind."""
        users, items = self.users, self.items
        return users.cards[user, items.card[item]] + users.topics[user, items.topic[item]]

    def appeal(self, user: Ints, item: Ints, time: Floats) -> Floats:
        """The log-odds of a click, less the surface's offset. `time` is in days."""
        items = self.items
        freshness = 0.5 ** ((time - items.born[item]) / self.preset.item_half_life_days)
        own = items.quality[item] + CARD_APPEAL[items.card[item]] + 0.8 * freshness
        return self.users.eagerness[user] + self.taste(user, item) + own

    def attributes(self, user: Ints, item: Ints, time: Floats) -> dict[str, pl.Series]:
        """What the log says of each row's user, item and request."""
        return {
            "user_age": pl.Series(self.users.age[user]),
            "user_device": pl.Series(DEVICES).gather(self.users.device[user]),
            "item_topic": pl.Series(TOPICS).gather(self.items.topic[item]),
            "item_length": pl.Series(self.items.length[item].round(2)),
        }

    def reactions(self, user: Ints, item: Ints, click: Flags, rng: Draws) -> dict[str, pl.Series]:
        """Draws the further 0/1 outcomes, of which this world has none."""
        return {}

    def seconds(self, user: Ints, item: Ints, rng: Draws) -> Floats:
        """Draws the time spent after a click."""
        spread = rng.lognormal(self._interest(user, item), _SECONDS_SIGMA)
        return np.minimum(self._typical_seconds(item) * spread, 7200)

    def mean_seconds(self, user: Ints, item: Ints) -> Floats:
        spread = np.exp(self._interest(user, item) + _SECONDS_SIGMA**2 / 2)
        return self._typical_seconds(item) * spread

    def _typical_seconds(self, item: Ints) -> Floats:
        return _CARD_SECONDS[self.items.card[item]] * self.items.length[item]

    def _interest(self, user: Ints, item: Ints) -> Floats:
        return 0.35 * self.taste(user, item) + 0.3 * self.items.quality[item]
