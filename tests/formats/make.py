"""Stores a small run folder and online state, for later releases to open.

Run it with the released commit's package on the path, and commit the archive:

    python tests/formats/make.py /tmp/stored tests/formats/format2.tar.xz

Format 1 was stored from `exported_day`, and format 2 from `described_day`.
"""

import datetime as dt
import json
import sys
import tarfile
from pathlib import Path

import polars as pl

from tests.support import date, make_day
from trinity_tf import Config, Pipeline, Server, predict
from trinity_tf.client import Client, impression, outcome

ROWS = 1500
NOW = dt.datetime(2024, 3, 3, 12, tzinfo=dt.UTC)
ITEMS = [f"{number}.0" for number in range(10, 16)]


def exported_day(day):
    """Spelt as pandas and a warehouse spell it."""
    number = pl.col("item_id").str.slice(1).cast(int)
    user = pl.col("user_id").str.slice(1).cast(int) % 40
    return make_day(day, ROWS, launch=1).with_columns(
        user_id=pl.when(user == 0).then(pl.lit("NULL")).otherwise(pl.format("u{}", user)),
        item_id=pl.format("{}.0", number),
        card_type=pl.col("card_type").replace("video", "3.0"),
        user_premium=pl.when(user % 2 == 0).then(pl.lit("True")).otherwise(pl.lit("False")),
        item_brand_id=pl.format("{}.0", number % 3),
        event_id=pl.format(f"{day}-{{}}", pl.int_range(pl.len())),
    )


def described_day(day):
    """With lists, a date, slots and likes, which format 2 took as categories or ignored."""
    number = pl.col("item_id").cast(float).cast(int)
    row = pl.int_range(pl.len())
    return exported_day(day).with_columns(
        item_tags=pl.concat_list(pl.format("z{}", number % 3), pl.format("a{}", number % 4)),
        item_vector=pl.concat_list(number % 3 + 0.5, number % 5 / 4),
        item_published=pl.date(2024, 2, 1 + number % 7),
        position=row % 5,
        like=pl.col("click") * (row % 2),
    )


def write_described_day(folder, day):
    folder.mkdir(parents=True, exist_ok=True)
    described_day(day).write_parquet(folder / f"{date(day)}.parquet")


def main(base, archive):
    base.mkdir()
    for day in range(3):  # The second is counted in shards, and the third waits in the inbox.
        write_described_day(base / "log", day)
    Pipeline(base / "log", base / "run", Config(scale={"shard_rows": 2000})).run(date(1))
    with (
        Server(base / "run", port=0, rest_port=0) as server,
        Client(server.address(server.port)) as client,
    ):
        attributes = {"user_premium": "True", "item_tags": ["z2", "a3"]}
        shown = impression("live", NOW, "u2", ITEMS[1], "home", "3.0", **attributes)
        client.record([shown], [outcome("live", duration_s=30)])
        slate = client.rank("u2", "home", ITEMS, as_of=NOW + dt.timedelta(minutes=5))
    scores = predict(base / "run", base / "log" / f"{date(1)}.parquet")["p_click"]
    expected = {
        "ranked": {item.item_id: item.p_click for item in slate.items},
        "predicted": scores.tolist(),
    }
    (base / "expected.json").write_text(json.dumps(expected))
    with tarfile.open(archive, "w:xz") as packed:
        for name in ("run", "expected.json"):
            packed.add(base / name, name)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
