"""Scenario-days as spans of time, so that testing an event needs no calendar."""

import datetime as dt
import zoneinfo
from bisect import bisect_right
from collections.abc import Iterable

from trinity_tf.runs.records import ScenarioDay


class LeftOut:
    """The events that an index doesn't count."""

    def __init__(self, scenario_days: Iterable[ScenarioDay] = (), timezone: str = "UTC") -> None:
        zone = zoneinfo.ZoneInfo(timezone)

        def midnight(day: dt.date) -> int:
            return int(dt.datetime.combine(day, dt.time(), zone).timestamp()) * 10**9

        by_day: dict[dt.date, set[str | None]] = {}
        for day, scenario in scenario_days:
            by_day.setdefault(day, set()).add(scenario)
        days = sorted(by_day)
        self._starts = [midnight(day) for day in days]
        self._spans = [(midnight(day + dt.timedelta(1)), by_day[day]) for day in days]

    def has(self, scenario: str, time: int) -> bool:
        if not (started := bisect_right(self._starts, time)):
            return False
        end, scenarios = self._spans[started - 1]
        return time < end and (scenario in scenarios or None in scenarios)


NOTHING = LeftOut()
