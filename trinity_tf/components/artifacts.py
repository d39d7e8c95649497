"""What the standard components make."""

import datetime as dt
from pathlib import Path
from typing import Literal

import polars as pl

from trinity_tf.components.base import Artifact
from trinity_tf.evaluation.findings import Finding
from trinity_tf.evaluation.gate import Check
from trinity_tf.evaluation.labels import SliceSummary
from trinity_tf.logs.writer import scan_file, shard_file
from trinity_tf.models.sampling import unsampled
from trinity_tf.runs.records import Frozen
from trinity_tf.schema.features import Features

Share = Literal["train", "holdout"]
SHARES: tuple[Share, ...] = ("train", "holdout")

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
    amended: list[dt.date] = []  # Earlier days whose clicks or durations came with this one.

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
    numeric: list[str]
    categorical: list[str]
    features: Features
    outdated: bool = False  # Counted by rules that have changed since.
    leaks: dict[str, str]  # Attributes left out because they give the click away, and how.
    shards: int | None = None
    sampled: list[Share] = []  # The large ones, which have a sample in `sample-<share>.parquet`.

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


class Monitoring(Artifact):
    """The day's click rates, and how the model that was serving did on it."""

    version: int | None
    scenarios: dict[str, SliceSummary]
    duplicate_share: float
    guest_shares: dict[str, float] = {}  # By scenario.
    calibration: dict[str, list[tuple[float, float, int]]] = {}


class Statistics(Artifact):
    """TFDV statistics in `statistics.pb`: all rows first, then each scenario."""

    sampled_rows: int


class Schema(Artifact):
    """The TFDV schema that the day was held to, in `schema.pbtxt`."""

    inferred_from: dt.date | None  # None for the user's own schema.


class Validation(Artifact):
    """The findings, worst first. TFDV's own are in `anomalies.pbtxt`."""

    findings: list[Finding]
    adopted: list[dt.date] = []  # Blocked days that this day shows to have been the new normal.


class Part(Frozen):
    """One share of one day's examples."""

    day: dt.date
    share: Share
    examples: str
    amended_by: list[str] = []  # The `Events` of later days that bring outcomes for its rows.

    @property
    def name(self) -> str:
        return f"{self.day}/{self.share}"


class Split(Artifact):
    """Which rows the candidate learns from, and which judge it."""

    fresh: list[Part]  # Not yet seen by the deployed model.
    replay: list[Part]
    judged: list[Part]
    normal_since: dt.date | None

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


class Evaluation(Artifact):
    checks: list[Check] = []
    scenarios: dict[str, SliceSummary] = {}  # The candidate on the judged rows.


class Pushed(Artifact):
    version: int | None  # None if the export failed its check.
