"""Which scenario-days are kept out of training and out of the counts.

Each day's record says what that day kept out and let in again, so the records alone give the state
at any time.
"""

import datetime as dt
import json
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from trinity_tf.runs.records import DayRecord, ScenarioDay

Withheld = frozenset[ScenarioDay]


def withheld_after(records: Iterable[DayRecord]) -> Withheld:
    """What stands withheld once these days are done."""
    withheld: set[ScenarioDay] = set()
    for record in records:
        withheld = withheld.difference(record.let_in).union(record.kept_out)
        withheld = {one for one in withheld if one.day not in record.accepted_days}
    return frozenset(withheld)


def withheld_before(records: Iterable[DayRecord], day: dt.date) -> Withheld:
    """What stood withheld when `day` began."""
    return withheld_after(record for record in records if record.day < day)


def covers(scenario_days: Collection[ScenarioDay], day: dt.date, scenario: str | None) -> bool:
    return ScenarioDay(day, scenario) in scenario_days or ScenarioDay(day) in scenario_days


def in_order(scenario_days: Iterable[ScenarioDay]) -> list[ScenarioDay]:
    return sorted(set(scenario_days), key=lambda one: (one.day, one.scenario or ""))


def as_they_stand(records: Sequence[DayRecord], root: Path) -> list[DayRecord]:
    """Stored records, with `withheld` and `released` brought up to date."""
    known: list[DayRecord] = []
    for record in records:
        known.append(_from_earlier_release(record, known, root) if record.is_old else record)
    standing = withheld_after(known)
    ever: dict[dt.date, set[str | None]] = {}
    for record in known:
        for day, scenario in record.kept_out:
            ever.setdefault(day, set()).add(scenario)

    def updated(record: DayRecord) -> DayRecord:
        names = {*record.withheld, *record.released, *filter(None, ever[record.day])}
        if None in ever[record.day]:
            names.update(record.scenarios)
        withheld = {name for name in names if covers(standing, record.day, name)}
        lists = {"withheld": sorted(withheld), "released": sorted(names - withheld)}
        return record.model_copy(update=lists)

    return [updated(record) if record.day in ever else record for record in known]


def _from_earlier_release(record: DayRecord, earlier: list[DayRecord], root: Path) -> DayRecord:
    """It blocked whole days, and only its artifacts say which it corrected or adopted."""

    def stored_days(artifact: str, field: str) -> list[ScenarioDay]:
        with suppress(KeyError, OSError, ValueError):  # Expired, or damaged and soon made again.
            fields = json.loads((root / record.artifacts[artifact] / "artifact.json").read_bytes())
            return [ScenarioDay(dt.date.fromisoformat(day)) for day in fields[field]]
        return []

    is_blocked, let_in = record.outcome == "blocked", []
    if any(day.kept_out for day in earlier):
        let_in = stored_days("Events", "repaired")
        let_in += [] if is_blocked else stored_days("Validation", "adopted")
    changes = {
        "kept_out": [ScenarioDay(record.day)] if is_blocked else [],
        "let_in": let_in,
        "accepted_days": [record.day] if record.accepted else [],
    }
    return record.model_copy(update=changes)
