"""A world in which content and context decide the click, so that a new item can be judged.

Effects are in log-odds. Tags and vectors are independent, so each one's worth can be measured.
"""

import numpy as np
import polars as pl
from scipy.special import expit

from trinity_tf.logs.timestamps import INSTANT
from trinity_tf.simulation.presets import Preset
from trinity_tf.simulation.world import CARD_APPEAL, CARD_TYPES, Draws, Flags, Floats, Ints, World

REACTIONS = ("like", "hide")
REQUEST_DEVICES = ("phone", "desktop", "tablet")

# Standard deviations.
TAG_APPEAL = 0.6
TAG_TASTE = 0.4
VECTOR_QUALITY = 0.6
VECTOR_TASTE = 0.4
HIDDEN_QUALITY = 0.15  # In no column: only an item's own clicks reveal it.

FRESHNESS = 1.0  # At publication. It halves with each half-life.
DEVICE_APPEAL = np.array([0.3, -0.3, 0.0])
VIDEO_ON_PHONE = 0.4
EVENING = 0.35  # The height of a daily wave.
PEAK_HOUR = 21

THEMES = 5
STYLES = 3

_TAGS_PER_THEME = 12  # At least; more where items have many tags.
_OFF_THEME = 0.05  # A tag's chance on an item of another theme, as a multiple.
_NUISANCES = 28
_NUISANCE_SCALES = 1.5 / np.sqrt(np.arange(1, _NUISANCES + 1))  # The largest exceeds any signal.
_BLOCK_ITEMS = 20_000


class Tags:
    """Each tag belongs to a theme, and an item draws most of its tags from one theme."""

    def __init__(self, items: int, per_item: int, rng: np.random.Generator) -> None:
        count = THEMES * max(_TAGS_PER_THEME, 2 * per_item)
        self.theme = np.arange(count) % THEMES
        self.names = pl.Series([f"tag{number}" for number in range(count)])
        popularity = 1 / (1 + np.arange(count) // THEMES)  # Zipf's law within a theme.
        self.of_item = np.empty((items, per_item), np.int16)
        for start in range(0, items, _BLOCK_ITEMS):
            block = self.of_item[start : start + _BLOCK_ITEMS]
            is_on_theme = self.theme == rng.integers(THEMES, size=(len(block), 1))
            weight = popularity * np.where(is_on_theme, 1, _OFF_THEME)
            # The earliest of exponential clocks are a weighted draw without replacement.
            earliest = np.argpartition(rng.exponential(1 / weight), per_item)[:, :per_item]
            block[:] = rng.permuted(earliest, axis=1)

    def effect(self, deviation: float, rng: np.random.Generator) -> Floats:
        """Draws an effect for each tag, and sums them by item, to this standard deviation."""
        sums = rng.standard_normal(len(self.names))[self.of_item].sum(axis=1)
        return deviation * (sums - sums.mean()) / sums.std()

    def theme_shares(self) -> Floats:
        """[item, theme]: the share of the item's tags that are of the theme."""
        themes = self.theme.astype(np.int8)[self.of_item]
        return np.column_stack([(themes == theme).mean(axis=1) for theme in range(THEMES)])

    def column(self, item: Ints) -> pl.Series:
        tags = self.of_item[item]
        return self.names.gather(tags.ravel()).reshape(tags.shape).arr.to_list()


class Vectors:
    """Embeddings of unit length: quality, styles and nuisances, rotated, around a common mean."""

    def __init__(self, items: int, size: int, rng: np.random.Generator) -> None:
        scales = np.concatenate([np.ones(1 + STYLES), _NUISANCE_SCALES]).astype(np.float32)
        self._factors = rng.standard_normal((items, len(scales)), np.float32) * scales
        self.quality = self._factors[:, 0]
        self.styles = self._factors[:, 1 : 1 + STYLES]
        side = max(size, len(scales))
        rotation, _ = np.linalg.qr(rng.standard_normal((side, side)))
        self._axes = rotation[: len(scales), :size].astype(np.float32)
        # As long as the rest of a vector, so that unrelated items have a cosine of about a half.
        direction = rng.standard_normal(size, np.float32)
        self._mean = direction / np.linalg.norm(direction) * np.linalg.norm(scales)

    def column(self, item: Ints) -> pl.Series:
        # Unlike a matrix product's, einsum's rounding doesn't depend on the other rows.
        vectors = self._mean + np.einsum("rf,fs->rs", self._factors[item], self._axes)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return pl.Series(vectors).arr.to_list()


class ContentWorld(World):
    """Tastes are for the tags' themes and the vectors' styles, in place of topics and cards."""

    def __init__(self, preset: Preset, seed: int) -> None:
        super().__init__(preset, seed)
        users, items = len(self.users.age), len(self.items.born)
        self.tags = Tags(items, preset.tags_per_item, np.random.default_rng([seed, 4]))
        self.vectors = Vectors(items, preset.vector_size, np.random.default_rng([seed, 5]))

        rng = np.random.default_rng([seed, 6])
        self.items.quality = (
            self.tags.effect(TAG_APPEAL, rng)
            + VECTOR_QUALITY * self.vectors.quality
            + rng.normal(0, HIDDEN_QUALITY, items)
        )
        self.items.reach = rng.lognormal(0, 0.7, items)  # Exposure says nothing of quality.
        self._annoyance = self.tags.effect(0.7, rng)

        themes = self.tags.theme_shares() - 1 / THEMES
        self.item_traits = np.hstack(
            [_with_total(TAG_TASTE, themes), _with_total(VECTOR_TASTE, self.vectors.styles)]
        )
        self._user_tastes = rng.standard_normal((users, THEMES + STYLES))

        # [user, hour of the log]: the device at hand, drawn by each user's own habits.
        habits = rng.dirichlet((3, 2, 1), users).cumsum(axis=1)
        draws = rng.random((users, preset.days * 24), np.float32)
        self._devices = (draws > habits[:, [0]]).astype(np.int8) + (draws > habits[:, [1]])

    def device(self, user: Ints, time: Floats) -> Ints:
        return self._devices[user, (time * 24).astype(int)]

    def taste(self, user: Ints, item: Ints) -> Floats:
        return (self._user_tastes[user] * self.item_traits[item]).sum(axis=-1)

    def appeal(self, user: Ints, item: Ints, time: Floats) -> Floats:
        items = self.items
        freshness = 0.5 ** ((time - items.born[item]) / self.preset.item_half_life_days)
        own = items.quality[item] + CARD_APPEAL[items.card[item]] + FRESHNESS * freshness
        device = self.device(user, time)
        is_video = items.card[item] == CARD_TYPES.index("video")
        is_phone = device == REQUEST_DEVICES.index("phone")
        context = (
            DEVICE_APPEAL[device]
            + VIDEO_ON_PHONE * (is_video & is_phone)
            + EVENING * np.cos(2 * np.pi * (time - PEAK_HOUR / 24))
        )
        return self.users.eagerness[user] + self.taste(user, item) + own + context

    def attributes(self, user: Ints, item: Ints, time: Floats) -> dict[str, pl.Series]:
        published_ms = self.preset.milliseconds(self.items.born[item])
        return {
            "user_age": pl.Series(self.users.age[user]),
            "item_length": pl.Series(self.items.length[item].round(2)),
            "item_tags": self.tags.column(item),
            "item_vector": self.vectors.column(item),
            "item_published": pl.Series(published_ms * 10**6).cast(INSTANT),
            "context_device": pl.Series(REQUEST_DEVICES).gather(self.device(user, time)),
        }

    def reactions(self, user: Ints, item: Ints, click: Flags, rng: Draws) -> dict[str, pl.Series]:
        """People like some of what they click, and hide some of what they don't."""
        taste = self.taste(user, item)
        p_like = click * expit(-2 + taste + 0.5 * self.items.quality[item])
        p_hide = ~click * expit(-4 - taste + self._annoyance[item])
        return {
            name: pl.Series(rng.random(len(click)) < chance, dtype=pl.Int8)
            for name, chance in zip(REACTIONS, (p_like, p_hide), strict=True)
        }


def _with_total(deviation: float, traits: Floats) -> Floats:
    """Scales [item, trait] so that its product with standard normal tastes has this deviation."""
    return deviation * traits / np.sqrt(np.square(traits).sum(axis=1).mean())
