"""How `trinity run` grows with the rows, the days and the log's shape.

python -m benchmarks.growth [CASE ...]
"""

import argparse
import json
import shutil
from collections import Counter
from pathlib import Path

from benchmarks.printing import WORK, print_table
from benchmarks.process import run

CASES = ("5M", "50M", "60-days", "wide", "many-items", "heavy-user", "catalogue", "content")

_STEPS = ("Ingest", "ExampleGen", "Monitor", "StatisticsGen", "Trainer", "Evaluator", "Pusher")


def step_seconds(root: Path, days: str = "*") -> Counter[str]:
    seconds: Counter[str] = Counter()
    for file in root.glob(f"artifacts/{days}/*/lineage.json"):
        lineage = json.loads(file.read_text())
        seconds[lineage["component"].rpartition(".")[2]] += lineage["seconds"]
    return seconds


def measure(case: str) -> list[str]:
    """The log is made in another process, so that this one stays small."""
    folder = WORK / f"growth-{case}"
    shutil.rmtree(folder, ignore_errors=True)
    run("benchmarks.growth_logs", case, folder / "log")
    done = run("trinity_tf", "run", "--data", folder / "log", "--root", folder / "run")
    days = [json.loads(file.read_text()) for file in sorted(folder.glob("run/days/*.json"))]
    rows, steps = sum(day["rows"] for day in days), step_seconds(folder / "run")
    by_day = [step_seconds(folder / "run", day["day"]).total() for day in days]
    remark = f"days 31–35 {sum(by_day[30:35]):.0f} s, 56–60 {sum(by_day[55:]):.0f} s"
    return [
        case + f" ({remark})" * (len(days) >= 60),
        f"{rows:,}",
        f"{sum(day['outcome'] == 'promoted' for day in days)} of {len(days)}",
        f"{done.seconds:.0f}",
        f"{done.gigabytes:.1f}",
        *(f"{steps[name]:.0f}" for name in _STEPS),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)} (default: all)"
    )
    header = ["Log", "Rows", "Days promoted", "Seconds", "Peak GB", *_STEPS]
    print_table("`trinity run`", header, map(measure, parser.parse_args().cases or CASES))


if __name__ == "__main__":
    main()
