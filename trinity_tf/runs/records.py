"""What a run folder remembers of each day and each pushed version."""

import datetime as dt
from typing import Literal

from pydantic import BaseModel, ConfigDict

DayOutcome = Literal["promoted", "rejected", "blocked", "skipped"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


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
    accepted: bool = False  # A blocked day that a person has declared trustworthy.
    expired: bool = False  # Retention has deleted its artifacts.
    artifacts: dict[str, str] = {}  # Artifact type → its folder, relative to the run folder.


class Release(Frozen):
    """One version under `models/trinity/`."""

    version: int
    day: dt.date  # Whose training made the model.
    model: str  # The model artifact, relative to the run folder.
    parent: int | None = None  # The version that this model replaced when first pushed.
    restored_from: int | None = None  # Set by a rollback.
    forced: bool = False  # Pushed by a person, against the gate.
    published: dt.datetime
