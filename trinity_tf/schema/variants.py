"""The models that can be trained: the rows of the paper's Table 2, and the paper's own set-up."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Variant:
    """A model's inputs, its network, and the config defaults that differ from ours."""

    network: Literal["trinity", "ple", "pepnet"] = "trinity"
    all_card_types: bool = True  # Otherwise only the counts of the candidate's card type.
    extras: bool = True  # What the paper lacks: signals, per-scenario weights and offsets.
    defaults: dict[str, dict[str, Any]] = field(default_factory=dict)


_NO_GATE = {"gate": {"mode": "off"}}

VARIANTS = {
    "ple": Variant("ple", all_card_types=False, defaults=_NO_GATE),
    "pepnet": Variant("pepnet", all_card_types=False, defaults=_NO_GATE),
    "trinity-small": Variant(all_card_types=False),
    "trinity-no-gate": Variant(defaults=_NO_GATE),
    "trinity-ple": Variant("ple"),
    "trinity": Variant(),
    "trinity-paper": Variant(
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
