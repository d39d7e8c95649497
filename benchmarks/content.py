"""Whether the model uses content on new items, and whether it sees through position.

python -m benchmarks.content new-items --seeds 3
python -m benchmarks.content positions --seeds 3
"""

import argparse
import datetime as dt
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.accuracy import TRUTH, predictions
from benchmarks.common import Log, in_parallel, simulated_log
from benchmarks.printing import WORK, print_table
from trinity_tf import Config, atomic
from trinity_tf.evaluation import metrics
from trinity_tf.evaluation.metrics import Estimate, Scored
from trinity_tf.simulation.presets import PRESETS

CONTENT = ["item_tags", "item_vector", "item_published", "context_device"]
_TEST_DAYS = 3

WITH_POSITION = "with position"
DROPPED = "position dropped"
AS_ATTRIBUTE = "as item_position, served as last shown"


def new_items(logs: list[Log]) -> None:
    logs = [replace(log, test_from=sorted(log.days)[-_TEST_DAYS]) for log in logs]
    jobs = {}
    for log in logs:
        blind = Config(log={"outcomes": log.config.log.outcomes, "ignore": CONTENT})
        contenders = {
            "trinity": ("trinity", log.config),
            "trinity, content and device ignored": ("trinity", blind),
            "lightgbm": ("lightgbm", log.config),
        }
        for number, (name, (model, config)) in enumerate(contenders.items()):
            jobs[log.name, name] = _written(log, str(number)), config, log.test_from, model
    scores = dict(zip(jobs, in_parallel(predictions, list(jobs.values())), strict=True))

    day, time = pl.col("timestamp").dt.date(), pl.col("timestamp")
    slices = {
        "New on the day": day == day.min().over("item_id"),
        "Never shown before": time == time.min().over("item_id"),
        "All rows": pl.lit(True),
    }
    tests = []
    for log in logs:
        rows = pl.concat(log.days.values()).with_columns(**slices).rename({"true_p_click": TRUTH})
        rows = rows.filter(day >= log.test_from)
        tests.append(rows.with_columns(pl.Series(n, scores[log.name, n]) for n in contenders))

    def auc_on(chosen: str) -> Callable[[pl.DataFrame, str], Estimate]:
        def auc(rows: pl.DataFrame, model: str) -> Estimate:
            rows = rows.filter(chosen)
            return metrics.auc(Scored.of(rows["click"], rows[model], rows["user_id"]))

        return auc

    figures = {f"{n} ({sum(test[n].sum() for test in tests):,})": auc_on(n) for n in slices}
    _print("AUC, with the number of rows", tests, [TRUTH, *contenders], figures)


def positions(logs: list[Log]) -> None:
    """On the last day, each request's order is held against that of `true_appeal`."""
    forms = {
        WITH_POSITION: lambda rows: rows,
        DROPPED: lambda rows: rows.drop("position"),
        AS_ATTRIBUTE: lambda rows: rows.rename({"position": "item_position"}),
    }
    jobs = {}
    for log in logs:
        for number, (name, change) in enumerate(forms.items()):
            changed = replace(log, days={day: change(rows) for day, rows in log.days.items()})
            jobs[log.name, name] = _written(changed, str(number)), log.config, max(log.days)
    scores = dict(zip(jobs, in_parallel(_served_scores, list(jobs.values())), strict=True))
    tests = [
        log.days[max(log.days)].with_columns(
            *(pl.Series(name, scores[log.name, name]) for name in forms),
            incumbent=-pl.col("position"),
        )
        for log in logs
    ]
    figures = {"Spearman": _spearman, "nDCG": _ndcg}
    _print("Agreement with the true order in a request", tests, [*forms, "incumbent"], figures)


def _served_scores(folder: Path, config: Config, last: dt.date) -> np.ndarray:
    """Rank cannot know the slot, so an `item_position` is the one in which the item last stood."""
    from trinity_tf import predict

    scores = predictions(folder, config, last, "trinity")
    log = pl.read_parquet(folder / "log")
    if "item_position" not in log.columns:
        return scores
    served = log.with_columns(pl.col("item_position").shift().over("item_id"))
    served.filter(pl.col("timestamp").dt.date() == last).write_parquet(folder / "served.parquet")
    root = folder / "trinity" / "trinity" / "run"
    return predict(root, folder / "served.parquet", config)["p_click"].to_numpy()


def _spearman(rows: pl.DataFrame, model: str) -> Estimate:
    requests = rows.group_by("request_id").agg(
        pl.col("user_id").first(), rho=pl.corr(model, "true_appeal", method="spearman").fill_nan(0)
    )
    scored = Scored.of(requests["rho"], requests["rho"], requests["user_id"])
    return metrics.average(scored, scored.label)


def _ndcg(rows: pl.DataFrame, model: str) -> Estimate:
    scored = Scored.of(rows["true_appeal"], rows[model], rows["user_id"])
    return metrics.slate_ndcg(scored, rows["request_id"].rank("dense").to_numpy())


def _print(
    title: str,
    tests: list[pl.DataFrame],
    models: list[str],
    figures: dict[str, Callable[[pl.DataFrame, str], Estimate]],
) -> None:
    """Means over the logs, and each model's paired difference from the first."""

    def cell(figure: Callable[[pl.DataFrame, str], Estimate], model: str) -> str:
        own = [figure(test, model) for test in tests]
        value = f"{np.mean([estimate.value for estimate in own]):.4f}"
        if model == models[0]:
            return value
        gaps = [ours - figure(test, models[0]) for ours, test in zip(own, tests, strict=True)]
        error = np.linalg.norm([gap.error for gap in gaps]) / len(gaps)
        return f"{value} ({np.mean([gap.value for gap in gaps]):+.4f} ± {1.96 * error:.4f})"

    rows = ([model, *(cell(figure, model) for figure in figures.values())] for model in models)
    print_table(f"{title}; in brackets, less the first row, ± 95%", ["Model", *figures], rows)


def _written(log: Log, variant: str) -> Path:
    folder = WORK / f"{log.name}-{variant}"
    atomic.remove(folder)
    log.write(folder / "log")
    return folder


def main() -> None:
    parts = {"new-items": ("content", new_items), "positions": ("positions", positions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="default: both")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=PRESETS["content"].rows)
    parser.add_argument("--days", type=int, default=PRESETS["content"].days)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    size = {"rows": arguments.rows, "days": arguments.days}
    for name, (preset, report) in parts.items():
        if arguments.part in (None, name):
            report([simulated_log(preset, seed, **size) for seed in seeds])


if __name__ == "__main__":
    main()
