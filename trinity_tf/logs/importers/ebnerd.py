"""EB-NeRD (Kruse et al., RecSys Challenge 2024): its behaviors, history and articles."""

from pathlib import Path
from typing import Any

import polars as pl

from trinity_tf.errors import InputError
from trinity_tf.logs.importers.source import Imported, find, left_out, read, require
from trinity_tf.logs.timestamps import INSTANT

_DEVICES = {0: "unknown", 1: "desktop", 2: "mobile", 3: "tablet"}
_FILLED = ("impression_id", "impression_time", "user_id", "article_ids_inview")
_BEHAVIORS = (*_FILLED, "article_id", "device_type", "next_read_time")
_ARTICLES = ("article_id", "category_str", "article_type", "premium", "published_time")
_CONTENT = ("title", "topics")  # Taken where the table has them.
_CLICKED = "article_ids_clicked"
_USER_COLUMNS = ("age", "gender", "postcode", "is_subscriber", "is_sso_user")
_PAGE = "page_id"  # The article on whose page the slate was shown.
_CODES = ("user_gender", "user_postcode")
_HISTORY = ("user_id", "impression_time_fixed", "read_time_fixed")


def convert(folder: Path, scratch: Path) -> Imported:
    """The scenario is where the slate was shown, on which device; the card type is the category.

    `read_time` belongs to the page the slate was on, and the articles' `total_*` columns include
    the future, so both are left out. Slates are published in shuffled order, so there is no
    `position`.
    """
    parts, notes, unused = [], [], []
    for path in find(folder, "behaviors.parquet", required=True):
        if _CLICKED not in read(path, lambda file: pl.read_parquet(file, n_rows=0)):
            notes.append(f"Left out {path}: it has no labels.")
            continue
        table = read(path, pl.read_parquet, _BEHAVIORS)
        unused += [n for n in table.columns if n not in (*_BEHAVIORS, _CLICKED, *_USER_COLUMNS)]
        rows = _impressions(path, table)
        history = path.with_name("history.parquet")
        if history.exists():
            rows = _with_history(rows, history)
            notes.append(
                f"{history} has no unclicked rows, so it stays out of the counts. It gives "
                "user_history_length and user_history_read_s."
            )
        parts.append(rows)
    if not parts:
        raise InputError(f"{folder}: no behaviors.parquet has the column {_CLICKED}")
    notes += left_out("these columns of behaviors.parquet", unused)
    events = pl.concat(parts, how="diagonal_relaxed")
    for path in find(folder, "articles.parquet")[:1]:
        articles = read(path, pl.read_parquet, _ARTICLES)
        events = _with_articles(events, articles)
        unused = [name for name in articles.columns if name not in (*_ARTICLES, *_CONTENT)]
        notes += left_out("these columns of articles.parquet", unused)
    log_config: dict[str, Any] = {"categorical": [n for n in _CODES if n in events.columns]}
    if "item_title" in events.columns:
        log_config["kinds"] = {"item_title": "text"}
    events = events.drop(_PAGE).sort("timestamp", maintain_order=True)
    return Imported([events], {"log": log_config}, notes)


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
    clicks = pl.col(_CLICKED)
    of_users = [name for name in _USER_COLUMNS if name in table.columns]
    clicked = clicks.list.contains(shown).fill_null(False)
    rows = table.select(*_BEHAVIORS, *of_users, clicks).with_columns(
        shown.list.unique(maintain_order=True), pl.col(pl.Boolean).cast(pl.Int8)
    )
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
            context_device=device,
            **{_PAGE: pl.col("article_id").cast(pl.Int64).cast(pl.String)},
            **{f"user_{name}": pl.col(name) for name in of_users},
        )
    )


def _with_history(events: pl.DataFrame, path: Path) -> pl.DataFrame:
    """The number and mean length of a user's reads before their first impression in the split."""
    read(path, lambda file: pl.read_parquet(file, n_rows=0), _HISTORY)
    firsts = events.lazy().group_by("user_id").agg(first=pl.col("timestamp").min())
    is_earlier = _instant("impression_time_fixed") < pl.col("first")
    seconds = pl.col("read_time_fixed").cast(pl.Float64).fill_nan(None)
    summary = (
        pl.scan_parquet(path, glob=False)
        .select(pl.col("user_id").cast(pl.String), "impression_time_fixed", "read_time_fixed")
        .join(firsts, "user_id")
        .explode("impression_time_fixed", "read_time_fixed")
        .group_by("user_id")
        .agg(
            user_history_length=is_earlier.sum(),
            user_history_read_s=pl.when(is_earlier).then(seconds).mean(),
        )
    )
    users = read(path, lambda _: summary.collect(engine="streaming"))
    return events.join(users, "user_id", "left", maintain_order="left").with_columns(
        pl.col("user_history_length").fill_null(0)
    )


def _with_articles(events: pl.DataFrame, articles: pl.DataFrame) -> pl.DataFrame:
    articles = articles.unique("article_id", keep="first").select(
        item_id=pl.col("article_id").cast(pl.String),
        card_type="category_str",
        item_type="article_type",
        item_premium=pl.col("premium").cast(pl.Int8),
        item_published=_instant("published_time"),
        **{f"item_{name}": pl.col(name) for name in _CONTENT if name in articles.columns},
    )
    pages = articles.select(pl.col("item_id").alias(_PAGE), context_page_category="card_type")
    # The table has the latest publication, which would tell that an article is to be republished.
    published = pl.col("item_published").clip(upper_bound=pl.col("timestamp").min().over("item_id"))
    return (
        events.join(articles, "item_id", "left", maintain_order="left")
        .join(pages, _PAGE, "left", maintain_order="left")
        .with_columns(published)
    )
