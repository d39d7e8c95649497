"""The counting rules: what an impression adds to each measure, and when."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trinity_tf.features.kernel import NEVER, Ints
from trinity_tf.schema.features import HISTORY, REACTED, Count, Features, Measure, window_seconds
from trinity_tf.schema.tasks import is_satisfied

SECOND = 10**9
HISTORY_NS = window_seconds(HISTORY) * SECOND


class Impressions(NamedTuple):
    """Times are in nanoseconds."""

    time: Ints
    click_time: Ints  # `NEVER` without a click.
    seconds: NDArray[np.float64]  # NaN without a duration.
    position: Ints | None = None  # Negative where it is unknown.
    reactions: Mapping[str, Ints] = {}  # `NEVER` without one, and 0 if it has no time of its own.


class Entries(NamedTuple):
    """For each impression, the time at which it adds `amount`; `NEVER` if it adds nothing."""

    time: Ints
    amount: Ints


def entries(
    measure: Measure, shown: Impressions, satisfied_after_s: float | None = None
) -> Entries:
    one = np.broadcast_to(np.int16(1), shown.time.shape)
    match measure:
        case "view":
            return Entries(shown.time, one)
        case "click":
            return Entries(shown.click_time, one)
        case "timed":
            return Entries(_duration_ends(shown), one)
        case "dwell":  # Whole numbers, so that they sum exactly.
            tenths = np.rint(10 * np.log1p(np.nan_to_num(shown.seconds)))
            return Entries(_duration_ends(shown), tenths.astype(np.int16))
        case "satisfied":
            known_at = shown.click_time if satisfied_after_s is None else _duration_ends(shown)
            satisfied = is_satisfied(shown.click_time != NEVER, shown.seconds, satisfied_after_s)
            return Entries(np.where(satisfied, known_at, NEVER), one)
        case "placed" | "depth":
            slot = np.full(shown.time.shape, -1) if shown.position is None else shown.position
            tenths = np.rint(10 * np.log1p(np.maximum(slot, 0))).astype(np.int16)
            time = np.where(slot >= 0, shown.time, NEVER)
            return Entries(time, one if measure == "placed" else tenths)
        case _ if measure.startswith(REACTED):
            return Entries(_reaction_times(shown, measure.removeprefix(REACTED)), one)
    raise ValueError(f"no rule says how to sum {measure!r}")


def windows_ns(features: Features, count: Count) -> Ints:
    """A window `w` at the time `t` is `[t - w, t)`."""
    return np.array([window_seconds(window) for window in features.windows_of(count)]) * SECOND


def whole_seconds(ages: Ints) -> Ints:
    """Rounds up, which leaves 0 to mean no event."""
    return np.where(ages == NEVER, 0, -(-ages // SECOND)).astype(np.int32)


def _duration_ends(shown: Impressions) -> Ints:
    """A duration is known once it has run out. It starts at the click, if there was one."""
    start = np.maximum(shown.time, shown.click_time)
    length = np.rint(np.nan_to_num(shown.seconds) * SECOND).astype(np.int64)
    return np.where(np.isnan(shown.seconds), NEVER, start + length)


def _reaction_times(shown: Impressions, name: str) -> Ints:
    """One with no time of its own may have come at any moment of the visit, so it waits it out."""
    given = shown.reactions.get(name, np.full(shown.time.shape, NEVER))
    visit_ends = np.maximum.reduce([shown.time, shown.click_time, _duration_ends(shown)])
    return np.select([given == NEVER, given == 0], [NEVER, visit_ends], given.clip(min=shown.time))
