"""The one counting kernel: windowed sums over each key's events, as pure functions on arrays."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer]

NEVER = -1


class Timeline(NamedTuple):
    """Events in (key, time) order. Key `k` owns positions `starts[k]:starts[k + 1]`.

    An event adds its `amount` to two cells: `cell`, and `total`, which several cells share.
    Where the two are equal it is added once.
    """

    cells: int
    starts: Ints
    time: Ints
    cell: Ints
    total: Ints
    amount: Ints


def build_timeline(keys: int, cells: int, key: Ints, time: Ints, *payload: Ints) -> Timeline:
    """Sorts events that are in any order. `payload` is `cell`, `total` and `amount`."""
    order, starts = _order(keys, key, time)
    return Timeline(cells, starts, time[order], *(column[order] for column in payload))


def window_sums(
    timeline: Timeline, key: Ints, time: Ints, windows: Ints
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Sums each query's key's events in `[time - window, time)`, for queries in any order.

    Returns the sums, shaped [query, window × cell], and the ages [query, 2] of the newest and
    the oldest event in the last (longest) window, or `NEVER` where it is empty.
    """
    order, _ = _order(len(timeline.starts) - 1, key, time)
    sums = np.empty((len(key), len(windows) * timeline.cells), np.int32)
    ages = np.empty((len(key), 2), np.int64)
    _sweep(*timeline, key, time, order, windows, sums, ages)
    return sums, ages


@numba.njit(cache=True, nogil=True)
def transposed(matrix: Ints) -> Ints:
    """A contiguous transpose, in tiles that fit the cache; NumPy's own is several times slower."""
    rows, columns = matrix.shape
    result = np.empty((columns, rows), matrix.dtype)
    for first in range(0, rows, 64):
        for column in range(columns):
            for row in range(first, min(first + 64, rows)):
                result[column, row] = matrix[row, column]
    return result


@numba.njit(cache=True, nogil=True)
def slide(
    state: Ints,
    cell: Ints,
    total: Ints,
    amount: Ints,
    first: int,
    last: int,
    to_first: int,
    to_last: int,
) -> None:
    """Turns the sums of events `first:last` into those of `to_first:to_last`, forwards or back."""
    _add(state, cell, total, amount, first, min(last, to_first), -1)
    _add(state, cell, total, amount, max(first, to_last), last, -1)
    _add(state, cell, total, amount, to_first, min(to_last, first), 1)
    _add(state, cell, total, amount, max(to_first, last), to_last, 1)


@numba.njit(cache=True, nogil=True)
def _add(
    state: Ints, cell: Ints, total: Ints, amount: Ints, first: int, last: int, sign: int
) -> None:
    for event in range(first, last):
        state[cell[event]] += sign * amount[event]
        if total[event] != cell[event]:
            state[total[event]] += sign * amount[event]


def _order(keys: int, key: Ints, time: Ints) -> tuple[Ints, Ints]:
    return _group(keys, key, np.argsort(time, kind="stable"))


@numba.njit(cache=True, nogil=True)
def _group(keys: int, key: Ints, by_time: Ints) -> tuple[Ints, Ints]:
    """A counting sort by key, which keeps the order of `by_time` within each key."""
    starts = np.zeros(keys + 1, np.int64)
    for value in key:
        starts[value + 1] += 1
    starts = np.cumsum(starts)
    free = starts.copy()
    order = np.empty_like(by_time)
    for row in by_time:
        order[free[key[row]]] = row
        free[key[row]] += 1
    return order, starts


@numba.njit(cache=True, nogil=True)
def _sweep(
    cells: int,
    starts: Ints,
    event_time: Ints,
    cell: Ints,
    total: Ints,
    amount: Ints,
    key: Ints,
    time: Ints,
    order: Ints,
    windows: Ints,
    sums: Ints,
    ages: Ints,
) -> None:
    """Slides each window along a key's events; `state` holds the sums of `tails[w]:head`."""
    state = np.zeros((len(windows), cells), np.int32)
    flat_state = state.reshape(-1)
    tails = np.zeros(len(windows), np.int64)
    current, head, end = -1, 0, 0
    for query in order:
        now = time[query]
        if key[query] != current:
            current = key[query]
            head, end = starts[current], starts[current + 1]
            head += np.searchsorted(event_time[head:end], now - windows[-1])
            state[:] = 0
            tails[:] = head
        entered = head
        while head < end and event_time[head] < now:
            head += 1
        for w in range(len(windows)):
            left = tails[w]
            while tails[w] < head and event_time[tails[w]] < now - windows[w]:
                tails[w] += 1
            slide(state[w], cell, total, amount, left, entered, tails[w], head)
        row = sums[query]
        for position in range(len(flat_state)):
            row[position] = flat_state[position]
        empty = tails[-1] == head
        ages[query, 0] = NEVER if empty else now - event_time[head - 1]
        ages[query, 1] = NEVER if empty else now - event_time[tails[-1]]
