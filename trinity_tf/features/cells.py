"""The names of the counts. Requests, example files and models all find a count by its name."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from trinity_tf.errors import InputError

WINDOWS = {"1h": 3600, "1d": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400}
ACTIONS = ("view", "click")
ALL = "all"

MAX_SCENARIOS = 200
MAX_TENSOR_CELLS = 20_000

# Beside each tensor: seconds since the newest and the oldest view or click of the last 30 days
# (0 for none), the number of finished durations, and the sum of their `round(10 * log1p(s))`.
USER_EXTRAS = ("since_last_s", "since_first_s", "30d_timed", "30d_dwell")
ITEM_EXTRAS = tuple(f"item_{name}" for name in USER_EXTRAS)

# How often this user met this very item.
PAIR_CELLS = tuple(f"pair_{window}_{action}" for window in WINDOWS for action in ACTIONS)

_ENDINGS = "|".join((*USER_EXTRAS, *(name.removeprefix("pair_") for name in PAIR_CELLS)))


def cross_cells(attribute: str) -> list[str]:
    """How often this user met items that share the candidate's value of `attribute`."""
    return [f"pair_30d_{escape(attribute)}_{action}" for action in ACTIONS]


def is_cell(name: str) -> bool:
    return (
        re.match(rf"(item_|pair_)?(({'|'.join(WINDOWS)})_.+_(view|click)|{_ENDINGS})$", name)
        is not None
    )


def escape(text: str) -> str:
    """Requests join names with commas, so a name holds none."""
    return re.sub("[%,]", lambda match: f"%{ord(match[0]):X}", text)


def scenario_label(scenario: str | None) -> str:
    """None stands for all scenarios. A real scenario called `all` is spelt `%61ll`."""
    return ALL if scenario is None else "%61ll" if scenario == ALL else escape(scenario)


def user_cell(window: str, scenario: str | None, card_type: str, action: str) -> str:
    return f"{window}_{scenario_label(scenario)}_{escape(card_type)}_{action}"


def item_cell(window: str, scenario: str | None, action: str) -> str:
    return f"item_{window}_{scenario_label(scenario)}_{action}"


@dataclass(frozen=True)
class Layout:
    """The axes of the count tensor, and the item attributes that are crossed with the user."""

    scenarios: Sequence[str]
    card_types: Sequence[str]
    crosses: Sequence[str] = ()

    def __post_init__(self) -> None:
        scenarios, card_types = len(self.scenarios), len(self.card_types)
        cells = len(WINDOWS) * (scenarios + 1) * card_types * len(ACTIONS)
        if scenarios > MAX_SCENARIOS or cells > MAX_TENSOR_CELLS:
            raise InputError(
                f"{scenarios:,} scenarios and {card_types:,} card types make {cells:,} counts; "
                f"the limits are {MAX_SCENARIOS} scenarios and {MAX_TENSOR_CELLS:,} counts, "
                "so group the rare values"
            )
        for name, uses in Counter(self.tensor_cells).most_common(1):
            if uses > 1:
                raise InputError(
                    f"two pairs of scenario and card type would both be named {name}; "
                    "rename one of the values that hold an underscore"
                )

    @property
    def tensor_cells(self) -> list[str]:
        return [
            user_cell(window, scenario, card_type, action)
            for window in WINDOWS
            for scenario in (*self.scenarios, None)
            for card_type in self.card_types
            for action in ACTIONS
        ]

    @property
    def user_cells(self) -> list[str]:
        return [*self.tensor_cells, *USER_EXTRAS]

    @property
    def own_item_cells(self) -> list[str]:
        tensor = [
            item_cell(window, scenario, action)
            for window in WINDOWS
            for scenario in (*self.scenarios, None)
            for action in ACTIONS
        ]
        return [*tensor, *ITEM_EXTRAS]

    @property
    def pair_cells(self) -> list[str]:
        return [*PAIR_CELLS, *(name for cross in self.crosses for name in cross_cells(cross))]
