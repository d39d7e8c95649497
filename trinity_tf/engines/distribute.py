"""Training on several machines, under `tf.distribute.MultiWorkerMirroredStrategy`.

Every machine runs the same command with its own `TF_CONFIG`. The chief runs the pipeline, and
leaves each day's job in the run folder; the others only take their share of its steps.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import BaseModel

from trinity_tf import atomic
from trinity_tf.backend import silenced, tf
from trinity_tf.errors import InputError, UnavailableError
from trinity_tf.models.calibration import Offsets
from trinity_tf.models.descent import Curve, descend
from trinity_tf.models.feed import Feed
from trinity_tf.models.ranker import Ranker
from trinity_tf.models.weights import named_weights
from trinity_tf.schema.config import TrainingConfig

_LOST = (tf.errors.UnavailableError, tf.errors.CancelledError, tf.errors.FailedPreconditionError)

_in_a_job = threading.Event()


class _Job(BaseModel):
    config: TrainingConfig
    tables: int
    shifts: dict[str, list[list[float]]]
    seed: int


@cache
def _strategy() -> tf.distribute.Strategy:
    """Waits for every machine. TensorFlow allows one for a process, before any other work."""
    try:
        with silenced():
            return tf.distribute.MultiWorkerMirroredStrategy()
    except (RuntimeError, ValueError, tf.errors.OpError) as error:
        is_absent = isinstance(error, tf.errors.UnavailableError | tf.errors.DeadlineExceededError)
        kind = UnavailableError if is_absent else InputError
        raise kind(f"cannot join the cluster in TF_CONFIG: {error}") from error


def is_chief() -> bool:
    return _strategy().extended.should_checkpoint


def describe_devices(is_distributed: bool) -> str:
    """What training runs on, in words."""
    gpus = tf.config.get_visible_devices("GPU")
    cores = f"the CPU, with {len(os.sched_getaffinity(0))} cores"
    if is_distributed:
        replicas = _strategy().num_replicas_in_sync
        return f"{replicas} replicas in TF_CONFIG; here {f'{len(gpus)} GPUs' if gpus else cores}"
    if not gpus:
        return f"{cores}; TensorFlow sees no GPU"
    name = tf.config.experimental.get_device_details(gpus[0]).get("device_name", "unnamed")
    return f"GPU 0 of {len(gpus)} ({name})"


@contextmanager
def led() -> Iterator[None]:
    """The chief's run. The workers stop when it ends, however it ends."""
    with _outages_explained():
        try:
            yield
        finally:
            if not _in_a_job.is_set():  # Or they are not listening, and stop once we are gone.
                _share("")
                _part()


def follow(root: Path) -> None:
    """A worker's run."""
    with _outages_explained():
        while name := _share(""):
            _work(root / name)
        _part()


def _part() -> None:
    """Keeps a machine from exiting while another still waits for the last real message."""
    with suppress(*_LOST):
        _share("")


def descend_together(
    root: Path, ranker: Ranker, feed: Feed, shifts: Offsets, config: TrainingConfig
) -> Curve:
    """`descend`, with every worker's help."""
    listed = {name: offsets.tolist() for name, offsets in shifts.items()}
    job = _Job(config=config, tables=len(feed.tables), shifts=listed, seed=feed.seed)
    with atomic.scratch(root) as folder:
        ranker.store(folder)
        (folder / "job.json").write_text(job.model_dump_json(), encoding="utf-8")
        for number, table in enumerate(feed.tables):
            table.serialize(folder / f"{number}.plan")
        _in_a_job.set()
        trained, curve = _work(root / _share(folder.name))
        _in_a_job.clear()
    learned = named_weights(trained)
    for name, weight in named_weights(ranker).items():
        weight.assign(learned[name].numpy())
    return curve


@silenced()  # TensorFlow 2.21 logs a harmless oneDNN error here.
def _work(folder: Path) -> tuple[Ranker, Curve]:
    if not folder.is_dir():
        raise InputError(f"{folder}: not found; every worker must see the chief's run folder")
    job, strategy = _Job.model_validate_json((folder / "job.json").read_bytes()), _strategy()
    tables = [pl.LazyFrame.deserialize(folder / f"{number}.plan") for number in range(job.tables)]
    places = strategy.experimental_distribute_values_from_function(
        lambda place: place.replica_id_in_sync_group
    )
    own = strategy.experimental_local_results(places)
    worker, workers = int(own[0]) // len(own), strategy.num_replicas_in_sync // len(own)
    feed = Feed(tables, job.seed, worker=worker, workers=workers)
    with strategy.scope():
        ranker = Ranker.load(folder, job.config.dropout)
    tf.random.set_seed(job.seed + feed.worker)
    shifts: Offsets = {name: np.array(listed, np.float32) for name, listed in job.shifts.items()}
    return ranker, descend(ranker, feed, shifts, job.config)


def _share(text: str) -> str:
    """Every machine's `text` joined, once all have called. Only the chief's is ever not empty."""
    strategy = _strategy()

    def own(place: tf.distribute.experimental.ValueContext) -> tf.Tensor:
        return tf.constant([0, *text.encode() * (place.replica_id_in_sync_group == 0)], tf.int64)

    codes = strategy.gather(strategy.experimental_distribute_values_from_function(own), 0)
    return bytes(filter(None, codes.numpy().tolist())).decode()


@contextmanager
def _outages_explained() -> Iterator[None]:
    try:
        yield
    except _LOST as error:
        raise UnavailableError(
            "a machine in TF_CONFIG has stopped; start them all again"
        ) from error
