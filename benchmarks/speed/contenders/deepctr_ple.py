"""DeepCTR's PLE, on the counts as 120 bucketed features or as one dense vector."""

from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

from benchmarks.speed.contenders import (
    BATCH,
    CANDIDATES,
    EMBEDDING,
    EXPERT,
    TOWER,
    main,
    median_seconds,
)

with mock.patch("threading.Thread"):  # DeepCTR checks its version over the network at import.
    from deepctr.feature_column import DenseFeat, SparseFeat
    from deepctr.models import PLE


def build(data: str, form: str) -> tuple[Any, dict[str, np.ndarray], list[np.ndarray]]:
    given = np.load(data)
    inputs = dict(zip(("user", "item"), given["ids"].T.copy(), strict=True))
    if form == "bucketed":
        inputs |= {f"count_{n}": column.copy() for n, column in enumerate(given["buckets"].T)}
    columns = [SparseFeat(name, int(x.max()) + 1, EMBEDDING) for name, x in inputs.items()]
    if form == "dense":
        inputs["counts"] = np.log1p(given["counts"])
        columns.append(DenseFeat("counts", inputs["counts"].shape[1]))
    model = PLE(columns, expert_dnn_hidden_units=(EXPERT,), tower_dnn_hidden_units=(TOWER,))
    return model, inputs, list(given["labels"].T)


def train(data: str, form: str) -> dict:
    model, inputs, labels = build(data, form)
    model.compile("adam", ["binary_crossentropy"] * 2, steps_per_execution=32)
    return {"seconds": median_seconds(lambda: model.fit(inputs, labels, BATCH, verbose=0), 1)}


def rank(data: str, form: str) -> dict:
    model, inputs, _ = build(data, form)
    slate = {name: x[:CANDIDATES].reshape(CANDIDATES, -1) for name, x in inputs.items()}
    score = tf.function(model).get_concrete_function(tf.nest.map_structure(tf.constant, slate))
    return {"seconds": median_seconds(lambda: [y.numpy() for y in score(slate)], 500, 50)}


if __name__ == "__main__":
    main(train, rank)
