"""One column's keys as a replica counts them: their marks as terms, cached and kept fresh."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import orjson

from trinity_tf.cache import Cache
from trinity_tf.features import live
from trinity_tf.features.kernel import Ints
from trinity_tf.features.live import Marks, measure_code, mixed, numbered
from trinity_tf.features.live_cells import Cells, Labels
from trinity_tf.features.live_sums import (
    MEASURE_BITS,
    NOT_COUNTED,
    TERM,
    Period,
    Terms,
    condensed,
    on_an_edge,
    window_sums,
)
from trinity_tf.features.measures import SECOND
from trinity_tf.serving.state.changes import Delta
from trinity_tf.serving.state.chunks import level, opened
from trinity_tf.serving.state.marking import space_of
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.packing import split
from trinity_tf.serving.state.view import Heads, View
from trinity_tf.serving.state.withholding import Withholding

# A key's period starts a little before the request that reads it, as requests overtake each other.
# It lasts until a few of its events are likely to have crossed each edge.
_BEHIND_NS = SECOND // 2
_AHEAD_EVENTS = 16
_AHEAD_NS = 5 * SECOND, 86_400 * SECOND
_SHORTEST_LIFE_NS = 3600 * SECOND
_SPARE_TERMS = 64


class Timelines:
    """A key's digest is its terms, after one that holds its period and how many it may grow to.

    Not thread-safe.
    """

    def __init__(
        self, column: str, needs: Needs, labels: Labels, withholding: Withholding, cache_bytes: int
    ) -> None:
        counts = [c for c in needs.features.counts if c.owner == column and not c.is_pair]
        further = [needs.satisfaction] if column == "item_id" else []
        self.cells = Cells(needs.features, counts, labels, further, needs.aliases)
        self.space, self._edge = space_of(column), needs.edge
        self.on_read: Callable[[Sequence[int], Sequence[bytes]], None] = lambda *_: None
        self._labels, self._withholding = labels, withholding
        self._measures = {measure_code(name): n for n, name in enumerate(self.cells.measures)}
        self._kinds: dict[int, int] = {}
        self._cache = Cache[bytearray](cache_bytes, len)

    def read(self, view: View, keys: Sequence[int], scenario: str, now: int) -> tuple[Ints, Ints]:
        """The keys' `window_sums`, through the cache."""
        digests, missing = self._cache.get(keys)
        self._load(view, keys, digests, missing, now)
        terms, starts, ends = _joined(digests)
        first = terms[starts]
        is_over = (first["first"] > now) | (first["last"] < now)
        is_due = is_over | (ends - starts > first["amount"])
        if is_due.any():
            due = np.flatnonzero(is_due).tolist()
            stale = [n for n in due if is_over[n] or not self._condense(digests[n], now)]
            self._load(view, keys, digests, stale, now)
            terms, starts, ends = _joined(digests)
        return self.sums(terms, starts, ends, scenario, now)

    def read_once(self, view: View, heads: Heads, scenario: str, now: int) -> tuple[Ints, Ints]:
        instant = np.full(len(heads.entities), now)
        terms, ends = self._terms_for(view, heads.marks, Period(instant, instant))
        return self.sums(terms, ends - np.diff(ends, prepend=0), ends, scenario, now)

    def sums(
        self, terms: Terms, starts: Ints, ends: Ints, scenario: str, now: int
    ) -> tuple[Ints, Ints]:
        self._labels.ask(scenario)
        windows, places = self.cells.windows, self._labels.places
        return window_sums(terms, starts, ends, now, windows, places, self.cells.shape)

    def follow(self, view: View, delta: Delta) -> None:
        digests = self._cache.peek(delta.keys.tolist())
        if any(digests):
            marks = delta.marks.take(np.array([*map(bool, digests)])[delta.marks.owner])
            terms, ends = self.terms(view, marks), marks.ends(len(digests)) * TERM.itemsize
            for digest, part in zip(
                digests, split(terms.tobytes(), [0, *ends.tolist()]), strict=True
            ):
                if part:
                    digest += part
            self._cache.grow(terms.nbytes)

    def terms(self, view: View, marks: Marks) -> Terms:
        """One for each mark."""
        table = marks.table
        days = [table[:, live.DAY]] if self._withholding else []
        sorts = mixed(table[:, live.LABEL], table[:, live.MEASURE], *days)
        number, firsts = numbered(sorts)
        distinct = sorts[firsts].tolist()
        if new := [n for n, sort in enumerate(distinct) if sort not in self._kinds]:
            self._learn(view, [distinct[n] for n in new], table[firsts[new]])
        kinds = np.array([self._kinds.get(sort, NOT_COUNTED) for sort in distinct], np.int32)
        terms = np.empty(len(table), TERM)
        terms["first"], terms["last"] = (
            table[:, live.TIME],
            table[:, live.TIME] + table[:, live.SPAN],
        )
        terms["amount"], terms["kind"] = table[:, live.AMOUNT], kinds[number]
        if len(stays := np.flatnonzero(table[:, live.STAY])):
            terms["kind"][stays[live.falls_short(table[stays, live.STAY], self._edge)]] = (
                NOT_COUNTED
            )
        return terms

    def _learn(self, view: View, sorts: list[int], examples: Ints) -> None:
        labels = view.texts(list(set(examples[:, live.LABEL].tolist())))
        columns = examples[:, [live.LABEL, live.MEASURE, live.DAY]].T.tolist()
        for sort, label, measure, day in zip(sorts, *columns, strict=True):
            if label in labels:  # Or else it has expired, and no window reaches the mark.
                scenario, card_type = orjson.loads(labels[label])
                self._kinds[sort] = NOT_COUNTED
                if measure in self._measures and self._withholding.counts(scenario, day):
                    number = self._labels.number((scenario, card_type))
                    self._kinds[sort] = number << MEASURE_BITS | self._measures[measure]

    def _load(
        self, view: View, keys: Sequence[int], digests: list[Any], places: list[int], now: int
    ) -> None:
        if not places:
            return
        wanted = [keys[place] for place in places]
        heads = view.heads(self.space, wanted)
        self.on_read(wanted, heads.entities)
        period = _period(heads.marks, len(wanted), now)
        terms, ends = condensed(
            *self._terms_for(view, heads.marks, period), period, self.cells.windows
        )
        bounds = np.append(0, ends)
        first = np.empty(len(wanted), TERM)
        first["first"], first["last"], first["kind"] = *period, NOT_COUNTED
        first["amount"] = 2 * (ends - bounds[:-1]) + _SPARE_TERMS
        headers = split(first.tobytes(), range(0, first.nbytes + 1, TERM.itemsize))
        parts = split(terms.tobytes(), (bounds * TERM.itemsize).tolist())
        for place, position, header, part in zip(
            places, heads.positions, headers, parts, strict=True
        ):
            digests[place] = bytearray(header + part)
            if position <= view.position:  # Or it has entries that `follow` is yet to bring.
                self._cache.put(keys[place], digests[place])

    def _terms_for(self, view: View, marks: Marks, period: Period) -> tuple[Terms, Ints]:
        """In order, with where each key's end. No summary among them is on an edge."""

        def is_wanted(summaries: Marks) -> Any:
            owner, table = summaries
            first = table[:, live.TIME].copy()
            found = on_an_edge(
                owner, first, first + table[:, live.SPAN], period, self.cells.windows
            )
            if measure_code("satisfied") in self._measures:
                is_small = level(table[:, live.CHUNK]) == 1
                found |= is_small & live.is_of_another_edge(table[:, live.STAY], self._edge)
            return found

        marks = opened(view.store, marks, is_wanted)
        terms, keys = self.terms(view, marks), len(period.since)
        if keys > 1:
            terms = terms.take(np.argsort(marks.owner, kind="stable"))
        return terms, marks.ends(keys)

    def _condense(self, digest: bytearray, now: int) -> bool:
        """Sums the terms that have come since it was read. Says whether that left room for more."""
        terms: Terms = np.frombuffer(bytearray(digest), TERM)
        terms["first"][0] = max(terms["first"][0], now - _BEHIND_NS)
        period = Period(terms["first"][:1].copy(), terms["last"][:1].copy())
        fewer, _ = condensed(terms, np.array([len(terms)]), period, self.cells.windows)
        digest[:] = terms[:1].tobytes() + fewer.tobytes()
        self._cache.grow(len(digest) - terms.nbytes)
        return 4 * len(fewer) < 3 * terms["amount"][0]


def _joined(digests: list[bytearray]) -> tuple[Terms, Ints, Ints]:
    sizes = np.fromiter(map(len, digests), np.int64, len(digests)) // TERM.itemsize
    ends = sizes.cumsum()
    return np.frombuffer(bytearray().join(digests), TERM), ends - sizes, ends


def _period(marks: Marks, keys: int, now: int) -> Period:
    owner, table = marks
    is_view = table[:, live.MEASURE] == measure_code("view")
    events = np.bincount(owner, table[:, live.AMOUNT] * is_view, keys)
    born = np.full(keys, now - _SHORTEST_LIFE_NS)
    np.minimum.at(born, owner, table[:, live.TIME])
    ahead = np.clip((now - born) / np.maximum(events, 1) * _AHEAD_EVENTS, *_AHEAD_NS)
    return Period(np.full(keys, now - _BEHIND_NS), now + ahead.astype(np.int64))
