"""One SavedModel loaded into a session, which is how TF Serving runs it."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import grpc

from trinity_tf.backend import config_pb2, tf
from trinity_tf.serving.protocol import MAX_ROWS, ServingError
from trinity_tf.serving.requests import Inputs
from trinity_tf.serving.warmup import read_warmup

DEFAULT_SIGNATURE = "serving_default"


class Servable:
    """Safe to call from many threads. The session closes when the last caller lets go of it."""

    def __init__(self, folder: Path, warm_up: bool = True) -> None:
        # A request's operations are tiny, so each runs on its caller's thread with no hand-offs.
        config = tf.compat.v1.ConfigProto(
            inter_op_parallelism_threads=-1, intra_op_parallelism_threads=1
        )
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        with self._session.graph.as_default():
            graph = tf.compat.v1.saved_model.load(
                self._session, [tf.saved_model.SERVING], str(folder)
            )
        self.signatures = dict(graph.signature_def)
        self._calls: dict[tuple[str, ...], Any] = {}
        for signature, inputs in read_warmup(folder) if warm_up else ():
            self.predict(signature, inputs)

    def predict(self, signature: str, inputs: Inputs, outputs: Sequence[str] = ()) -> Inputs:
        """The named `outputs`, or all of them. Raises `ServingError` for a bad request."""
        if signature not in self.signatures:
            message = f'Serving signature key "{signature}" not found.'
            raise ServingError(message, grpc.StatusCode.FAILED_PRECONDITION)
        definition = self.signatures[signature]
        _check(definition, inputs, outputs)
        feeds, fetches = sorted(definition.inputs), sorted(outputs or definition.outputs)
        key = (signature, *fetches)
        if key not in self._calls:
            # The public `make_callable` checks every feed again in Python, on each call.
            options = config_pb2.CallableOptions(
                feed=[definition.inputs[name].name for name in feeds],
                fetch=[definition.outputs[name].name for name in fetches],
            )
            self._calls[key] = self._session._make_callable_from_options(options)
        try:
            results = self._calls[key](*(inputs[name] for name in feeds))
        except tf.errors.InvalidArgumentError as error:
            cause = re.search(r"assertion failed: \[(.*)\]", error.message)
            raise ServingError(cause[1] if cause else "the inputs' shapes do not agree") from error
        return dict(zip(fetches, results, strict=True))


def _check(definition: Any, inputs: Inputs, outputs: Sequence[str]) -> None:
    if (sent := set(inputs)) != (wanted := set(definition.inputs)):
        raise ServingError(
            f"inputs do not match the signature. Sent extra: {sorted(sent - wanted)}. "
            f"Missing but required: {sorted(wanted - sent)}."
        )
    for name, info in definition.inputs.items():
        array, dtype, rank = inputs[name], tf.as_dtype(info.dtype), len(info.tensor_shape.dim)
        if array.dtype != dtype.as_numpy_dtype or array.ndim != rank:
            raise ServingError(
                f"input {name} must be {dtype.name} with {rank} dimensions, "
                f"not {array.dtype} with shape {list(array.shape)}"
            )
        # Text of one or two dimensions has a row each; a list of values has one dimension more.
        per_row = array.shape[:-1] if name.endswith(("counts", "attributes")) else array.shape
        if math.prod(max(size, 1) for size in per_row) > MAX_ROWS:
            raise ServingError(f"input {name} has more than {MAX_ROWS:,} rows or candidates")
    if len(set(outputs)) < len(outputs) or set(outputs) - set(definition.outputs):
        raise ServingError(
            f"output_filter must be distinct names among {sorted(definition.outputs)}"
        )
