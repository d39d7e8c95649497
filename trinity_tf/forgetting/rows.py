"""Erasing users' rows from stored tables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from trinity_tf.components.artifacts import SHARES, Examples
from trinity_tf.components.base import ARTIFACT_FILE
from trinity_tf.errors import InputError
from trinity_tf.features.sharding import USER_HASH, stable_hash
from trinity_tf.forgetting.files import replaced
from trinity_tf.logs.discovery import DERIVED
from trinity_tf.logs.parsing import FAULT
from trinity_tf.logs.writer import scan_file
from trinity_tf.runs.forgotten import Forgotten

_USER, _EVENT = "user_id", "event_id"


def distinct(files: Sequence[Path], column: str, where: pl.Expr | None = None) -> set[str]:
    """The values of a column, in the files that name users."""
    values: set[str] = set()
    for file in files:
        with _readable(file):
            rows = scan_file(file)
            if {_USER, column} <= {*rows.collect_schema()}:
                rows = rows if where is None else rows.filter(where)
                found = rows.select(pl.col(column).cast(pl.String)).drop_nulls().unique()
                values.update(found.collect(engine="streaming").to_series())
    return values


def is_of(users: pl.Series) -> pl.Expr:
    return pl.col(_USER).cast(pl.String).is_in(users.implode()).fill_null(False)


def own_values(files: Sequence[Path], users: pl.Series, column: str) -> set[str]:
    """Those that nobody else has, such as an email address."""
    theirs = distinct(files, column, is_of(users))
    is_shared = ~is_of(users) & pl.col(column).cast(pl.String).is_in([*theirs])
    return theirs - distinct(files, column, is_shared) if theirs else theirs


def erase_rows(file: Path, users: pl.Series, forgotten: Forgotten) -> int:
    """Returns the number of rows that went."""
    with _readable(file):
        rows = scan_file(file)
        is_theirs = _is_theirs(rows, users, forgotten)
        count = rows.filter(is_theirs).select(pl.len()).collect(engine="streaming").item()
        kept = rows.filter(~is_theirs)
        # In a row that has slipped, the id is in another column, and the row's fault quotes it.
        quotes = [f"'{name}'" for name in users]
        is_quoted = FAULT in rows.collect_schema() and _has(kept, FAULT, quotes)
    if is_quoted:
        kept = kept.with_columns(pl.col(FAULT).str.replace_many(quotes, ["the cell"]))
    if count or is_quoted:
        # Readers skip by row group, and tell our results from a log by the mark.
        group_rows = pq.read_metadata(file).row_group(0).num_rows
        mark = {DERIVED: "1"} if DERIVED in pl.read_parquet_metadata(file) else None
        with replaced(file) as stage:
            kept.sink_parquet(stage, row_group_size=group_rows, metadata=mark)
    return count


def recount_examples(folder: Path) -> None:
    """The splitter goes by these numbers."""
    examples = Examples.load(folder)
    sizes = {
        share: examples.scan(share).select(pl.len(), pl.col("click").sum()).collect().row(0)
        for share in SHARES
    }
    rows = {share: size for share, (size, _) in sizes.items()}
    clicks = {share: size for share, (_, size) in sizes.items()}
    if rows != examples.rows:
        with replaced(folder / ARTIFACT_FILE) as stage:
            changed = examples.model_copy(update={"rows": rows, "clicks": clicks})
            stage.write_text(changed.model_dump_json(indent=2), encoding="utf-8")


def _has(rows: pl.LazyFrame, column: str, texts: list[str]) -> bool:
    return rows.select(pl.col(column).str.contains_any(texts).any()).collect().item()


def _is_theirs(rows: pl.LazyFrame, users: pl.Series, forgotten: Forgotten) -> pl.Expr:
    columns = rows.collect_schema()
    if _USER in columns:
        return is_of(users)
    if USER_HASH in columns:
        return pl.col(USER_HASH).is_in(stable_hash(users).implode())
    if _EVENT in columns:
        names = rows.select(_EVENT).drop_nulls().unique().collect().to_series()
        return pl.col(_EVENT).is_in([*forgotten.times(_EVENT, names)]).fill_null(False)
    return pl.lit(False)


@contextmanager
def _readable(file: Path) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"{file}: is damaged, so it cannot be searched; restore it, or let the next day's "
            "`trinity run` make it again, and then repeat this command"
        ) from error
