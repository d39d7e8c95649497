"""An environment of its own for each peer, made on first use."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.printing import WORK

# Each peer's Python, and what to install.
PEERS = {
    "deepctr": ("3.11", "deepctr==0.9.4 tensorflow==2.15.1"),
    "rechub": ("3.11", "torch-rechub==0.9.0 torch==2.13.0"),
    "tfx": ("3.10", "tfx==1.16.0 setuptools<80 dill"),
}


def python_of(peer: str) -> Path:
    version, packages = PEERS[peer]
    folder = WORK / "peers" / peer
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    if stamp.exists() and stamp.read_text() == packages:
        return python
    print(f"Installing {packages}", file=sys.stderr, flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--seed", "--python", version, folder], check=True)
    # pip backtracks without end through TFX's requirements.
    if peer == "tfx":
        install = [*uv, "pip", "install", "--python", python]
    else:
        install = [python, "-m", "pip", "install", "--quiet"]
    subprocess.run([*install, *packages.split()], check=True)
    stamp.write_text(packages)
    return python
