"""What a component is, what it makes, and what it can see."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, PrivateAttr

from trinity_tf.runs.folder import RunFolder, read_json
from trinity_tf.runs.inbox import Piece
from trinity_tf.runs.records import DayOutcome, DayRecord, Frozen, Release
from trinity_tf.runs.tables import RunTables
from trinity_tf.runs.withheld import Withheld, withheld_after
from trinity_tf.schema.config import Config

ARTIFACT_FILE = "artifact.json"
LINEAGE_FILE = "lineage.json"


class Verdict(Frozen):
    """Any outcome but `promoted` ends the day. The last verdict given is the day's."""

    outcome: DayOutcome
    reason: str


class Artifact(Frozen):
    """A component's result: small typed fields, and any files in the folder `path`."""

    verdict: Verdict | None = None
    notes: list[str] = []  # Shown under the day's line and in its report.

    _path: Path = PrivateAttr()

    @property
    def path(self) -> Path:
        return self._path

    @classmethod
    def load(cls, path: Path) -> Self:
        artifact = read_json(cls, path / ARTIFACT_FILE)
        artifact._path = path
        return artifact


class Lineage(BaseModel):
    """How an artifact was made. Paths are relative to the run folder."""

    component: str
    settings: dict[str, Any]
    inputs: dict[str, str]
    config: dict[str, Any]
    parent_model: str | None
    seconds: float
    files: dict[str, int]  # Name → bytes.
    digests: dict[str, str] = {}  # Name → SHA-256. Earlier releases stored only the sizes.


Kind = TypeVar("Kind", bound=Artifact)


@dataclass(frozen=True)
class Context:
    """The day being processed, and the state of the run before it."""

    day: dt.date
    config: Config
    folder: RunFolder
    history: list[DayRecord]
    deployed: Release | None
    pieces: list[Piece]  # The day's rows, and late ones of earlier days.
    files: Sequence[Path] = ()  # The log's, as it is now.
    tables: RunTables = field(default_factory=RunTables)
    _loaded: dict[Path, Any] = field(default_factory=dict, repr=False)

    @property
    def withheld(self) -> Withheld:
        """The scenario-days that stood withheld when this day began."""
        return withheld_after(self.history)

    def past(self, kind: type[Kind]) -> dict[dt.date, Kind]:
        """Each earlier day's artifact of this type, oldest first."""
        name = kind.__name__
        return {
            r.day: self.load(kind, r.artifacts[name]) for r in self.history if name in r.artifacts
        }

    def load(self, kind: type[Kind], relative: str) -> Kind:
        path = self.folder.root / relative
        if path not in self._loaded:
            self._loaded[path] = kind.load(path)
        return self._loaded[path]

    def relative(self, path: Path) -> str:
        return path.relative_to(self.folder.root).as_posix()


class Component:
    """One step of a day.

    A subclass defines `run(self, context, out, **inputs)`. It annotates each input and its result
    with an `Artifact` type, and the runner wires the steps by those types. Files go in the folder
    `out`. The result is reused after an interruption unless the inputs, the config, the instance's
    attributes or the class's source have changed.
    """

    label: ClassVar[str] = ""  # For the progress line; by default the class's name.
    cached: ClassVar[bool] = True

    run: Any
