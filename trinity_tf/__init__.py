"""Trinity: ranking for a new surface with cold users and cold items.

The names below load on first use, so importing the package is instant and changes nothing in the
program. docs/python.md shows them.
"""

import importlib
from typing import Any

__version__ = "0.3.0"

_HOMES = {
    "Access": "serving.access",
    "Artifact": "components.base",
    "Component": "components.base",
    "Context": "components.base",
    "Verdict": "components.base",
    "Config": "schema.config",
    "InputError": "errors",
    "Pipeline": "api",
    "Ranker": "models.ranker",
    "Server": "serving.server",
    "UnavailableError": "errors",
    "ab_test": "pipeline.ab_test",
    "accept": "pipeline.overrides",
    "compute_examples": "pipeline.examples",
    "compute_features": "features.tensor",
    "forget": "forgetting.command",
    "predict": "pipeline.prediction",
    "promote": "pipeline.overrides",
    "replay": "api",
    "rollback": "runs.releases",
    "simulate": "simulation.traffic",
    "status": "runs.status",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
