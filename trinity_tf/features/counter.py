"""Point-in-time counts for a log's rows. A window is `[t - w, t)`."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from trinity_tf.features.cells import WINDOWS, Layout
from trinity_tf.features.kernel import (
    NEVER,
    Ints,
    Timeline,
    build_timeline,
    window_ages,
    window_bounds,
    window_sums,
)
from trinity_tf.logs.columns import DEFAULT_CARD_TYPE
from trinity_tf.logs.values import as_text, keep

_SECOND = 10**9
WINDOWS_NS = np.array(list(WINDOWS.values())) * _SECOND
_BLOCK_CELLS = 2**23  # Counts per block: 32 MB.

HISTORY_NS = int(WINDOWS_NS[-1])
KEYS = ("user_id", "item_id")

# Given some of the rows being counted, numbered from the first of them, returns [count, row].
_Part = Callable[[slice], Ints]


def with_card_type(log: pl.DataFrame) -> pl.DataFrame:
    """Gives the rows that have no card type the default one."""
    given = pl.col("card_type") if "card_type" in log.columns else pl.lit(None, pl.String)
    return log.with_columns(given.fill_null(DEFAULT_CARD_TYPE).alias("card_type"))


def layout_of(events: pl.DataFrame, crosses: Sequence[str] = ()) -> Layout:
    labels = pl.col("scenario", "card_type").unique().sort().implode()
    scenarios, card_types = with_card_type(events).select(labels).row(0)
    return Layout(scenarios, card_types, crosses)


def whole_seconds(ages: Ints) -> Ints:
    """Rounds up, which leaves 0 to mean no event."""
    return np.where(ages == NEVER, 0, -(-ages // _SECOND)).astype(np.int32)


def dwell(seconds: Any) -> tuple[Any, Any]:
    """Durations in nanoseconds, and what each adds to a dwell sum. Whole numbers sum exactly."""
    return np.rint(seconds * _SECOND).astype(np.int64), np.rint(10 * np.log1p(seconds))


class Counter:
    """Counts, for any rows of `events`, the events that came before each.

    Every row is a view. A click enters at its `click_timestamp`, or else with its view. A
    duration, with or without a click, enters when it has run out. A guest, whose `user_id` is null,
    adds to the item's counts and has no history.
    """

    def __init__(self, events: pl.DataFrame, layout: Layout) -> None:
        self.events, self.layout = with_card_type(events), layout
        self._time = events["timestamp"].to_physical().to_numpy()
        self._clicked = (self._optional("click", pl.Int8) == 1).arg_true().to_numpy()
        self._click_time = self._time[self._clicked]
        if "click_timestamp" in events.columns:
            given = events["click_timestamp"].gather(self._clicked).to_physical()
            self._click_time = given.fill_null(pl.Series(self._click_time)).to_numpy()
        self._scenario = self._position("scenario", layout.scenarios)

    def tensor(self) -> Iterator[pl.DataFrame]:
        """Yields the rows, in blocks, with the user tensor's columns added."""
        rows = slice(0, self.events.height)
        parts = [self._sums(self._user_timeline, self._user, rows)]
        return self._blocks(rows, self.layout.tensor_cells, parts)

    def features(
        self, start: int = 0, stop: int | None = None, keys: Sequence[str] = KEYS
    ) -> Iterator[pl.DataFrame]:
        """Yields rows `start:stop`, in blocks, with every count that the model takes.

        With one of the two `keys`, the counts are those that need only that key's own events.
        """
        rows, layout = slice(start, self.events.height if stop is None else stop), self.layout
        names, parts = [], []
        if "user_id" in keys:
            names += layout.user_cells
            parts += self._side(*self._user_side, rows)
        if "item_id" in keys:
            names += layout.own_item_cells
            parts += self._side(*self._item_side, rows)
        if "user_id" in keys:
            names += layout.pair_cells
            parts += (self._sums(p.actions, p.keys, rows, p.windows) for p in self._pair_timelines)
        return self._blocks(rows, names, parts)

    @cached_property
    def _user(self) -> "_Keys":
        return _Keys(self.events["user_id"])

    @cached_property
    def _item(self) -> "_Keys":
        return _Keys(self.events["item_id"])

    @cached_property
    def _user_timeline(self) -> Timeline:
        scenarios, cards = len(self.layout.scenarios), len(self.layout.card_types)
        card = self._position("card_type", self.layout.card_types)
        slot, total = self._scenario * cards + card, scenarios * cards + card
        return self._actions(self._user, slot, total, (scenarios + 1) * cards)

    @cached_property
    def _user_side(self) -> tuple["_Keys", Timeline, Timeline]:
        return self._user, self._user_timeline, self._dwell(self._user)

    @cached_property
    def _item_side(self) -> tuple["_Keys", Timeline, Timeline]:
        scenarios = len(self.layout.scenarios)
        actions = self._actions(self._item, self._scenario, scenarios, scenarios + 1)
        return self._item, actions, self._dwell(self._item)

    @cached_property
    def _pair_timelines(self) -> list["_Pair"]:
        """The user with the item, and then with each crossed attribute."""
        others = [(self._item, WINDOWS_NS)]
        for name in self.layout.crosses:
            others.append((_Keys(as_text(self._optional(name, pl.String))), WINDOWS_NS[-1:]))
        pairs = []
        for values, windows in others:
            keys = self._user.paired(values)
            pairs.append(_Pair(keys, self._actions(keys, 0, 0, 1), windows))
        return pairs

    def _side(self, keys: "_Keys", actions: Timeline, timed: Timeline, rows: slice) -> list[_Part]:
        """A user's or an item's tensor, and then its extras."""
        time = self._time[rows]
        bounds = window_bounds(actions, keys.asked[rows], time, WINDOWS_NS)
        return [
            lambda block: window_sums(actions, bounds[block]),
            lambda block: whole_seconds(window_ages(actions, bounds[block], time[block])),
            self._sums(timed, keys, rows, WINDOWS_NS[-1:]),
        ]

    def _sums(
        self, timeline: Timeline, keys: "_Keys", rows: slice, windows: Ints = WINDOWS_NS
    ) -> _Part:
        bounds = window_bounds(timeline, keys.asked[rows], self._time[rows], windows)
        return lambda block: window_sums(timeline, bounds[block])

    def _actions(self, keys: "_Keys", slot: Ints | int, total: Ints | int, slots: int) -> Timeline:
        """Views and clicks: each slot has a view cell and then a click cell."""
        views = len(self._time)
        payload = np.ones((views + len(self._clicked), 3), np.int16)
        for column, position in enumerate((slot, total)):
            payload[:views, column] = 2 * position
            payload[views:, column] += payload[self._clicked, column]
        key = np.concatenate([keys.code, keys.code[self._clicked]])
        time = np.concatenate([self._time, self._click_time])
        return build_timeline(keys.count, 2 * slots, key, time, payload)

    def _dwell(self, keys: "_Keys") -> Timeline:
        """Finished durations: one cell counts them, and one sums their logarithms."""
        seconds = self._optional("duration_s", pl.Float64).to_numpy()
        start, timed = self._time.copy(), ~np.isnan(seconds)
        start[self._clicked] = self._click_time
        (length, logarithm), key = dwell(seconds[timed]), keys.code[timed]
        payload = np.ones((2, len(key), 3), np.int16)
        payload[0, :, :2], payload[1, :, 2] = 0, logarithm
        time = np.tile(start[timed] + length, 2)
        return build_timeline(keys.count, 2, np.tile(key, 2), time, payload.reshape(-1, 3))

    def _blocks(self, rows: slice, names: list[str], parts: list[_Part]) -> Iterator[pl.DataFrame]:
        table = self.events[rows].drop(names, strict=False)
        step = max(_BLOCK_CELLS // max(len(names), 1), 1)
        for first in range(0, max(table.height, 1), step):
            block = slice(first, first + step)
            counts = (column for part in parts for column in part(block))
            yield table[block].hstack(
                [pl.Series(*pair) for pair in zip(names, counts, strict=True)]
            )

    def _optional(self, name: str, dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
        if name in self.events.columns:
            return self.events[name]
        return pl.repeat(None, self.events.height, dtype=dtype, eager=True)

    def _position(self, name: str, values: Sequence[str]) -> Ints:
        return _cast(self.events[name], pl.Enum(values)).cast(pl.Int16).to_numpy()


def _cast(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The codes of a text column, computed on every core."""
    codes = column.to_frame().lazy().select(pl.first().cast(dtype).to_physical())
    return codes.collect(engine="streaming").to_series()


class _Keys:
    """A column as codes below `count`.

    Empty cells match nothing: their events go under the code 0, and they ask for a code with none.
    """

    def __init__(self, column: pl.Series) -> None:
        if column.dtype == pl.String:
            codes = _cast(column, pl.Categorical(pl.Categories.random()))
        else:
            codes = column.rank("dense") - 1
        self.code = (codes.cast(pl.Int32) + 1).fill_null(0).to_numpy()
        unused = int(self.code.max(initial=0)) + 1
        self.count = unused + 1
        self.asked = np.where(self.code > 0, self.code, unused) if codes.has_nulls() else self.code

    def paired(self, other: "_Keys") -> "_Keys":
        both = pl.Series(self.code.astype(np.int64) * other.count + other.code)
        return _Keys(keep(both, pl.Series((self.code > 0) & (other.code > 0))))


class _Pair(NamedTuple):
    keys: _Keys
    actions: Timeline
    windows: Ints
