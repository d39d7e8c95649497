"""What a model has learned about the data's shape, apart from its weights."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from trinity_tf.config import Config, ModelConfig
from trinity_tf.features import cells
from trinity_tf.features.cells import ACTIONS, WINDOWS

MAX_TOKENS = 500_000  # For each side. Past it, the least frequent values are forgotten.
MIN_DURATIONS = 20


class Side(BaseModel):
    """The user's or the item's inputs. The first categorical one is the id."""

    model_config = ConfigDict(frozen=True)

    categorical: list[str]
    numeric: list[str] = []
    tokens: list[tuple[int, str]] = []  # (position in `categorical`, value); token 0 is implied.

    @property
    def attributes(self) -> list[str]:
        return sorted({*self.categorical[1:], *self.numeric})

    def grown(self, rows: pl.DataFrame, names: list[str], numeric: set[str], least: int) -> "Side":
        categorical = _appended(self.categorical, (n for n in names if n not in numeric))
        counts = {
            (field, value): count
            for field, name in enumerate(categorical)
            if name in rows.columns and name not in numeric
            for value, count in _common_values(rows[name], least)
        }
        tokens = _appended(self.tokens, counts)
        if len(tokens) > MAX_TOKENS:
            tokens = sorted(tokens, key=lambda token: -counts.get(token, 0))[:MAX_TOKENS]
        numbers = _appended(self.numeric, (name for name in names if name in numeric))
        return Side(categorical=categorical, numeric=numbers, tokens=tokens)


class Spec(BaseModel):
    """Lists only ever grow at the end, so a position keeps its meaning from model to model.

    Scenario and card type 0 mean unknown, and the lists start at 1. In `groups`, scenario 0 is the
    tensor's `all`.
    """

    model_config = ConfigDict(frozen=True, ignored_types=(cached_property,))

    model: ModelConfig
    scenarios: list[str] = []
    card_types: list[str] = []
    groups: list[tuple[int, int]] = []
    crosses: list[str] = []
    user: Side = Side(categorical=["user_id"])
    item: Side = Side(categorical=["item_id"])
    rates: list[float] = []  # Click rates: overall, then by scenario.
    dwell: float = 0  # The mean of `log1p(duration)`.
    duration_edges: list[float] = []
    class_seconds: list[float] = []

    @cached_property
    def user_cells(self) -> list[str]:
        scenarios = [None, *self.scenarios]
        tensor = [
            cells.user_cell(window, scenarios[scenario], self.card_types[card - 1], action)
            for scenario, card in self.groups
            for window in WINDOWS
            for action in ACTIONS
        ]
        return [*tensor, *cells.USER_EXTRAS]

    @cached_property
    def item_cells(self) -> list[str]:
        tensor = [
            cells.item_cell(window, scenario, action)
            for scenario in (None, *self.scenarios)
            for window in WINDOWS
            for action in ACTIONS
        ]
        crosses = [name for attribute in self.crosses for name in cells.cross_cells(attribute)]
        return [*tensor, *cells.ITEM_EXTRAS, *cells.PAIR_CELLS, *crosses]

    @property
    def attributes(self) -> list[str]:
        return self.user.attributes + self.item.attributes

    @property
    def heads(self) -> int:
        return 1 + len(self.duration_edges)

    @property
    def satisfied_after_s(self) -> float:
        """A click satisfies when it lasts longer than this; -1 where every click does."""
        bounds = [-1.0, *self.duration_edges]
        return bounds[min(self.model.satisfied_class, len(bounds)) - 1]

    def grown(
        self,
        rows: pl.DataFrame,
        attributes: list[str],
        numeric: set[str],
        config: Config,
        counted: list[str],
    ) -> "Spec":
        """This spec with what `rows` add, whose examples have the columns `counted`.

        Each row stands for `weight` rows of the log.
        """
        scenarios = _appended(self.scenarios, rows["scenario"].unique())
        card_types = _appended(self.card_types, rows["card_type"].unique())
        grid = ((s, c + 1) for s in range(len(scenarios) + 1) for c in range(len(card_types)))
        least = config.training.min_token_count
        user, item = (
            side.grown(rows, [n for n in attributes if n.startswith(prefix)], numeric, least)
            for side, prefix in ((self.user, "user_"), (self.item, "item_"))
        )
        crossed = (name for name in attributes if cells.cross_cells(name)[0] in counted)
        grown = Spec(
            model=config.model,
            scenarios=scenarios,
            card_types=card_types,
            groups=_appended(self.groups, grid),
            crosses=_appended(self.crosses, crossed),
            user=user,
            item=item,
            rates=self._rates(rows, scenarios),
        )
        return grown.model_copy(update=self._durations(rows, config.model.duration_classes))

    def _rates(self, rows: pl.DataFrame, scenarios: list[str]) -> list[float]:
        rate = ((pl.col("click") * pl.col("weight")).sum() + 0.5) / (pl.col("weight").sum() + 1)
        rates = dict(zip(self.scenarios, self.rates[1:], strict=True))
        rates |= dict(rows.group_by("scenario").agg(rate).iter_rows())
        return [rows.select(rate).item(), *(rates[name] for name in scenarios)]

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


def _common_values(column: pl.Series, least: int) -> list[tuple]:
    return column.drop_nulls().value_counts(name="rows").filter(pl.col("rows") >= least).rows()


def _appended(known: list, found: Iterable) -> list:
    return [*known, *sorted(set(found) - set(known))]
