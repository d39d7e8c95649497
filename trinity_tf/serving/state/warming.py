"""Loading the compiled kernels, so that no request waits for one."""

import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from trinity_tf.features import live_taste
from trinity_tf.schema.features import Features
from trinity_tf.serving.state.batches import EventBatch, Impression
from trinity_tf.serving.state.chunks import CHUNK_MARKS
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.replica import State
from trinity_tf.serving.state.sqlite_store import SqliteStore


def warm_up(needs: Needs) -> None:
    _count_a_chunk()
    for taste in needs.features.tastes:
        live_taste.warm_up(taste)


@cache
def _count_a_chunk() -> None:
    times = range(1, CHUNK_MARKS + 1)
    shown = [Impression(str(time), time, "u", "i", "s", "", "", "{}", "{}") for time in times]
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(SqliteStore(Path(folder, "state.sqlite"))) as store,
    ):
        state = State(store, Needs((), Features(), None))
        state.append(EventBatch(shown))
        state.tidier.flush()
        state.features("u", "s", ["i"], {}, CHUNK_MARKS)
