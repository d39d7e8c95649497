"""The entry point: arguments in, an exit status out."""

import argparse
import io
import os
import sys
from contextlib import suppress

from absl import app, flags, logging

from trinity_tf.cli.arguments import parse
from trinity_tf.cli.text import printable
from trinity_tf.diagnostics import LEVELS, logger, set_verbosity
from trinity_tf.errors import InputError, is_outage

BAD_INPUT = 2
OUTAGE = 4
INTERRUPTED = 130


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # gRPC may load before TensorFlow does.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal need not know μ or a user's alphabet.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app.run(execute, flags_parser=parse)
    except SystemExit as stop:
        # Everything is on disk by now. Unloading TensorFlow takes a second and prints errors.
        for stream in (sys.stdout, sys.stderr):
            with suppress(BrokenPipeError):
                stream.flush()
        os._exit(stop.code if isinstance(stop.code, int) else 0)


def _absl_level() -> str:
    """absl takes a `--verbosity` of its own, before the command."""
    flag = flags.FLAGS["verbosity"]
    return LEVELS[min(max(flag.value - logging.ERROR, 0), 3)] if flag.present else "warning"


def execute(arguments: argparse.Namespace) -> int:
    from trinity_tf.cli import commands

    set_verbosity(arguments.log_level or _absl_level())
    try:
        return getattr(commands, arguments.handler)(arguments) or 0
    except BrokenPipeError:
        return 0
    except Exception as error:
        if not (isinstance(error, InputError | OSError) or is_outage(error)):
            raise
        logger.debug("The command failed", exc_info=True)
        print(f"trinity: error: {printable(str(error))}", file=sys.stderr)
        return OUTAGE if is_outage(error) else BAD_INPUT
    except KeyboardInterrupt:
        print("trinity: interrupted.", file=sys.stderr)
        return INTERRUPTED
