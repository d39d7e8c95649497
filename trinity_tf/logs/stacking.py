"""Putting together tables that were typed one by one."""

from collections.abc import Sequence

import polars as pl

from trinity_tf.logs import values


def concat(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Stacks tables whose columns differ. A column whose type differs becomes text or float."""
    types: dict[str, set[pl.DataType]] = {}
    for part in parts:
        for name, dtype in part.schema.items():
            types.setdefault(name, set()).add(dtype)
    mixed = {n for n, t in types.items() if len(t) > 1 and not all(d.is_numeric() for d in t)}
    parts = [p.with_columns(values.as_text(p[n]) for n in mixed & {*p.columns}) for p in parts]
    return pl.concat(parts, how="diagonal_relaxed")


def filled(cells: pl.Series, fallback: pl.Series) -> pl.Series:
    """`cells`, with `fallback`'s where they are empty. Their types meet as in `concat`."""
    if not cells.count():
        return fallback
    if not cells.has_nulls():
        return cells
    both = concat([cells.to_frame(), fallback.to_frame()]).to_series()
    return both.head(len(cells)).zip_with(cells.is_not_null(), both.tail(len(cells)))
