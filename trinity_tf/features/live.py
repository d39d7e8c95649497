"""A timeline that takes events as they come, and answers with the counting kernel."""

import numba
import numpy as np

from trinity_tf.features.kernel import NEVER, Ints, add_events

# An event's columns. `tag` is the caller's, for `matching_sums`.
COLUMNS = 6
KEY, TIME, CELL, TOTAL, AMOUNT, TAG = range(COLUMNS)

_START, _SIZE, _ROOM = range(3)
_CACHE_CELLS = 2**23


class LiveTimeline:
    """Each key's events in time order, in one arena where a full key moves to twice the room.

    The sums of recently asked keys are kept, so that a query costs the events that have entered or
    left a window since the last one, and not the key's whole history. Not thread-safe.
    """

    def __init__(self, windows: Ints, cells: int) -> None:
        self.windows, self.cells = windows, 0
        self._spans = np.zeros((16, 3), np.int64)
        self._time, self._payload = np.zeros(64, np.int64), np.zeros((64, 4), np.int32)
        self._used = 0
        self.widen(cells)

    def widen(self, cells: int) -> None:
        if cells > self.cells:
            slots = min(max(_CACHE_CELLS // (cells * len(self.windows)), 1), 2**16)
            self.cells = cells
            self._cached = np.full((slots, 2), -1, np.int64)  # Key and time.
            self._sums = np.zeros((slots, cells, len(self.windows)), np.int32)

    def add(self, events: Ints) -> None:
        """Takes [event, column] in any order."""
        events = events[np.lexsort((events[:, TIME], events[:, KEY]))]
        self._spans = grown(self._spans, events[:, KEY].max(initial=0) + 1)
        while len(events):
            done, self._used = _insert(*self._arrays(), self._used, events)
            if len(events := events[done:]):
                self._time, self._payload = (
                    grown(x, len(x) + 1) for x in (self._time, self._payload)
                )

    def sums(self, keys: Ints, now: int) -> tuple[Ints, Ints]:
        """The sums [key, window, cell] and ages [key, 2]. A negative key has no events."""
        return _query(*self._arrays(), keys, now)

    def matching_sums(self, key: int, now: int, traits: Ints, slots: Ints, count: int) -> Ints:
        """[slot, window, view or click] over one key's events, whose `cell` is odd for a click.

        An event counts in `slots[trait]` for each of `traits[tag]`, unless that is 0.
        """
        return _match(*self._arrays()[:4], key, now, traits, slots, count)

    def _arrays(self) -> tuple[Ints, Ints, Ints, Ints, Ints, Ints]:
        return self._spans, self._time, self._payload, self.windows, self._cached, self._sums


def grown(array: np.ndarray, rows: int) -> np.ndarray:
    """`array`, or a copy with room for `rows` and as many again."""
    if rows <= len(array):
        return array
    larger = np.zeros((2 * rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


@numba.njit(cache=True, nogil=True)
def _bounds(spans: Ints, time: Ints, key: int, now: int, window: int) -> tuple[int, int]:
    if not 0 <= key < len(spans):
        return 0, 0
    start = spans[key, _START]
    own = time[start : start + spans[key, _SIZE]]
    return start + np.searchsorted(own, now - window), start + np.searchsorted(own, now)


@numba.njit(cache=True, nogil=True)
def _insert(
    spans: Ints,
    time: Ints,
    payload: Ints,
    windows: Ints,
    cached: Ints,
    sums: Ints,
    used: int,
    events: Ints,
) -> tuple[int, int]:
    """Merges each key's run of `events` into its own, from the back.

    Returns how many events fitted in the arena, and how much of it is now used.
    """
    first = 0
    while first < len(events):
        key, last = events[first, KEY], first
        while last < len(events) and events[last, KEY] == key:
            last += 1
        start, old = spans[key, _START], spans[key, _SIZE]
        size, moved = old + last - first, start
        if size > spans[key, _ROOM]:
            if used + 2 * size > len(time):
                break
            moved, used = used, used + 2 * size
            spans[key, _START], spans[key, _ROOM] = moved, 2 * size
        spans[key, _SIZE], slot, new = size, key % len(cached), last
        while new > first or (old and moved != start):
            at = moved + old + new - first - 1
            if new == first or (old and time[start + old - 1] > events[new - 1, TIME]):
                old -= 1
                time[at] = time[start + old]
                for column in range(4):
                    payload[at, column] = payload[start + old, column]
                continue
            new -= 1
            time[at] = events[new, TIME]
            for column in range(4):
                payload[at, column] = events[new, CELL + column]
            for w in range(len(windows) if cached[slot, 0] == key else 0):
                if cached[slot, 1] - windows[w] <= time[at] < cached[slot, 1]:
                    add_events(sums[slot], w, payload, at, at + 1, 1)
        first = last
    return first, used


@numba.njit(cache=True, nogil=True)
def _slide(
    sums: Ints, w: int, payload: Ints, first: int, last: int, to_first: int, to_last: int
) -> None:
    """Turns the sums of events `first:last` into those of `to_first:to_last`, forwards or back."""
    add_events(sums, w, payload, first, min(last, to_first), -1)
    add_events(sums, w, payload, max(first, to_last), last, -1)
    add_events(sums, w, payload, to_first, min(to_last, first), 1)
    add_events(sums, w, payload, max(to_first, last), to_last, 1)


@numba.njit(cache=True, nogil=True)
def _query(
    spans: Ints,
    time: Ints,
    payload: Ints,
    windows: Ints,
    cached: Ints,
    sums: Ints,
    keys: Ints,
    now: int,
) -> tuple[Ints, Ints]:
    result = np.zeros((len(keys), len(windows), sums.shape[1]), np.int32)
    ages = np.full((len(keys), 2), NEVER, np.int64)
    for number in range(len(keys)):
        key = keys[number]
        if key < 0:
            continue
        slot = key % len(cached)
        is_cached, first, last = cached[slot, 0] == key, 0, 0
        state = sums[slot]
        if not is_cached:
            state[:] = 0
        for w in range(len(windows)):
            was = _bounds(spans, time, key if is_cached else -1, cached[slot, 1], windows[w])
            first, last = _bounds(spans, time, key, now, windows[w])
            _slide(state, w, payload, was[0], was[1], first, last)
            for position in range(len(state)):
                result[number, w, position] = state[position, w]
        cached[slot, 0], cached[slot, 1] = key, now
        if last > first:
            ages[number, 0], ages[number, 1] = now - time[last - 1], now - time[first]
    return result, ages


@numba.njit(cache=True, nogil=True)
def _match(
    spans: Ints,
    time: Ints,
    payload: Ints,
    windows: Ints,
    key: int,
    now: int,
    traits: Ints,
    slots: Ints,
    count: int,
) -> Ints:
    result = np.zeros((count, len(windows), 2), np.int32)
    _, last = _bounds(spans, time, key, now, 0)
    for w in range(len(windows)):  # Each window is the one before it, and the events it adds.
        first, _ = _bounds(spans, time, key, now, windows[w])
        for slot in range(count if w else 0):
            result[slot, w, 0], result[slot, w, 1] = result[slot, w - 1, 0], result[slot, w - 1, 1]
        for event in range(first, last):
            tag, action = payload[event, 3], payload[event, 0] & 1
            for column in range(traits.shape[1]):
                result[slots[traits[tag, column]], w, action] += 1
        last = first
    result[0] = 0
    return result
