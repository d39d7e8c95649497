"""Solving for the logit offsets that make each scenario's predicted and observed rates agree."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from trinity_tf.backend import tf
from trinity_tf.models.encoder import Batch

if TYPE_CHECKING:
    from trinity_tf.models.ranker import Ranker

Floats = NDArray[np.floating]
Offsets = dict[str, Floats]  # For each task, [scenario, logit].

# The width of the prior on how far an offset is off.
UNKNOWN = 3.0
KNOWN = 0.5


def calibrate(ranker: "Ranker", batch: Batch, say: NDArray, spread: float = UNKNOWN) -> None:
    """Corrects the offsets, on labelled rows that each have a `say` from 0 to 1."""
    rows = np.bincount(batch["scenario"], minlength=len(ranker.spec.scenarios) + 1)
    for name, missing in missing_offsets(ranker, batch, say, spread).items():
        variable = ranker.calibrations[name].offsets
        offsets = variable.numpy() + missing
        if not rows[0]:  # With no rehearsed rows, an unseen scenario is taken for an average one.
            offsets[0] = np.average(offsets, axis=0, weights=rows)
        variable.assign(offsets)
    if ranker.positions:
        held_equal = batch | {"slot": np.zeros_like(batch["slot"])}
        for name, missing in missing_offsets(ranker, held_equal, say, UNKNOWN).items():
            if name in ranker.positions:
                ranker.positions[name].held.assign_add(missing)


def missing_offsets(ranker: "Ranker", batch: Batch, say: NDArray, spread: float) -> Offsets:
    """What the offsets lack, judged on the rows with a `say`."""
    if not say.any():
        return {}
    used = batch if say.all() else tf.nest.map_structure(lambda array: array[say > 0], batch)
    say = say[say > 0, None].astype(np.float32)
    spreads = np.full(len(ranker.spec.scenarios) + 1, spread)
    missing = {}
    for name, logits in ranker.all_logits(used).items():
        labels, weights, shifts = used["targets"][name]
        missing[name] = fit_offsets(
            logits + shifts, labels, weights * say, used["scenario"], spreads
        )
    return missing


def shift_rows(batch: Batch, rows: NDArray[np.bool_], offsets: Offsets) -> None:
    """Has training add their scenario's `offsets` to the logits of these `rows`."""
    for name, by_scenario in offsets.items():
        batch["targets"][name].shifts[rows] += by_scenario[batch["scenario"][rows]]


def fit_offsets(
    logits: Floats, labels: Floats, weight: Floats, group: NDArray[np.integer], spread: Floats
) -> Floats:
    """The most probable offset per group and head, under a normal prior of width `spread[group]`.

    `logits`, `labels` and `weight` are [row, head]; the result is [group, head]. The prior keeps a
    group with few rows, or with one class, from an extreme offset.
    """
    offsets = np.zeros((len(spread), logits.shape[1]))
    precision = 1 / spread**2
    for head, offset in enumerate(offsets.T):
        used = weight[:, head] > 0
        z, y, w, g = logits[used, head], labels[used, head], weight[used, head], group[used]
        for _ in range(30):
            p = expit(z + offset[g])
            slope = np.bincount(g, w * (y - p), len(spread)) - precision * offset
            curvature = np.bincount(g, w * p * (1 - p), len(spread)) + precision
            step = np.clip(slope / curvature, -1, 1)  # Newton's step overshoots in the flat tails.
            offset += step
            if not np.abs(step).max() > 1e-4:
                break
    return offsets.astype(np.float32)
