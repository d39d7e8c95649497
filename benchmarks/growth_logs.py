"""Writes the log for one case of the growth benchmark, given the case and a new folder."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf.schema.config import CONFIG_NAME
from trinity_tf.simulation.content import Tags, Vectors
from trinity_tf.simulation.presets import PRESETS, Preset
from trinity_tf.simulation.traffic import simulate_days, write_days

_STEADY = replace(PRESETS["demo"], launch_day=0, volatile_days=())
_ITEMS, _TAGS, _VECTOR_SIZE = 1_000_000, 20, 384
_FILE_ITEMS = 100_000


def _split(column: str, by: str, parts: int) -> pl.Expr:
    return pl.concat_str(column, pl.col(by).hash() % parts, separator="-")


def wide(day: pl.DataFrame) -> pl.DataFrame:
    """16 scenarios and 15 card types make 2,040 counts."""
    return day.with_columns(_split("scenario", "request_id", 8), _split("card_type", "item_id", 3))


def many_items(day: pl.DataFrame) -> pl.DataFrame:
    """Over a million distinct items."""
    return day.with_columns(_split("item_id", "request_id", 200))


def heavy_user(day: pl.DataFrame) -> pl.DataFrame:
    """One user has a tenth of the rows."""
    chosen = pl.col("request_id").hash() % 10 == 0
    return day.with_columns(user_id=pl.when(chosen).then(pl.lit("heavy")).otherwise("user_id"))


def from_a_catalogue(day: pl.DataFrame) -> pl.DataFrame:
    """Items drawn from a million, of which a hundredth get a fifth of the rows."""
    uniform = pl.struct("item_id", "request_id").hash() / 2.0**64
    return day.with_columns(item_id=(uniform**3 * _ITEMS).cast(pl.Int64))


def write_catalogue(log: Path) -> None:
    """An items table with tags and a vector for each."""
    rng = np.random.default_rng(0)
    tags, vectors = Tags(_ITEMS, _TAGS, rng), Vectors(_ITEMS, _VECTOR_SIZE, rng)
    (log / "items").mkdir()
    for ids in np.arange(_ITEMS).reshape(-1, _FILE_ITEMS):
        table = {"item_id": ids, "tags": tags.column(ids), "vector": vectors.column(ids)}
        pl.DataFrame(table).write_parquet(log / "items" / f"{ids[0]}.parquet")
    (log / CONFIG_NAME).write_text('[log.tables]\nitems = "items"\n')


CASES: dict[str, tuple[Preset, Callable[[pl.DataFrame], pl.DataFrame]]] = {
    "5M": (replace(PRESETS["paper"], rows=5_000_000), pl.DataFrame.clone),
    "50M": (replace(PRESETS["paper"], rows=50_000_000), pl.DataFrame.clone),
    "60-days": (replace(_STEADY, rows=1_200_000, days=60), pl.DataFrame.clone),
    "wide": (replace(_STEADY, rows=600_000, days=3), wide),
    "many-items": (replace(_STEADY, rows=3_000_000, days=3), many_items),
    "heavy-user": (replace(_STEADY, rows=3_000_000, days=3), heavy_user),
    "catalogue": (replace(_STEADY, rows=600_000, days=3), from_a_catalogue),
    "content": (replace(_STEADY, rows=600_000, days=3), from_a_catalogue),
}

if __name__ == "__main__":
    case, out = sys.argv[1], Path(sys.argv[2])
    preset, change = CASES[case]
    write_days(((day, change(rows)) for day, rows in simulate_days(preset)), out)
    if case == "content":
        write_catalogue(out)
