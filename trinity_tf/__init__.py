"""Trinity: ranking for a new surface with cold users and cold items.

The names below load on first use, so importing the package is instant. docs/python.md shows them.
"""

import importlib
import os
from typing import Any

# TFRS needs Keras 2, and TensorFlow reads both settings when it is first imported.
os.environ["TF_USE_LEGACY_KERAS"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")

__version__ = "0.1.0"

_HOMES = {
    "Access": "serving.access",
    "Artifact": "components.base",
    "Component": "components.base",
    "Context": "components.base",
    "Verdict": "components.base",
    "Config": "config",
    "InputError": "errors",
    "Pipeline": "pipeline",
    "Server": "server",
    "accept": "overrides",
    "compute_features": "features.tables",
    "predict": "prediction",
    "promote": "overrides",
    "replay": "replaying",
    "rollback": "store.releases",
    "simulate": "simulation.traffic",
    "status": "store.status",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
