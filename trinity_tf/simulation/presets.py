"""The sizes and rates of simulated logs."""

import datetime as dt
from dataclasses import dataclass, replace
from typing import Any

_DAY_MS = 86_400_000


@dataclass(frozen=True)
class Preset:
    """Days are counted from 0. Shares and rates are over the whole log, on ordinary days."""

    rows: int
    start: dt.date
    days: int
    launch_day: int
    volatile_days: tuple[int, ...]
    classic_rate: float
    copilot_rate: float
    copilot_row_share: float
    copilot_user_share: float
    rows_per_user: float  # Rows ÷ people in the population, some of whom never come.
    slate: int = 4
    item_half_life_days: float = 2.0
    rows_per_item: float = 150.0
    items: int | None = None  # How many there are, in place of `rows_per_item`.
    has_content: bool = False  # Tags, vectors, publish times, devices and reactions.
    tags_per_item: int = 3
    vector_size: int = 32
    has_positions: bool = False  # An incumbent ranker orders each slate. Needs `has_content`.

    def milliseconds(self, days: Any) -> Any:
        """An array of times in days since the start, as epoch milliseconds."""
        return (self.start - dt.date(1970, 1, 1)).days * _DAY_MS + (days * _DAY_MS).astype("int64")


# A feed with regular readers, where half of a day's rows show items published that day.
_CONTENT = Preset(
    rows=200_000,
    start=dt.date(2025, 7, 14),
    days=10,
    launch_day=2,
    volatile_days=(),
    classic_rate=0.20,
    copilot_rate=0.10,
    copilot_row_share=0.25,
    copilot_user_share=0.30,
    rows_per_user=1000,
    slate=8,
    item_half_life_days=0.5,
    rows_per_item=40,
    has_content=True,
)

PRESETS = {
    "demo": Preset(
        rows=200_000,
        start=dt.date(2025, 7, 14),
        days=12,
        launch_day=4,
        volatile_days=(9,),
        classic_rate=0.20,
        copilot_rate=0.04,
        copilot_row_share=0.20,
        copilot_user_share=0.20,
        rows_per_user=45,
    ),
    # Table 1 of the paper: 280M and 14M users, 1.8B and 280M rows, 1% and 0.1% clicks, 22 days.
    "paper": Preset(
        rows=2_000_000,
        start=dt.date(2025, 7, 14),
        days=22,
        launch_day=7,
        volatile_days=(11, 17),
        classic_rate=0.01,
        copilot_rate=0.001,
        copilot_row_share=280 / 2080,
        copilot_user_share=0.033,  # 4.8% of those who come, as they come more often.
        rows_per_user=3.7,
        slate=2,
        rows_per_item=1000,
    ),
    # A news site: articles live for hours, and a request shows a dozen at one instant.
    "news": Preset(
        rows=400_000,
        start=dt.date(2025, 7, 14),
        days=10,
        launch_day=3,
        volatile_days=(),
        classic_rate=0.08,
        copilot_rate=0.03,
        copilot_row_share=0.20,
        copilot_user_share=0.20,
        rows_per_user=100,
        slate=12,
        item_half_life_days=0.15,
        rows_per_item=200,
    ),
    "content": _CONTENT,
    "positions": replace(_CONTENT, has_positions=True),
}
