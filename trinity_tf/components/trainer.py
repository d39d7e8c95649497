"""Trains the day's candidate, starting from the deployed model."""

import datetime as dt
import math
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf.backend import keras, tf
from trinity_tf.components.artifacts import Examples, Model, Part, Split
from trinity_tf.components.base import Component, Context, Verdict
from trinity_tf.components.scoring import load_ranker, scan, scan_sample
from trinity_tf.logs.columns import attributes
from trinity_tf.models.cluster import descend_together
from trinity_tf.models.descent import Curve
from trinity_tf.models.feed import Feed
from trinity_tf.models.ranker import Ranker, same_network
from trinity_tf.models.sampling import SAMPLE_ROWS, sample_of, unsampled
from trinity_tf.models.training import descend_through, train
from trinity_tf.store.inbox import DAY


class Trainer(Component):
    """Learns from every row that the deployed model has not seen, and a sample of those it has."""

    label = "training"

    def run(self, context: Context, out: Path, examples: Examples, split: Split) -> Model:
        config, notes = context.config, []
        parent = (
            load_ranker(context.folder.root / context.deployed.model) if context.deployed else None
        )
        known = parent.spec.attributes if parent else []
        if parent and not (
            same_network(parent.spec.model, config.model) and attributes(known, config.log) == known
        ):
            parent = None
            split = split.model_copy(update={"fresh": split.replay + split.fresh, "replay": []})
            notes.append("The config changed the network, so training started from new weights.")

        ranker, curve, rows = _fit(context, examples, split, parent)
        ranker.save(out)
        _log_for_tensorboard(curve, out)
        diverged = Verdict(outcome="rejected", reason="Training diverged: the loss is not finite.")
        return Model(
            seen=[part.name for part in split.replay + split.fresh],
            attributes=ranker.spec.attributes,
            warm_started=parent is not None,
            rows=rows,
            batch_size=curve.batch_size,
            steps=curve.steps,
            losses=[loss if math.isfinite(loss) else None for loss in curve.losses],
            verdict=None if math.isfinite(curve.losses[-1]) else diverged,
            notes=notes,
        )


def _fit(
    context: Context, examples: Examples, split: Split, parent: Ranker | None
) -> tuple[Ranker, Curve, int]:
    """The trained model, its losses, and the number of rows."""
    config = context.config
    rng = np.random.default_rng([config.training.seed, context.day.toordinal()])
    seed = int(rng.integers(2**31))
    replayed = sample_of(_samples(context, split.replay), config.training.replay_rows, rng)
    fresh = [unsampled(scan(context, part)) for part in split.fresh]
    tables = [_dated(table, context, split) for table in fresh + [r.lazy() for r in replayed]]

    feed, descent = Feed(tables, seed), None
    if feed.fits_in_memory:
        rows = sample = pl.concat(pl.collect_all(tables), how="diagonal")
    else:
        drawn = sample_of(_samples(context, split.fresh), SAMPLE_ROWS, rng) + replayed
        sample = _dated(pl.concat(drawn, how="diagonal").lazy(), context, split).collect()
        rows = feed.without_counts()
        descent = partial(descend_through, feed, config.training, rng)
    if config.scale.distribute:
        descent = partial(descend_together, context.folder.root, config.training, tables, seed)

    keras.utils.set_random_seed(seed)  # Only now, as loading the parent may draw numbers too.
    names = examples.numeric + examples.categorical
    ranker = Ranker.fit_shape(rows, names, set(examples.numeric), config, parent, sample)
    del rows
    return ranker, train(ranker, sample, config.training, rng, descent), feed.rows


def _log_for_tensorboard(curve: Curve, out: Path) -> None:
    with tf.io.TFRecordWriter(str(out / "events.out.tfevents.0.trinity")) as writer:
        for step, loss in zip(curve.steps, curve.losses, strict=True):
            summary = {"value": [{"tag": "loss", "simple_value": loss}]}
            event = tf.compat.v1.Event(wall_time=time.time(), step=step, summary=summary)
            writer.write(event.SerializeToString())


def _samples(context: Context, parts: list[Part]) -> list[pl.LazyFrame]:
    return [scan_sample(context, part) for part in parts]


def _dated(table: pl.LazyFrame, context: Context, split: Split) -> pl.LazyFrame:
    return table.with_columns(
        age=(pl.lit(context.day) - pl.col(DAY)).dt.total_days(),
        outdated=pl.col(DAY) < (split.normal_since or dt.date.min),
    )
