"""What each count means, in words, and the family that it belongs to."""

import re

from trinity_tf.schema.features import AGES, REACTED

USER_TENSOR = "User counts across scenarios"
USER_HERE = "User counts in the scenario"
USER_OTHER = "User recency, dwell and reactions"
ITEM = "Item counts"
PAIR = "User × item counts"
SURFACE = "Scenario counts"
TASTE = "Tastes"

_CELL = re.compile(
    r"(?P<prefix>item_here_|item_|pair_|here_|scenario_|)(?P<length>\d+)(?P<unit>[mhd])_"
    rf"((?P<label>.+?)_)??(?P<measure>view|click|timed|dwell|placed|depth|{REACTED}.+)",
    re.DOTALL,
)
_FAMILIES = {"item": ITEM, "pair": PAIR, "here": USER_HERE, "scenario": SURFACE, "taste": TASTE}
_UNITS = {"m": "minute", "h": "hour", "d": "day"}
_MEASURES = {
    "view": "impressions",
    "click": "clicks",
    "timed": "visits with a duration",
    "dwell": "sum of 10 × log(1 + seconds)",
    "placed": "impressions with a position",
    "depth": "sum of 10 × log(1 + position)",
}
_TASTES = {
    "closeness": "How close {} is to what the user has clicked",
    "contrast": "How far {} lies in the direction in which the user's clicks differ from views",
}


def family_of(cell: str) -> str:
    if family := _FAMILIES.get(cell.partition("_")[0]):
        return family
    return USER_TENSOR if cell.endswith(("_view", "_click")) else USER_OTHER


def meaning_of(cell: str) -> str:
    """
    >>> meaning_of("7d_home_video_click")
    "The user's clicks on home_video, in the last 7 days"
    """
    if family_of(cell) == TASTE:
        attribute, _, kind = cell.removeprefix("taste_").rpartition("_")
        return _TASTES[kind].format(attribute) + ", as 5,000,000 + 1,000,000 × the value"
    owner = "item" if cell.startswith("item_") else "user"
    if not (found := _CELL.fullmatch(cell)):
        event = "latest" if cell.endswith(AGES[0]) else "first"
        return f"Seconds since the {owner}'s {event} event in the last 30 days; 0 for none"
    length, unit, label = found["length"], _UNITS[found["unit"]], found["label"] or ""
    measure = _MEASURES.get(found["measure"], f"{found['measure'].removeprefix(REACTED)} reactions")
    window = unit if length == "1" else f"{length} {unit}s"
    return f"{_whose(found['prefix'], owner, measure, label)}, in the last {window}"


def _whose(prefix: str, owner: str, measure: str, label: str) -> str:
    if prefix == "scenario_":
        return f"All users' {measure} in the row's scenario"
    if prefix == "pair_":
        where = f"items with the same {label}" if label else "this item"
    elif prefix.endswith("here_"):
        where = "the row's scenario"
    elif label == "all" or not label:
        where = "any scenario"
    else:
        where = f"{label[4:]} cards in any scenario" if label.startswith("all_") else label
    return f"The {owner}'s {measure} on {where}"
