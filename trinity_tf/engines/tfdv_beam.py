"""TFDV statistics of whole tables: Beam's workers summarise slices, and the summaries are merged.

TFDV's own `GenerateStatistics` needs combiner features that Dask's runner lacks. This uses the same
generators through steps that every runner has.
"""

import pickle
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from trinity_tf import atomic
from trinity_tf.engines import beam
from trinity_tf.engines.tfdv import Summariser

_SLICE_CELLS = 2**24

Slice = tuple[pl.LazyFrame, Summariser, Path]


def statistics_on_beam(
    options: Sequence[str], tables: Sequence[tuple[pl.LazyFrame, int]], out: Path
) -> list[Any]:
    """One data set for each table and its number of buckets."""
    with atomic.scratch(out) as scratch:
        slices = [_slices(*table, scratch / str(number)) for number, table in enumerate(tables)]
        work = [one for some in slices for one in some]
        beam.run_each(options, partial(_summarise, work), len(work))
        return [
            some[0][1].finish(pickle.loads(file.read_bytes()) for _, _, file in some)
            for some in slices
        ]


def _slices(table: pl.LazyFrame, buckets: int, folder: Path) -> list[Slice]:
    rows = table.select(pl.len()).collect().item()
    size = max(_SLICE_CELLS // max(len(table.collect_schema()), 1), 1)
    summariser = Summariser(buckets, sketched=True)
    folder.mkdir()
    return [
        (table.slice(at, size), summariser, folder / str(at)) for at in range(0, rows or 1, size)
    ]


def _summarise(work: list[Slice], number: int) -> None:
    rows, summariser, file = work[number]
    with atomic.contested(file, file.parent) as stage:
        stage.write_bytes(pickle.dumps(summariser.summarise(rows.collect())))
