"""What a run folder remembers of each day and each pushed version."""

import datetime as dt
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

DayOutcome = Literal["promoted", "rejected", "blocked", "skipped"]

WARNING = "Warning: "  # Starts a note that needs a person's attention.
WITHHELD_NOTE = f"{WARNING}Withheld "


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class ScenarioDay(NamedTuple):
    """One scenario's rows of one calendar day, whenever they arrived."""

    day: dt.date
    scenario: str | None = None  # None for all of them.

    def __str__(self) -> str:
        return str(self.day) if self.scenario is None else f"{self.scenario} on {self.day}"


class ScenarioResult(Frozen):
    """How the model that was serving did on the day; before there is one, the candidate."""

    rows: int
    clicks: int
    auc: float | None = None
    auc_error: float | None = None  # Standard errors.
    copc: float | None = None
    copc_error: float | None = None


class DayRecord(Frozen):
    day: dt.date
    outcome: DayOutcome
    reason: str
    rows: int = 0
    serving_version: int | None = None  # After the day's decision.
    scenarios: dict[str, ScenarioResult] = {}
    notes: list[str] = []
    withheld: list[str] = []  # Its scenarios whose labels are kept out,
    released: list[str] = []  # and those that were, until accepted, adopted or corrected.
    accepted: bool = False  # A person has declared what was withheld trustworthy.
    # What changed with this day, for it and for earlier ones, in the order in which it applies.
    let_in: list[ScenarioDay] = []
    kept_out: list[ScenarioDay] = []
    accepted_days: list[dt.date] = []  # By a person, before the next day ran.
    expired: bool = False  # Retention has deleted its artifacts.
    columns: list[str] = []  # How those that are new on this day were taken.
    artifacts: dict[str, str] = {}  # Artifact type → its folder, relative to the run folder.

    @property
    def is_old(self) -> bool:
        """Whether it was stored by a release that withheld only whole days."""
        return "kept_out" not in self.model_fields_set


class Release(Frozen):
    """One version under `models/trinity/`."""

    version: int
    day: dt.date  # Whose training made the model.
    model: str  # The model artifact, relative to the run folder.
    parent: int | None = None  # The version that this model replaced when first pushed.
    restored_from: int | None = None  # Set by a rollback.
    forced: bool = False  # Pushed by a person, against the gate.
    published: dt.datetime
