"""Simulated logs, and the same rows in the forms that the peers take."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.speed.contenders import main
from trinity_tf.features.tensor import tensor_blocks
from trinity_tf.logs.reader import read_log
from trinity_tf.schema.columns import REQUIRED
from trinity_tf.schema.features import is_cell
from trinity_tf.schema.log_config import LogConfig
from trinity_tf.simulation.presets import PRESETS
from trinity_tf.simulation.traffic import simulate_days


def log(out: str, rows: str, days: str, columns: str) -> None:
    """Both scenarios from the first day, so that the tensor has 120 cells."""
    preset = replace(PRESETS["demo"], days=int(days), launch_day=0, volatile_days=())
    events = pl.concat(day for _, day in simulate_days(preset, int(rows), seed=7))
    kept = [*REQUIRED, "card_type"] if columns == "required" else pl.exclude("true_p_click")
    events.select(kept).write_parquet(out)


def shuffled(data: str, out: str) -> None:
    """The same rows in no order, and each user split into many."""
    rows = pl.read_parquet(data).sample(fraction=1, shuffle=True, seed=0)
    parts = max(rows.height // 50 // rows["user_id"].n_unique(), 1)
    user = pl.format("{}-{}", "user_id", pl.int_range(pl.len()) % parts)
    rows.with_columns(user_id=user).write_parquet(out)


def arrays(data: str, out: str) -> None:
    """The counts as they are and in nine buckets, two ids and two labels."""
    rows = pl.concat(tensor_blocks(read_log(Path(data), LogConfig())))
    counts = rows.select(filter(is_cell, rows.columns)).to_numpy()
    np.savez(
        out,
        counts=counts.astype(np.float32),
        buckets=np.log2(2 * counts + 1).clip(max=8).astype(np.int32),
        ids=rows.select(pl.col("user_id", "item_id").rank("dense")).to_numpy().astype(np.int32),
        labels=rows.select("click", pl.col("duration_s").fill_null(0) > 30)
        .cast(pl.Float32)
        .to_numpy(),
    )


def tf_records(data: str, out: str) -> None:
    from trinity_tf.backend import tf

    with np.load(data) as given:
        names = [f"count_{n}" for n in range(given["counts"].shape[1])]
        table = np.hstack([given["counts"], given["ids"], given["labels"]]).astype(int)
    with tf.io.TFRecordWriter(out, "GZIP") as writer:
        for row in table.tolist():
            example = tf.train.Example()
            for name, value in zip([*names, "user", "item", "click", "long"], row, strict=True):
                example.features.feature[name].int64_list.value.append(value)
            writer.write(example.SerializeToString())


if __name__ == "__main__":
    main(log, shuffled, arrays, tf_records)
