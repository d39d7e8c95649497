"""Building the export's inputs from a table of examples."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trinity_tf.features.cells import escape
from trinity_tf.logs.values import as_text
from trinity_tf.models.manifest import Manifest

Inputs = dict[str, NDArray[Any]]


def flat_request(manifest: Manifest, rows: pl.DataFrame) -> Inputs:
    """For `serving_default`: each row is its own user and item."""
    cells = manifest.user_cells + manifest.item_cells
    lists = _lists(rows, cells, manifest.user_attributes + manifest.item_attributes, "")
    lists = {name: x.repeat(rows.height) if x.ndim == 1 else x for name, x in lists.items()}
    return lists | {n: _text(rows[n]) for n in ("user_id", "item_id", "scenario", "card_type")}


def rank_request(manifest: Manifest, rows: pl.DataFrame) -> Inputs:
    """For `rank`: the first row's user and scenario, with each row's item as a candidate."""
    user = rows.head(1)
    items = _lists(rows, manifest.item_cells, manifest.item_attributes, "item_")
    return (
        {name: _text(user[name]) for name in ("user_id", "scenario")}
        | _lists(user, manifest.user_cells, manifest.user_attributes, "user_")
        | {name: _text(rows[name])[None] for name in ("item_id", "card_type")}
        | {name: x if x.ndim == 1 else x[None] for name, x in items.items()}
    )


def _lists(rows: pl.DataFrame, cells: list[str], attributes: list[str], prefix: str) -> Inputs:
    """Leaves out counts that are zero throughout. Each list of values ends in a spare one, because
    TF Serving cannot batch an empty tensor."""
    columns = rows.to_dict()
    cells = [name for name in cells if name in columns and columns[name].max()]
    attributes = [name for name in attributes if name in columns]
    counts = [columns[name].to_numpy() for name in cells] + [np.zeros(rows.height)]
    texts = [_text(columns[name]) for name in attributes] + [np.full(rows.height, "", object)]
    return {
        f"{prefix}count_names": np.array([",".join(cells)], object),
        f"{prefix}counts": np.stack(counts, axis=1).astype(np.float32),
        f"{prefix}attribute_names": np.array([",".join(map(escape, attributes))], object),
        f"{prefix}attributes": np.stack(texts, axis=1),
    }


def _text(column: pl.Series) -> NDArray[Any]:
    return as_text(column).fill_null("").to_numpy()
