"""Running work on Apache Beam, with the pipeline options in `scale.beam`."""

import io
import logging
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr

from trinity_tf.backend import silenced
from trinity_tf.errors import InputError, UnavailableError
from trinity_tf.schema import beam_options

with silenced():
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions


def run_each(options: Sequence[str], work: Callable[[int], None], count: int) -> None:
    """Has the runner's workers call `work` on every number below `count`, and waits for them."""
    logging.getLogger("apache_beam").setLevel(logging.ERROR)
    resolved = beam_options.resolved(options)
    try:
        pipeline = _pipeline(resolved)
        _ = (
            pipeline
            | beam.Create(range(count), reshuffle=False)
            | beam.Reshuffle()
            | beam.Map(work)
        )
        result = pipeline.run()
        try:
            state = result.wait_until_finish()
        finally:
            if client := getattr(result, "client", None):  # Dask's runner leaves its own open.
                client.close()
    except Exception as error:  # Each runner has exceptions of its own.
        cause = "".join(beam_options.redact(str(error), options).strip().splitlines()[-1:])
        # Not chained, as a traceback would show the original message.
        kind = InputError if isinstance(error, ValueError | ImportError) else UnavailableError
        raise kind(f"scale.beam: {type(error).__name__}: {cause}") from None
    if state != "DONE":
        raise UnavailableError(f"scale.beam: the job ended as {state}")


def _pipeline(options: Sequence[str]) -> beam.Pipeline:
    """Beam's parser prints an option that it refuses, with its value, and exits."""
    printed = io.StringIO()
    try:
        with redirect_stderr(printed):
            completed = _completed(options)
            completed.get_all_options()
            return beam.Pipeline(options=completed)
    except SystemExit:
        raise ValueError(printed.getvalue().rpartition(": error: ")[2]) from None


def _completed(options: Sequence[str]) -> PipelineOptions:
    """Of two values for an option, the later wins."""
    given = ["--runner=FnApiRunner", *options]  # Beam's own default downloads a binary.
    if PipelineOptions(given).view_as(StandardOptions).runner.lower().endswith("daskrunner"):
        given.append("--runner=apache_beam.runners.dask.dask_runner.DaskRunner")
        if not any("--dask_npartitions" in option for option in options):
            given.insert(0, "--dask_partition_size=1")  # Or one worker gets 128 shards at a time.
    return PipelineOptions(given)
