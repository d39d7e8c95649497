"""The paper's protocol: each test day is scored by the model that was deployed before it."""

import datetime as dt
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from trinity_tf import atomic
from trinity_tf.components.artifacts import Events
from trinity_tf.components.base import Context
from trinity_tf.components.comparer import Comparer
from trinity_tf.components.explainer import Explainer
from trinity_tf.components.ingest import Ingest
from trinity_tf.components.pusher import Pusher
from trinity_tf.components.statistics_gen import StatisticsGen
from trinity_tf.errors import InputError
from trinity_tf.evaluation.differences import BASELINE_MODEL, baseline_rows, differences
from trinity_tf.evaluation.launches import Launches, is_hidden, measure_launches
from trinity_tf.evaluation.slices import measure
from trinity_tf.evaluation.sparing import measure_sparing
from trinity_tf.logs.joins import Joins
from trinity_tf.logs.reader import FAULT, concat
from trinity_tf.logs.writer import scan_file, write_result
from trinity_tf.pipeline.counted_days import CountedDays
from trinity_tf.pipeline.daily import DailyPipeline, Listener, as_date
from trinity_tf.pipeline.replay_scores import score_days
from trinity_tf.pipeline.spool import ROW, Pile, Spool
from trinity_tf.runs.events import readable
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.inbox import DAY, EVENT_SCHEMA, as_stored
from trinity_tf.schema.config import RUN_MARKER, Config, PushConfig

_FOR_READERS = (Comparer, Explainer)


class Replayed(NamedTuple):
    metrics: pl.DataFrame
    differences: pl.DataFrame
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
    reactions, timezone = settings.log.outcomes, settings.log.timezone
    rows, by_policy = {}, []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        log = Spool(data, settings.log, Joins(settings.log), scratch)
        days = _visible_days(log, scratch / "counted", settings, launches)
        first, last = _first_test_day(days.days, test_from, launches), days.days[-1]
        _check_baseline(log, first, settings.log.baseline)
        for name, config in configs.items():
            listener.noted(f"Replaying {name}.")
            folder = _run(data, out / name / "run", config, launches, last, listener)
            listener.working("scoring the test days")
            scored = list(score_days(folder, days, first, timezone, config.exploration))
            every = pl.concat((day.rows for day in scored), how="diagonal_relaxed")
            predicted = _predictions(log, every, first, launches, reactions, scratch / name)
            write_result(predicted, out / name / "predictions.parquet")
            rows[name] = every.filter("is_sound").cast({"scenario": pl.String})
            offers = [table for day in scored for table in day.offers]
            by_policy.append(_named(name, measure_sparing(offers)))

    listener.working("measuring")
    by_launch = [_named(name, measure_launches(own, launches)) for name, own in rows.items()]
    if settings.log.baseline:
        rows[BASELINE_MODEL] = baseline_rows(next(iter(rows.values())))
    replayed = Replayed(
        metrics=pl.concat(_named(name, measure(own, reactions)) for name, own in rows.items()),
        differences=differences(rows, reactions),
        launches=pl.concat(by_launch),
        exploration=pl.concat(by_policy),
        first=first,
        last=last,
    )
    write_result([replayed.exploration], out / "exploration.parquet")
    write_result([replayed.metrics], out / "metrics.parquet")
    write_result([replayed.differences], out / "differences.parquet")
    if launches:
        write_result([replayed.launches], out / "launches.parquet")
    return replayed


def _named(model: str, table: pl.DataFrame) -> pl.DataFrame:
    return table.select(pl.lit(model).alias("model"), pl.all())


def _visible_days(log: Spool, folder: Path, settings: Config, launches: Launches) -> CountedDays:
    """The readable events that are not hidden."""
    days = CountedDays(folder, settings.scale.shard_rows)
    seen, visible = set[str](), set[str]()
    for day in log.days:
        stored = as_stored(readable(log.day(day)), settings.log, ROW)
        events = concat([EVENT_SCHEMA.to_frame(), stored.filter(~is_hidden(launches, pl.col(DAY)))])
        seen.update(stored["scenario"].unique())
        visible.update(events["scenario"].unique())
        days.add(day, events, settings.log.outcomes)
    if not seen:
        raise InputError(log.pile.scan(FAULT).sort(ROW).head(1).collect()[FAULT].item())
    for scenario, first_day in launches.items():
        if scenario not in visible:
            raise InputError(
                f"the log has no rows of scenario {scenario!r} from {first_day} on; "
                f"its scenarios are {', '.join(sorted(seen))[:500]}"
            )
    return days


def _first_test_day(
    days: Sequence[dt.date], test_from: dt.date | str | None, launches: Launches
) -> dt.date:
    if not (test_from or launches):
        raise InputError("give the first test day with --test-from, or a --launch")
    first = as_date(test_from, "test_from") if test_from else min(launches.values())
    if not days[0] < first <= days[-1]:
        raise InputError(
            f"the log runs from {days[0]} to {days[-1]}, and the first test day "
            f"must be in it with a day before it, which {first} is not"
        )
    return first


def _check_baseline(log: Spool, first: dt.date, column: str | None) -> None:
    if column is None:
        return
    tested = log.pile.scan(DAY, column).filter(pl.col(DAY) >= first)
    if column not in log.pile.empty or tested.drop_nulls(column).head(1).collect().is_empty():
        raise InputError(f"log.baseline: no row from {first} on has a score in column {column}")


def _predictions(
    log: Spool,
    scored: pl.DataFrame,
    first: dt.date,
    launches: Launches,
    reactions: Sequence[str],
    scratch: Path,
) -> Iterator[pl.DataFrame]:
    """Every test row, even one that is too faulty to score."""
    outputs = pl.selectors.by_name([f"p_{n}" for n in ("click", *reactions)], require_all=False)
    is_tested = (pl.col(DAY) >= first) & ~is_hidden(launches, pl.col(DAY))
    tested = log.pile.scan(DAY, "scenario").filter(is_tested).select(ROW)
    scores = Pile(scratch)
    scores.add(tested.collect(engine="streaming").join(scored.select(ROW, outputs), ROW, "left"))
    return log.with_columns(scores)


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
    pipeline.components = [c for c in pipeline.components if not isinstance(c, _FOR_READERS)]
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
