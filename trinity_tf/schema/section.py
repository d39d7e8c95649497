"""What every part of the config shares: it is frozen, and a misspelt key is an error."""

import difflib
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, given: Any) -> Any:
        if isinstance(given, dict) and cls.model_config["extra"] == "forbid":
            check_keys(given, list(cls.model_fields))
        return given


def check_keys(given: Iterable[str], known: list[str], where: str = "") -> None:
    for key in given:
        if key not in known:
            near = difflib.get_close_matches(key.lower(), known, 1)
            hint = f"did you mean {near[0]!r}?" if near else f"the keys here are {', '.join(known)}"
            raise ValueError(f"{where}unknown key {key!r}; {hint}")
