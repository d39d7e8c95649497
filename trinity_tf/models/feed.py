"""Training rows, read a chunk at a time so that memory doesn't grow with the day."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from trinity_tf.models.sampling import SAMPLE_ROWS, sample_of
from trinity_tf.schema.features import is_cell

_CHUNK_CELLS = 2**25
_WHOLE_ROWS, _WHOLE_CELLS = 300_000, 2**28
_SHAPE_ROWS = 4_000_000


class Feed:
    """Each chunk takes one slice of every table, so that it mixes new rows and replayed ones.

    Of several `workers`, each reads slices of its own. They all pass the same `seed`.
    `samples` are smaller tables that stand for `tables`, if there are any.
    """

    def __init__(
        self,
        tables: Sequence[pl.LazyFrame],
        seed: int,
        samples: Sequence[pl.LazyFrame] = (),
        worker: int = 0,
        workers: int = 1,
    ) -> None:
        self.tables, self.seed, self._samples = tables, seed, samples or tables
        self.worker, self.workers = worker, workers
        self._heights = [table.select(pl.len()).collect().item() for table in tables]
        self.rows = sum(self._heights)
        width = max(len(table.collect_schema()) for table in tables)
        self.is_whole = self.rows <= _WHOLE_ROWS and self.rows * width <= _WHOLE_CELLS
        self.chunks = 1 if self.is_whole else math.ceil(self.rows * width / workers / _CHUNK_CELLS)
        rng = np.random.default_rng(seed)
        self._slices = [rng.permutation(self.chunks * workers) for _ in tables]

    def sample(self) -> pl.DataFrame:
        """Every row if they are few enough to hold, and else some that stand for the rest."""
        if self.is_whole:
            return pl.concat(pl.collect_all(self.tables), how="diagonal")
        rng = np.random.default_rng(self.seed)
        return pl.concat(sample_of(self._samples, SAMPLE_ROWS, rng), how="diagonal")

    def without_counts(self) -> pl.DataFrame:
        """The log's own columns, for the vocabularies. Past a few million rows, an even sample."""
        parts = (
            table.select(name for name in table.collect_schema() if not is_cell(name))
            .drop("event_id", strict=False)
            .gather_every(self.rows // _SHAPE_ROWS + 1)
            for table in self.tables
        )
        return pl.concat((part.collect(engine="streaming") for part in parts), how="diagonal")

    def chunk(self, number: int) -> pl.DataFrame:
        parts = []
        for table, height, order in zip(self.tables, self._heights, self._slices, strict=True):
            position = int(order[number * self.workers + self.worker])
            start, stop = (height * n // len(order) for n in (position, position + 1))
            parts.append(table.slice(start, stop - start).collect())
        return pl.concat(parts, how="diagonal")
