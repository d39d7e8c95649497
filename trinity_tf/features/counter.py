"""Point-in-time counts for a log's rows. A window is `[t - w, t)`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from trinity_tf.features.cells import WINDOWS, Layout
from trinity_tf.features.kernel import (
    NEVER,
    Ints,
    Timeline,
    build_timeline,
    transposed,
    window_sums,
)
from trinity_tf.logs.columns import DEFAULT_CARD_TYPE
from trinity_tf.logs.values import as_text

_SECOND = 10**9
WINDOWS_NS = np.array(list(WINDOWS.values())) * _SECOND
_BLOCK_CELLS = 2**23  # Counts per block: 32 MB.

HISTORY_NS = int(WINDOWS_NS[-1])


def with_card_type(log: pl.DataFrame) -> pl.DataFrame:
    """Gives the rows that have no card type the default one."""
    given = pl.col("card_type") if "card_type" in log.columns else pl.lit(None, pl.String)
    return log.with_columns(given.fill_null(DEFAULT_CARD_TYPE).alias("card_type"))


def layout_of(events: pl.DataFrame, crosses: Sequence[str] = ()) -> Layout:
    events = with_card_type(events)
    return Layout(
        sorted(events["scenario"].unique()), sorted(events["card_type"].unique()), crosses
    )


def whole_seconds(ages: Ints) -> Ints:
    """Rounds up, which leaves 0 to mean no event."""
    return np.where(ages == NEVER, 0, -(-ages // _SECOND)).astype(np.int32)


def dwell(seconds: Any) -> tuple[Any, Any]:
    """Durations in nanoseconds, and what each adds to a dwell sum. Whole numbers sum exactly."""
    return np.rint(seconds * _SECOND).astype(np.int64), np.rint(10 * np.log1p(seconds))


class Counter:
    """Counts, for any rows of `events`, the events that came before each.

    Every row is a view. A click enters at its `click_timestamp`, or else with its view. A
    duration, with or without a click, enters when it has run out.
    """

    def __init__(self, events: pl.DataFrame, layout: Layout) -> None:
        self.events, self.layout = with_card_type(events), layout
        self._time = events["timestamp"].to_physical().to_numpy()
        self._clicked = (self._optional("click", pl.Int8) == 1).arg_true().to_numpy()
        click_time = self._optional("click_timestamp", events["timestamp"].dtype)
        click_time = click_time.fill_null(events["timestamp"]).gather(self._clicked)
        self._click_time = click_time.to_physical().to_numpy()
        self._scenario = self._position("scenario", layout.scenarios)
        self._user = _Keys(events["user_id"])

    def tensor(self) -> Iterator[pl.DataFrame]:
        """Yields the rows, in blocks, with the user tensor's columns added."""
        names = self.layout.tensor_cells
        for rows in self._blocks(0, None, len(names)):
            yield self._table(rows, names, [self._sums(self._user_timeline, self._user, rows)[0]])

    def features(self, start: int = 0, stop: int | None = None) -> Iterator[pl.DataFrame]:
        """Yields rows `start:stop`, in blocks, with every count that the model takes."""
        names = self.layout.user_cells + self.layout.item_cells
        sides, pairs = self._feature_timelines
        for rows in self._blocks(start, stop, len(names)):
            parts = []
            for keys, actions, timed in sides:
                sums, ages = self._sums(actions, keys, rows)
                parts += [
                    sums,
                    whole_seconds(ages),
                    self._sums(timed, keys, rows, WINDOWS_NS[-1:])[0],
                ]
            for keys, actions, windows in pairs:
                parts.append(self._sums(actions, keys, rows, windows)[0] * keys.known[rows, None])
            yield self._table(rows, names, parts)

    @cached_property
    def _feature_timelines(
        self,
    ) -> tuple[list[tuple["_Keys", Timeline, Timeline]], list[tuple["_Keys", Timeline, Ints]]]:
        item, scenarios = _Keys(self.events["item_id"]), len(self.layout.scenarios)
        item_actions = self._actions(item, self._scenario, scenarios, scenarios + 1)
        sides = [(self._user, self._user_timeline), (item, item_actions)]
        pairs = [(self._user.paired(item), WINDOWS_NS)]
        for name in self.layout.crosses:
            values = _Keys(as_text(self._optional(name, pl.String)))
            pairs.append((self._user.paired(values), WINDOWS_NS[-1:]))
        return (
            [(keys, actions, self._dwell(keys)) for keys, actions in sides],
            [(keys, self._actions(keys, 0, 0, 1), windows) for keys, windows in pairs],
        )

    @cached_property
    def _user_timeline(self) -> Timeline:
        scenarios, cards = len(self.layout.scenarios), len(self.layout.card_types)
        card = self._position("card_type", self.layout.card_types)
        slot, total = self._scenario * cards + card, scenarios * cards + card
        return self._actions(self._user, slot, total, (scenarios + 1) * cards)

    def _actions(self, keys: "_Keys", slot: Ints | int, total: Ints | int, slots: int) -> Timeline:
        """Views and clicks: each slot has a view cell and then a click cell."""

        def cells(slot: Ints | int) -> Ints:
            view = np.broadcast_to(np.asarray(slot, np.int16) * 2, self._time.shape)
            return np.concatenate([view, view[self._clicked] + 1])

        key = np.concatenate([keys.code, keys.code[self._clicked]])
        time = np.concatenate([self._time, self._click_time])
        ones = np.ones(len(key), np.int16)
        return build_timeline(keys.count, 2 * slots, key, time, cells(slot), cells(total), ones)

    def _dwell(self, keys: "_Keys") -> Timeline:
        """Finished durations: one cell counts them, and one sums their logarithms."""
        seconds = self._optional("duration_s", pl.Float64).to_numpy()
        start, timed = self._time.copy(), ~np.isnan(seconds)
        start[self._clicked] = self._click_time
        (length, logarithm), key = dwell(seconds[timed]), keys.code[timed]
        time = start[timed] + length
        cell = np.repeat(np.arange(2, dtype=np.int16), len(key))
        amount = np.concatenate([np.ones(len(key)), logarithm])
        events = np.tile(key, 2), np.tile(time, 2), cell, cell, amount.astype(np.int16)
        return build_timeline(keys.count, 2, *events)

    def _sums(
        self, timeline: Timeline, keys: "_Keys", rows: slice, windows: Ints = WINDOWS_NS
    ) -> tuple[Ints, Ints]:
        return window_sums(timeline, keys.code[rows], self._time[rows], windows)

    def _blocks(self, start: int, stop: int | None, width: int) -> Iterator[slice]:
        step = max(_BLOCK_CELLS // max(width, 1), 1)
        stop = self.events.height if stop is None else stop
        for first in range(start, max(stop, start + 1), step):
            yield slice(first, min(first + step, stop))

    def _table(self, rows: slice, names: list[str], parts: list[Ints]) -> pl.DataFrame:
        counts = [column for part in parts for column in transposed(part)]
        columns = [pl.Series(name, column) for name, column in zip(names, counts, strict=True)]
        return self.events[rows].drop(names, strict=False).hstack(columns)

    def _optional(self, name: str, dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
        absent = pl.repeat(None, self.events.height, dtype=dtype, eager=True)
        return self.events.get_column(name, default=absent)

    def _position(self, name: str, values: Sequence[str]) -> Ints:
        return self.events[name].cast(pl.Enum(values)).to_physical().cast(pl.Int16).to_numpy()


class _Keys:
    """A column as codes from 0 to `count - 1`. Empty cells share a code and are not `known`."""

    def __init__(self, column: pl.Series) -> None:
        self.known = column.is_not_null().to_numpy()
        if column.dtype == pl.String:
            codes = column.cast(pl.Categorical(pl.Categories.random())).to_physical()
        else:
            codes = column.rank("dense") - 1
        self.code = (codes.cast(pl.Int32) + 1).fill_null(0).to_numpy()
        self.count = int(self.code.max(initial=0)) + 1

    def paired(self, other: "_Keys") -> "_Keys":
        pair = _Keys(pl.Series(self.code.astype(np.int64) * other.count + other.code))
        pair.known = other.known
        return pair
