"""The counts that a model takes, declared once.

Batch counting, live counting, the encoder and the export all read this declaration, and each model
stores its own. Requests, example files and models find a count's cells by their names.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from trinity_tf.schema.tasks import time_column

HISTORY = "30d"  # The longest window, and so how long events are kept.
WINDOWS = ("1h", "1d", "7d", HISTORY)
MAX_WINDOWS = 12

# `features/measures.py` says what each impression adds to a measure, and when.
Measure = str
REACTED = "reacted_"  # Followed by one of `log.outcomes`, it is a measure too.
SLOTS: tuple[Measure, ...] = ("placed", "depth")
ACTIONS: tuple[Measure, ...] = ("view", "click")
DURATIONS: tuple[Measure, ...] = ("timed", "dwell")
# Seconds, rounded up, since a count's newest and oldest event; 0 for none.
AGES = ("since_last_s", "since_first_s")

# A taste's cell is `TASTE_ZERO + TASTE_UNIT × value`, or 0 where nothing is known.
TASTE_UNIT = 10**6
TASTE_ZERO = 5 * TASTE_UNIT

# One value for each of a count's `by` columns. The scenario None stands for all of them.
Group = tuple[str | None, ...]

_UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86_400}
_WINDOW = "[1-9][0-9]*[mhd]"


class Count(BaseModel):
    """Sums of `measures` over the earlier events that have the same `key` as a row.

    A key is `user_id`, `item_id`, `scenario` or an item's attribute; `user_id` with one of the
    item's columns; or either id with `scenario`. A row whose key is empty matches nothing.
    """

    model_config = ConfigDict(frozen=True)

    key: tuple[str, ...]
    prefix: str = ""  # Cells are named `{prefix}{window}_{label}_{group}_{measure}`.
    label: str = ""
    measures: tuple[Measure, ...] = ACTIONS
    by: tuple[Literal["scenario", "card_type"], ...] = ()  # Breaks the sums down into groups.
    windows: tuple[str, ...] | None = None  # Its own, in place of the configured ones.
    ages: bool = False

    @model_validator(mode="after")
    def _countable(self) -> Self:
        owner, *others = self.key
        is_single = not others and (owner in ("user_id", "scenario") or owner.startswith("item_"))
        if not (is_single or self.is_pair or self.is_here):
            raise ValueError(f"cannot count by {self.key}")
        if others and (self.measures != ACTIONS or self.by or self.ages):
            raise ValueError("a count by two columns has views and clicks alone")
        if self.is_here and self.windows:
            raise ValueError("a count within the scenario has the configured windows")
        return self

    @property
    def owner(self) -> str:
        """The column whose own events are enough to compute this count."""
        return self.key[0]

    @property
    def is_pair(self) -> bool:
        """Whether it is keyed by the user and one of the item's columns."""
        return len(self.key) == 2 and self.owner == "user_id" and self.key[1].startswith("item_")

    @property
    def is_here(self) -> bool:
        """Whether it counts a user's or an item's events in the row's own scenario."""
        return self.key in (("user_id", "scenario"), ("item_id", "scenario"))

    @property
    def reaction(self) -> str:
        """The one of `log.outcomes` that it counts, if that is all it does; else empty."""
        measure, *others = self.measures
        return measure.removeprefix(REACTED) if measure.startswith(REACTED) and not others else ""

    @property
    def side(self) -> Literal["user", "item"]:
        """Whether a request sends it once, or for each candidate."""
        return "item" if any(column.startswith("item_") for column in self.key) else "user"

    def cell(self, window: str, group: Group, measure: str) -> str:
        labels = [_label(column, value) for column, value in zip(self.by, group, strict=True)]
        own = [escape(self.label)] if self.label else []
        return self.prefix + "_".join([window, *own, *labels, measure])

    @property
    def age_cells(self) -> list[str]:
        return [self.prefix + name for name in AGES] if self.ages else []

    def groups_of(self, scenario: str, card_type: str) -> tuple[Group, Group]:
        """An event's own group, and the one that sums it over all scenarios. They may be one."""
        own = tuple(scenario if column == "scenario" else card_type for column in self.by)
        total = tuple(None if column == "scenario" else card_type for column in self.by)
        return own, total


TENSOR = Count(key=("user_id",), by=("scenario", "card_type"), ages=True)  # The paper's.
USER_DWELL = Count(key=("user_id",), measures=DURATIONS, windows=(HISTORY,))
ITEM_ACTIONS = Count(key=("item_id",), prefix="item_", by=("scenario",), ages=True)
ITEM_DWELL = Count(key=("item_id",), prefix="item_", measures=DURATIONS, windows=(HISTORY,))

# The encoder knows what these mean. Of any other count it takes the size and, for views and
# clicks, the lift; such a count has no `by` and no `ages`.
CORE = (TENSOR, USER_DWELL, ITEM_ACTIONS, ITEM_DWELL)

# It knows these too. They have one name in every scenario, so they serve on one it has never seen.
USER_HERE = Count(key=("user_id", "scenario"), prefix="here_")
ITEM_HERE = Count(key=("item_id", "scenario"), prefix="item_here_")
SURFACE = Count(
    key=("scenario",),
    prefix="scenario_",
    windows=("5m", "20m", "1h", "2h", "4h", "8h", "16h", "1d", "2d"),
)
LIVE = (USER_HERE, ITEM_HERE, SURFACE)

# Where a log has positions: how far down the item was shown, which explains part of its clicks.
ITEM_SLOTS = Count(key=("item_id",), prefix="item_", measures=SLOTS, windows=(HISTORY,))

COUNTS = (
    *CORE,
    *LIVE,
    Count(key=("user_id", "item_id"), prefix="pair_"),
)


def cross(attribute: str) -> Count:
    """How often this user met items that share the candidate's value of `attribute`."""
    return Count(key=("user_id", attribute), prefix="pair_", label=attribute, windows=(HISTORY,))


def reaction_counts(outcome: str) -> tuple[Count, Count]:
    """How often the user gave the reaction, and how often the item got it."""
    measures = (REACTED + outcome,)
    return (
        Count(key=("user_id",), measures=measures, windows=(HISTORY,)),
        Count(key=("item_id",), prefix="item_", measures=measures, windows=(HISTORY,)),
    )


class Taste(BaseModel):
    """How close an item's content is to what the user has clicked; see `features/taste.py`."""

    model_config = ConfigDict(frozen=True)

    attribute: str
    kind: Literal["tags", "text", "vector"]
    size: int = 0  # Of a vector.

    @property
    def cells(self) -> list[str]:
        return [f"taste_{escape(self.attribute)}_{name}" for name in ("closeness", "contrast")]


class Features(BaseModel):
    """The windows, the counts and the tastes, in the order in which a model takes them."""

    model_config = ConfigDict(frozen=True)

    windows: tuple[str, ...] = WINDOWS
    counts: tuple[Count, ...] = COUNTS
    tastes: tuple[Taste, ...] = ()

    @model_validator(mode="after")
    def _encodable(self) -> Self:
        check_windows(self.windows)
        if self.counts[: len(CORE)] != CORE or any(c.by or c.ages for c in self.further):
            raise ValueError("the counts must start with CORE, and no other has `by` or `ages`")
        return self

    @property
    def further(self) -> tuple[Count, ...]:
        known = (*LIVE, *self.responses)
        return tuple(count for count in self.counts[len(CORE) :] if count not in known)

    @property
    def responses(self) -> tuple[Count, ...]:
        """The counts of reactions and of slots."""
        return tuple(count for count in self.counts if count.reaction or count == ITEM_SLOTS)

    @property
    def owners(self) -> list[str]:
        return list(dict.fromkeys(count.owner for count in self.counts))

    @property
    def attributes(self) -> list[str]:
        """The item attributes that some count is keyed by."""
        keys = dict.fromkeys(column for count in self.counts for column in count.key)
        return [name for name in keys if name.startswith("item_") and name != "item_id"]

    @property
    def reactions(self) -> list[str]:
        measures = dict.fromkeys(measure for count in self.counts for measure in count.measures)
        return [name.removeprefix(REACTED) for name in measures if name.startswith(REACTED)]

    @property
    def measured_columns(self) -> list[str]:
        """Those that the measures read, beside a log's usual ones."""
        slots = ["position"] if ITEM_SLOTS in self.counts else []
        return [*slots, *self.reactions, *map(time_column, self.reactions)]

    @property
    def history_columns(self) -> list[str]:
        """All that counting needs of earlier events, beside a log's usual columns."""
        described = [*self.attributes, *(taste.attribute for taste in self.tastes)]
        return list(dict.fromkeys([*described, *self.measured_columns]))

    @property
    def taste_cells(self) -> list[str]:
        return [name for taste in self.tastes for name in taste.cells]

    @property
    def crosses(self) -> list[str]:
        return [name for name in self.attributes if cross(name) in self.counts]

    def adding(
        self,
        counts: Iterable[Count] = (),
        windows: Iterable[str] = (),
        tastes: Iterable[Taste] = (),
    ) -> "Features":
        """What is new goes last, so that a position keeps its meaning from model to model."""
        return Features(
            windows=tuple(sorted({*self.windows, *windows}, key=window_seconds)),
            counts=tuple(dict.fromkeys([*self.counts, *counts])),
            tastes=tuple({taste.attribute: taste for taste in (*self.tastes, *tastes)}.values()),
        )

    def windows_of(self, count: Count) -> tuple[str, ...]:
        return count.windows or self.windows

    def cells(self, count: Count, groups: Sequence[Group] = ((),)) -> list[str]:
        """The names of a count's sums: by group, then window, then measure."""
        return [
            count.cell(window, group, measure)
            for group in groups
            for window in self.windows_of(count)
            for measure in count.measures
        ]


def window_seconds(window: str) -> int:
    return int(window[:-1]) * _UNIT_SECONDS[window[-1]]


def check_windows(windows: Sequence[str]) -> None:
    for window in windows:
        if not re.fullmatch(_WINDOW, window):
            raise ValueError(f"{window!r} is not a window such as '10m', '4h' or '7d'")
        for unit, seconds in _UNIT_SECONDS.items():  # One length has one name.
            if seconds > _UNIT_SECONDS[window[-1]] and window_seconds(window) % seconds == 0:
                raise ValueError(f"write {window!r} in a larger unit, such as {unit!r}")
    lengths = map(window_seconds, windows)
    if list(windows[-1:]) != [HISTORY] or any(a >= b for a, b in pairwise(lengths)):
        raise ValueError(f"the windows must rise, and end with {HISTORY!r}")


def is_cell(name: str) -> bool:
    """Whether a column's name is that of a count or a taste."""
    found = _CELL.fullmatch(name)
    return bool(found and window_seconds(found["window"] or HISTORY) <= window_seconds(HISTORY))


def escape(text: str) -> str:
    """Requests join names with commas, so a name holds none."""
    return text.replace("%", "%25").replace(",", "%2C")


def _label(column: str, value: str | None) -> str:
    if value is None:
        return "all"
    return "%61ll" if (column, value) == ("scenario", "all") else escape(value)


ITEM_VIEWS = ITEM_ACTIONS.cell(HISTORY, (None,), "view")  # In all scenarios.

_PREFIXES = "|".join({count.prefix for count in COUNTS})
_MEASURES = "|".join({measure for count in (*COUNTS, ITEM_SLOTS) for measure in count.measures})
_CELL = re.compile(
    f"({_PREFIXES})((?P<window>{_WINDOW})_(.+_)?({_MEASURES}|{REACTED}.+)|{'|'.join(AGES)})"
    "|taste_item_.+_(closeness|contrast)",
    re.DOTALL,
)
