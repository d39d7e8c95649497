"""Kills the pipeline at random points, and compares the end with an undisturbed run.

python -m benchmarks.faults --kills 50
"""

import argparse
import multiprocessing
import random
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from benchmarks.printing import WORK
from trinity_tf import Pipeline, atomic
from trinity_tf.runs.folder import RunFolder
from trinity_tf.simulation.traffic import simulate_days, write_days

# Forked from one process that has done the imports, so that kills land in the work.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["trinity_tf.components.pusher", "trinity_tf.engines.tfdv"])


def run(data: Path, root: Path) -> None:
    Pipeline(data, root).run()


def load_served(root: Path) -> None:
    from trinity_tf.models.exported.servable import Servable

    Servable(RunFolder(root).models / str(RunFolder(root).require_serving().version))


def finishes(function: Callable, *arguments: Path, seconds: float | None = None) -> bool:
    """Runs `function` in a process that is killed with SIGKILL after `seconds`."""
    process = _PROCESSES.Process(target=function, args=arguments)
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    if process.exitcode > 0:
        raise RuntimeError(f"{function.__name__} failed")
    return process.exitcode == 0


def decisions(root: Path) -> list[tuple]:
    return [(d.day, d.rows, d.outcome, d.reason, d.serving_version) for d in RunFolder(root).days()]


def survive(data: Path, root: Path, kills: int, rng: random.Random, longest: float) -> int:
    """Runs to the end through at most `kills` kills, and returns how many there were."""
    checked = None
    for killed in range(kills):
        if finishes(run, data, root, seconds=rng.uniform(0, longest)):
            return killed
        if (serving := RunFolder(root).serving()) != checked:
            finishes(load_served, root)
            checked = serving
    finishes(run, data, root)
    return kills


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    left, rng, folder = parser.parse_args().kills, random.Random(0), WORK / "faults"
    atomic.remove(folder)
    write_days(islice(simulate_days("demo", 30_000), 3, 6), folder / "log")
    finishes(run, folder / "log", folder / "undisturbed")
    while left:
        root = folder / f"killed-{left}"
        left -= (kills := survive(folder / "log", root, left, rng, longest=6))
        same = decisions(root) == decisions(folder / "undisturbed")
        print(f"{kills} kills: {'the same' if same else 'DIFFERENT'} decisions", flush=True)
        atomic.remove(root)


if __name__ == "__main__":
    main()
