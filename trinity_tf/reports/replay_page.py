"""The page of a replay's tables."""

from pathlib import Path

from trinity_tf.evaluation.slices import (
    CLICK_METRICS,
    COLD_ITEM_VIEWS,
    COLD_USER_VIEWS,
    REQUEST_METRICS,
)
from trinity_tf.pipeline.replay import Replayed
from trinity_tf.pipeline.replay_offers import MAX_ROWS_A_DAY
from trinity_tf.reports.pages import write_page


def write_replay_page(replayed: Replayed, page: Path) -> None:
    table = replayed.metrics
    slices: dict[tuple[str, int, int], dict[str, dict[str, dict]]] = {}
    for figure in table.iter_rows(named=True):
        models = slices.setdefault((figure["slice"], figure["rows"], figure["clicks"]), {})
        models.setdefault(figure["model"], {})[figure["metric"]] = figure
    of_clicks = [*CLICK_METRICS, *REQUEST_METRICS]
    names = table["metric"].unique(maintain_order=True)
    of_outcomes = [name for name in names if name not in of_clicks]
    write_page(
        "replay.html",
        page,
        first=replayed.first,
        last=replayed.last,
        launches=replayed.launches.sort("day", "hour", maintain_order=True).to_dicts(),
        exploration=replayed.exploration.to_dicts(),
        offers_a_day=MAX_ROWS_A_DAY,
        tables=[of_clicks, of_outcomes],
        slices=slices,
        cold=(COLD_USER_VIEWS, COLD_ITEM_VIEWS),
    )
