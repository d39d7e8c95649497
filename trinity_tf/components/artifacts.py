"""What the standard components make."""

import datetime as dt
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import model_validator

from trinity_tf.components.base import Artifact
from trinity_tf.evaluation.findings import Finding
from trinity_tf.evaluation.gate import Check
from trinity_tf.evaluation.labels import SliceSummary
from trinity_tf.evaluation.reactions import LostReaction
from trinity_tf.features.attributes import Attributes
from trinity_tf.logs.writer import scan_file, shard_file
from trinity_tf.models.sampling import unsampled
from trinity_tf.runs.events import is_among, without
from trinity_tf.runs.inbox import DAY
from trinity_tf.runs.records import Frozen, ScenarioDay
from trinity_tf.schema.features import Features

Share = Literal["train", "holdout"]
SHARES: tuple[Share, ...] = ("train", "holdout")
Curves = dict[str, list[tuple[float, float, int]]]  # By label: predicted, observed and rows.

ALL_ROWS = "All Examples"  # TFDV's own names for the whole and for a slice.
SLICE_PREFIX = "scenario_"
OUTCOMES_FILE = "outcomes.parquet"


class Events(Artifact):
    """Every row that arrived with the day, faulty ones too, in `events.parquet`."""

    rows: int  # The day's own,
    faults: int  # and how many of those are faulty.
    first_fault: str | None
    unreadable_files: list[str]
    late_rows: int
    days: list[dt.date]
    repaired: list[dt.date]  # Blocked days whose corrected rows, here, replace the stored ones.
    last_instant_ns: int | None
    scenarios: list[str]
    card_types: list[str]
    sources: list[str]
    amended: list[dt.date] = []  # Earlier days whose outcomes came with this one.
    corrected: list[ScenarioDay] = []  # As `repaired`, where only some scenarios were withheld.
    arms: list[str] = []  # The values of `variant`, up to one more than a test may have.
    has_own_clicks: bool = True  # The log had a `click` column, and not just a table of outcomes.

    @property
    def replaced(self) -> list[ScenarioDay]:
        """The scenario-days whose rows here take the place of all that came before."""
        return [*map(ScenarioDay, self.repaired), *self.corrected]

    def scan(self) -> pl.LazyFrame:
        return scan_file(self.path / "events.parquet")

    def outcomes(self) -> pl.LazyFrame:
        """What this day adds to the `amended` days' rows, by `event_id`."""
        return scan_file(self.path / OUTCOMES_FILE)


class Examples(Artifact):
    """The sound rows with their counts, in `train.parquet` and `holdout.parquet`.

    A day that was counted in shards has a numbered file of each for every shard.
    """

    rows: dict[Share, int]
    clicks: dict[Share, int]
    attributes: Attributes
    taken: list[str] = []  # How new columns were taken, in words.
    features: Features
    outdated: bool = False  # Counted by rules that have changed since.
    leaks: dict[str, str]  # Attributes left out because they give the click away, and how.
    shards: int | None = None
    sampled: list[Share] = []  # The large ones, which have a sample in `sample-<share>.parquet`.
    has_requests: bool = False  # Earlier releases dropped `request_id`.

    @model_validator(mode="before")
    @classmethod
    def _read_format_2(cls, stored: Any) -> Any:
        """It had two kinds of attribute, and a list of each."""
        if "attributes" in stored:
            return stored
        stored = dict(stored)
        kinds = dict.fromkeys(stored.pop("numeric"), "number")
        kinds |= dict.fromkeys(stored.pop("categorical"), "category")
        return stored | {"attributes": {"kinds": kinds}}

    @property
    def numeric(self) -> list[str]:
        return self.attributes.numeric

    @property
    def categorical(self) -> list[str]:
        return self.attributes.categorical

    @property
    def crosses(self) -> list[str]:
        return self.features.crosses

    def scan(self, *shares: Share) -> pl.LazyFrame:
        return scan_file(
            [
                file
                for share in shares or SHARES
                for file in share_files(self.path, share, self.shards)
            ]
        )

    def sample(self, share: Share) -> pl.LazyFrame:
        """A bounded number of rows that stand for the share, with their `weight` and `shift`."""
        if share in self.sampled:
            return scan_file(self.path / f"sample-{share}.parquet")
        return unsampled(self.scan(share))


def share_files(folder: Path, share: Share, shards: int | None) -> list[Path]:
    if shards is None:
        return [folder / f"{share}.parquet"]
    return [shard_file(folder, share, shard) for shard in range(shards)]


class LateDay(Frozen):
    """The scenarios of an earlier day that have gained enough to be judged again."""

    scenarios: dict[str, SliceSummary]  # With the rows that were stored before.
    alone: dict[str, SliceSummary]  # The late rows, where they are a large part of a trusted day.


class Monitoring(Artifact):
    """The click rates of the day's own rows, and how the model that was serving did on them."""

    version: int | None
    scenarios: dict[str, SliceSummary]
    duplicate_share: float
    late: dict[dt.date, LateDay] = {}
    guest_shares: dict[str, float] = {}  # By scenario.
    calibration: Curves = {}  # Of all the scenarios, pooled.
    calibration_by_scenario: dict[str, Curves] = {}
    reactions: dict[str, dict[str, SliceSummary]] = {}  # By name, then scenario.


class Difference(Frozen):
    """One metric on one slice, for a model and for its reference on the same rows."""

    slice: str
    rows: int
    clicks: int
    metric: str
    value: float
    reference: float
    difference: float
    margin: float


class Comparison(Artifact):
    """The model that was serving against `log.baseline`."""

    version: int | None = None
    differences: list[Difference] = []


class Statistics(Artifact):
    """TFDV statistics in `statistics.pb`: all rows first, then each scenario."""

    sampled_rows: int


class Schema(Artifact):
    """The TFDV schema that the day was held to, in `schema.pbtxt`."""

    inferred_from: dt.date | None  # None for the user's own schema.


class Validation(Artifact):
    """The findings, worst first. TFDV's own are in `anomalies.pbtxt`."""

    findings: list[Finding]
    kept_out: list[ScenarioDay] = []  # Of this day, and of those whose rows came late.
    let_in: list[ScenarioDay] = []  # Withheld until now.
    adopted: list[dt.date] = []  # Blocked days that this day shows to have been the new normal.
    new_normal: dict[str, list[list[dt.date]]] = {}  # By scenario, the days that made each change.
    lost_reactions: list[LostReaction] = []  # Of this day and of earlier ones.


class Part(Frozen):
    """One share of the examples that came with one day.

    What was withheld on arrival is a part of its own, so that it is new to the model once released.
    """

    day: dt.date
    share: Share
    examples: str
    amended_by: list[str] = []  # The `Events` of later days that bring outcomes for its rows,
    unamended: dict[str, list[str]] = {}  # and for each, the scenarios on which it isn't trusted.
    only: ScenarioDay | None = None
    without: list[ScenarioDay] = []
    lost_reactions: list[LostReaction] = []

    @property
    def name(self) -> str:
        return f"{self.day}/{self.share}" + (f"/{self.only}" if self.only else "")

    def select(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """This part, of the `rows` of its share."""
        return without(rows.filter(is_among([self.only])) if self.only else rows, self.without)


class Split(Artifact):
    """Which rows the candidate learns from, and which judge it."""

    fresh: list[Part]  # Not yet seen by the deployed model.
    replay: list[Part]
    judged: list[Part]
    normal_since: dt.date | None  # The last lasting change of the whole log,
    changed: dict[str, dt.date] = {}  # and of each scenario.
    unusual: list[ScenarioDay] = []  # Trusted, with a click rate of their own, such as weekends.

    @property
    def is_superseded(self) -> pl.Expr:
        """Whether a row is from before a lasting change."""
        tests = [pl.col(DAY) < (self.normal_since or dt.date.min)]
        tests += [(pl.col("scenario") == n) & (pl.col(DAY) < d) for n, d in self.changed.items()]
        return pl.any_horizontal(tests)

    @property
    def is_outdated(self) -> pl.Expr:
        """Whether a row's click rate is not the one to expect."""
        return self.is_superseded | is_among(self.unusual)

    @property
    def first_day(self) -> dt.date | None:
        return min((part.day for part in self.fresh + self.replay + self.judged), default=None)


class Model(Artifact):
    """A candidate, in `spec.json` and `weights.npz`."""

    seen: list[str]  # The recent parts that it or an ancestor trained on.
    attributes: list[str]
    warm_started: bool
    rows: int
    batch_size: int
    steps: list[int]
    losses: list[float | None]
    devices: str | None = None


class Importance(Frozen):
    """The AUC that a model loses on one scenario when a group of its inputs is shuffled."""

    scenario: str
    group: str
    loss: float
    margin: float


class Explanation(Artifact):
    importances: list[Importance] = []


class Evaluation(Artifact):
    checks: list[Check] = []
    scenarios: dict[str, SliceSummary] = {}  # The candidate on the judged rows.


class Pushed(Artifact):
    version: int | None  # None if the export failed its check.
