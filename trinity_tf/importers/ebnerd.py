"""EB-NeRD (Kruse et al., RecSys Challenge 2024): `behaviors.parquet` and `articles.parquet`."""

from pathlib import Path

import polars as pl

from trinity_tf.errors import InputError
from trinity_tf.importers.source import Imported, find, read, require
from trinity_tf.logs.timestamps import INSTANT

_DEVICES = {0: "unknown", 1: "desktop", 2: "mobile", 3: "tablet"}
_FILLED = ("impression_id", "impression_time", "user_id", "article_ids_inview")
_BEHAVIORS = (*_FILLED, "article_id", "device_type", "next_read_time")
_ARTICLES = ("article_id", "category_str", "article_type", "premium", "published_time")


def convert(folder: Path) -> Imported:
    """The scenario is where the slate was shown, on which device; the card type is the category.

    `read_time` belongs to the page the slate was on, and the articles' `total_*` columns include
    the future, so both are left out.
    """
    parts, notes = [], []
    for path in find(folder, "behaviors.parquet", required=True):
        if "article_ids_clicked" in read(path, lambda file: pl.read_parquet(file, n_rows=0)):
            parts.append(_impressions(path, read(path, pl.read_parquet, _BEHAVIORS)))
        else:
            notes.append(f"Left out {path}: it has no labels.")
    if not parts:
        raise InputError(f"{folder}: no behaviors.parquet has the column article_ids_clicked")
    events = pl.concat(parts)
    for path in find(folder, "articles.parquet")[:1]:
        events = _with_articles(events, read(path, pl.read_parquet, _ARTICLES))
    return Imported(events.sort("timestamp", maintain_order=True), {"log": {}}, notes)


def _instant(name: str) -> pl.Expr:
    return pl.col(name).dt.cast_time_unit("ns").cast(INSTANT)


def _impressions(path: Path, table: pl.DataFrame) -> pl.DataFrame:
    for name in _FILLED:
        require(path, table[name], table[name].is_not_null(), "", first_row=1)
    page = (
        pl.when(pl.col("article_id").is_null()).then(pl.lit("front")).otherwise(pl.lit("article"))
    )
    device = pl.col("device_type").replace_strict(_DEVICES, default="unknown")
    shown = pl.col("article_ids_inview")
    clicks = pl.col("article_ids_clicked")
    clicked = clicks.list.contains(shown).fill_null(False)
    rows = table.select(*_BEHAVIORS, clicks).with_columns(shown.list.unique(maintain_order=True))
    return (
        rows.explode("article_ids_inview")
        .drop_nulls("article_ids_inview")
        .select(
            timestamp=_instant("impression_time"),
            user_id=pl.col("user_id").cast(pl.String),
            item_id=shown.cast(pl.String),
            scenario=pl.concat_str(page, device, separator="-"),
            click=clicked.cast(pl.Int8),
            # One reading time is given per slate, so it is known only where one article was opened.
            duration_s=pl.when(clicked & (clicks.list.n_unique() == 1)).then(
                pl.col("next_read_time").cast(pl.Float64).fill_nan(None)
            ),
            request_id=pl.col("impression_id").cast(pl.String),
        )
    )


def _with_articles(events: pl.DataFrame, articles: pl.DataFrame) -> pl.DataFrame:
    articles = articles.unique("article_id", keep="first").select(
        item_id=pl.col("article_id").cast(pl.String),
        card_type="category_str",
        item_type="article_type",
        item_premium=pl.col("premium").cast(pl.Int8),
        published=_instant("published_time"),
    )
    age = (pl.col("timestamp") - pl.col("published")).dt.total_seconds() / 3600
    # An article republished after the impression would give its future away by a negative age.
    return (
        events.join(articles, "item_id", "left", maintain_order="left")
        .with_columns(item_age_h=age.clip(lower_bound=0))
        .drop("published")
    )
