"""One day's training: grow, calibrate, fit, and calibrate again."""

from collections.abc import Callable

import numpy as np
import polars as pl

from trinity_tf.backend import keras
from trinity_tf.features.attributes import Attributes
from trinity_tf.models import calibration
from trinity_tf.models.descent import Curve, descend
from trinity_tf.models.feed import Feed
from trinity_tf.models.ranker import Ranker
from trinity_tf.models.spec import Spec
from trinity_tf.schema.config import Config, TrainingConfig
from trinity_tf.schema.tasks import CLICK

Descent = Callable[[Ranker, Feed, calibration.Offsets, TrainingConfig], Curve]

# A row's say in its scenario's usual rate and in the final calibration.
_HALF_LIFE_DAYS = 3
_RECENCY = (0.5 ** (pl.col("age") / _HALF_LIFE_DAYS) * ~pl.col("outdated")).alias("recency")


def train(
    start: Ranker | Spec,
    feed: Feed,
    attributes: Attributes,
    config: Config,
    together: Descent | None = None,
) -> tuple[Ranker, Curve]:
    """A model trained from `start`, on this machine or `together` with others.

    Beside the examples' own columns, the feed's rows have the sampling's `weight` and `shift`, an
    `age` in days, and `outdated` for rows from before a lasting change in click rates.
    """
    sample = feed.sample()
    keras.utils.set_random_seed(feed.seed)
    shape_rows = sample if feed.is_whole else feed.without_counts()
    ranker = Ranker.grown(start, shape_rows.with_columns(_RECENCY), attributes, config, sample)
    del shape_rows

    batch = ranker.encode_labelled(sample, np.random.default_rng(feed.seed))
    outdated = sample["outdated"].to_numpy()
    calibrated, shifts = ranker.spec.variant.extras, {}
    if calibrated:
        # Settle the offsets first, or the shared weights would be bent to make up for them.
        has_offset = ranker.calibrations[CLICK].offsets.numpy().any(axis=1)
        unsettled = ~outdated if outdated.any() else ~has_offset[batch["scenario"]]
        calibration.calibrate(ranker, batch, unsettled, calibration.UNKNOWN)
        shifts = calibration.missing_offsets(ranker, batch, outdated, calibration.UNKNOWN)
        calibration.shift_rows(batch, outdated, shifts)

    if together:
        curve = together(ranker, feed, shifts, config.training)
    else:
        curve = descend(ranker, feed, shifts, config.training, batch if feed.is_whole else None)

    if calibrated and np.isfinite(curve.losses).all():
        recency = sample.select(_RECENCY).to_series().to_numpy()
        calibration.calibrate(ranker, batch, recency, calibration.KNOWN)
    return ranker, curve
