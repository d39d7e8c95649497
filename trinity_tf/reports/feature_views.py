"""TFDV's statistics protos as rows for a table. TFDV's own view needs the internet."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorflow_metadata.proto.v0 import statistics_pb2

from trinity_tf.components.artifacts import SLICE_PREFIX
from trinity_tf.engines.identities import anonymise
from trinity_tf.reports.pages import number
from trinity_tf.schema.columns import is_attribute
from trinity_tf.schema.features import is_cell

_BARS = 10
_COUNT_GROUPS = {
    "item": "Item counts",
    "pair": "User × item counts",
    "here": "User counts in the scenario",
    "scenario": "Scenario counts",
    "taste": "Tastes",
}


@dataclass(frozen=True)
class FeatureView:
    """`bars` are heights from 0 to 1: a histogram, or the commonest values' shares."""

    name: str
    missing: float
    bars: list[float]
    caption: str
    mean: float | None = None
    deviation: float | None = None
    median: float | None = None
    maximum: float | None = None
    zeros: float | None = None
    unique: int | None = None
    top: str | None = None


@dataclass(frozen=True)
class FeatureRow:
    now: FeatureView
    before: FeatureView | None

    @property
    def shift(self) -> float | None:
        """The mean's move since the day before, in standard deviations."""
        now, before = self.now, self.before
        if before is None or now.mean is None or before.mean is None:
            return None
        spread = max(now.deviation or 0, before.deviation or 0)
        return (now.mean - before.mean) / spread if spread else 0


def feature_groups(today: Path, before: Path | None) -> dict[str, list[FeatureRow]]:
    """The log's columns, the attributes, each kind of count, and then each scenario."""
    earlier = _views(before) if before else {}
    groups: dict[str, list[FeatureRow]] = {}
    for (dataset, name), view in _views(today).items():
        row = FeatureRow(view, earlier.get((dataset, name)))
        groups.setdefault(_group(dataset, name), []).append(row)
    return groups


def _group(dataset: str, name: str) -> str:
    if dataset.startswith(SLICE_PREFIX):
        return f"Scenario {dataset.removeprefix(SLICE_PREFIX)}"
    kind = name.partition("_")[0]
    if not is_cell(name):
        return f"{kind.capitalize()} attributes" if is_attribute(name) else "Log columns"
    if kind[0].isdigit() and name.endswith(("_view", "_click")):
        return f"User counts, {kind}"
    return _COUNT_GROUPS.get(kind, "User recency, dwell and reactions")


def stored_statistics(folder: Path) -> Any:
    stored = (folder / "statistics.pb").read_bytes()
    statistics = statistics_pb2.DatasetFeatureStatisticsList.FromString(stored)
    anonymise(statistics)  # Earlier releases stored users' ids.
    return statistics


def _views(folder: Path) -> dict[tuple[str, str], FeatureView]:
    return {
        (dataset.name, feature.path.step[0]): _view(feature, dataset.num_examples)
        for dataset in stored_statistics(folder).datasets
        for feature in dataset.features
    }


def _view(feature: Any, rows: int) -> FeatureView:
    name, stats = feature.path.step[0], getattr(feature, feature.WhichOneof("stats"))
    present = max(stats.common_stats.num_non_missing, 1)
    # The counts come from a smaller sample than the log's columns, and are never missing.
    missing = 0 if is_cell(name) else 1 - present / rows
    if feature.HasField("string_stats"):
        top = stats.rank_histogram.buckets[:_BARS]
        shares = [f"{b.label[:40]} ({b.sample_count / present:.1%})" for b in top]
        bars = _scaled([bucket.sample_count for bucket in top])
        return FeatureView(
            name, missing, bars, ", ".join(shares), unique=stats.unique, top=", ".join(shares[:3])
        )
    buckets = stats.histograms[0].buckets if stats.histograms else []
    return FeatureView(
        name,
        missing,
        _scaled([bucket.sample_count for bucket in buckets]),
        f"{number(stats.min)} to {number(stats.max)}",
        stats.mean,
        stats.std_dev,
        stats.median,
        stats.max,
        stats.num_zeros / present,
    )


def _scaled(counts: list[float]) -> list[float]:
    """Square roots, so that a long tail shows beside a spike at zero."""
    top = max(counts, default=0) or 1
    return [(max(count, 0) / top) ** 0.5 for count in counts]
