"""TensorFlow, Keras 2 and TFRS, imported without their start-up noise.

Importing this module takes seconds, so the CLI and the log and feature layers never do.
"""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def silenced() -> Iterator[None]:
    """Hides warnings and whatever Python or C++ code writes to stderr."""
    root = logging.getLogger()
    handlers = root.handlers[:]
    sys.stderr.flush()
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        sys.stderr.flush()
        os.dup2(stderr, 2)
        os.close(stderr)
        root.handlers[:] = handlers  # Beam logs at import, which installs a root handler.


with silenced():
    import tensorflow as tf
    import tensorflow_recommenders as tfrs
    import tf_keras as keras
    from tensorflow.core.protobuf import config_pb2

tf.get_logger().setLevel(logging.ERROR)

# The model's operations are small, so running them side by side is twice as fast as splitting each
# over threads. It also keeps sums in one order, whatever the number of cores.
if "TF_NUM_INTRAOP_THREADS" not in os.environ:
    with suppress(RuntimeError):  # The caller has already started TensorFlow.
        tf.config.threading.set_intra_op_parallelism_threads(1)

__all__ = ["config_pb2", "keras", "silenced", "tf", "tfrs"]
