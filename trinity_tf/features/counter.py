"""Point-in-time counts for a log's rows."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from trinity_tf.features.kernel import (
    NEVER,
    Ints,
    Timeline,
    build_timeline,
    window_ages,
    window_bounds,
    window_sums,
)
from trinity_tf.features.layout import Layout, with_card_type
from trinity_tf.features.measures import HISTORY_NS, Impressions, entries, whole_seconds, windows_ns
from trinity_tf.features.taste import Contents, Trail, taste_cells
from trinity_tf.logs.content import distinct
from trinity_tf.logs.values import as_text, keep
from trinity_tf.schema.columns import POSITION
from trinity_tf.schema.features import ACTIONS, TENSOR, Count, Taste
from trinity_tf.schema.tasks import CLICK, time_column

_BLOCK_CELLS = 2**23  # Counts per block: 32 MB.

# Given some of the rows being counted, numbered from the first of them, returns [cell, row].
_Part = Callable[[slice], Ints]


class EventCounter:
    """Counts, for any rows of `events`, the events that came before each.

    A guest, whose `user_id` is null, adds to the item's counts and has no history.
    """

    def __init__(self, events: pl.DataFrame, layout: Layout) -> None:
        self.events, self.layout = with_card_type(events), layout
        self._time = events["timestamp"].to_physical().to_numpy()
        self._user_time = self._time
        self._keys: dict[tuple[str, ...], _Keys] = {}
        self._timelines: dict[Count, Timeline] = {}
        self._contents: dict[Taste, tuple[Contents, Ints, list[Timeline]]] = {}

    def with_users_at(self, time: Ints) -> "EventCounter":
        """A counter that gives all that is the user's as it stood at each row's `time`."""
        other = copy.copy(self)  # The two share what they have sorted.
        other._user_time = time
        return other

    def tensor(self) -> Iterator[pl.DataFrame]:
        """Yields the rows, in blocks, with the user tensor's columns added."""
        rows = slice(0, self.events.height)
        sums, _ages = self._parts(TENSOR, rows)
        return self._blocks(rows, self.layout.tensor_cells, [sums])

    def features(
        self, start: int = 0, stop: int | None = None, counts: Sequence[Count] | None = None
    ) -> Iterator[pl.DataFrame]:
        """Yields rows `start:stop`, in blocks, with these `counts` or all of the layout's.

        The tastes come with the user tensor.
        """
        rows = slice(start, self.events.height if stop is None else stop)
        counts = counts or self.layout.features.counts
        parts = [part for count in counts for part in self._parts(count, rows)]
        names = self.layout.cells(counts)
        for taste in self.layout.features.tastes if TENSOR in counts else ():
            names += taste.cells
            parts.append(self._taste(taste, rows))
        return self._blocks(rows, names, parts)

    def _taste(self, taste: Taste, rows: slice) -> _Part:
        contents, content, timelines = self._content(taste)
        users, time = self._codes(TENSOR.key).asked[rows], self._user_time[rows]
        trails = []
        for timeline in timelines:
            last, first = window_bounds(timeline, users, time, np.array([HISTORY_NS])).T
            trails.append(Trail(timeline.time, timeline.payload[:, -1], first, last))
        seen, clicked = trails
        cells = taste_cells(contents, seen, clicked, content[rows])
        return lambda block: cells[:, block]

    def _content(self, taste: Taste) -> tuple[Contents, Ints, list[Timeline]]:
        """Each event's content, and users' views and clicks with that for an amount."""
        if taste not in self._contents:
            column = self._optional(taste.attribute, pl.String)
            values, numbers = distinct(column if column.dtype == pl.String else as_text(column))
            contents, users = Contents(taste), self._codes(TENSOR.key)
            content = np.append(0, contents.add(values))[numbers]
            timelines = []
            for time in (entries(measure, self._shown).time for measure in ACTIONS):
                rows = np.flatnonzero((time != NEVER) & (content > 0))
                payload = np.zeros((len(rows), 3), np.int32)
                payload[:, -1] = content[rows]
                timelines.append(
                    build_timeline(users.count, 1, users.code[rows], time[rows], payload)
                )
            self._contents[taste] = contents, content, timelines
        return self._contents[taste]

    def _parts(self, count: Count, rows: slice) -> list[_Part]:
        """A count's sums, and its ages if it has any."""
        timeline = self._timeline(count)
        time = (self._user_time if count.owner == "user_id" else self._time)[rows]
        windows = windows_ns(self.layout.features, count)
        bounds = window_bounds(timeline, self._codes(count.key).asked[rows], time, windows)

        def sums(block: slice) -> Ints:
            return window_sums(timeline, bounds[block])

        def ages(block: slice) -> Ints:
            return whole_seconds(window_ages(timeline, bounds[block], time[block]))

        return [sums, ages] if count.ages else [sums]

    def _timeline(self, count: Count) -> Timeline:
        if count not in self._timelines:
            keys, slots = self._codes(count.key), self.layout.slots(count)
            key, time, payload = [], [], []
            for measure in count.measures:
                added = entries(measure, self._shown)
                happened = added.time != NEVER
                rows = slice(None) if happened.all() else np.flatnonzero(happened)
                key.append(keys.code[rows])
                time.append(added.time[rows])
                payload.append(slots.payload(measure, self._labels[rows], added.amount[rows]))
            joined = map(np.concatenate, (key, time, payload))
            self._timelines[count] = build_timeline(keys.count, slots.cells, *joined)
        return self._timelines[count]

    def _codes(self, key: tuple[str, ...]) -> "_Keys":
        if key not in self._keys:
            if len(key) == 1:
                column = self._optional(key[0], pl.String)
                self._keys[key] = _Keys(column if column.dtype == pl.String else as_text(column))
            else:
                self._keys[key] = self._codes(key[:-1]).paired(self._codes(key[-1:]))
        return self._keys[key]

    @cached_property
    def _shown(self) -> Impressions:
        return Impressions(
            self._time,
            self._happened_at(CLICK, unless_given=pl.Series(self._time)),
            self._optional("duration_s", pl.Float64).to_numpy(),
            self.events[POSITION].fill_null(-1).to_numpy() if POSITION in self.events else None,
            {name: self._happened_at(name, 0) for name in self.layout.features.reactions},
        )

    def _happened_at(self, outcome: str, unless_given: pl.Series | int) -> Ints:
        given = self._optional(time_column(outcome), pl.Int64).to_physical()
        happened = pl.lit(self._optional(outcome, pl.Int8)) == 1
        time = pl.when(happened).then(pl.coalesce(given, unless_given)).otherwise(NEVER)
        return pl.select(time).to_series().to_numpy()

    @cached_property
    def _labels(self) -> Ints:
        scenarios, card_types = self.layout.scenarios, self.layout.card_types
        scenario = _cast(self.events["scenario"], pl.Enum(scenarios)).cast(pl.Int16)
        card_type = _cast(self.events["card_type"], pl.Enum(card_types)).cast(pl.Int16)
        return (scenario * len(card_types) + card_type).to_numpy()

    def _blocks(self, rows: slice, names: list[str], parts: list[_Part]) -> Iterator[pl.DataFrame]:
        table = self.events[rows].drop(names, strict=False)
        step = max(_BLOCK_CELLS // max(len(names), 1), 1)
        for first in range(0, max(table.height, 1), step):
            block = slice(first, first + step)
            cells = (column for part in parts for column in part(block))
            yield table[block].hstack([pl.Series(*pair) for pair in zip(names, cells, strict=True)])

    def _optional(self, name: str, dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
        if name in self.events.columns:
            return self.events[name]
        return pl.repeat(None, self.events.height, dtype=dtype, eager=True)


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
