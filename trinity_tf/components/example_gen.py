"""Turns the day's sound rows into examples: counts, attribute kinds and a held-out share."""

from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf.components.artifacts import Events, Examples, Share, share_files
from trinity_tf.components.base import Component, Context
from trinity_tf.components.support.column_notes import describe_columns
from trinity_tf.components.support.counting import count
from trinity_tf.components.support.history import trusted_days
from trinity_tf.evaluation.leaks import find_leaks
from trinity_tf.features.attributes import features_to_count, find_attributes
from trinity_tf.features.sharding import stable_hash
from trinity_tf.logs.reader import FAULT
from trinity_tf.logs.writer import scan_file, write_result
from trinity_tf.models.sampling import SAMPLE_ROWS, sample_of, unsampled
from trinity_tf.runs.events import readable, request_key


class ExampleGen(Component):
    label = "counting"

    def run(self, context: Context, out: Path, events: Events) -> Examples:
        rows = readable(events.scan().collect())
        sound = rows.filter(pl.col(FAULT).is_null())
        past = context.past(Examples)
        last = next((past[day] for day in reversed(trusted_days(context)) if day in past), None)
        log = context.config.log
        earlier = last.attributes if last else None
        attributes = find_attributes(sound, log, earlier)
        leaks = find_leaks(sound, attributes, log.trusted, last.leaks if last else {})
        attributes = attributes.without(leaks)
        features = features_to_count(attributes, context.config, last.features if last else None)

        held_out = is_held_out(sound, context.config.gate.holdout_share)
        shares: dict[Share, pl.DataFrame] = {
            "train": sound.filter(~held_out),
            "holdout": sound.filter(held_out),
        }
        faulty = rows.filter(pl.col(FAULT).is_not_null())
        sizes = {share: part.height for share, part in shares.items()}
        clicks = {share: int(part["click"].sum()) for share, part in shares.items()}
        taken = describe_columns(sound, attributes, log, earlier)
        del rows, sound
        shards = count(context, out, events, shares, faulty, features)
        sampled = [share for share, size in sizes.items() if size > SAMPLE_ROWS]
        for share in sampled:
            table = unsampled(scan_file(share_files(out, share, shards)))
            rng = np.random.default_rng([context.config.training.seed, context.day.toordinal()])
            write_result(sample_of([table], SAMPLE_ROWS, rng), out / f"sample-{share}.parquet")
        return Examples(
            rows=sizes,
            clicks=clicks,
            attributes=attributes,
            features=features,
            leaks=leaks,
            shards=shards,
            sampled=sampled,
            has_requests=True,
            taken=taken,
        )


def is_held_out(rows: pl.DataFrame, share: float) -> pl.Series:
    """Picks whole requests by a hash."""
    hashes = stable_hash(rows.select(request_key()).to_series())
    return hashes.cast(pl.Float64) / 2.0**64 < share
