"""Telling the user how each column was taken: on the first day, and whenever that changes."""

import polars as pl

from trinity_tf.features.attributes import Attributes
from trinity_tf.schema.attributes import Kind
from trinity_tf.schema.columns import POSITION
from trinity_tf.schema.log_config import LogConfig

_TAKEN_AS: dict[Kind, str] = {
    "number": "numbers",
    "category": "categories",
    "tags": "tags",
    "text": "free text",
    "vector": "vectors",
    "time": "times, by their age",
}
_SAMPLE = 2000
_LOOKS_LIKE = {"text": r"^(\S+\s+){4}", "tags": r"^[^,;|]+([;|]|,\S)"}


def describe_columns(
    rows: pl.DataFrame, attributes: Attributes, config: LogConfig, earlier: Attributes | None
) -> list[str]:
    known = earlier or Attributes()
    new = attributes.without(
        [n for n, kind in attributes.kinds.items() if known.kinds.get(n) == kind]
    )
    notes = []
    for kind, words in _TAKEN_AS.items():
        names = [f"{n} ({new.sizes[n]} numbers)" if kind == "vector" else n for n in new.of(kind)]
        notes += [f"Taken as {words}: {', '.join(names)}."] if names else []
    if attributes.has_position and not known.has_position:
        notes.append(f"Taken as the slot shown, which ranking holds equal: {POSITION}.")
    if not earlier and (reactions := [name for name in config.outcomes if name in rows.columns]):
        notes.append(f"Taken as reactions: {', '.join(reactions)}.")
    if not earlier and (missing := [name for name in config.outcomes if name not in rows.columns]):
        notes.append(f"The log has no column for these log.outcomes: {', '.join(missing)}.")
    return notes + _hints(rows, new, config)


def _hints(rows: pl.DataFrame, new: Attributes, config: LogConfig) -> list[str]:
    """What a file's text cannot settle."""
    hints = []
    if new.kinds.get("item_position") == "number":
        hints.append(
            "item_position stays with the item. If it is the slot shown, "
            'write position = "item_position" under [log.columns].'
        )
    for name in (name for name in new.categorical if name not in config.kinds):
        sample = rows[name].drop_nulls().head(_SAMPLE)
        for kind, pattern in _LOOKS_LIKE.items():
            if 2 * sample.str.contains(pattern).sum() > len(sample):
                hints.append(f'If {name} holds {kind}, write {name} = "{kind}" under [log.kinds].')
                break
    return hints
