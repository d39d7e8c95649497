"""Running a module in a process of its own, for its time and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_REPO = Path(__file__).parent.parent


@dataclass(frozen=True)
class Run:
    seconds: float  # Of the whole process.
    gigabytes: float
    result: Any  # The JSON on the last line of its output, if there is any.


def run(module: str, *arguments: object, python: str | Path = sys.executable) -> Run:
    """Linux starts a child's peak at its parent's, so the caller must hold no large data."""
    command = [python, "-m", module, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, cwd=_REPO)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode not in (0, 3):  # 3 is a run that blocked a day.
            raise RuntimeError(f"{module} failed:\n{errors.read()[-3000:]}")
        last = ["", *output.read().splitlines()][-1]
    return Run(seconds, usage.ru_maxrss * 1024 / 1e9, json.loads(last) if last[:1] == "{" else None)
