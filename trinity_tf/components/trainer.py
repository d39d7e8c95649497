"""Trains the day's candidate, starting from the deployed model."""

import datetime as dt
import math
import time
from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf.backend import keras, tf
from trinity_tf.components.artifacts import Examples, Model, Part, Split
from trinity_tf.components.base import Component, Context, Verdict
from trinity_tf.components.scoring import load_ranker, scan
from trinity_tf.logs.columns import attributes
from trinity_tf.models.ranker import Ranker, same_network
from trinity_tf.models.sampling import replay_sample
from trinity_tf.models.training import Curve, train
from trinity_tf.store.inbox import DAY


class Trainer(Component):
    """Learns from every row that the deployed model has not seen, and a sample of those it has."""

    label = "training"

    def run(self, context: Context, out: Path, examples: Examples, split: Split) -> Model:
        config, notes = context.config, []
        rng = np.random.default_rng([config.training.seed, context.day.toordinal()])
        seed = int(rng.integers(2**31))
        parent = (
            load_ranker(context.folder.root / context.deployed.model) if context.deployed else None
        )
        fresh, replay = split.fresh, split.replay
        known = parent.spec.attributes if parent else []
        if parent and not (
            same_network(parent.spec.model, config.model) and attributes(known, config.log) == known
        ):
            parent, fresh, replay = None, replay + fresh, []
            notes.append("The config changed the network, so training started from new weights.")

        tables = [
            scan(context, part).collect().with_columns(weight=1.0, shift=0.0) for part in fresh
        ]
        tables += _replayed(context, replay, rng)
        rows = pl.concat(tables, how="diagonal").with_columns(
            age=(pl.lit(context.day) - pl.col(DAY)).dt.total_days(),
            outdated=pl.col(DAY) < (split.normal_since or dt.date.min),
        )
        names = examples.numeric + examples.categorical
        keras.utils.set_random_seed(seed)  # Only now, as loading the parent may draw numbers too.
        ranker = Ranker.fit_shape(rows, names, set(examples.numeric), config, parent)
        curve = train(ranker, rows, config.training, rng)
        ranker.save(out)
        _log_for_tensorboard(curve, out)
        diverged = Verdict(outcome="rejected", reason="Training diverged: the loss is not finite.")
        return Model(
            seen=[part.name for part in split.replay + split.fresh],
            attributes=ranker.spec.attributes,
            warm_started=parent is not None,
            rows=rows.height,
            batch_size=curve.batch_size,
            steps=curve.steps,
            losses=[loss if math.isfinite(loss) else None for loss in curve.losses],
            verdict=None if math.isfinite(curve.losses[-1]) else diverged,
            notes=notes,
        )


def _log_for_tensorboard(curve: Curve, out: Path) -> None:
    with tf.io.TFRecordWriter(str(out / "events.out.tfevents.0.trinity")) as writer:
        for step, loss in zip(curve.steps, curve.losses, strict=True):
            summary = {"value": [{"tag": "loss", "simple_value": loss}]}
            event = tf.compat.v1.Event(wall_time=time.time(), step=step, summary=summary)
            writer.write(event.SerializeToString())


def _replayed(context: Context, parts: list[Part], rng: np.random.Generator) -> list[pl.DataFrame]:
    """Samples on two narrow columns, so that only the chosen rows are ever held whole."""
    budget = context.config.training.replay_rows
    if not parts or not budget:
        return []
    index = pl.concat(
        scan(context, part).select("scenario", "click", part=number).with_row_index("row").collect()
        for number, part in enumerate(parts)
    )
    return [
        scan(context, parts[number])
        .with_row_index("row")
        .filter(pl.col("row").is_in(chosen["row"].implode()))
        .drop("row")
        .collect(engine="streaming")
        .hstack(chosen.select("weight", "shift"))
        for (number,), chosen in replay_sample(index, budget, rng).group_by(
            "part", maintain_order=True
        )
    ]
