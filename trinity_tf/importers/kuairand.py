"""KuaiRand (Gao et al., CIKM 2022): Pure, 1K or 27K, in the official CSV layout."""

from pathlib import Path

import polars as pl

from trinity_tf.importers.source import Imported, find, read, require
from trinity_tf.logs.timestamps import INSTANT
from trinity_tf.logs.values import as_attribute

# The four commonest first tags; the rest share one card type, which keeps the tensor small.
_CARD_TAGS = ["39", "3", "20", "12"]
_NUMBERS = ("user_id", "video_id", "time_ms", "is_click", "play_time_ms", "duration_ms", "tab")
_VIDEO_COLUMNS = ("author_id", "video_type", "upload_type", "music_id", "music_type")
_CODES = ("item_tag", "item_second_tag", "item_music_type")


def convert(folder: Path) -> Imported:
    """Reactions other than the click and its play time are outcomes, so they are left out.

    So is `video_features_statistic_*`, which averages the whole month.
    """
    files = find(folder, "log_standard_*.csv", "log_random_*.csv", required=True)
    raw = pl.concat([_impressions(path) for path in files], how="diagonal")
    log = raw.unique(maintain_order=True)
    length = pl.col("duration_ms").cast(pl.Float64) / 1000
    events = log.select(
        timestamp=(pl.col("time_ms").cast(pl.Int64) * 1_000_000).cast(INSTANT),
        user_id="user_id",
        item_id="video_id",
        scenario="tab",
        click=pl.col("is_click").cast(pl.Int8),
        duration_s=pl.col("play_time_ms").cast(pl.Float64) / 1000,
        item_length_s=pl.when(length > 0).then(length),
    )
    for path in find(folder, "user_features_*.csv")[:1]:
        events = events.join(_users(path), "user_id", "left", maintain_order="left")
    for path in find(folder, "video_features_basic_*.csv")[:1]:
        events = events.join(_videos(path), "item_id", "left", maintain_order="left")
        events = events.with_columns(pl.col("card_type").fill_null("other"))
    codes = [name for name in events.columns if "onehot" in name or name in _CODES]
    return Imported(
        events.sort("timestamp", maintain_order=True),
        {"log": {"timezone": "Asia/Shanghai", "categorical": codes}},
        [f"Dropped {raw.height - log.height:,} exact duplicate rows."],
    )


def _csv(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, infer_schema=False, glob=False)


def _impressions(path: Path) -> pl.DataFrame:
    table = read(path, _csv, _NUMBERS)
    for name in _NUMBERS:
        pattern, rule = ("[01]", "0 or 1") if name == "is_click" else (r"\d{1,13}", "an integer")
        require(path, table[name], table[name].str.contains(f"^{pattern}$"), rule, first_row=2)
    return table


def _users(path: Path) -> pl.DataFrame:
    table = read(path, _csv, ["user_id"]).unique("user_id", keep="first")
    # The `_range` columns only repeat the numbers beside them.
    names = [n for n in table.columns if n != "user_id" and not n.endswith("_range")]
    return table.select(
        "user_id", *(as_attribute(table[n]).alias("user_" + n.removeprefix("user_")) for n in names)
    )


def _videos(path: Path) -> pl.DataFrame:
    table = read(path, _csv, ["video_id", "tag"]).unique("video_id", keep="first")
    tags = pl.col("tag").str.split(",")
    first = tags.list.first()
    return table.select(
        *(as_attribute(table[n]).alias(f"item_{n}") for n in _VIDEO_COLUMNS if n in table.columns),
        item_id="video_id",
        card_type=pl.when(first.is_in(_CARD_TAGS)).then(first),
        item_tag=first,
        item_second_tag=tags.list.get(1, null_on_oob=True),
    )
