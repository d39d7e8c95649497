"""KuaiRand (Gao et al., CIKM 2022): Pure, 1K or 27K, in the official CSV layout.

27K has 322 million rows, sorted by user, and tens of millions of videos. Both go through the disk,
so that memory follows the busiest hour and not the whole log.
"""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from trinity_tf.logs.importers.source import (
    Imported,
    csv_blocks,
    csv_header,
    find,
    left_out,
    require,
)
from trinity_tf.logs.importers.spill import HourlySpill, Lookup
from trinity_tf.logs.timestamps import INSTANT
from trinity_tf.logs.values import as_attribute

# The four commonest first tags; the rest share one card type, which keeps the tensor small.
_CARD_TAGS = ["39", "3", "20", "12"]
_NUMBERS = ("user_id", "video_id", "time_ms", "is_click", "play_time_ms", "duration_ms", "tab")
_REACTIONS = {"is_like": "like", "long_view": "long_view", "is_hate": "hate"}
_TIMEZONE = "Asia/Shanghai"
_VIDEO_COLUMNS = ("author_id", "video_type", "upload_type", "music_id", "music_type")
_CODES = ("item_tag", "item_music_type")
_REST = "hash_of_the_rest"  # Stands for the columns left out, in telling exact duplicates.
_YEAR_2200_MS = 7_258_118_400_000
_BLOCK_ROWS = 100_000


def convert(folder: Path, scratch: Path) -> Imported:
    """Likes, long views and hates become outcomes, and the other reactions are left out.

    So is `video_features_statistic_*`, which averages the whole month.
    """
    logs = find(folder, "log_standard_*.csv", "log_random_*.csv", required=True)
    found = list(dict.fromkeys(name for path in logs for name in csv_header(path)))
    reactions = [name for name in _REACTIONS if name in found]
    unused = [name for name in found if name not in (*_NUMBERS, *reactions)]
    notes = left_out("these columns of the log", unused)
    averages = find(folder, "video_features_statistic_*.csv")
    notes += left_out("the whole month's averages", (path.name for path in averages))

    users, videos, codes = None, None, []
    for path in find(folder, "user_features_*.csv")[:1]:
        users = _users(path)
        codes += [name for name in users.columns if "onehot" in name]
    for path in find(folder, "video_features_basic_*.csv")[:1]:
        header = csv_header(path)
        attributes = [name for name in _VIDEO_COLUMNS if name in header]
        kept = ["video_id", "tag", *attributes]
        if "upload_dt" in header:
            kept.append("upload_dt")
        tables = (table.select(kept) for table in csv_blocks(path, kept))
        videos = Lookup(scratch / "videos", tables, "video_id", attributes)
        codes += [name for name in _CODES if name != "item_music_type" or "music_type" in header]
        notes += left_out("these columns of the videos", (n for n in header if n not in kept))

    spill = HourlySpill(scratch / "hours", [*_NUMBERS, *reactions, _REST])
    for path in logs:
        for rows in _impressions(path, reactions, unused):
            spill.add(rows, rows["time_ms"].cast(pl.Int64))

    def blocks() -> Iterator[pl.DataFrame]:
        duplicates = 0
        for raw in spill.drain():
            log = raw.unique(maintain_order=True)  # Duplicates share their time, so their batch.
            duplicates += raw.height - log.height
            yield from _joined(_events(log, reactions), users, videos)
        notes.append(f"Dropped {duplicates:,} exact duplicate rows.")

    outcomes = [_REACTIONS[name] for name in reactions]
    config = {"log": {"timezone": _TIMEZONE, "outcomes": outcomes, "categorical": codes}}
    return Imported(blocks(), config, notes)


def _impressions(path: Path, reactions: list[str], unused: list[str]) -> Iterator[pl.DataFrame]:
    first_row = 2
    for table in csv_blocks(path, [*_NUMBERS, *reactions]):
        for name in (*_NUMBERS, *reactions):
            is_flag = name == "is_click" or name in reactions
            pattern, rule = ("[01]", "0 or 1") if is_flag else ("[0-9]{1,13}", "an integer")
            require(path, table[name], table[name].str.contains(f"^{pattern}$"), rule, first_row)
        is_time = table["time_ms"].cast(pl.Int64) < _YEAR_2200_MS
        require(path, table["time_ms"], is_time, "a time before 2200", first_row)
        first_row += table.height
        absent = [pl.lit(None, pl.String).alias(n) for n in unused if n not in table.columns]
        rest = pl.struct("time_ms", *unused).hash().cast(pl.String)
        yield table.with_columns(absent).select(*_NUMBERS, *reactions, rest.alias(_REST))


def _events(log: pl.DataFrame, reactions: list[str]) -> pl.DataFrame:
    length = pl.col("duration_ms").cast(pl.Float64) / 1000
    return log.select(
        timestamp=(pl.col("time_ms").cast(pl.Int64) * 1_000_000).cast(INSTANT),
        user_id="user_id",
        item_id="video_id",
        scenario="tab",
        click=pl.col("is_click").cast(pl.Int8),
        duration_s=pl.col("play_time_ms").cast(pl.Float64) / 1000,
        **{_REACTIONS[name]: pl.col(name).cast(pl.Int8) for name in reactions},
        item_length_s=pl.when(length > 0).then(length),
    ).sort("timestamp", maintain_order=True)


def _joined(
    events: pl.DataFrame, users: pl.DataFrame | None, videos: Lookup | None
) -> Iterator[pl.DataFrame]:
    """In small blocks, as the attributes make a row six times as wide."""
    items = _items(videos.rows_for(events["item_id"])) if videos else None
    for block in events.iter_slices(_BLOCK_ROWS):
        if users is not None:
            block = block.join(users, "user_id", "left", maintain_order="left")
        if items is not None:
            block = block.join(items, "item_id", "left", maintain_order="left")
            block = block.with_columns(pl.col("card_type").fill_null("other"))
        yield block


def _users(path: Path) -> pl.DataFrame:
    table = pl.concat(csv_blocks(path, ["user_id"])).unique("user_id", keep="first")
    # The `_range` columns only repeat the numbers beside them.
    names = [n for n in table.columns if n != "user_id" and not n.endswith("_range")]
    return table.select(
        "user_id", *(as_attribute(table[n]).alias("user_" + n.removeprefix("user_")) for n in names)
    )


def _items(videos: pl.DataFrame) -> pl.DataFrame:
    tags = pl.col("tag").str.split(",")
    first = tags.list.first()
    published = {}
    if "upload_dt" in videos.columns:
        midnight = pl.col("upload_dt").str.to_datetime(
            "%Y-%m-%d", time_unit="ns", time_zone=_TIMEZONE, strict=False
        )
        published["item_published"] = midnight.dt.convert_time_zone("UTC")
    return videos.select(
        pl.exclude("video_id", "tag", "upload_dt").name.prefix("item_"),
        item_id="video_id",
        card_type=pl.when(first.is_in(_CARD_TAGS)).then(first),
        item_tag=first,
        item_tags=tags,
        **published,
    )
