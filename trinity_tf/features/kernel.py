"""The one counting kernel: windowed sums over each key's events, as pure functions on arrays."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numba
import numpy as np
import polars as pl
from numpy.typing import NDArray

Ints = NDArray[np.integer]

NEVER = -1

_SHUFFLED = 8  # Times are, if they step back more often than once in this many.
_TILE_ROWS = 256
_ROWS_PER_THREAD = 8192


class Timeline(NamedTuple):
    """Events in (key, time) order. Key `k` owns positions `starts[k]:starts[k + 1]`.

    An event's payload is `cell`, `total` and `amount`. It adds the amount to both cells, of which
    `total` is one that several share. Where the two are equal it is added once.

    `running[n]` sums the first `n << shift` events, so no range costs more than a few of them.
    """

    starts: Ints
    time: Ints
    payload: Ints  # [event, 3]
    running: Ints  # [checkpoint, cell]
    shift: int


def build_timeline(keys: int, cells: int, key: Ints, time: Ints, payload: Ints) -> Timeline:
    """Sorts events that are in any order."""
    starts, time, payload = _sorted(keys, key, _by_time(time), time, payload)
    shift = max(cells.bit_length(), 4)  # Checkpoints take no more room than the events do.
    return Timeline(starts, time, payload, _running_sums(payload, cells, shift), shift)


def window_bounds(timeline: Timeline, key: Ints, time: Ints, windows: Ints) -> Ints:
    """For queries in any order, where their key's events in `[time - window, time)` lie.

    Row `q` holds the end that all of query `q`'s windows share, and then the start of each.
    `windows` must rise.
    """
    bounds = np.empty((len(key), len(windows) + 1), np.uint32)
    order, keys = _by_time(time), len(timeline.starts)

    def advance(first: int, last: int) -> None:
        _advance(timeline.starts, timeline.time, key, time, order[first:last], windows, bounds)

    _in_threads(advance, len(key), max(keys, _ROWS_PER_THREAD))
    return bounds


def window_sums(timeline: Timeline, bounds: Ints) -> Ints:
    """The sums within `bounds`, shaped [window × cell, query]."""
    windows, cells = bounds.shape[1] - 1, timeline.running.shape[1]
    sums = np.empty((windows, cells, len(bounds)), np.int32)
    fill = partial(_fill, timeline.payload, timeline.running, timeline.shift, bounds, sums)
    _in_threads(fill, len(bounds), _ROWS_PER_THREAD)
    return sums.reshape(windows * cells, len(bounds))


def window_ages(timeline: Timeline, bounds: Ints, time: Ints) -> Ints:
    """[2, query]: the ages of the longest window's newest and oldest event, or `NEVER`."""
    ages, some = np.full((2, len(time)), NEVER), bounds[:, 0] > bounds[:, -1]
    ages[:, some] = time[some] - timeline.time[[bounds[some, 0] - 1, bounds[some, -1]]]
    return ages


@numba.njit(cache=True, nogil=True, inline="always")
def add_events(sums: Ints, column: int, payload: Ints, first: int, last: int, sign: int) -> None:
    """Adds events `first:last` to `sums[:, column]`, or with `sign` -1 takes them away."""
    for event in range(np.uint64(first), np.uint64(last)):  # Unsigned indices need no wrapping.
        cell, total = np.uint32(payload[event, 0]), np.uint32(payload[event, 1])
        amount = sign * payload[event, 2]
        sums[cell, np.uint64(column)] += amount
        sums[total, np.uint64(column)] += amount * (total != cell)


def _in_threads(work: Callable[[int, int], None], rows: int, rows_per_thread: int) -> None:
    threads = min(os.cpu_count() or 1, rows // rows_per_thread + 1)
    ends = [rows * n // threads for n in range(threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        others = pool.map(work, ends[1:-1], ends[2:])
        work(0, ends[1])
        list(others)


def _by_time(time: Ints) -> Ints:
    """NumPy is fastest on a few runs that are in order, as most logs are, and Polars on others."""
    if np.count_nonzero(time[1:] < time[:-1]) < len(time) // _SHUFFLED:
        return np.argsort(time, kind="stable")
    order = pl.DataFrame({"time": time}).select(pl.arg_sort_by("time", maintain_order=True))
    return order.to_series().to_numpy().astype(np.int64)


@numba.njit(cache=True, nogil=True)
def _sorted(
    keys: int, key: Ints, order: Ints, time: Ints, payload: Ints
) -> tuple[Ints, Ints, Ints]:
    """A counting sort by key, which keeps `order` within each key."""
    starts = np.zeros(keys + 1, np.int64)
    for value in key:
        starts[value + 1] += 1
    starts = np.cumsum(starts)
    free, sorted_time, sorted_payload = starts.copy(), np.empty_like(time), np.empty_like(payload)
    for event in order:
        at = free[key[event]]
        free[key[event]], sorted_time[at] = at + 1, time[event]
        for column in range(3):
            sorted_payload[at, column] = payload[event, column]
    return starts, sorted_time, sorted_payload


@numba.njit(cache=True, nogil=True)
def _running_sums(payload: Ints, cells: int, shift: int) -> Ints:
    """They may overflow: differences between them are still right."""
    running = np.zeros(((len(payload) >> shift) + 1, cells), np.int32)
    state = np.zeros((cells, 1), np.int32)
    for checkpoint in range(1, len(running)):
        add_events(state, 0, payload, (checkpoint - 1) << shift, checkpoint << shift, 1)
        for cell in range(cells):
            running[checkpoint, cell] = state[cell, 0]
    return running


@numba.njit(cache=True, nogil=True)
def _advance(
    starts: Ints, event_time: Ints, key: Ints, time: Ints, order: Ints, windows: Ints, bounds: Ints
) -> None:
    """Goes through the queries in time order, so that each key's bounds only move forwards."""
    state = np.empty((len(starts) - 1, len(windows) + 2), np.uint32)
    for k in range(len(state)):
        state[k, :-1], state[k, -1] = starts[k], starts[k + 1]
    for query in order:
        k = key[query]
        limit = state[k, -1]
        for w in range(len(windows) + 1):
            at, before = state[k, w], time[query] - (windows[w - 1] if w else 0)
            while at < limit and event_time[at] < before:
                at += np.uint32(1)
            state[k, w] = bounds[query, w] = limit = at


@numba.njit(cache=True, nogil=True)
def _fill(
    payload: Ints, running: Ints, shift: int, bounds: Ints, sums: Ints, first: int, last: int
) -> None:
    """Each window is the one before it and the events that it adds, in tiles that fit the cache."""
    windows, cells, _ = sums.shape
    tile = np.empty((cells, _TILE_ROWS + 16), np.int32)  # Padded, or its rows would share lines.
    for top in range(first, last, _TILE_ROWS):
        rows = min(_TILE_ROWS, last - top)
        tile[:] = 0
        for w in range(windows):
            for row in range(rows):
                start, end = int(bounds[top + row, w + 1]), int(bounds[top + row, w])
                low, high = (start >> shift) + 1, end >> shift
                if low < high:
                    for cell in range(np.uint64(cells)):
                        tile[cell, row] += running[high, cell] - running[low, cell]
                    add_events(tile, row, payload, start, low << shift, 1)
                    start = high << shift
                add_events(tile, row, payload, start, end, 1)
            for cell in range(cells):
                target, source = sums[w, cell, top : top + rows], tile[cell]
                for row in range(rows):
                    target[row] = source[row]
