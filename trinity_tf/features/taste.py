"""How close a candidate's tags, words or vector are to those of what its user has clicked.

Similarity is the cosine, for which tags are a vector of ones. Both cells cover the user's latest
impressions and clicks on any surface, within the longest window.
"""

from typing import NamedTuple

import numba
import numpy as np
import polars as pl
from numpy.typing import NDArray

from trinity_tf.features.kernel import Ints
from trinity_tf.features.live import grown
from trinity_tf.logs.content import read_terms, read_vectors
from trinity_tf.schema.features import TASTE_UNIT, TASTE_ZERO, Taste

Floats = NDArray[np.floating]

MAX_VIEWS, MAX_CLICKS = 2000, 1000  # And any others at the instant of the oldest of those.

_PRIOR_CLICKS = 30
_SEEN, _CLICKED = range(2)
_TERM_BYTES = 150


class Contents:
    """Values of one attribute as vectors of length 1, numbered from 1. Number 0 is empty."""

    def __init__(self, taste: Taste) -> None:
        self._taste, self._count = taste, 1
        self._terms: dict[str, int] = {}
        # Value `n` has the weights `starts[n]:starts[n + 1]`, on the axes there. A vector has a
        # weight on every axis, and so lists none.
        self._starts = np.zeros(2, np.int64)
        self._weights, self._axes = np.zeros(0, np.float32), np.zeros(0, np.int32)

    @property
    def nbytes(self) -> int:
        return self._weights.nbytes + self._axes.nbytes + _TERM_BYTES * len(self._terms)

    def add(self, values: pl.Series) -> Ints:
        """Returns the numbers of `values`, with 0 for those that hold nothing."""
        if self._taste.kind == "vector":
            return self.add_vectors(read_vectors(values, self._taste.size))
        terms = read_terms(values, self._taste.kind)
        sizes = np.bincount(terms["row"].to_numpy(), minlength=len(values))
        known = {t: self._terms.setdefault(t, len(self._terms)) for t in terms["term"].unique()}
        axes = terms["term"].replace_strict(known, return_dtype=pl.Int32).to_numpy()
        self._axes = _placed(self._axes, self._starts[self._count], axes)
        return self._numbered(sizes, sizes.repeat(sizes) ** -0.5)

    def add_vectors(self, vectors: NDArray[np.float32]) -> Ints:
        """One that isn't finite holds nothing."""
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
        sizes = np.where(np.isfinite(lengths) & (lengths > 0), self._taste.size, 0)
        weights = vectors[sizes > 0]
        weights /= lengths[sizes > 0, None].astype(np.float32)
        return self._numbered(sizes, weights.ravel())

    def _numbered(self, sizes: Ints, weights: Floats) -> Ints:
        used = self._starts[self._count]
        self._weights = _placed(self._weights, used, weights)
        self._starts = _placed(self._starts, self._count + 1, used + np.cumsum(sizes))
        self._count += len(sizes)
        return np.where(sizes > 0, np.arange(self._count - len(sizes), self._count), 0)

    @property
    def table(self) -> "_Table":
        width = self._taste.size or len(self._terms)
        return _Table(self._starts, self._weights, self._axes, width)


class _Table(NamedTuple):
    starts: Ints
    weights: Floats
    axes: Ints
    width: int


class Trail(NamedTuple):
    """Users' views or clicks of items that have content. Each user's are in time order."""

    time: Ints
    content: Ints
    first: Ints  # For each candidate, where its user's events within the window lie.
    last: Ints


def taste_cells(contents: Contents, seen: Trail, clicked: Trail, candidates: Ints) -> Ints:
    """[cell, candidate], in the order of `Taste.cells`. Both are 0 where there is no evidence.

    With `c` the mean of the clicked items and `s` that of all those seen, `closeness` is `x · c`.
    `contrast` is `(x - s) · (c - s)`, which leaves what the user chose, and is drawn to zero while
    the clicks are few.
    """
    spans = np.stack([_latest(seen, MAX_VIEWS), _latest(clicked, MAX_CLICKS)], axis=1)
    views, clicks = (spans[:, :, 1] - spans[:, :, 0]).T
    known = np.flatnonzero((candidates > 0) & (clicks > 0) & (views > 0))
    known = known[np.argsort(spans[known, 0, 1], kind="stable")]
    views, clicks = views[known], clicks[known]

    trails = seen.content.astype(np.int64), clicked.content.astype(np.int64)
    sums = _products(contents.table, trails, spans[known], candidates[known].astype(np.int64))
    x_s, x_c, s_s, s_c = sums.T / [views, clicks, views * views, views * clicks]
    contrast = (x_c - x_s - s_c + s_s) * clicks / (clicks + _PRIOR_CLICKS)
    cells = np.zeros((2, len(candidates)), np.int32)
    cells[:, known] = np.rint(TASTE_ZERO + TASTE_UNIT * np.stack([x_c, contrast]))
    return cells


def _latest(trail: Trail, limit: int) -> Ints:
    """[candidate, first or last]"""
    first, last = trail.first.astype(np.int64), trail.last.astype(np.int64)
    return np.stack([_first_of_latest(trail.time, first, last, limit), last], axis=1)


def _placed(array: np.ndarray, start: int, values: np.ndarray) -> np.ndarray:
    """`array` with `values` from `start` on. The first get no spare room: they may be all."""
    if not start:
        return np.require(values, array.dtype, "W")
    array = grown(array, start + len(values))
    array[start : start + len(values)] = values
    return array


@numba.njit(cache=True, nogil=True)
def _first_of_latest(time: Ints, first: Ints, last: Ints, limit: int) -> Ints:
    """Never splits an instant, whose events come in no fixed order."""
    starts = first.copy()
    for query in range(len(first)):
        if last[query] - first[query] > limit:
            own = time[first[query] : last[query]]
            starts[query] += np.searchsorted(own, own[-limit])
    return starts


@numba.njit(cache=True, nogil=True)
def _products(table: _Table, trails: tuple[Ints, Ints], spans: Ints, candidates: Ints) -> Floats:
    """[query, 4]: `x · s`, `x · c`, `s · s` and `s · c`, where `s` and `c` are sums over `spans`.

    The sums slide along the trails from query to query, so an event is added and removed once.
    """
    result = np.zeros((len(candidates), 4))
    sums, with_seen = np.zeros((2, table.width)), np.zeros(2)  # The latter is `s · s` and `s · c`.
    now = np.zeros((2, 2), np.int64)
    for query, candidate in enumerate(candidates):
        for which in (_SEEN, _CLICKED):
            first, last = now[which]
            to_first, to_last = spans[query, which]
            for low, high, sign in (
                (first, min(last, to_first), -1.0),
                (max(first, to_last), last, -1.0),
                (to_first, min(to_last, first), 1.0),
                (max(to_first, last), to_last, 1.0),
            ):
                for content in trails[which][low:high]:
                    _move(table, content, sign, sums, which, with_seen)
            now[which] = spans[query, which]
            result[query, which] = _dot(table, candidate, sums[which], 0.0)
        result[query, 2:] = with_seen
    return result


@numba.njit(cache=True, nogil=True, inline="always")
def _move(
    table: _Table, content: int, sign: float, sums: Floats, which: int, with_seen: Floats
) -> None:
    """Adds `sign` times a content to one of the sums, and keeps their products up to date."""
    if which == _SEEN:
        with_seen[_SEEN] += 2 * sign * _dot(table, content, sums[_SEEN], sign)
        with_seen[_CLICKED] += sign * _dot(table, content, sums[_CLICKED], 0.0)
    else:
        with_seen[_CLICKED] += sign * _dot(table, content, sums[_SEEN], 0.0)
        _dot(table, content, sums[_CLICKED], sign)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _dot(table: _Table, content: int, total: Floats, step: float) -> float:
    """Moves `total` by `step` times a content, and returns their product halfway there."""
    start, product = table.starts[content], 0.0
    weights = table.weights[start : table.starts[content + 1]]
    if len(table.axes):
        for n in range(len(weights)):
            axis = table.axes[start + n]
            product += (total[axis] + step / 2 * weights[n]) * weights[n]
            total[axis] += step * weights[n]
    else:  # A loop of its own, so that it is vectorised.
        for n in range(len(weights)):
            product += (total[n] + step / 2 * weights[n]) * weights[n]
            total[n] += step * weights[n]
    return product
