"""Running a row-wise TensorFlow function over many rows."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from trinity_tf.backend import tf

_TRACE_ROWS = 50_000  # Tracing takes as long as running about this many eagerly.
_BLOCK_ROWS = 8192


class Blockwise:
    """`function` takes and returns nests of arrays whose first axis is the row.

    Many rows go through it as a graph, which frees the interpreter and so uses every core.
    """

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function, self._traced = function, None

    def __call__(self, parts: Iterable[Any], rows: int) -> Any:
        """The results for all of `parts`, which have `rows` between them, joined as arrays."""
        results: list[Any] = []
        for part in parts:
            if rows < _TRACE_ROWS:
                results += map(self._function, _blocks(part))
                continue
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                results += pool.map(self._graph(part), _blocks(part))
        return tf.nest.map_structure(lambda *blocks: np.concatenate(blocks), *results)

    def _graph(self, like: Any) -> Any:
        if self._traced is None:
            specs = tf.nest.map_structure(
                lambda x: tf.TensorSpec([None, *x.shape[1:]], x.dtype), like
            )
            # The lambda hides any optional arguments, which a traced function would then require.
            function = tf.function(lambda arrays: self._function(arrays), autograph=False)
            self._traced = function.get_concrete_function(specs)
        return self._traced


def _blocks(arrays: Any) -> list[Any]:
    flat, size = tf.nest.flatten(arrays), _BLOCK_ROWS
    starts = range(0, max(len(flat[0]), 1), size)
    return [tf.nest.pack_sequence_as(arrays, [x[at : at + size] for x in flat]) for at in starts]
