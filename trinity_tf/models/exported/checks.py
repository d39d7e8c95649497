"""Refusing inputs that the model cannot score.

The graph answers most of these with NaN, because under TF Serving's batching an error would fail
other callers too. Here each request runs alone, so it can be told what is wrong.
"""

import math

from trinity_tf.models.exported.refusal import ServingError
from trinity_tf.models.exported.requests import Inputs
from trinity_tf.models.exported.signatures import (
    BY_CANDIDATE,
    MAX_COUNT,
    MAX_DESCRIBE_ROWS,
    MAX_ROWS,
)


def check_inputs(inputs: Inputs) -> None:
    """`inputs` already have a signature's names, types and numbers of dimensions."""
    if "request" in inputs:
        if len(inputs["request"]) > MAX_DESCRIBE_ROWS:
            raise ServingError(f"input request has more than {MAX_DESCRIBE_ROWS} rows")
        return
    shape = inputs["item_id"].shape
    if max(math.prod(shape), *shape) > MAX_ROWS:
        raise ServingError(f"input item_id has more than {MAX_ROWS:,} rows or candidates")
    _check_same_size(inputs, 0)
    is_rank = len(shape) == 2
    if is_rank:
        _check_same_size({name: inputs[name] for name in BY_CANDIDATE}, 1)
    for prefix in ("user_", "item_") if is_rank else ("",):
        counts = inputs[f"{prefix}counts"]
        if counts.size and not (counts.min() >= 0 and counts.max() < MAX_COUNT):
            raise ServingError(f"{prefix}counts must be finite and not negative")
        _check_names(inputs, f"{prefix}count_names", counts.shape[-1])
        _check_names(inputs, f"{prefix}attribute_names", inputs[f"{prefix}attributes"].shape[-1])


def _check_same_size(inputs: Inputs, axis: int) -> None:
    if len({array.shape[axis] for array in inputs.values()}) > 1:
        names = ", ".join(sorted(inputs))
        raise ServingError(f"{names} must have the same size in dimension {axis}")


def _check_names(inputs: Inputs, name: str, values: int) -> None:
    for names in set(inputs[name].tolist()):
        commas = names.count("," if isinstance(names, str) else b",")
        if names and commas >= values:
            raise ServingError(f"{name}: a list of names is longer than its list of values")
