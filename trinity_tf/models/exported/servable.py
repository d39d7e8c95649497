"""One SavedModel loaded into a session, which is how TF Serving runs it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import grpc
import numpy as np

from trinity_tf.backend import config_pb2, tf
from trinity_tf.models.exported.checks import check_inputs
from trinity_tf.models.exported.refusal import ServingError
from trinity_tf.models.exported.requests import Inputs
from trinity_tf.models.exported.warmup import read_warmup

DEFAULT_SIGNATURE = "serving_default"


class Servable:
    """Safe to call from many threads. The session closes when the last caller lets go of it."""

    def __init__(self, folder: Path, warm_up: bool = True) -> None:
        # A request's operations are tiny, so each runs on its caller's thread with no hand-offs.
        config = tf.compat.v1.ConfigProto(
            inter_op_parallelism_threads=-1, intra_op_parallelism_threads=1
        )
        config.experimental.executor_type = "SINGLE_THREADED_EXECUTOR"
        self.graph = tf.Graph()
        self._session = tf.compat.v1.Session(graph=self.graph, config=config)
        with self.graph.as_default():
            graph = tf.compat.v1.saved_model.load(
                self._session, [tf.saved_model.SERVING], str(folder)
            )
        self.signatures = dict(graph.signature_def)
        self._calls: dict[tuple[str, ...], _Call] = {}
        for signature, inputs in read_warmup(folder) if warm_up else ():
            self.predict(signature, inputs)

    def predict(self, signature: str, inputs: Inputs, outputs: Sequence[str] = ()) -> Inputs:
        """The named `outputs`, or all of them. Raises `ServingError` for a bad request."""
        if signature not in self.signatures:
            message = f'Serving signature key "{signature}" not found.'
            raise ServingError(message, grpc.StatusCode.FAILED_PRECONDITION)
        key = (signature, *sorted(outputs))
        if key not in self._calls:
            self._calls[key] = _Call(self, self.signatures[signature], outputs)
        return self._calls[key](inputs)

    def prepare(self, feeds: list[str], fetches: list[str]) -> Callable[..., list[Any]]:
        """A function from some of the graph's tensors to others, which checks nothing."""
        options = config_pb2.CallableOptions(feed=feeds, fetch=fetches)
        # The public `make_callable` checks every feed again in Python, on each call.
        return self._session._make_callable_from_options(options)


class _Call:
    """One signature and choice of outputs, with all that can be prepared ahead of a request."""

    def __init__(self, servable: Servable, definition: Any, outputs: Sequence[str]) -> None:
        self._outputs = sorted(outputs or definition.outputs)
        if len(set(outputs)) < len(outputs) or set(outputs) - set(definition.outputs):
            raise ServingError(
                f"output_filter must be distinct names among {sorted(definition.outputs)}"
            )
        self._inputs = {
            name: (np.dtype(tf.as_dtype(info.dtype).as_numpy_dtype), len(info.tensor_shape.dim))
            for name, info in definition.inputs.items()
        }
        self._run = servable.prepare(
            [definition.inputs[name].name for name in self._inputs],
            [definition.outputs[name].name for name in self._outputs],
        )

    def __call__(self, inputs: Inputs) -> Inputs:
        self._check_signature(inputs)
        check_inputs(inputs)
        try:
            results = self._run(*(inputs[name] for name in self._inputs))
        except tf.errors.InvalidArgumentError as error:
            raise ServingError("the inputs' shapes do not agree") from error
        return dict(zip(self._outputs, results, strict=True))

    def _check_signature(self, inputs: Inputs) -> None:
        if (sent := inputs.keys()) != (wanted := self._inputs.keys()):
            raise ServingError(
                f"inputs do not match the signature. Sent extra: {sorted(sent - wanted)}. "
                f"Missing but required: {sorted(wanted - sent)}."
            )
        for name, (dtype, rank) in self._inputs.items():
            array = inputs[name]
            if array.dtype != dtype or array.ndim != rank:
                raise ServingError(
                    f"input {name} must be {tf.as_dtype(dtype).name} with {rank} dimensions, "
                    f"not {array.dtype} with shape {list(array.shape)}"
                )
