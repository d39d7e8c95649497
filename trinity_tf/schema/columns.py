"""The log's column names, and how a file's headers map onto them."""

import re
from collections.abc import Iterable, Sequence

from trinity_tf.errors import InputError
from trinity_tf.schema.attributes import PREFIXES, Kind
from trinity_tf.schema.log_config import LogConfig
from trinity_tf.schema.tasks import time_column

REQUIRED = ("timestamp", "user_id", "item_id", "scenario", "click")
POSITION, VARIANT = "position", "variant"
OPTIONAL = ("card_type", "duration_s", "click_timestamp", "event_id", "request_id", POSITION)
STANDARD = (*REQUIRED, *OPTIONAL, VARIANT)

BASELINE = "baseline score"  # What a run folder calls the column `log.baseline`.

DEFAULT_CARD_TYPE = "default"

# Added to a file's own columns while it is read.
ROW = "__row"  # The row number that an editor shows.
SURPLUS = "__surplus"  # A cell beyond the header's last column.


def is_attribute(name: str) -> bool:
    return name.startswith(PREFIXES) and name not in STANDARD


def attributes(names: Iterable[str], config: LogConfig) -> list[str]:
    """The columns among `names` that the model takes as attributes."""
    ignored = {_letters(name) for name in (*config.ignore, *_baseline(config))}
    return [name for name in names if is_attribute(name) and _letters(name) not in ignored]


def in_use(names: Sequence[str], config: LogConfig) -> list[str]:
    """The columns among `names` that mean something."""
    known = {*STANDARD, *reactions(config), *attributes(names, config), *_baseline(config)}
    return [name for name in names if name in known - {VARIANT}.intersection(config.ignore)]


def reactions(config: LogConfig) -> list[str]:
    """The columns of `log.outcomes`, and those that may say when each happened."""
    return [*config.outcomes, *map(time_column, config.outcomes)]


def declared_kind(name: str, config: LogConfig) -> Kind | None:
    """An attribute's kind, if the config or its name settles that whatever its values are."""
    kinds = {_letters(other): kind for other, kind in config.kinds.items()}
    is_code = name.endswith("_id") or _letters(name) in map(_letters, config.categorical)
    return kinds.get(_letters(name), "category" if is_code else None)


def canonical(header: str, config: LogConfig) -> str:
    """Our name for a file's header: `User ID` is `user_id`, and a stranger keeps its own name."""
    known = {_letters(name): name for name in (*STANDARD, *reactions(config), *_baseline(config))}
    known |= {_letters(theirs): ours for ours, theirs in config.columns.items()}
    if _letters(header) in known:
        return known[_letters(header)]
    words = re.sub(r"^([Uu]ser|[Ii]tem|[Cc]ontext)(?=[A-Z])", r"\1_", header.strip())
    name = re.sub(r"\W+", "_", words).lower()
    return name if is_attribute(name) else header


def rename(headers: list[str], config: LogConfig) -> list[str]:
    """Our names for a whole header row. Raises if two headers claim the same column."""
    mapped = {_letters(theirs) for theirs in config.columns.values()}
    taken = {canonical(header, config) for header in headers if _letters(header) in mapped}
    names: list[str] = []
    for position, header in enumerate(headers, 1):
        name = canonical(header, config)
        if name in taken and _letters(header) not in mapped:
            name = f"unmapped_{name}"
        if name in names and (name in STANDARD or is_attribute(name)):
            raise InputError(
                f"columns {headers[names.index(name)]!r} and {header!r} both mean {name}; "
                "rename or remove one"
            )
        names.append(name if name.strip() and name not in names else f"column_{position}")
    return names


def _baseline(config: LogConfig) -> list[str]:
    return [config.baseline] if config.baseline else []


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()
