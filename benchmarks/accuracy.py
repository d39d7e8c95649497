"""Every model and LightGBM under the replay protocol.

python -m benchmarks.accuracy --kuairand FOLDER
python -m benchmarks.accuracy --preset demo --seeds 3
"""

import argparse
import datetime as dt
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import Log, in_parallel, real_log, simulated_log
from benchmarks.printing import WORK, print_table
from trinity_tf import Config, atomic
from trinity_tf.evaluation import metrics
from trinity_tf.schema.variants import VARIANTS
from trinity_tf.simulation.presets import PRESETS

TREES = {"lightgbm": "usual", "lightgbm-same-inputs": "same inputs"}
TRUTH = "true probabilities"

_SHOWN_SCENARIOS = 5


def predictions(folder: Path, config: Config, first: dt.date, model: str) -> np.ndarray:
    if model in TREES:
        from benchmarks import trees

        return trees.predict(_read(folder, config), config, first, TREES[model])
    from trinity_tf import replay

    replay(folder / "log", first, folder / model, [model], config)
    return pl.read_parquet(folder / model / model / "predictions.parquet")["p_click"].to_numpy()


def report(logs: list[Log], models: list[str]) -> None:
    """With several logs, each figure is the mean over them."""
    jobs = [(WORK / log.name, log.config, log.test_from, m) for log in logs for m in models]
    results = iter(in_parallel(predictions, jobs))
    tests = []
    for log in logs:
        rows = _read(WORK / log.name, log.config).filter(pl.col("day") >= log.test_from)
        rows = rows.with_columns(pl.Series(model, next(results)) for model in models)
        tests.append(rows.rename({"true_p_click": TRUTH}, strict=False))
        tests[-1].write_parquet(WORK / log.name / "predictions.parquet")
    models = models + [TRUTH] * (TRUTH in tests[0].columns)
    scenarios = list(metrics.slices(tests[0]["scenario"]))[:_SHOWN_SCENARIOS]
    columns = {"all": pl.lit(True)} | {name: pl.col("scenario") == name for name in scenarios}

    def cell(
        metric: object, model: str, rows: pl.Expr, less: str | None = None
    ) -> tuple[float, float]:
        estimates = []
        for test in (test.filter(rows) for test in tests):
            scored = metrics.Scored.of(test["click"], test[model], test["user_id"])
            estimates.append(metric(scored))
            if less:
                estimates[-1] -= metric(replace(scored, p=test[less].to_numpy().astype(float)))
        error = np.linalg.norm([estimate.error for estimate in estimates]) / len(estimates)
        return np.mean([estimate.value for estimate in estimates]), 1.96 * error

    def table(title: str, form: str, metric: object, names: list[str], less: bool = False) -> None:
        rows = (
            [name]
            + [
                form.format(*(cell(metric, "trinity", r, name) if less else cell(metric, name, r)))
                for r in columns.values()
            ]
            for name in names
        )
        print_table(title, ["Model", *columns], rows)

    table("AUC", "{:.4f}", metrics.auc, models)
    table("COPC, ± 95%", "{:.2f} ± {:.2f}", metrics.copc, models)
    if "trinity" in models:
        others = [model for model in models if model not in ("trinity", TRUTH)]
        table(
            "Trinity's AUC less each model's, ± 95%", "{:+.4f} ± {:.4f}", metrics.auc, others, True
        )
    if "copilot" in scenarios and "trinity" in models:
        days = tests[0]["day"].unique().sort()
        copc = [
            cell(metrics.copc, "trinity", columns["copilot"] & (pl.col("day") == d)) for d in days
        ]
        row = ["{:.2f} ± {:.2f}".format(*figure) for figure in copc]
        print_table("Trinity's COPC on copilot by day", [f"{day:%m-%d}" for day in days], [row])


def _read(folder: Path, config: Config) -> pl.DataFrame:
    day = pl.col("timestamp").dt.convert_time_zone(config.log.timezone).dt.date()
    return pl.read_parquet(folder / "log").with_columns(day=day)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--kuairand", type=Path, metavar="FOLDER")
    source.add_argument("--preset", choices=PRESETS)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--model", action="append", choices=[*VARIANTS, *TREES])
    arguments = parser.parse_args()
    if arguments.kuairand:
        logs = [real_log(arguments.kuairand)]
    else:
        logs = [simulated_log(arguments.preset, seed) for seed in range(arguments.seeds)]
    for log in logs:
        atomic.remove(WORK / log.name)
        log.write(WORK / log.name / "log")
    report(logs, arguments.model or [*VARIANTS, *TREES])


if __name__ == "__main__":
    main()
