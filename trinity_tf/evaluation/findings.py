"""What validation reports."""

from typing import Literal

from pydantic import BaseModel


class Finding(BaseModel, frozen=True):
    """Something unusual about a day.

    One that is `lasting` blocks the day until enough days in a row agree on it.
    """

    key: str
    severity: Literal["broken", "lasting", "warning"]
    message: str
