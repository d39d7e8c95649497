"""`trinity experiment`: both trials over several seeds, with intervals."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import t as student

from trinity_tf.errors import InputError
from trinity_tf.logs.writer import write_result
from trinity_tf.pipeline.daily import Listener
from trinity_tf.reports.pages import write_page
from trinity_tf.schema.config import Config
from trinity_tf.simulation.trials import exploration, models
from trinity_tf.simulation.trials.loop import Loop

_MODELS = ("ple", "trinity")
_MIN_REQUESTS = 400
_EXPLORATION_SHARE = 0.7

Results = dict[str, dict[str, float]]  # Arm → metric → value. The first arm is the control.


@dataclass(frozen=True)
class ArmResult:
    """An arm's mean over seeds, and its change from the control with a 95% half-width."""

    trial: str
    metric: str
    arm: str
    value: float
    change: float | None
    margin: float | None

    @property
    def versus_control(self) -> str:
        if self.change is None:
            return ""
        return f"{self.change:+.1%}" + ("" if self.margin is None else f" ± {self.margin:.1%}")

    def __str__(self) -> str:
        return f"{self.metric:<36} {self.arm:<17} {self.value:8.4g}  {self.versus_control}".rstrip()


def run_trials(
    out: Path, seeds: int, requests: int, config: Config, listener: Listener
) -> list[ArmResult]:
    """Writes `results.parquet` and `index.html` into `out`."""
    if seeds < 1 or requests < _MIN_REQUESTS:
        raise InputError(f"--seeds must be 1 or more, and --requests {_MIN_REQUESTS} or more")
    out.mkdir(parents=True, exist_ok=True)
    explored, compared, exploring = [], [], round(requests * _EXPLORATION_SHARE)
    for seed in range(seeds):
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=out)))
            listener.working(f"seed {seed}: training")
            loop = Loop(folder, seed, config, stack)
            for model in _MODELS:
                loop.train(model)
            services = {model: loop.serve(model, "models") for model in _MODELS}
            listener.working(f"seed {seed}: Trinity against PLE")
            compared.append(models.run(loop, services, requests - exploring))
            listener.working(f"seed {seed}: exploration")
            explored.append(exploration.run(loop, loop.serve("trinity", "filters"), exploring))
        listener.noted(f"Seed {seed} is done.")
    figures = summarise("Exploration", explored) + summarise("Trinity against PLE", compared)
    write_result([pl.DataFrame(figures, infer_schema_length=None)], out / "results.parquet")
    write_page(
        "experiment.html", out / "index.html", figures=figures, seeds=seeds, requests=requests
    )
    return figures


def summarise(trial: str, by_seed: list[Results]) -> list[ArmResult]:
    """The interval is Student's, on each seed's difference from its own control."""
    control, figures = next(iter(by_seed[0])), []
    for metric in by_seed[0][control]:
        base = np.array([results[control][metric] for results in by_seed], float)
        for arm in by_seed[0]:
            values = np.array([results[arm][metric] for results in by_seed], float)
            change = margin = None
            if arm != control and base.mean():
                gains = (values - base) / base.mean()
                change = float(gains.mean())
                if len(gains) > 1:
                    error = gains.std(ddof=1) / len(gains) ** 0.5
                    margin = float(student.ppf(0.975, len(gains) - 1) * error)
            figures.append(ArmResult(trial, metric, arm, float(values.mean()), change, margin))
    return figures
