"""The paper's protocol: each test day is scored by the model that was deployed before it."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from trinity_tf import atomic
from trinity_tf.components.artifacts import Events
from trinity_tf.components.base import Context
from trinity_tf.components.ingest import Ingest
from trinity_tf.components.pusher import Pusher
from trinity_tf.components.statistics_gen import StatisticsGen
from trinity_tf.errors import InputError
from trinity_tf.evaluation import metrics
from trinity_tf.evaluation.launches import Launches, is_hidden, measure_launches
from trinity_tf.evaluation.slices import measure
from trinity_tf.evaluation.sparing import measure_sparing
from trinity_tf.logs.reader import FAULT, read_with_faults
from trinity_tf.logs.writer import scan_file, write_result
from trinity_tf.pipeline.daily import DailyPipeline, Listener, as_date
from trinity_tf.pipeline.replay_scores import ROW, score_days
from trinity_tf.runs.events import readable
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.inbox import DAY
from trinity_tf.schema.config import RUN_MARKER, Config, PushConfig


class Replayed(NamedTuple):
    metrics: pl.DataFrame
    launches: pl.DataFrame
    exploration: pl.DataFrame
    first: dt.date
    last: dt.date


def replay_models(
    data: str | Path,
    test_from: dt.date | str | None,
    out: Path,
    models: Sequence[str],
    settings: Config,
    listener: Listener,
    launches: Launches,
) -> Replayed:
    """Runs the pipeline for each of `models`, and writes their predictions and metrics."""
    configs = {name: settings.for_model(name) for name in models or [settings.model.name]}
    log = _read(data, settings, launches)
    events = readable(log).sort(DAY, maintain_order=True)
    first, last = _first_test_day(events, test_from, launches), events[DAY][-1]
    outputs = [f"p_{name}" for name in ("click", *settings.log.outcomes)]
    test = log.filter(pl.col(DAY) >= first).drop(outputs, strict=False)
    hour = pl.col("timestamp").dt.convert_time_zone(settings.log.timezone).dt.hour()

    by_slice, by_launch, by_policy = [], [], []
    for name, config in configs.items():
        listener.noted(f"Replaying {name}.")
        folder = _run(data, out / name / "run", config, launches, last, listener)
        listener.working("scoring the test days")
        scored, offers = score_days(folder, events, first, config.exploration)
        scores = scored.select(ROW, *(output for output in outputs if output in scored.columns))
        predicted = test.join(scores, ROW, "left", maintain_order="left")
        write_result([predicted.drop(ROW, DAY, FAULT)], out / name / "predictions.parquet")
        sound = scored.filter(pl.col(FAULT).is_null()).with_columns(day=DAY, hour=hour)
        named = pl.lit(name).alias("model"), pl.all()
        by_slice.append(measure(sound, settings.log.outcomes).select(named))
        by_launch.append(measure_launches(sound, launches).select(named))
        by_policy.append(measure_sparing(offers).select(named))
    replayed = Replayed(
        pl.concat(by_slice), pl.concat(by_launch), pl.concat(by_policy), first, last
    )
    write_result([replayed.exploration], out / "exploration.parquet")
    write_result([replayed.metrics], out / "metrics.parquet")
    if launches:
        write_result([replayed.launches], out / "launches.parquet")
    return replayed


def _read(data: str | Path, settings: Config, launches: Launches) -> pl.DataFrame:
    """The rows that are not hidden, with their day and their position in the log."""
    log = read_with_faults(data, settings.log).with_row_index(ROW)
    if readable(log).is_empty():
        raise InputError(log[FAULT][0])
    day = pl.col("timestamp").dt.convert_time_zone(settings.log.timezone).dt.date()
    log = log.with_columns(day.alias(DAY))
    visible = log.filter(~is_hidden(launches, pl.col(DAY)))
    for scenario, first_day in launches.items():
        if scenario not in visible["scenario"]:
            known = ", ".join(metrics.slices(log["scenario"].drop_nulls()))
            raise InputError(
                f"the log has no rows of scenario {scenario!r} from {first_day} on; "
                f"its scenarios are {known[:500]}"
            )
    return visible


def _first_test_day(
    events: pl.DataFrame, test_from: dt.date | str | None, launches: Launches
) -> dt.date:
    if not (test_from or launches):
        raise InputError("give the first test day with --test-from, or a --launch")
    first = as_date(test_from, "test_from") if test_from else min(launches.values())
    if not events[DAY][0] < first <= events[DAY][-1]:
        raise InputError(
            f"the log runs from {events[DAY][0]} to {events[DAY][-1]}, and the first test day "
            f"must be in it with a day before it, which {first} is not"
        )
    return first


@dataclass
class _IngestFromLaunch(Ingest):
    """Passes over each scenario's rows from before its launch."""

    launches: Launches

    def run(self, context: Context, out: Path) -> Events:
        with atomic.scratch(context.folder.root) as scratch:
            pieces = []
            for number, piece in enumerate(context.pieces):
                visible = scan_file(piece.file).filter(~is_hidden(self.launches, pl.col(DAY)))
                visible.sink_parquet(file := scratch / f"{number}.parquet")
                pieces.append(piece.model_copy(update={"file": file}))
            return super().run(replace(context, pieces=pieces), out)


def lean_pipeline(data: str | Path, root: Path, config: Config) -> DailyPipeline:
    """The real pipeline, less the reports and exports, which affect no decision.

    It leaves the deployment's destination and training cluster alone.
    """
    alone = {"push": PushConfig(), "scale": config.scale.model_copy(update={"distribute": False})}
    pipeline = DailyPipeline(data, root, config.model_copy(update=alone))
    pipeline.replace(StatisticsGen, StatisticsGen(detailed=False))
    return pipeline.replace(Pusher, Pusher(saved_model=False))


def _run(
    data: str | Path,
    root: Path,
    config: Config,
    launches: Launches,
    last: dt.date,
    listener: Listener,
) -> RunFolder:
    if (root / RUN_MARKER).exists():
        atomic.remove(root)
    pipeline = lean_pipeline(data, root, config)
    if launches:
        pipeline.replace(Ingest, _IngestFromLaunch(launches))
    pipeline.run(last - dt.timedelta(1), listener)
    return pipeline.folder
