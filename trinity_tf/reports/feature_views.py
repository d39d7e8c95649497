"""TFDV's statistics protos as rows for a table. TFDV's own view needs the internet."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from tensorflow_metadata.proto.v0 import statistics_pb2

from trinity_tf.components.artifacts import ALL_ROWS, SLICE_PREFIX
from trinity_tf.engines.identities import anonymise
from trinity_tf.reports.distributions import Bins, shared_bins, shift
from trinity_tf.schema.columns import is_attribute
from trinity_tf.schema.features import is_cell
from trinity_tf.schema.glossary import SURFACE, family_of, meaning_of

_MOVED = 5  # Of the log's columns, and as many of the counts.
_LEAST_SHIFT = 0.02
_FIGURES = ("missing", "zeros", "mean", "mean_before", "shift", "std", "median", "max", "distinct")


@dataclass(frozen=True)
class FeatureView:
    """One feature in one scenario, or with None in all rows."""

    name: str
    scenario: str | None
    bins: Bins
    missing: float
    shift: float | None
    zeros: float | None = None
    mean: float | None = None
    mean_before: float | None = None
    std: float | None = None
    median: float | None = None
    max: float | None = None
    distinct: int | None = None

    @property
    def biggest_move(self) -> tuple[str, float, float]:
        """The bin whose share changed most, with that share before and now."""
        moves = zip(self.bins.labels, self.bins.before, self.bins.now, strict=True)
        return max(moves, key=lambda move: abs(move[2] - move[1]))


def stored_statistics(folder: Path) -> Any:
    stored = (folder / "statistics.pb").read_bytes()
    statistics = statistics_pb2.DatasetFeatureStatisticsList.FromString(stored)
    anonymise(statistics)  # Earlier releases stored users' ids.
    return statistics


def feature_views(today: Any, before: Any | None) -> list[FeatureView]:
    """A count that is zero throughout a scenario, on both days, is left out there."""
    earlier = {
        (dataset.name, feature.path.step[0]): (feature, dataset.num_examples)
        for dataset in (before.datasets if before else ())
        for feature in dataset.features
    }
    views = []
    for dataset in today.datasets:
        scenario = None if dataset.name == ALL_ROWS else dataset.name.removeprefix(SLICE_PREFIX)
        for feature in dataset.features:
            name = feature.path.step[0]
            then, rows_then = earlier.get((dataset.name, name), (None, 0))
            is_idle = is_cell(name) and not (feature.num_stats.max or (then and then.num_stats.max))
            if not (scenario and is_idle):
                views.append(_view(scenario, feature, dataset.num_examples, then, rows_then))
    return views


def moved_most(views: list[FeatureView]) -> list[FeatureView]:
    """Each feature where it moved most. A scenario's own counts move with its traffic, always."""
    worst: dict[str, FeatureView] = {}
    for view in sorted(views, key=lambda view: -(view.shift or 0)):
        if (view.shift or 0) >= _LEAST_SHIFT and _group(view.name) != SURFACE:
            worst.setdefault(view.name, view)
    columns = [view for view in worst.values() if not is_cell(view.name)]
    counts = [view for view in worst.values() if is_cell(view.name)]
    return columns[:_MOVED] + counts[:_MOVED]


def as_table(views: list[FeatureView]) -> pl.DataFrame:
    rows = [(v.name, v.scenario, *(getattr(v, name) for name in _FIGURES)) for v in views]
    schema = {"feature": pl.String, "scenario": pl.String} | dict.fromkeys(_FIGURES, pl.Float64)
    return pl.DataFrame(rows, schema, orient="row")


def for_the_script(views: list[FeatureView]) -> dict[str, Any]:
    """What `templates/features.js` reads. Rows are lists, as there may be thousands."""

    def short(value: float | None) -> float | None:
        return None if value is None else float(f"{value:.4g}")

    def row(view: FeatureView) -> list[Any]:
        figures = [short(getattr(view, name)) for name in _FIGURES]
        now, before = ([round(p, 4) for p in day] for day in (view.bins.now, view.bins.before))
        return [view.name, view.scenario, figures, view.bins.labels, now, before]

    names = dict.fromkeys(view.name for view in views)
    about = {name: [_group(name), meaning_of(name) if is_cell(name) else ""] for name in names}
    return {"figures": _FIGURES, "about": about, "rows": [row(view) for view in views]}


def _group(name: str) -> str:
    if is_cell(name):
        return family_of(name)
    return "Attributes" if is_attribute(name) else "Log columns"


def _view(scenario: str | None, now: Any, rows: int, then: Any, rows_then: int) -> FeatureView:
    name, bins = now.path.step[0], shared_bins(now, then)
    size, missing = _presence(now, rows)
    moved = None
    if bins.now and bins.before:
        size_then, missing_then = _presence(then, rows_then)
        today = [missing, *(share * (1 - missing) for share in bins.now)]
        before = [missing_then, *(share * (1 - missing_then) for share in bins.before)]
        moved = shift(today, before, (size, size_then))
    if now.HasField("string_stats"):
        return FeatureView(name, scenario, bins, missing, moved, distinct=now.string_stats.unique)
    stats = now.num_stats
    return FeatureView(
        name,
        scenario,
        bins,
        missing,
        moved,
        zeros=stats.num_zeros / max(stats.common_stats.num_non_missing, 1),
        mean=stats.mean,
        mean_before=then.num_stats.mean if then and then.HasField("num_stats") else None,
        std=stats.std_dev,
        median=stats.median,
        max=stats.max,
    )


def _presence(feature: Any, rows: int) -> tuple[int, float]:
    """The rows looked at, and the share without a value. Counts have a sample of their own."""
    present = getattr(feature, feature.WhichOneof("stats")).common_stats.num_non_missing
    return (present, 0) if is_cell(feature.path.step[0]) else (rows, 1 - present / rows)
