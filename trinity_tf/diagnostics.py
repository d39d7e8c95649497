"""Our own absl logger, so that it can be turned up without TensorFlow's."""

import os

from absl import logging

LEVELS = ("error", "warning", "info", "debug")
_VARIABLE = "TRINITY_VERBOSITY"  # Hands the level to the processes that we start.

logger = logging.get_absl_logger().getChild("trinity")


def set_verbosity(level: str) -> None:
    """The libraries that log through absl are heard at `debug` alone."""
    logging.set_verbosity(logging.INFO if level == "debug" else logging.ERROR)
    logger.setLevel(level.upper())
    os.environ[_VARIABLE] = level


def inherit_verbosity() -> None:
    logging.use_absl_handler()
    set_verbosity(os.environ.get(_VARIABLE, "warning"))
