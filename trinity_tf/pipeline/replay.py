"""The paper's protocol: each test day is scored by the model that was deployed before it."""

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from trinity_tf import atomic
from trinity_tf.components.pusher import Pusher
from trinity_tf.components.statistics_gen import StatisticsGen
from trinity_tf.errors import InputError
from trinity_tf.evaluation.slices import measure
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.logs.reader import FAULT, read_with_faults, without_repeats
from trinity_tf.logs.writer import write_result
from trinity_tf.models.loading import load_ranker
from trinity_tf.models.ranker import Ranker
from trinity_tf.pipeline.daily import DailyPipeline, Listener, as_date
from trinity_tf.runs.events import readable
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.inbox import DAY
from trinity_tf.schema.config import RUN_MARKER, Config, PushConfig, load_config
from trinity_tf.schema.features import HISTORY, TENSOR
from trinity_tf.schema.tasks import is_satisfied

_ROW = "__position"


class Replayed(NamedTuple):
    metrics: pl.DataFrame
    first: dt.date
    last: dt.date


def replay_models(
    data: str | Path,
    test_from: dt.date | str,
    out: str | Path,
    models: Sequence[str] = (),
    config: Config | str | Path | None = None,
    listener: Listener | None = None,
) -> Replayed:
    """Runs the pipeline for each of `models` (by default the config's), and returns their metrics.

    Writes `<model>/predictions.parquet` and `metrics.parquet` under `out`.
    """
    settings, first, out = load_config(config, data), as_date(test_from, "test_from"), Path(out)
    configs = {name: settings.for_model(name) for name in models or [settings.model.name]}
    log = without_repeats(read_with_faults(data, settings.log)).with_row_index(_ROW)
    day = pl.col("timestamp").dt.convert_time_zone(settings.log.timezone).dt.date()
    log = log.with_columns(day.alias(DAY))
    events = readable(log).sort(DAY, maintain_order=True)
    if events.is_empty():
        raise InputError(log[FAULT][0])
    if not events[DAY][0] < first <= events[DAY][-1]:
        raise InputError(
            f"the log runs from {events[DAY][0]} to {events[DAY][-1]}, and the first test day "
            f"must be in it with a day before it, which {first} is not"
        )
    tables, listener = [], listener or Listener()
    for name, model_config in configs.items():
        listener.noted(f"Replaying {name}.")
        folder = _run(data, out / name / "run", model_config, events[DAY][-1], listener)
        listener.working("scoring the test days")
        scored = score_days(folder, events, first)
        test = log.filter(pl.col(DAY) >= first).drop("p_click", strict=False)
        test = test.join(scored.select(_ROW, "p_click"), _ROW, "left", maintain_order="left")
        write_result([test.drop(_ROW, DAY, FAULT)], out / name / "predictions.parquet")
        figures = measure(scored.filter(pl.col(FAULT).is_null()).rename({DAY: "day"}))
        tables.append(figures.select(pl.lit(name).alias("model"), pl.all()))
    table = pl.concat(tables)
    write_result([table], out / "metrics.parquet")
    return Replayed(table, first, events[DAY][-1])


def lean_pipeline(data: str | Path, root: Path, config: Config) -> DailyPipeline:
    """The real pipeline, less the reports and exports, which affect no decision.

    It leaves the deployment's destination and training cluster alone.
    """
    alone = {"push": PushConfig(), "scale": config.scale.model_copy(update={"distribute": False})}
    pipeline = DailyPipeline(data, root, config.model_copy(update=alone))
    pipeline.replace(StatisticsGen, StatisticsGen(detailed=False))
    return pipeline.replace(Pusher, Pusher(saved_model=False))


def score_days(folder: RunFolder, events: pl.DataFrame, first: dt.date) -> pl.DataFrame:
    """Scores `events`, which are in day order, from the day `first` on.

    A day before which nothing was deployed gets each scenario's click rate so far.
    """
    releases, days = folder.releases(), events[DAY].filter(events[DAY] >= first).unique().sort()
    features = load_ranker(folder.root / releases[-1].model).spec.features if releases else None
    counter = EventCounter(events, layout_of(events, features))
    user_views = pl.sum_horizontal(
        TENSOR.cell(HISTORY, (None, card), "view") for card in counter.layout.card_types
    )
    parts = []
    for day in days:
        start, stop = (events[DAY].search_sorted(day, side) for side in ("left", "right"))
        deployed = [release for release in releases if release.day < day]
        for block in counter.features(start, stop):
            if deployed:
                outputs = _outputs(load_ranker(folder.root / deployed[-1].model), block)
            else:
                outputs = _base_rates(events.head(start), block)
            kept = (
                name for name in (_ROW, DAY, FAULT, "user_id", "scenario", "click") if name in block
            )
            facts = block.select(*kept, user_views=user_views, item_views="item_30d_all_view")
            parts.append(facts.hstack(outputs))
    return pl.concat(parts, how="diagonal_relaxed")


def _run(
    data: str | Path, root: Path, config: Config, last: dt.date, listener: Listener
) -> RunFolder:
    if (root / RUN_MARKER).exists():
        atomic.remove(root)
    pipeline = lean_pipeline(data, root, config)
    pipeline.run(last - dt.timedelta(1), listener)
    return pipeline.folder


def _outputs(ranker: Ranker, block: pl.DataFrame) -> pl.DataFrame:
    outputs, spec = ranker.score(block), ranker.spec
    if not spec.duration_edges or "duration_s" not in block.columns:
        return outputs.select("p_click")
    clicked = pl.lit(block["click"]) == 1
    seconds = pl.when(clicked).then(block["duration_s"])
    return outputs.select(
        "p_click",
        "p_satisfied",
        satisfied=is_satisfied(clicked, seconds, spec.satisfied_after_s),
        duration_s=seconds,
        duration_class=pl.sum_horizontal(
            (seconds > e for e in spec.duration_edges), ignore_nulls=False
        ),
        predicted_class=np.argmax(outputs["p_duration"].to_numpy(), axis=1),
        seconds_if_clicked=pl.col("expected_seconds") / pl.col("p_click"),
    )


def _base_rates(earlier: pl.DataFrame, block: pl.DataFrame) -> pl.DataFrame:
    rate = (pl.col("click").sum() + 0.5) / (pl.col("click").count() + 1)
    rates = dict(earlier.group_by("scenario").agg(rate).iter_rows())
    overall = earlier.select(rate).item()
    return block.select(p_click=pl.col("scenario").replace_strict(rates, default=overall))
