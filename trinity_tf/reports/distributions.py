"""Two days' values of a feature in the same bins, and how far they have moved."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from trinity_tf.engines.summaries import ALIGNED
from trinity_tf.reports.wording import number

_BINS = 12
_OTHERS, _LABEL_LENGTH = "all others", 60


@dataclass(frozen=True)
class Bins:
    """Shares of the rows that have a value. `before` is empty if there is nothing to compare."""

    labels: list[str]
    now: list[float]
    before: list[float]


def shared_bins(now: Any, before: Any | None) -> Bins:
    """Of two `FeatureNameStatistics`."""
    if before is not None and before.WhichOneof("stats") != now.WhichOneof("stats"):
        before = None
    if now.HasField("string_stats"):
        return _of_categories(now.string_stats, before and before.string_stats)
    ours, theirs = _aligned(now), _aligned(before) if before else []
    if not ours:  # Releases before 0.3 stored only TFDV's buckets, which are each day's own.
        return _of_numbers([b for one in now.num_stats.histograms[:1] for b in one.buckets], [])
    return _of_numbers(ours, theirs)


def shift(now: list[float], before: list[float], sizes: tuple[int, int]) -> float:
    """The share of rows that would have to change bins, less what sampling alone would give.

    >>> round(shift([0.5, 0.5], [0.8, 0.2], (10**8, 10**8)), 2)
    0.3
    """
    distance = sum(abs(p - q) for p, q in zip(now, before, strict=True)) / 2
    pooled = ((p + q) / 2 for p, q in zip(now, before, strict=True))
    spread = sum(math.sqrt(max(p * (1 - p), 0)) for p in pooled)
    noise = spread * math.sqrt(sum(1 / size for size in sizes) / (2 * math.pi))
    return max(distance - noise, 0)


def _aligned(feature: Any) -> list[Any]:
    return [b for one in feature.num_stats.histograms if one.name == ALIGNED for b in one.buckets]


def _of_numbers(now: list[Any], before: list[Any]) -> Bins:
    """Neighbouring buckets are merged until few enough are left."""
    highs: dict[float, float] = {}
    for bucket in now + before:
        highs[bucket.low_value] = max(bucket.high_value, highs.get(bucket.low_value, -np.inf))
    lows = sorted(highs)
    size = math.ceil(len(lows) / _BINS) or 1
    groups = [lows[start : start + size] for start in range(0, len(lows), size)]

    def shares(buckets: list[Any]) -> list[float]:
        counts = {bucket.low_value: max(bucket.sample_count, 0) for bucket in buckets}
        total = sum(counts.values())
        return [sum(counts.get(low, 0) for low in group) / total for group in groups if total]

    ends = [(number(group[0]), number(highs[group[-1]])) for group in groups]
    labels = [low if low == high else f"{low} to {high}" for low, high in ends]
    return Bins(labels, shares(now), shares(before))


def _of_categories(now: Any, before: Any | None) -> Bins:
    """The values that are commonest on either day, in the earlier day's order."""
    ours, theirs = _shares(now), _shares(before) if before else Counter()
    commonest = [value for value, _ in (ours | theirs).most_common(_BINS)]
    has_others = max(now.unique, before.unique if before else 0, len(ours | theirs)) > _BINS
    values = commonest[: _BINS - has_others]
    values.sort(key=lambda value: (-theirs[value], -ours[value], value))

    def column(shares: Counter[str]) -> list[float]:
        listed = [float(shares[value]) for value in values]
        return listed + [max(1 - sum(listed), 0)] * has_others if shares else []

    labels = [value[:_LABEL_LENGTH] for value in values] + [_OTHERS] * has_others
    return Bins(labels, column(ours), column(theirs))


def _shares(stats: Any) -> Counter[str]:
    rows = max(stats.common_stats.num_non_missing, 1)
    return Counter({b.label: b.sample_count / rows for b in stats.rank_histogram.buckets})
