"""MIND (Wu et al., ACL 2020): `behaviors.tsv` and `news.tsv`, in one folder or in several."""

from pathlib import Path

import polars as pl

from trinity_tf.errors import InputError
from trinity_tf.logs.importers.source import Imported, find, read, require
from trinity_tf.logs.timestamps import INSTANT

_BEHAVIORS = ("impression_id", "user_id", "time", "history", "impressions")


def convert(folder: Path, scratch: Path) -> Imported:
    """MIND has one surface and no durations. The card type is the article's category.

    The click history has no times, so it cannot enter the counts; its length is an attribute.
    Slates are published in shuffled order, so there is no `position`.
    """
    parts, notes = [], []
    for path in find(folder, "behaviors.tsv", required=True):
        table = read(path, lambda file: _tsv(file, _BEHAVIORS))
        if table.height and not table["impressions"].str.contains("-").any():
            notes.append(f"Left out {path}: it has no labels.")
        else:
            parts.append(_impressions(path, table, path.parent.relative_to(folder).as_posix()))
    if not parts:
        raise InputError(f"{folder}: no behaviors.tsv has labels, such as N123-1")
    events = pl.concat(parts)
    log_config = {}
    if files := find(folder, "news.tsv"):
        names = ("item_id", "card_type", "item_subcategory", "item_title")
        news = pl.concat([read(path, lambda file: _tsv(file, names)) for path in files])
        news = news.unique("item_id", keep="first")
        events = events.join(news, "item_id", "left", maintain_order="left")
        log_config["kinds"] = {"item_title": "text"}
        notes.append("Left out the articles' abstracts, addresses and entities.")
    notes.append("The click history has no times, so only its length is kept.")
    return Imported([events.sort("timestamp", maintain_order=True)], {"log": log_config}, notes)


def _tsv(path: Path, names: tuple[str, ...]) -> pl.DataFrame:
    return pl.read_csv(
        path,
        separator="\t",
        has_header=False,
        quote_char=None,  # Titles hold stray quotes.
        schema=dict.fromkeys(names, pl.String),
        truncate_ragged_lines=True,
        extra_columns="ignore",
        glob=False,
    )


def _impressions(path: Path, table: pl.DataFrame, split: str) -> pl.DataFrame:
    blank = table.select(pl.all_horizontal(pl.all().is_null())).to_series()
    time = table["time"].str.to_datetime("%m/%d/%Y %I:%M:%S %p", strict=False, time_unit="ns")
    labelled = table["impressions"].str.contains(r"^\s*(\S+-[01](\s+|$))+$")
    for name, valid, rule in (
        ("user_id", table["user_id"].is_not_null(), "an id"),
        ("time", time.is_not_null(), "like 11/14/2019 5:45:02 AM"),
        ("impressions", labelled, "like N123-1 N456-0"),
    ):
        require(path, table[name], valid | blank, rule, first_row=1)
    slates = table.with_columns(time).filter(~blank)
    slates = slates.select(
        timestamp=pl.col("time").cast(INSTANT),
        user_id="user_id",
        # Impression ids restart in each split.
        request_id=pl.concat_str(pl.lit(f"{split}/".removeprefix("./")), "impression_id"),
        user_history_length=pl.col("history").str.count_matches(r"\S+").fill_null(0),
        shown=pl.col("impressions").str.extract_all(r"\S+"),
    )
    return (
        slates.explode("shown")
        .with_columns(
            item_id=pl.col("shown").str.head(-2),
            scenario=pl.lit("news"),
            click=pl.col("shown").str.tail(1).cast(pl.Int8),
        )
        .drop("shown")
    )
