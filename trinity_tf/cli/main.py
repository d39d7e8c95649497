"""The entry point: arguments in, an exit status out."""

import argparse
import errno
import io
import os
import sys
from contextlib import suppress

from absl import app, logging

from trinity_tf.cli.arguments import parse
from trinity_tf.cli.text import printable
from trinity_tf.errors import InputError

BAD_INPUT = 2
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


def execute(arguments: argparse.Namespace) -> int:
    from trinity_tf.cli import commands

    logging.set_verbosity(logging.ERROR)
    try:
        return getattr(commands, arguments.handler)(arguments) or 0
    except BrokenPipeError:
        return 0
    except Exception as error:
        # Each library reports a full disk with an exception of its own.
        if not (isinstance(error, InputError | OSError) or os.strerror(errno.ENOSPC) in str(error)):
            raise
        print(f"trinity: error: {printable(str(error))}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("trinity: interrupted.", file=sys.stderr)
        return INTERRUPTED
