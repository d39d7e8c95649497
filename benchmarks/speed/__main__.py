"""Trinity beside its peers, on simulated logs. Nothing else should run meanwhile.

python -m benchmarks.speed [WORK ...]
"""

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from benchmarks.printing import WORK, print_table
from benchmarks.process import Run, run
from benchmarks.speed.environments import python_of

_FOLDER = WORK / "speed"
_DAY = 167_000
_FORMS = ("bucketed", "dense")

# The work, its size, our run, and each peer's by name.
Race = tuple[str, str, Run, dict[str, Run]]


def contender(name: str, *arguments: object, peer: str | None = None) -> Run:
    python = python_of(peer) if peer else sys.executable
    return run(f"benchmarks.speed.contenders.{name}", *arguments, python=python)


@cache
def log(rows: int, days: int, columns: str = "all") -> Path:
    file = _FOLDER / f"{rows}-{days}-{columns}.parquet"
    contender("inputs", "log", file, rows, days, columns)
    return file


@cache
def arrays(data: Path) -> Path:
    contender("inputs", "arrays", data, data.with_suffix(".npz"))
    return data.with_suffix(".npz")


@cache
def trained(rows: int) -> tuple[Run, Path]:
    root = _FOLDER / f"run-{rows}"
    return run("trinity_tf", "run", "--data", log(rows, 1), "--root", root), root


def _logs(large: int) -> Iterator[tuple[str, Path]]:
    yield "200,000 rows", log(200_000, 40, "required")
    in_order, shuffled = log(large, 40, "required"), _FOLDER / f"shuffled-{large}.parquet"
    yield f"{large:,} rows", in_order
    contender("inputs", "shuffled", in_order, shuffled)
    yield f"{large:,} shuffled", shuffled


def counts() -> Iterator[Race]:
    for size, data in _logs(2_000_000):
        ours, theirs = (contender(name, "in_memory", data) for name in ("ours", "polars_counts"))
        if ours.result["sums"] != theirs.result["sums"]:
            raise RuntimeError("the two tensors differ")
        yield "Count tensor, in memory", size, ours, {"Polars": theirs}


def features() -> Iterator[Race]:
    files = _FOLDER / "ours.parquet", _FOLDER / "theirs.parquet"
    for size, data in _logs(8_000_000):
        theirs = contender("polars_counts", "to_file", data, files[1])
        for options in ([], ["--by-user"]) if "shuffled" in size else ([],):
            ours = run("trinity_tf", "features", "--data", data, "--out", files[0], *options)
            larger = files[0].stat().st_size / files[1].stat().st_size
            work = f"`{' '.join(['trinity features', *options])}`, to a file {larger:.1f}× as large"
            yield work, size, ours, {"Polars": theirs}


def training() -> Iterator[Race]:
    for rows, days in ((_DAY, 1), (1_000_000, 12)):
        data = log(rows, days)
        peers = {
            f"DeepCTR, {form}": contender(
                "deepctr_ple", "train", arrays(data), form, peer="deepctr"
            )
            for form in _FORMS
        }
        yield "Training, one pass", f"{rows:,} rows", contender("ours", "train", data), peers


def ranking() -> Iterator[Race]:
    peers = {
        f"{name}, {form}": contender(f"{peer}_ple", "rank", arrays(log(_DAY, 1)), form, peer=peer)
        for name, peer in (("DeepCTR", "deepctr"), ("torch-rechub", "rechub"))
        for form in _FORMS
    }
    for form in ("compiled", "SavedModel"):
        ours = contender("ours", "rank", trained(_DAY)[1], form)
        yield f"One user, {form}", "200 candidates", ours, peers


def pipeline() -> Iterator[Race]:
    for rows in (20_000, _DAY):
        (records := _FOLDER / f"records-{rows}").mkdir()
        contender("inputs", "tf_records", arrays(log(rows, 1)), records / "examples.gz")
        theirs = contender("tfx_pipeline", "run", records, _FOLDER / f"tfx-{rows}", peer="tfx")
        yield "A day, log to pushed model", f"{rows:,} rows", trained(rows)[0], {"TFX": theirs}


def serving() -> None:
    root = trained(_DAY)[1]
    command = [sys.executable, "-m", "trinity_tf", "serve", "--root", root]
    with subprocess.Popen(
        [*command, "--port", "0", "--rest-port", "0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            line = next(line for line in server.stdout if "gRPC on" in line)
            rows = contender("load", "load", root, *re.findall(r"127\.0\.0\.1:\d+", line)).result
        finally:
            server.terminate()
    print_table(
        "`trinity serve`, 200 candidates a request",
        ["Call", "Clients", "Answers/s", "p50, ms", "p99, ms", "Refused"],
        (
            [name, clients, f"{rate:.0f}", f"{p50:.1f}", f"{p99:.1f}", refused]
            for name, clients, rate, p50, p99, refused in rows["rows"]
        ),
    )


def _seconds(one: Run) -> float:
    return (one.result or {}).get("seconds", one.seconds)


def _figure(one: Run) -> str:
    seconds = _seconds(one)
    time = f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"
    return f"{time}, {one.gigabytes:.1f} GB"


def main() -> None:
    races = {race.__name__: race for race in (counts, features, training, ranking, pipeline)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "work", nargs="*", help=f"any of {', '.join(races)}, serving (default: all)"
    )
    chosen = parser.parse_args().work or [*races, "serving"]
    if unknown := set(chosen) - {*races, "serving"}:
        parser.error(f"no such work: {', '.join(unknown)}")
    shutil.rmtree(_FOLDER, ignore_errors=True)
    _FOLDER.mkdir(parents=True)
    trained(2000)  # Numba compiles on its first use after an install.
    rows = (
        [work, size, _figure(ours), name, _figure(peer), f"{_seconds(peer) / _seconds(ours):.1f}×"]
        for race in filter(None, map(races.get, chosen))
        for work, size, ours, peers in race()
        for name, peer in peers.items()
    )
    header = ["Work", "Size", "Trinity", "Peer", "Its figure", "Ratio"]
    print_table("Time and peak memory", header, rows)
    if "serving" in chosen:
        serving()


if __name__ == "__main__":
    main()
