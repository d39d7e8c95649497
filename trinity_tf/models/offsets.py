"""Solving for the logit offsets that make predicted and observed rates agree."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

Floats = NDArray[np.floating]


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
