"""Turns the day's sound rows into examples: counts, attribute kinds and a held-out share."""

from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf.components.artifacts import Events, Examples, Share, share_files
from trinity_tf.components.base import Component, Context
from trinity_tf.components.counting import count
from trinity_tf.components.history import trusted_days
from trinity_tf.evaluation.leaks import giveaway
from trinity_tf.features.sharding import stable_hash
from trinity_tf.logs import columns
from trinity_tf.logs.reader import FAULT
from trinity_tf.logs.writer import scan_file, write_result
from trinity_tf.models.sampling import SAMPLE_ROWS, sample_of, unsampled
from trinity_tf.store.events import readable
from trinity_tf.store.inbox import DAY

MAX_CROSSES = 8

_NUMERIC_SHARE = 0.9  # A few stray words don't make a numeric attribute categorical.


class ExampleGen(Component):
    label = "counting"

    def run(self, context: Context, out: Path, events: Events) -> Examples:
        rows = readable(events.scan().collect())
        sound = rows.filter(pl.col(FAULT).is_null())
        past = context.past(Examples)
        last = next((past[day] for day in reversed(trusted_days(context)) if day in past), None)
        numeric, categorical = _kinds(sound, context, last)
        leaks = _leaks(sound, numeric, categorical, context, last)
        numeric, categorical = (
            [n for n in kind if n not in leaks] for kind in (numeric, categorical)
        )
        crosses = list(last.crosses) if last else []
        crosses += [
            name for name in categorical if name.startswith("item_") and name not in crosses
        ]
        crosses = crosses[:MAX_CROSSES]

        held_out = is_held_out(sound, context.config.gate.holdout_share)
        shares: dict[Share, pl.DataFrame] = {
            "train": sound.filter(~held_out),
            "holdout": sound.filter(held_out),
        }
        faulty = rows.filter(pl.col(FAULT).is_not_null())
        sizes = {share: part.height for share, part in shares.items()}
        clicks = {share: int(part["click"].sum()) for share, part in shares.items()}
        del rows, sound
        shards = count(context, out, events, shares, faulty, crosses)
        sampled = [share for share, size in sizes.items() if size > SAMPLE_ROWS]
        for share in sampled:
            table = unsampled(scan_file(share_files(out, share, shards)))
            rng = np.random.default_rng([context.config.training.seed, context.day.toordinal()])
            write_result(sample_of([table], SAMPLE_ROWS, rng), out / f"sample-{share}.parquet")
        return Examples(
            rows=sizes,
            clicks=clicks,
            numeric=numeric,
            categorical=categorical,
            crosses=crosses,
            leaks=leaks,
            shards=shards,
            sampled=sampled,
        )


def is_held_out(rows: pl.DataFrame, share: float) -> pl.Series:
    """Picks whole requests by a hash.

    Without a `request_id`, a request is what one user saw at one instant.
    """
    instant = pl.col("timestamp").to_physical()
    visit = pl.concat_str("user_id", instant, separator=" ", ignore_nulls=True)
    request = pl.coalesce("request_id", visit)
    hashes = stable_hash(rows.select(pl.concat_str(DAY, request)).to_series())
    return hashes.cast(pl.Float64) / 2.0**64 < share


def _leaks(
    rows: pl.DataFrame,
    numeric: list[str],
    categorical: list[str],
    context: Context,
    last: Examples | None,
) -> dict[str, str]:
    """One that leaked before stays out, even on a day too small to show it."""
    known = last.leaks if last else {}
    names = (name for name in numeric + categorical if name not in context.config.log.trusted)
    found = {name: known.get(name) or giveaway(rows, name, name in numeric) for name in names}
    return {name: how for name, how in found.items() if how}


def _kinds(
    rows: pl.DataFrame, context: Context, last: Examples | None
) -> tuple[list[str], list[str]]:
    """An attribute that was categorical stays so, even on a day when its values are all digits."""
    numeric: list[str] = []
    categorical: list[str] = []
    for name in columns.attributes(rows.columns, context.config.log):
        text = rows[name].drop_nulls()
        if not len(text):
            continue
        is_code = columns.is_code(name, context.config.log) or text.str.contains(r"^0\d").any()
        numbers = text.cast(pl.Float64, strict=False).count()
        is_numeric = not is_code and numbers >= _NUMERIC_SHARE * len(text)
        was_categorical = last is not None and name in last.categorical
        (numeric if is_numeric and not was_categorical else categorical).append(name)
    return numeric, categorical
