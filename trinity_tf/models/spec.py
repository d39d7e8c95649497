"""What a model has learned about the data's shape, apart from its weights."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from trinity_tf.features.attributes import Attributes
from trinity_tf.schema.config import Config, ModelConfig
from trinity_tf.schema.features import (
    COUNTS,
    SURFACE,
    TENSOR,
    Count,
    Features,
    Group,
    cross,
    window_seconds,
)
from trinity_tf.schema.variants import VARIANTS, Variant

MAX_TOKENS = 500_000  # For each side. Past it, the least frequent values are forgotten.
MIN_DURATIONS = 20

_DELAY_QUANTILES = 20


class Side(BaseModel):
    """The user's or the item's inputs. The first categorical one is the id."""

    model_config = ConfigDict(frozen=True)

    categorical: list[str]
    numeric: list[str] = []
    tokens: list[tuple[int, str]] = []  # (position in `categorical`, value); token 0 is implied.

    @property
    def attributes(self) -> list[str]:
        return sorted({*self.categorical[1:], *self.numeric})

    def grown(self, rows: pl.DataFrame, found: Attributes, prefix: str, least: int) -> "Side":
        """With the attributes that start with `prefix`, and the values seen `least` times."""
        categorical = _appended(
            self.categorical, (n for n in found.categorical if n.startswith(prefix))
        )
        counts = {
            (field, value): count
            for field, name in enumerate(categorical)
            if name in rows.columns and name not in found.numeric
            for value, count in _common_values(rows[name], least)
        }
        tokens = _appended(self.tokens, counts)
        if len(tokens) > MAX_TOKENS:
            tokens = sorted(tokens, key=lambda token: -counts.get(token, 0))[:MAX_TOKENS]
        numbers = _appended(
            self.numeric, (name for name in found.numeric if name.startswith(prefix))
        )
        return Side(categorical=categorical, numeric=numbers, tokens=tokens)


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
    rates: list[float] = []  # Click rates: overall, then by scenario.
    click_delays: list[float] = []  # Seconds from a view to its click, at evenly spaced quantiles.
    dwell: float = 0  # The mean of `log1p(duration)`.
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
        return self._side_cells("item")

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
            sizes = spec.model.model_dump(exclude={"score", "satisfied_class"})
            return sizes, spec.own_network, spec.features.windows

        return shape(self) == shape(other)

    def grown(
        self, rows: pl.DataFrame, attributes: Attributes, config: Config, counted: list[str]
    ) -> "Spec":
        """This spec with what `rows` add, whose examples have the columns `counted`.

        Each row stands for `weight` rows of the log.
        """
        scenarios = _appended(self.scenarios, rows["scenario"].unique())
        card_types = _appended(self.card_types, rows["card_type"].unique())
        grid = ((s, c + 1) for s in range(len(scenarios) + 1) for c in range(len(card_types)))
        crosses = (cross(n) for n in sorted(attributes.categorical) if n.startswith("item_"))
        crosses_counted = (c for c in crosses if self.features.cells(c)[0] in counted)
        least = config.training.min_token_count
        return self.model_validate(
            {
                "model": config.model,
                "own_network": self.own_network,
                "features": self.features.adding([*COUNTS, *crosses_counted]),
                "outcomes": config.log.outcomes,
                "scenarios": scenarios,
                "card_types": card_types,
                "groups": _appended(self.groups, grid),
                "user": self.user.grown(rows, attributes, "user_", least),
                "item": self.item.grown(rows, attributes, "item_", least),
                "rates": self._rates(rows, scenarios),
                "click_delays": _click_delays(rows),
                **self._durations(rows, config.model.duration_classes),
            }
        )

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


def _click_delays(rows: pl.DataFrame) -> list[float]:
    if not {"timestamp", "click_timestamp"} <= set(rows.columns):
        return []
    delay = (pl.col("click_timestamp") - pl.col("timestamp")).dt.total_seconds().fill_null(0)
    seconds = rows.select(delay.filter(pl.col("click") == 1)).to_series().to_numpy()
    middles = (np.arange(_DELAY_QUANTILES) + 0.5) / _DELAY_QUANTILES
    return np.quantile(seconds, middles).tolist() if len(seconds) else []


def _common_values(column: pl.Series, least: int) -> list[tuple]:
    return column.drop_nulls().value_counts(name="rows").filter(pl.col("rows") >= least).rows()


def _appended(known: list, found: Iterable) -> list:
    return [*known, *sorted(set(found) - set(known))]
