"""The config's `[log]`: how the files are read, and what their columns mean."""

import re
import zoneinfo
from typing import Self

from pydantic import Field, field_validator, model_validator

from trinity_tf.schema.attributes import PREFIXES, Kind
from trinity_tf.schema.section import Section
from trinity_tf.schema.tasks import time_column

_OUR_COLUMNS = (
    "timestamp",
    "scenario",
    "card_type",
    "click",
    "duration_s",
    "click_timestamp",
    "event_id",
    "request_id",
    "position",
    "variant",
    "valid_from",
)
_OUR_OUTPUTS = ("duration", "satisfied", "seconds", "score", "weight", "shift", "age", "outdated")


class TablesConfig(Section):
    """Paths of tables that are joined to the log."""

    items: str | None = None
    users: str | None = None
    outcomes: str | None = None


class LogConfig(Section):
    timezone: str = "UTC"
    grace_hours: float = Field(default=2, ge=0, le=24 * 30)
    timestamp_format: str | None = None
    columns: dict[str, str] = {}
    tables: TablesConfig = TablesConfig()
    kinds: dict[str, Kind] = {}
    categorical: list[str] = []
    ignore: list[str] = []
    trusted: list[str] = []
    outcomes: list[str] = []
    baseline: str | None = None

    @field_validator("outcomes")
    @classmethod
    def _further_columns(cls, names: list[str]) -> list[str]:
        for name in names:
            is_taken = name in (*_OUR_COLUMNS, *_OUR_OUTPUTS) or name.startswith(PREFIXES)
            if is_taken or names.count(name) > 1 or not re.fullmatch("[a-z][a-z0-9_]*", name):
                raise ValueError(f"{name!r} must be a further column, with a name such as 'like'")
        return names

    @field_validator("kinds")
    @classmethod
    def _of_attributes(cls, kinds: dict[str, Kind]) -> dict[str, Kind]:
        for name in kinds:
            if not name.startswith(PREFIXES) or name in ("user_id", "item_id"):
                raise ValueError(f"{name!r} is not an attribute's name, such as 'item_tags'")
        return kinds

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            zoneinfo.ZoneInfo(name)
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError) as error:
            raise ValueError(f"{name!r} is not a time zone such as 'Europe/Paris'") from error
        return name

    @model_validator(mode="after")
    def _baseline_apart(self) -> Self:
        if self.baseline in ("", "user_id", "item_id", *_OUR_COLUMNS, *self.outcomes):
            raise ValueError(f"baseline: {self.baseline!r} must be a further column, with scores")
        return self

    @model_validator(mode="after")
    def _ours_on_the_left(self) -> Self:
        for name in self.columns:
            ours = (*_OUR_COLUMNS, *self.outcomes, *map(time_column, self.outcomes))
            if name not in ours and not name.startswith(PREFIXES):
                raise ValueError(
                    f'columns: {name!r} is not one of our columns; write ours = "theirs", '
                    'such as user_id = "uid"'
                )
        return self
