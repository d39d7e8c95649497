"""The counting rules: what an impression adds to each measure, and when."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trinity_tf.features.kernel import NEVER, Ints
from trinity_tf.schema.features import HISTORY, Count, Features, Measure, window_seconds
from trinity_tf.schema.tasks import is_satisfied

SECOND = 10**9
HISTORY_NS = window_seconds(HISTORY) * SECOND


class Impressions(NamedTuple):
    """Times are in nanoseconds."""

    time: Ints
    click_time: Ints  # `NEVER` without a click.
    seconds: NDArray[np.float64]  # NaN without a duration.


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
