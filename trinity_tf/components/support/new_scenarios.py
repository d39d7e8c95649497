"""Announcing a new scenario, and telling one from a typing mistake."""

import re
from collections.abc import Collection, Mapping

from trinity_tf.runs.records import WARNING

_SHORTEST_WORD = 4  # Shorter names are often one letter apart on purpose.
_MAX_NAMED = 10


def announce(rows: Mapping[str, int], known: Collection[str]) -> list[str]:
    """Notes on the scenarios among `rows` that aren't `known`. A log's first are not news."""
    new = sorted(rows.keys() - known, key=lambda name: (-rows[name], name))
    notes = [
        f"{WARNING}Scenarios {name!r} and {other!r} {how}, and count as two. "
        "Is one a typing mistake?"
        for position, name in enumerate(new)
        for other in (*sorted(known), *new[:position])
        if (how := _likeness(name, other))
    ][:_MAX_NAMED]
    if known:
        notes += [f"New scenario: {name}, with {rows[name]:,} rows." for name in new[:_MAX_NAMED]]
        notes += [f"{len(new) - _MAX_NAMED} more are new."] if len(new) > _MAX_NAMED else []
    return notes


def _likeness(one: str, other: str) -> str | None:
    if one.casefold() == other.casefold():
        return "differ only in letter case"
    if re.findall(r"\d+", one) != re.findall(r"\d+", other):  # Such as tab1 and tab2.
        return None
    words = [re.findall(r"[^\W_]+", name.casefold()) for name in (one, other)]
    first, second = map("".join, words)
    if first and first == second:
        return "differ only in punctuation"
    long_words = [[word for word in name if len(word) > 1] for name in words]
    is_lettered = long_words[0] == long_words[1]  # Such as feed_a and feed_b.
    if (
        not is_lettered
        and max(len(first), len(second)) >= _SHORTEST_WORD
        and _is_slip(first, second)
    ):
        return "differ by one letter"
    return None


def _is_slip(one: str, other: str) -> bool:
    """Whether one letter is added, lost, changed, or swapped with the next."""
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    is_swap = one[:2] == other[:2][::-1] and one[2:] == other[2:]
    return is_swap or one[1:] in (other, other[1:]) or one == other[1:]
