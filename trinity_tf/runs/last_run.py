"""Whether the daily run is still happening, which the days' records cannot say."""

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from trinity_tf import atomic
from trinity_tf.errors import BusyError
from trinity_tf.runs.folder import RunFolder, read_json
from trinity_tf.runs.records import Frozen
from trinity_tf.schema.config import RUN_MARKER


class LastRun(Frozen):
    progressed: dt.datetime | None = None  # When a day was last processed.
    error: str | None = None  # What stopped the latest run.


def last_run(folder: RunFolder) -> LastRun:
    return read_json(LastRun, folder.last_run) if folder.last_run.exists() else LastRun()


def note_progress(folder: RunFolder) -> None:
    _update(folder, progressed=dt.datetime.now(dt.UTC))


def note_success(folder: RunFolder) -> None:
    _update(folder, error=None)


@contextmanager
def failure_noted(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, BusyError) and (folder.root / RUN_MARKER).exists():
            with suppress(OSError):  # The disk may be what failed.
                _update(folder, error=str(error) or type(error).__name__)
        raise


def _update(folder: RunFolder, **changes: object) -> None:
    before = last_run(folder)
    if (after := before.model_copy(update=changes)) != before:
        atomic.write_text(folder.last_run, after.model_dump_json(indent=2))
