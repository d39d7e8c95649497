"""The page of a replay's tables."""

import datetime as dt
from pathlib import Path

import polars as pl

from trinity_tf.evaluation.slices import COLD_ITEM_VIEWS, COLD_USER_VIEWS
from trinity_tf.reports.pages import write_page


def write_replay_page(table: pl.DataFrame, first: dt.date, last: dt.date, page: Path) -> None:
    slices: dict[tuple[str, int, int], dict[str, dict[str, dict]]] = {}
    for figure in table.iter_rows(named=True):
        models = slices.setdefault((figure["slice"], figure["rows"], figure["clicks"]), {})
        models.setdefault(figure["model"], {})[figure["metric"]] = figure
    write_page(
        "replay.html",
        page,
        first=first,
        last=last,
        metrics=table["metric"].unique(maintain_order=True).to_list(),
        slices=slices,
        cold=(COLD_USER_VIEWS, COLD_ITEM_VIEWS),
    )
