"""What validation reports."""

import datetime as dt
from typing import Literal

from pydantic import BaseModel


class Finding(BaseModel, frozen=True):
    """Something unusual about a day, or about one of its scenarios.

    One that is `lasting` withholds the labels until enough days agree on it.
    """

    key: str
    severity: Literal["broken", "lasting", "warning"]
    message: str
    scenario: str | None = None  # None for the whole day.
    late_day: dt.date | None = None  # Set if it is about an earlier day, whose rows came late.
    shared_with: str | None = None  # The scenario on which it shows, if this one is too small.
