"""Windowed sums over the marks of a request's keys, as a replica keeps them: as terms.

A term is one or more marks that a model counts alike. While the time stays within a key's `Period`,
only the few marks near its windows' edges can change sides, so all the others are summed once.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from trinity_tf.features.kernel import NEVER, Ints
from trinity_tf.features.live import first_slot, table_size
from trinity_tf.features.measures import SECOND

Terms = Any  # An array of `TERM`.
TERM = np.dtype([("first", "i8"), ("last", "i8"), ("amount", "i4"), ("kind", "i4")])

# A term's kind is `label << MEASURE_BITS | measure`. The first two measures are view and click.
MEASURE_BITS = 8
NOT_COUNTED = -1

# A trail is [view or click, column]. Its last columns are the traits of the item.
TRAIL_TIME, TRAIL_ACTION, TRAIL_SET, TRAIL_TRAITS = range(4)

_MEASURE_MASK = 2**MEASURE_BITS - 1
_ON_AN_EDGE = -1


class Period(NamedTuple):
    """For each key, the first and the last time at which it may be counted."""

    since: Ints
    until: Ints


class Shape(NamedTuple):
    """The axes of the sums. Scenario 0 and card type 0 stand for all of them."""

    scenarios: int
    card_types: int
    measures: int
    windows: int


@numba.njit(cache=True, inline="always")
def _side(first: int, last: int, since: int, until: int, windows: Ints) -> int:
    """How many edges a span of time lies before throughout a period. Now is the first edge."""
    for edge in range(len(windows) + 1):
        length = windows[edge - 1] if edge else 0
        if first >= until - length:
            return edge
        if last >= since - length:
            return _ON_AN_EDGE
    return len(windows) + 1


@numba.njit(cache=True)
def on_an_edge(owner: Ints, first: Ints, last: Ints, period: Period, windows: Ints) -> Any:
    found = np.empty(len(owner), np.bool_)
    for row, key in enumerate(owner):
        side = _side(first[row], last[row], period.since[key], period.until[key], windows)
        found[row] = side == _ON_AN_EDGE
    return found


@numba.njit(cache=True)
def condensed(terms: Terms, ends: Ints, period: Period, windows: Ints) -> tuple[Terms, Ints]:
    """Each key's terms, with those summed that stay between the same two edges."""
    result, result_ends = np.empty_like(terms), np.empty_like(ends)
    sorts = np.empty(len(terms), np.int64)
    start = used = 0
    for key, end in enumerate(ends):
        slots = np.full(table_size(end - start), -1, np.int32)
        for row in range(start, end):
            term = terms[row]
            side = _side(term.first, term.last, period.since[key], period.until[key], windows)
            if term.kind == NOT_COUNTED or side > len(windows):
                continue
            at = -1
            if side != _ON_AN_EDGE:
                sort = np.int64(term.kind) << 8 | side
                slot = _slot_of(sort, sorts, slots)
                at = slots[slot]
                if at < 0:
                    slots[slot], sorts[used] = used, sort
            if at < 0:
                result[used] = term
                used += 1
            else:
                result[at].first = min(result[at].first, term.first)
                result[at].last = max(result[at].last, term.last)
                result[at].amount += term.amount
        start, result_ends[key] = end, used
    return result[:used], result_ends


@numba.njit(cache=True)
def window_sums(
    terms: Terms, starts: Ints, ends: Ints, now: int, windows: Ints, places: Ints, shape: Shape
) -> tuple[Ints, Ints]:
    """The sums [key, *shape], and the seconds [key, 2] since the last and first view or click.

    `places` [label, 2] has each label's scenario and card type, or 0 for one that is only summed
    with all the others.
    """
    scenarios, cards, measures, lengths = shape
    sums = np.zeros((len(ends), scenarios, cards, measures, lengths), np.int32)
    ages = np.zeros((len(ends), 2), np.int32)
    for key in range(len(ends)):
        newest, oldest = NEVER, now
        for row in range(starts[key], ends[key]):
            first, kind = terms[row].first, terms[row].kind
            if kind == NOT_COUNTED or first >= now or now - first > windows[lengths - 1]:
                continue
            label, measure, shortest = kind >> MEASURE_BITS, kind & _MEASURE_MASK, 0
            for window in range(lengths):
                shortest += now - first > windows[window]
            card = places[label, 1] if cards > 1 else 0
            sums[key, places[label, 0], card, measure, shortest] += terms[row].amount
            if measure < 2:
                newest, oldest = max(newest, terms[row].last), min(oldest, first)
        if newest != NEVER:  # Rounded up, as by `whole_seconds`.
            ages[key, 0], ages[key, 1] = -((newest - now) // SECOND), -((oldest - now) // SECOND)
    _total(sums)
    return sums, ages


@numba.njit(cache=True)
def _total(sums: Ints) -> None:
    """Adds each window to the longer ones, and each scenario and card type to number 0."""
    keys, scenarios, cards, measures, lengths = sums.shape
    flat, cells = sums.reshape(-1), np.uint64(measures * lengths)
    for first in range(0, len(flat), lengths):
        for at in range(np.uint64(first + 1), np.uint64(first + lengths)):
            flat[at] += flat[at - np.uint64(1)]
    for key in range(keys):
        for scenario in range(scenarios):
            own = (key * scenarios + scenario) * cards
            for card in range(1, cards):
                _add(flat, np.uint64(own) * cells, np.uint64(own + card) * cells, cells)
            if scenario:
                total = np.uint64(key * scenarios * cards) * cells
                _add(flat, total, np.uint64(own) * cells, np.uint64(cards) * cells)


@numba.njit(cache=True, inline="always")
def _add(flat: Ints, target: Any, source: Any, size: Any) -> None:
    for at in range(size):  # Unsigned indices need no wrapping.
        flat[target + at] += flat[source + at]


@numba.njit(cache=True)
def pair_sums(trail: Ints, ends: Ints, traits: Ints, now: int, windows: Ints) -> Ints:
    """[user, candidate, trait, view or click, window]: the user's events that share each trait.

    `traits` is [candidate, trait]. The trait 0 is blank, and matches nothing.
    """
    candidates, columns = traits.shape
    sums = np.zeros((len(ends), candidates, columns, 2, len(windows)), np.int32)
    slots = np.empty(table_size(4 * candidates), np.int32)
    leaders = np.empty(candidates, np.int64)  # The first candidate with the same trait.
    for column in range(columns):
        slots[:] = -1
        values = traits[:, column]
        for candidate in range(candidates):
            slot = _slot_of(values[candidate], values, slots)
            if slots[slot] < 0:
                slots[slot] = candidate
            leaders[candidate] = slots[slot]
        start = 0
        for user, end in enumerate(ends):
            own = sums[user, :, column]
            for event in range(start, end):
                trait, age = trail[event, TRAIL_TRAITS + column], now - trail[event, TRAIL_TIME]
                leader = slots[_slot_of(trait, values, slots)]
                if leader >= 0 and trait != 0 and age > 0:
                    for window in range(len(windows)):
                        own[leader, trail[event, TRAIL_ACTION], window] += age <= windows[window]
            for candidate in range(candidates):
                for action in range(2 if leaders[candidate] != candidate else 0):
                    for window in range(len(windows)):
                        own[candidate, action, window] = own[leaders[candidate], action, window]
            start = end
    return sums


@numba.njit(cache=True)
def columns_in_use(values: Ints) -> tuple[Any, Ints]:
    """Which columns are not all zero, and those columns."""
    bits = np.zeros(values.shape[1], values.dtype)
    for row in range(len(values)):
        for column in range(len(bits)):
            bits[column] |= values[row, column]
    used = np.flatnonzero(bits).astype(np.uint64)
    kept = np.empty((len(values), len(used)), values.dtype)
    for row in range(len(values)):
        for column in range(len(used)):
            kept[row, column] = values[row, used[column]]
    return bits != 0, kept


@numba.njit(cache=True, inline="always")
def _slot_of(value: Any, values: Ints, slots: Ints) -> int:
    slot = first_slot(value, len(slots))
    while slots[slot] >= 0:
        if values[slots[slot]] == value:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot
