"""Erasing users from the stored models that training continues from."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from trinity_tf.forgetting.files import replaced
from trinity_tf.models.sides import ERASED

_TABLE = "embeddings/user/table"
_UNKNOWN = 0  # The table's first row. The tokens' follow.


def erase_embeddings(spec_file: Path, erased: Callable[[str], set[str]]) -> bool:
    """`erased` gives a column's values that must go. Says whether the model had any.

    Each keeps its place, under no name and with an unknown value's embedding, so that either file
    fits the other's old version.
    """
    spec = json.loads(spec_file.read_bytes())
    columns, tokens = spec["user"]["categorical"], spec["user"]["tokens"]
    by_field = [erased(column) for column in columns]
    places = [place for place, (field, value) in enumerate(tokens) if value in by_field[field]]
    if not places:
        return False
    weights_file = spec_file.with_name("weights.npz")
    with np.load(weights_file) as stored:
        weights = dict(stored)
    weights[_TABLE][np.add(places, 1)] = weights[_TABLE][_UNKNOWN]
    with replaced(weights_file) as stage, stage.open("wb") as out:
        np.savez(out, **weights)
    for place in places:
        field, _ = tokens[place]
        tokens[place] = field, f"{ERASED}{place}"
    with replaced(spec_file) as stage:
        stage.write_text(json.dumps(spec), encoding="utf-8")
    return True
