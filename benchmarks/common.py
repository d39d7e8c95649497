"""What the benchmarks share: their logs, and a process pool."""

import datetime as dt
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from trinity_tf import Config
from trinity_tf.logs.importers import kuairand
from trinity_tf.simulation.content import REACTIONS
from trinity_tf.simulation.presets import PRESETS
from trinity_tf.simulation.traffic import simulate_days

_TEST_DAYS = 7


@dataclass(frozen=True)
class Log:
    name: str
    days: dict[dt.date, pl.DataFrame]
    config: Config
    test_from: dt.date

    def write(self, folder: Path) -> Path:
        folder.mkdir(parents=True)
        for day, rows in self.days.items():
            rows.write_parquet(folder / f"{day}.parquet")
        return folder


def real_log(source: Path) -> Log:
    with tempfile.TemporaryDirectory() as scratch:
        imported = kuairand.convert(source, Path(scratch))
        events = pl.concat(imported.blocks)
    config = Config(**imported.config)
    day = pl.col("timestamp").dt.convert_time_zone(config.log.timezone).dt.date()
    days = {key[0]: rows for key, rows in events.group_by(day, maintain_order=True)}
    return Log("kuairand", days, config, dt.date(2022, 5, 1))


def simulated_log(name: str, seed: int, **changes: Any) -> Log:
    """The test days are the last seven, or else all from the new surface's second day."""
    preset = replace(PRESETS[name], **changes)
    first = preset.start + dt.timedelta(max(preset.launch_day + 1, preset.days - _TEST_DAYS))
    config = Config(log={"outcomes": list(REACTIONS) if preset.has_content else []})
    return Log(f"{name}-{seed}", dict(simulate_days(preset, seed=seed)), config, first)


def in_parallel(function: Callable[..., Any], jobs: Sequence[tuple]) -> list[Any]:
    """One single-threaded process for each core."""
    for name in ("TF_NUM_INTEROP_THREADS", "POLARS_MAX_THREADS", "OMP_NUM_THREADS"):
        os.environ[name] = "1"
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(function, *zip(*jobs, strict=True)))
