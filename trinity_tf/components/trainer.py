"""Trains the day's candidate, starting from the deployed model."""

import math
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf import atomic
from trinity_tf.backend import keras, tf
from trinity_tf.components.artifacts import Examples, Model, Part, Split
from trinity_tf.components.base import Component, Context, Verdict
from trinity_tf.components.support.scoring import scan, scan_sample
from trinity_tf.engines.distribute import descend_together, describe_devices
from trinity_tf.logs.writer import scan_file
from trinity_tf.models.descent import Curve
from trinity_tf.models.feed import Feed
from trinity_tf.models.loading import load_ranker
from trinity_tf.models.own_network import describe_network
from trinity_tf.models.sampling import sample_of, unsampled
from trinity_tf.models.spec import Spec
from trinity_tf.models.training import train
from trinity_tf.runs.inbox import DAY


class Trainer(Component):
    """Learns from every row that the deployed model has not seen, and a sample of those it has.

    `network` is a Keras model to use in place of ours, between the embeddings and the towers.
    """

    label = "training"

    def __init__(self, network: keras.Model | None = None) -> None:
        self.own_network = None if network is None else describe_network(network)

    def run(self, context: Context, out: Path, examples: Examples, split: Split) -> Model:
        config, notes = context.config, []
        empty = Spec.empty(config, self.own_network)
        parent = context.deployed and load_ranker(context.folder.root / context.deployed.model)
        if parent and (
            parent.spec.reads_ignored(config.log) or not parent.spec.has_network_of(empty)
        ):
            parent = None
            split = split.model_copy(update={"fresh": split.replay + split.fresh, "replay": []})
            notes.append("The config changed the network, so training started from new weights.")

        together = (
            partial(descend_together, context.folder.root) if config.scale.distribute else None
        )
        with atomic.scratch(out) as scratch:
            feed = _feed(context, split, scratch)
            ranker, curve = train(parent or empty, feed, examples.attributes, config, together)
        ranker.store(out)
        _log_for_tensorboard(curve, out)
        diverged = Verdict(outcome="rejected", reason="Training diverged: the loss is not finite.")
        return Model(
            seen=[part.name for part in split.replay + split.fresh],
            attributes=ranker.spec.attributes,
            warm_started=parent is not None,
            rows=feed.rows,
            batch_size=curve.batch_size,
            steps=curve.steps,
            losses=[loss if math.isfinite(loss) else None for loss in curve.losses],
            devices=describe_devices(config.scale.distribute),
            verdict=None if math.isfinite(curve.losses[-1]) else diverged,
            notes=notes,
        )


def _feed(context: Context, split: Split, scratch: Path) -> Feed:
    settings = context.config.training
    rng = np.random.default_rng([settings.seed, context.day.toordinal()])
    seed = int(rng.integers(2**31))
    replayed = [
        r.lazy() for r in sample_of(_samples(context, split.replay), settings.replay_rows, rng)
    ]
    fresh = (_sliceable(context, p, scratch / f"{n}.parquet") for n, p in enumerate(split.fresh))
    tables = [*map(unsampled, fresh), *replayed]
    samples = _samples(context, split.fresh) + replayed
    return Feed(_dated(tables, context, split), seed, _dated(samples, context, split))


def _sliceable(context: Context, part: Part, file: Path) -> pl.LazyFrame:
    """Training reads a slice at a time, and a slice of a filtered table would read all of it."""
    rows = scan(context, part)
    is_large = part.share in context.load(Examples, part.examples).sampled
    if is_large and (part.only or part.without):
        rows.sink_parquet(file, compression="lz4")
        return scan_file(file.resolve())
    return rows


def _log_for_tensorboard(curve: Curve, out: Path) -> None:
    with tf.io.TFRecordWriter(str(out / "events.out.tfevents.0.trinity")) as writer:
        for step, loss in zip(curve.steps, curve.losses, strict=True):
            summary = {"value": [{"tag": "loss", "simple_value": loss}]}
            event = tf.compat.v1.Event(wall_time=time.time(), step=step, summary=summary)
            writer.write(event.SerializeToString())


def _samples(context: Context, parts: list[Part]) -> list[pl.LazyFrame]:
    return [scan_sample(context, part) for part in parts]


def _dated(tables: list[pl.LazyFrame], context: Context, split: Split) -> list[pl.LazyFrame]:
    age = (pl.lit(context.day) - pl.col(DAY)).dt.total_days()
    dated = (table.with_columns(age=age, outdated=split.is_outdated) for table in tables)
    return [table.drop("request_id", strict=False) for table in dated]
