"""What `Clock.derive` adds to a log's rows, for one request."""

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from trinity_tf.features.clock import Clock, ages
from trinity_tf.logs.content import read_time
from trinity_tf.schema.attributes import LOCAL_HOUR, age_of

_LONGEST_TIME = 64
_remembered_time = lru_cache(2**16)(read_time)


def time_of(values: Mapping[str, str], name: str, clock: Clock) -> float:
    """An attribute in seconds since 1970; NaN if it is absent, or no time."""
    text = values.get(name) or ""
    return _remembered_time(text, clock.timezone) if len(text) <= _LONGEST_TIME else math.nan


def at_request(values: Mapping[str, str], clock: Clock, now: int) -> dict[str, str]:
    """A user's attributes and the context, with the ages of their times and the local hour."""
    derived = {LOCAL_HOUR: values.get(LOCAL_HOUR) or clock.hour(now)}
    for name in clock.times:
        if not math.isnan(time := time_of(values, name, clock)):
            derived[age_of(name)] = str(int(ages(np.array(time), now)))
    return {**values, **derived}


def write_ages(column: NDArray[np.object_], times: NDArray[np.float64], now: int) -> None:
    """Fills in a column of attribute text, wherever the time is known."""
    is_known = ~np.isnan(times)
    seconds = ages(times[is_known], now).astype(np.int64)
    column[is_known] = [b"%d" % age for age in seconds.tolist()]
