"""What the pipeline has withheld or corrected, as the live counts must follow it.

The store keeps every event, so that what is released can return, and each replica leaves out what
is withheld as it reads. Corrected rows are stored beside those that they replace, as a revision.
"""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from trinity_tf.components.artifacts import Events
from trinity_tf.components.support.history import all_events
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.records import ScenarioDay
from trinity_tf.runs.withheld import Withheld, covers, withheld_after
from trinity_tf.schema.config import Config
from trinity_tf.serving.state.rows import EPOCH, REVISION


@dataclass(frozen=True)
class Withholding:
    """Two that are equal give the same counts. One that leaves nothing out is false."""

    withheld: Withheld = frozenset()
    revisions: Mapping[ScenarioDay, int] = field(default_factory=dict)
    timezone: str = "UTC"

    @classmethod
    def of(cls, folder: RunFolder) -> Self:
        records = folder.days()
        batches = all_events(folder) if any(record.let_in for record in records) else {}
        timezone = (folder.config() or Config()).log.timezone
        return cls(withheld_after(records), revisions_of(batches), timezone)

    def __bool__(self) -> bool:
        return bool(self.withheld or self.revisions)

    def counts(self, scenario: str, stored_day: int) -> bool:
        """Whether events count that have this scenario, and this in their `DAY` column."""
        revision, number = divmod(stored_day, REVISION)
        day = EPOCH + dt.timedelta(number)
        latest = max(self.revisions.get(ScenarioDay(day, name), 0) for name in (scenario, None))
        return not self or (revision == latest and not covers(self.withheld, day, scenario))


def revisions_of(batches: Mapping[dt.date, Events]) -> dict[ScenarioDay, int]:
    """The number of the last day that corrected each scenario-day."""
    return {one: (day - EPOCH).days for day in sorted(batches) for one in batches[day].replaced}
