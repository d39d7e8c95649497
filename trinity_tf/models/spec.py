"""What a model has learned about the data's shape, apart from its weights."""

from functools import cached_property

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from trinity_tf.features.attributes import Attributes, optional_counts, tastes_for
from trinity_tf.features.clock import Clock
from trinity_tf.models.sides import Side, appended
from trinity_tf.schema.attributes import LOCAL_HOUR, PER_REQUEST, age_of
from trinity_tf.schema.columns import POSITION, attributes
from trinity_tf.schema.config import Config, ModelConfig
from trinity_tf.schema.features import (
    COUNTS,
    SURFACE,
    TASTE_UNIT,
    TASTE_ZERO,
    TENSOR,
    Count,
    Features,
    Group,
    cross,
    window_seconds,
)
from trinity_tf.schema.log_config import LogConfig
from trinity_tf.schema.variants import VARIANTS, Variant

MIN_DURATIONS = 20

_DELAY_QUANTILES = 20
_MIN_TASTES, _LEAST_SPREAD = 20, 1e-4


class Spec(BaseModel):
    """Lists only ever grow at the end, so a position keeps its meaning from model to model.

    Scenario and card type 0 mean unknown, and the lists start at 1. In `groups`, scenario 0 is the
    tensor's `all`.
    """

    model_config = ConfigDict(frozen=True, ignored_types=(cached_property,))

    model: ModelConfig
    own_network: str | None = None  # A user's Keras architecture, in place of the model's.
    features: Features = Features()
    outcomes: list[str] = []
    scenarios: list[str] = []
    card_types: list[str] = []
    groups: list[tuple[int, int]] = []
    user: Side = Side(categorical=["user_id"])
    item: Side = Side(categorical=["item_id"])
    clock: Clock = Clock()
    has_position: bool = False
    rates: list[float] = []  # Click rates: overall, then by scenario.
    click_delays: list[float] = []  # Seconds from a view to its click, at evenly spaced quantiles.
    dwell: float = 0  # The mean of `log1p(duration)`.
    depth: float = 0  # The mean of `log1p(position)`.
    reaction_rates: dict[str, float] = {}
    taste_scales: dict[str, tuple[float, float]] = {}  # Each cell's mean and deviation.
    duration_edges: list[float] = []
    class_seconds: list[float] = []

    @classmethod
    def empty(cls, config: Config, own_network: str | None = None) -> "Spec":
        features = Features(windows=config.features.windows)
        return cls(model=config.model, own_network=own_network, features=features)

    @property
    def variant(self) -> Variant:
        return VARIANTS[self.model.name]

    @property
    def is_live(self) -> bool:
        """Whether the model follows each scenario's click rate within the day."""
        return self.variant.extras and SURFACE in self.features.counts

    @property
    def attributes(self) -> list[str]:
        return self.user.attributes + self.item.attributes

    def reads_ignored(self, config: LogConfig) -> bool:
        """Whether it takes a column that is now in `log.ignore`."""
        ages = [*map(age_of, self.clock.times)]
        read = [name for name in (*self.attributes, *self.clock.times) if name not in ages]
        return attributes(read, config) != read or (self.has_position and POSITION in config.ignore)

    @property
    def group_fields(self) -> int:
        """The cells in each of the tensor's groups."""
        return len(self.features.windows) * len(TENSOR.measures)

    @property
    def last_day_fields(self) -> np.ndarray:
        """For each of a group's fields, the one that covers its part within the last day."""
        lengths = np.array([window_seconds(window) for window in self.features.windows])
        longest_within = max((lengths <= window_seconds("1d")).sum() - 1, 0)
        fields = np.arange(self.group_fields).reshape(len(lengths), -1)
        return fields[np.minimum(np.arange(len(lengths)), longest_within)].ravel()

    @cached_property
    def user_cells(self) -> list[str]:
        return self._side_cells("user")

    @cached_property
    def item_cells(self) -> list[str]:
        return self._side_cells("item") + self.features.taste_cells

    def cells(self, count: Count) -> list[str]:
        """The names of a count's sums, for the scenarios and card types that the model knows."""
        scenarios = [None, *self.scenarios]
        groups: dict[tuple[str, ...], list[Group]] = {
            (): [()],
            ("scenario",): [(scenario,) for scenario in scenarios],
            TENSOR.by: [(scenarios[s], self.card_types[card - 1]) for s, card in self.groups],
        }
        return self.features.cells(count, groups[count.by])

    def span(self, count: Count) -> slice:
        """Where a count's sums lie among its side's cells."""
        cells = self.cells(count)
        start = (self.user_cells if count.side == "user" else self.item_cells).index(cells[0])
        return slice(start, start + len(cells))

    @property
    def satisfied_class(self) -> int:
        """Counted from 1, and at most the longest class that the durations gave."""
        return min(self.model.satisfied_class, len(self.duration_edges) + 1)

    @property
    def satisfied_after_s(self) -> float | None:
        """A click satisfies when it lasts longer than this; None where every click does."""
        return [None, *self.duration_edges][self.satisfied_class - 1]

    def has_network_of(self, other: "Spec") -> bool:
        """Whether weights trained for one of the two can start the other."""

        def shape(spec: Spec) -> tuple:
            sizes = spec.model.model_dump(exclude={"score", "satisfied_class", "satisfied_by"})
            return sizes, spec.own_network, spec.features.windows

        return shape(self) == shape(other)

    def grown(
        self, rows: pl.DataFrame, found: Attributes, config: Config, counted: pl.DataFrame
    ) -> "Spec":
        """This spec with what `rows` add. `counted` are some of them with their counts.

        Each row stands for `weight` rows of the log.
        """
        scenarios = appended(self.scenarios, rows["scenario"].unique())
        card_types = appended(self.card_types, rows["card_type"].unique())
        grid = ((s, c + 1) for s in range(len(scenarios) + 1) for c in range(len(card_types)))
        features = self._grown_features(found, config, counted.columns)
        least = config.training.min_token_count
        clock = Clock(
            timezone=config.log.timezone, times=appended(self.clock.times, found.of("time"))
        )
        if self.variant.extras and "timestamp" in rows and attributes([LOCAL_HOUR], config.log):
            rows = Clock(timezone=clock.timezone).derive(rows)
            found = found.model_copy(update={"kinds": found.kinds | {LOCAL_HOUR: "category"}})
        return self.model_validate(
            {
                "model": config.model,
                "own_network": self.own_network,
                "features": features,
                "outcomes": config.log.outcomes,
                "scenarios": scenarios,
                "card_types": card_types,
                "groups": appended(self.groups, grid),
                "user": self.user.grown(rows, found, PER_REQUEST, least),
                "item": self.item.grown(rows, found, ("item_",), least),
                "clock": clock,
                "has_position": self.has_position or found.has_position,
                "depth": _mean(rows, POSITION, pl.col(POSITION).log1p()) or self.depth,
                "reaction_rates": {n: _mean(rows, n, pl.col(n)) for n in config.log.outcomes},
                "taste_scales": self.taste_scales | _taste_scales(counted, features.taste_cells),
                "rates": self._rates(rows, scenarios),
                "click_delays": _click_delays(rows),
                **self._durations(rows, config.model.duration_classes),
            }
        )

    def _grown_features(self, found: Attributes, config: Config, counted: list[str]) -> Features:
        crosses = [cross(name) for name in sorted(found.categorical) if name.startswith("item_")]
        wanted = [*crosses, *optional_counts(found, config)]
        counts = (count for count in wanted if self.features.cells(count)[0] in counted)
        tastes = (taste for taste in tastes_for(found) if taste.cells[0] in counted)
        return self.features.adding([*COUNTS, *counts], tastes=tastes)

    def _side_cells(self, side: str) -> list[str]:
        counts = (count for count in self.features.counts if count.side == side)
        return [name for count in counts for name in (*self.cells(count), *count.age_cells)]

    def _rates(self, rows: pl.DataFrame, scenarios: list[str]) -> list[float]:
        """The rates of late, as in the calibration."""
        weight = pl.col("weight") * (pl.col("recency") if "recency" in rows.columns else 1)
        recent = rows.select("scenario", "click", weight).filter(pl.col("weight") > 0)
        # The newest rows count whole, or a scenario with only old ones would drift to one half.
        say = pl.col("weight") / pl.col("weight").max().clip(upper_bound=1)
        rate = ((pl.col("click") * say).sum() + 0.5) / (say.sum() + 1)
        overall = recent.select(rate).item()
        rates = dict(zip(self.scenarios, self.rates[1:], strict=True))
        rates |= dict(recent.group_by("scenario").agg(rate).iter_rows())
        return [overall, *(rates.get(name, overall) for name in scenarios)]

    def _durations(self, rows: pl.DataFrame, classes: int) -> dict[str, object]:
        """Edges are set once, so that a class and `p_satisfied` keep their meaning."""
        watched = rows.select("click", "duration_s", "weight").drop_nulls()
        timed = watched.filter(pl.col("click") == 1)
        if timed.height < MIN_DURATIONS:
            return self.model_dump(include={"dwell", "duration_edges", "class_seconds"})
        seconds, weight = timed["duration_s"].to_numpy(), timed["weight"].to_numpy()
        edges = self.duration_edges
        if not edges:
            quantiles = np.quantile(seconds, np.arange(1, classes) / classes, method="lower")
            edges = np.unique(quantiles[quantiles < seconds.max()]).tolist()
        position = np.searchsorted(edges, seconds)
        total = np.bincount(position, weight, len(edges) + 1)
        means = np.bincount(position, weight * seconds, len(edges) + 1) / np.maximum(total, 1e-9)
        return {
            "dwell": float(np.average(watched["duration_s"].log1p(), weights=watched["weight"])),
            "duration_edges": edges,
            "class_seconds": np.maximum(means, [0, *edges]).tolist() if edges else [],
        }


def _mean(rows: pl.DataFrame, column: str, value: pl.Expr) -> float:
    """Over the log's rows that have `column`; 0 if none has."""
    if column not in rows.columns or not rows[column].count():
        return 0
    weight = pl.col("weight").filter(value.is_not_null())
    return rows.select((value * pl.col("weight")).sum() / weight.sum()).item()


def _click_delays(rows: pl.DataFrame) -> list[float]:
    if not {"timestamp", "click_timestamp"} <= set(rows.columns):
        return []
    delay = (pl.col("click_timestamp") - pl.col("timestamp")).dt.total_seconds().fill_null(0)
    seconds = rows.select(delay.filter(pl.col("click") == 1)).to_series().to_numpy()
    middles = (np.arange(_DELAY_QUANTILES) + 0.5) / _DELAY_QUANTILES
    return np.quantile(seconds, middles).tolist() if len(seconds) else []


def _taste_scales(rows: pl.DataFrame, cells: list[str]) -> dict[str, tuple[float, float]]:
    scales = {}
    for name in (name for name in cells if name in rows.columns):
        values = (rows[name].filter(rows[name] > 0).to_numpy() - TASTE_ZERO) / TASTE_UNIT
        if len(values) >= _MIN_TASTES and values.std() > _LEAST_SPREAD:
            scales[name] = float(values.mean()), float(values.std())
    return scales
