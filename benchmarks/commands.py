"""Whole commands, on a log with a baseline and an A/B test, at one size and ten times that.

python -m benchmarks.commands
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.printing import WORK, print_table
from benchmarks.process import run

_SIZES = (120_000, 1_200_000)
_DAYS = 6


def write_log(out: str, rows: str) -> None:
    import polars as pl

    from trinity_tf.simulation.presets import PRESETS
    from trinity_tf.simulation.traffic import simulate_days

    preset = replace(PRESETS["demo"], days=_DAYS, launch_day=0, volatile_days=())
    arm = pl.when(pl.col("user_id").hash() % 2 == 0).then(pl.lit("a")).otherwise(pl.lit("b"))
    folder = Path(out)
    folder.mkdir(parents=True)
    for day, log in simulate_days(preset, int(rows), seed=8):
        log.with_columns(variant=arm).write_parquet(folder / f"{day}.parquet")
    (folder / "trinity.toml").write_text('log.baseline = "true_p_click"\n')


def seed_state(root: str) -> None:
    from trinity_tf import Server

    with Server(root, 0, 0):
        pass


def measure(rows: int) -> dict[str, str]:
    folder = WORK / "commands"
    shutil.rmtree(folder, ignore_errors=True)
    log, root = folder / "log", folder / "run"
    run("benchmarks.commands", "write_log", log, rows)
    last_day = max(log.glob("*.parquet")).stem
    data, place = ["--data", log], ["--root", root]
    commands = {
        "run": ["run", *data, *place],
        "run, with nothing to do": ["run", *data, *place],
        "status": ["status", *place],
        "ab": ["ab", *place],
        "report": ["report", *place],
        "predict": ["predict", *data, *place, "--out", folder / "scores.parquet"],
        "replay": ["replay", *data, "--test-from", last_day, "--out", folder / "replay"],
        "forget": ["forget", *place, "--user", "u1"],
    }
    figures = {}
    for name, arguments in commands.items():
        if name == "forget":
            run("benchmarks.commands", "seed_state", root)
        done = run("trinity_tf", *arguments)
        figures[name] = f"{done.seconds:.3g} s, {done.gigabytes:.1f} GB"
    return figures


def main() -> None:
    small, large = map(measure, _SIZES)
    header = ["Command", *(f"{rows:,} rows" for rows in _SIZES)]
    print_table("Time and peak memory", header, ([n, small[n], large[n]] for n in small))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        {"write_log": write_log, "seed_state": seed_state}[sys.argv[1]](*sys.argv[2:])
    else:
        main()
