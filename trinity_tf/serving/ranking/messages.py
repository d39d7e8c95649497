"""Checking the ranking service's requests, and turning them into the service's arguments."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any

import orjson

from trinity_tf.errors import InputError
from trinity_tf.logs.parsing import MAX_DURATION_S
from trinity_tf.schema.attributes import PREFIXES
from trinity_tf.serving.ranking import values
from trinity_tf.serving.retrieval.shortlists import Wanted
from trinity_tf.serving.state.batches import NO_ATTRIBUTES, NO_POSITION, Impression, Outcome
from trinity_tf.serving.state.catalog import ItemDetails

MAX_EVENTS = 50_000  # In a Record; and updates in an Upsert.
MAX_CANDIDATES = 5000
MAX_RETRIEVED, MAX_EXPLORED = 1000, 100
MAX_POSITION = 2**31 - 1
MAX_TOP = 10_000
MAX_SEARCH_SECONDS = 3600

_AHEAD_NS = 3600 * 10**9  # A time far ahead would expire everything before it.
_NO_SIDES = NO_ATTRIBUTES, NO_ATTRIBUTES, NO_ATTRIBUTES


class _Rows:
    """A request's list of messages, read by column, as a whole column can be checked at once."""

    def __init__(self, request: Any, name: str) -> None:
        self.messages, self._name = getattr(request, name)[:], name

    def column(self, field: str) -> list[Any]:
        return [*map(attrgetter(field), self.messages)]

    def read(self, read: Callable[[Any], Any], column: Iterable[Any]) -> list[Any]:
        """An error says which row it is about."""
        done: list[Any] = []
        try:
            for value in column:
                done.append(read(value))
        except InputError as error:
            raise type(error)(f"{self._name}[{len(done)}]: {error}") from error
        return done

    def texts(self, field: str) -> list[str]:
        column = self.column(field)
        if values.are_plain(column):
            return column
        return self.read(partial(values.text, name=field), column)

    def ids(self, field: str) -> list[str]:
        column = self.texts(field)
        return column if all(column) else self.read(partial(values.required, name=field), column)

    def times(self, field: str, latest: int) -> list[int]:
        column = self.column(field)
        if not column or values.EARLIEST_NS <= min(column) <= max(column) <= latest:
            return column
        return self.read(partial(values.time, name=field, latest=latest), column)


def read_record(request: Any) -> tuple[list[Impression], list[Outcome]]:
    values.at_most(len(request.impressions) + len(request.outcomes), MAX_EVENTS, "events")
    latest = time.time_ns() + _AHEAD_NS
    impressions = _impressions(_Rows(request, "impressions"), latest)
    return impressions, _outcomes(_Rows(request, "outcomes"), latest)


def read_upsert(
    request: Any,
) -> tuple[dict[str, dict[str, str]], dict[str, ItemDetails], list[str]]:
    """Several updates to one user or item are merged in their order."""
    size = len(request.users) + len(request.items) + len(request.retired)
    values.at_most(size, MAX_EVENTS, "updates")
    users: dict[str, dict[str, str]] = {}
    rows = _Rows(request, "users")
    updates = rows.read(partial(values.attributes, prefix="user_"), rows.column("attributes"))
    for user_id, attributes in zip(rows.ids("user_id"), updates, strict=True):
        users[user_id] = users.get(user_id, {}) | attributes

    items: dict[str, ItemDetails] = {}
    rows = _Rows(request, "items")
    for item_id, new in zip(rows.ids("item_id"), rows.read(_details, rows.messages), strict=True):
        old = items.get(item_id, ItemDetails())
        merged = {**old.attributes, **new.attributes}
        items[item_id] = ItemDetails(new.card_type or old.card_type, merged)

    rows = _Rows(request, "retired")
    retired = rows.read(partial(values.required, name="the id"), rows.messages)
    return users, items, retired


def read_rank(request: Any) -> dict[str, Any]:
    values.at_most(len(request.item_ids), MAX_CANDIDATES, "candidates")
    item_ids = _texts(request.item_ids[:], "an item id")
    if not all(item_ids):
        raise InputError("item_ids holds an empty id")
    if len(distinct := set(item_ids)) < len(item_ids):
        raise InputError("item_ids holds an id twice")
    given = request.items
    details = {values.text(name, "an item id"): _details(given[name]) for name in given}
    if strangers := details.keys() - distinct:
        raise InputError(f"items describes {min(strangers)[:60]!r}, which is not in item_ids")
    if request.model_version < 0:
        raise InputError(f"model_version cannot be {request.model_version}")
    return {
        "user_id": values.text(request.user_id, "user_id"),
        "scenario": values.required(request.scenario, "scenario"),
        "item_ids": item_ids,
        "user_attributes": values.attributes(request.user_attributes, "user_"),
        "details": details,
        "context": values.attributes(request.context, "context_"),
        "as_of": request.as_of_ns and values.time(request.as_of_ns, "as_of_ns"),
        "version": request.model_version,
        "wanted": _wanted(request),
    }


def _wanted(request: Any) -> Wanted:
    values.at_most(request.top, MAX_CANDIDATES if request.item_ids else MAX_RETRIEVED, "items")
    values.at_most(request.explore, MAX_EXPLORED, "new items")
    values.at_most(len(request.exclude), MAX_CANDIDATES, "items to exclude")
    values.at_most(len(request.card_types), MAX_CANDIDATES, "card types")
    card_types = frozenset(_texts(request.card_types[:], "a card type"))
    return Wanted(
        request.top, request.explore, card_types, _texts(request.exclude[:], "an item id")
    )


def _texts(given: list[str], name: str) -> list[str]:
    return given if values.are_plain(given) else [values.text(one, name) for one in given]


def read_audience(request: Any) -> dict[str, Any]:
    values.at_most(request.top, MAX_TOP, "users asked for")
    if not 0 <= request.max_seconds <= MAX_SEARCH_SECONDS:
        raise InputError(f"max_seconds must be from 0 to {MAX_SEARCH_SECONDS}")
    return {
        "item_id": values.required(request.item_id, "item_id"),
        "details": _details(request.item),
        "scenario": values.text(request.scenario, "scenario"),
        "context": values.attributes(request.context, "context_"),
        "top": request.top or 10,
        "as_of": request.as_of_ns and values.time(request.as_of_ns, "as_of_ns"),
    }


def _impressions(rows: _Rows, latest: int) -> list[Impression]:
    if not rows.messages:
        return []
    users, items, contexts = zip(*rows.read(_sides, rows.column("attributes")), strict=True)
    columns: dict[str, Iterable[Any]] = {
        "event_id": rows.ids("event_id"),
        "time": rows.times("timestamp_ns", latest),
        "user_id": rows.texts("user_id"),  # Empty for a guest.
        "item_id": rows.ids("item_id"),
        "scenario": rows.ids("scenario"),
        "card_type": rows.texts("card_type"),
        "request_id": rows.texts("request_id"),
        "user_attributes": users,
        "item_attributes": items,
        "context": contexts,
        "position": rows.read(_position, rows.messages),
        "variant": rows.texts("variant"),
        "score": rows.read(_score, rows.messages),
    }
    return [*map(Impression, *(columns[name] for name in Impression._fields))]


def _position(impression: Any) -> int:
    if not impression.HasField("position"):
        return NO_POSITION
    if (slot := impression.position) > MAX_POSITION:
        raise InputError(f"position must be from 0 to {MAX_POSITION}, not {slot}")
    return slot


def _score(impression: Any) -> float | None:
    if not impression.HasField("score"):
        return None
    if not math.isfinite(score := impression.score):
        raise InputError(f"score must be finite, not {score}")
    return score


def _outcomes(rows: _Rows, latest: int) -> list[Outcome]:
    facts = rows.read(partial(_outcome, latest), rows.messages)
    return [Outcome(name, *fact) for name, fact in zip(rows.ids("event_id"), facts, strict=True)]


def _outcome(latest: int, outcome: Any) -> tuple[bool, int, float | None, dict[str, int]]:
    duration = outcome.duration_s if outcome.HasField("duration_s") else None
    if duration is not None and not 0 <= duration <= MAX_DURATION_S:
        raise InputError(f"duration_s must be from 0 to {MAX_DURATION_S}, not {duration}")
    if clicked := outcome.click_timestamp_ns:
        if not outcome.click:
            raise InputError("click_timestamp_ns is set, but click is not")
        values.time(clicked, "click_timestamp_ns", latest)
    given, reactions = outcome.reactions, {}
    for name in given if given else ():
        when = given[name]
        reactions[name] = when and values.time(when, f"the time of {name[:60]}", latest)
    return outcome.click, clicked, duration, reactions


def _sides(given: Mapping[str, str]) -> tuple[str, str, str]:
    """The user's attributes, the item's and the context."""
    if not given:
        return _NO_SIDES
    by_initial: dict[str, dict[str, str]] = {"u": {}, "i": {}, "c": {}}
    for name, value in values.attributes(given, PREFIXES).items():
        by_initial[name[0]][name] = value
    return _json(by_initial["u"]), _json(by_initial["i"]), _json(by_initial["c"])


def _json(side: dict[str, str]) -> str:
    return orjson.dumps(side, option=orjson.OPT_SORT_KEYS).decode() if side else NO_ATTRIBUTES


def _details(item: Any) -> ItemDetails:
    card_type = values.text(item.card_type, "card_type")
    return ItemDetails(card_type, values.attributes(item.attributes, "item_"))
