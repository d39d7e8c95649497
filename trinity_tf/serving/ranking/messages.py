"""Checking the ranking service's requests, and building its responses."""

import re
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from trinity_tf.errors import InputError, LimitError
from trinity_tf.logs.parsing import MAX_DURATION_S
from trinity_tf.schema import spelling
from trinity_tf.schema.columns import is_attribute
from trinity_tf.serving.ranking import ranking_pb2
from trinity_tf.serving.ranking.service import Audience, Ranked
from trinity_tf.serving.state.batches import Impression, Outcome
from trinity_tf.serving.state.catalog import NO_ATTRIBUTES, ItemDetails

MAX_EVENTS = 50_000
MAX_CANDIDATES = 5000
MAX_ATTRIBUTES = 200
MAX_TEXT = 1024
MAX_TOP = 10_000

_EARLIEST_NS = 10**17  # 1973. Seconds, milliseconds or microseconds all fall short of it.
_IRREGULAR = re.compile(spelling.IRREGULAR)
_REMEMBERED = 2**16  # Spellings: requests repeat the same ids and values.
_AHEAD_NS = 3600 * 10**9  # A time far ahead would expire everything before it.


def read_record(request: Any) -> tuple[list[Impression], list[Outcome]]:
    _at_most(len(request.impressions) + len(request.outcomes), MAX_EVENTS, "events")
    latest, impressions, outcomes = time.time_ns() + _AHEAD_NS, [], []
    try:
        where = "impressions"
        for e in request.impressions:
            user_id = _text(e.user_id, "user_id")  # Empty for a guest.
            ids = user_id, _id(e.item_id, "item_id"), _id(e.scenario, "scenario")
            when = _time(e.timestamp_ns, "timestamp_ns", latest)
            optional = _text(e.card_type, "card_type"), _text(e.request_id, "request_id")
            impressions.append(
                Impression._make(
                    (_id(e.event_id, "event_id"), when, *ids, *optional, *_sides(e.attributes))
                )
            )
        where = "outcomes"
        for e in request.outcomes:
            duration = e.duration_s if e.HasField("duration_s") else None
            if duration is not None and not 0 <= duration <= MAX_DURATION_S:
                raise InputError(f"duration_s must be from 0 to {MAX_DURATION_S}, not {duration}")
            if e.click_timestamp_ns and not e.click:
                raise InputError("click_timestamp_ns is set, but click is not")
            clicked = e.click_timestamp_ns and _time(
                e.click_timestamp_ns, "click_timestamp_ns", latest
            )
            outcomes.append(Outcome(_id(e.event_id, "event_id"), e.click, clicked, duration))
    except InputError as error:
        position = len(impressions if where == "impressions" else outcomes)
        raise type(error)(f"{where}[{position}]: {error}") from error
    return impressions, outcomes


def read_rank(request: Any) -> dict[str, Any]:
    _at_most(len(request.item_ids), MAX_CANDIDATES, "candidates")
    item_ids = [_text(item_id, "an item id") for item_id in request.item_ids]
    if not item_ids or not all(item_ids):
        raise InputError("item_ids must hold at least one id, and no empty one")
    if len(distinct := set(item_ids)) < len(item_ids):
        raise InputError("item_ids holds an id twice")
    details = {_text(name, "an item id"): _details(item) for name, item in request.items.items()}
    if strangers := details.keys() - distinct:
        raise InputError(f"items describes {min(strangers)[:60]!r}, which is not in item_ids")
    return {
        "user_id": _text(request.user_id, "user_id"),
        "scenario": _id(request.scenario, "scenario"),
        "item_ids": item_ids,
        "user_attributes": _attributes(request.user_attributes, "user_"),
        "details": details,
        "as_of": request.as_of_ns and _time(request.as_of_ns, "as_of_ns"),
    }


def read_audience(request: Any) -> dict[str, Any]:
    _at_most(request.top, MAX_TOP, "users asked for")
    return {
        "item_id": _id(request.item_id, "item_id"),
        "details": _details(request.item),
        "scenario": _text(request.scenario, "scenario"),
        "top": request.top or 10,
        "as_of": request.as_of_ns and _time(request.as_of_ns, "as_of_ns"),
    }


def rank_response(ranked: Ranked, request: Any) -> Any:
    """Items are named as the request spelt them."""
    response, kept = ranking_pb2.RankResponse(model_version=ranked.version), ~ranked.dropped
    ids = np.array(request.item_ids[:], object)[ranked.order]
    response.slate.item_ids.extend(ids[kept].tolist())
    for name, values in (ranked.outputs | {"exploring": ranked.exploring}).items():
        getattr(response.slate, name).extend(values[kept].tolist())
    numbers = ranked.outputs["p_satisfied"], ranked.mean, ranked.deviation
    for item_id, p, mean, deviation in zip(
        *(x[ranked.dropped].tolist() for x in (ids, *numbers)), strict=True
    ):
        response.dropped.add(item_id=item_id, p_satisfied=p, mean=mean, deviation=deviation)
    features = ranked.features
    for item_id, row in zip(ids, ranked.order, strict=True) if request.with_counts else ():
        counts = [*features.user_counts.tolist(), *features.item_counts[row].tolist()]
        pairs = zip(features.user_cells + features.item_cells, counts, strict=True)
        response.counts[item_id].cells.update({name: value for name, value in pairs if value})
    return response


def audience_response(audience: Audience) -> Any:
    users = [
        ranking_pb2.AudienceMember(user_id=u, p_satisfied=s, p_click=c)
        for u, s, c in audience.users
    ]
    return ranking_pb2.AudienceResponse(
        users=users, scenario=audience.scenario, model_version=audience.version
    )


def _at_most(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise LimitError(f"{size:,} {what}; the limit is {limit:,}")


def _checked(value: str, name: str) -> str:
    if len(value) > MAX_TEXT:
        _at_most(len(value), MAX_TEXT, f"characters in {name}")
    if "\0" in value:
        raise InputError(f"{name} holds a NUL character")
    return value


@lru_cache(_REMEMBERED)
def _text(value: str, name: str) -> str:
    """An id or a label, spelt as the log's reader spells it."""
    if not _IRREGULAR.search(_checked(value, name)):
        return value
    if why := spelling.why_not_an_id(value):
        raise InputError(f"{name} {value[:60]!r} {why}")
    return spelling.spell(value)


@lru_cache(_REMEMBERED)
def _attribute(value: str, name: str) -> str:
    return spelling.spell_attribute(_checked(value, name))


def _id(value: str, name: str) -> str:
    if not (value := _text(value, name)):
        raise InputError(f"{name} is empty")
    return value


def _time(value: int, name: str, latest: int = 7 * 10**18) -> int:
    if value < _EARLIEST_NS:
        raise InputError(
            f"{name} must be nanoseconds since 1970, and {value} is too small for that"
        )
    if value > latest:
        raise InputError(f"{name} lies in the future")
    return value


def _attributes(given: Mapping[str, str], prefix: str | tuple[str, ...]) -> dict[str, str]:
    _at_most(len(given), MAX_ATTRIBUTES, "attributes")
    values = {}
    for name in given:
        if not (name.startswith(prefix) and is_attribute(_checked(name, "an attribute's name"))):
            wanted = prefix if isinstance(prefix, str) else " or ".join(prefix)
            raise InputError(f"attribute {name[:60]!r} must start with {wanted}, and not be an id")
        values[name] = value = _attribute(given[name], name)
        if value.lower().lstrip("+-") in ("inf", "infinity"):
            raise InputError(f"attribute {name} is not finite")
    return values


def _sides(given: Mapping[str, str]) -> tuple[str, str]:
    if not given:
        return NO_ATTRIBUTES, NO_ATTRIBUTES
    user = _attributes(given, ("user_", "item_"))
    item = {name: user.pop(name) for name in list(user) if name[0] == "i"}
    return _json(user), _json(item)


def _json(values: dict[str, str]) -> str:
    return orjson.dumps(values, option=orjson.OPT_SORT_KEYS).decode()


def _details(item: Any) -> ItemDetails:
    return ItemDetails(_text(item.card_type, "card_type"), _attributes(item.attributes, "item_"))
