"""The models that can be trained: the rows of the paper's Table 2, and the paper's own set-up."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Variant:
    """A model's inputs, its network, and the config defaults that differ from ours."""

    description: str
    network: Literal["trinity", "ple", "pepnet"] = "trinity"
    all_card_types: bool = True  # Otherwise only the counts of the candidate's card type.
    extras: bool = True  # What the paper lacks: signals, per-scenario weights and offsets.
    defaults: dict[str, dict[str, Any]] = field(default_factory=dict)


_NO_GATE = {"gate": {"mode": "off"}}

_ONE_CARD_TYPE = "the user's counts for the candidate's card type alone"

VARIANTS = {
    "ple": Variant(
        f"A multi-task network (Tang et al., 2020) with {_ONE_CARD_TYPE}, and no gate.",
        "ple",
        all_card_types=False,
        defaults=_NO_GATE,
    ),
    "pepnet": Variant(
        f"A multi-scenario network (Chang et al., 2023) with {_ONE_CARD_TYPE}, and no gate.",
        "pepnet",
        all_card_types=False,
        defaults=_NO_GATE,
    ),
    "trinity-small": Variant(f"Trinity with {_ONE_CARD_TYPE}.", all_card_types=False),
    "trinity-no-gate": Variant("Trinity, with every candidate promoted.", defaults=_NO_GATE),
    "trinity-ple": Variant("Trinity's counts and gate around a PLE network.", "ple"),
    "trinity": Variant(
        "The user's counts in every scenario, a scenario-aware network, and a daily gate."
    ),
    "trinity-paper": Variant(
        "Trinity with the paper's inputs, settings and gate, and none of our additions.",
        extras=False,
        defaults={
            "gate": {"mode": "paper"},
            "training": {
                "learning_rate": 1e-4,
                "epsilon": 1e-6,
                "batch_size": 1024,
                "epochs": 1,
                "weight_decay": 0,
                "dropout": 0,
                "average_weights": False,
                "replay_rows": 0,
            },
        },
    ),
}
