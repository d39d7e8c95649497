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


_NEEDS_KERAS_2 = (
    "Trinity builds on TensorFlow Recommenders, which needs Keras 2, but this program's tf.keras "
    "is already Keras 3. Set TF_USE_LEGACY_KERAS=1 in the environment, or import "
    "trinity_tf.backend before anything uses tf.keras. trinity_tf.client works with either."
)

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # TensorFlow reads it when tf.keras is first used.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")

with silenced():
    import tensorflow as tf

    if not tf.keras.Model.__module__.startswith("tf_keras"):
        del os.environ["TF_USE_LEGACY_KERAS"]  # It came too late, and would only confuse.
        raise ImportError(_NEEDS_KERAS_2)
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
