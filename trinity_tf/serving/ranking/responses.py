"""The ranking service's responses, as the fields of the .proto's messages.

Columns of floats and booleans stay arrays, which gRPC and JSON each write at once.
"""

import datetime as dt
from collections.abc import Sequence
from typing import Any

import numpy as np

from trinity_tf.serving.ranking.audience import Audience
from trinity_tf.serving.ranking.scorers import OUTPUTS
from trinity_tf.serving.ranking.slates import Ranked

Fields = dict[str, Any]

_NO_FLOATS = np.zeros(0, np.float32)


def of_record(refused: Sequence[tuple[int, str]], request: Any) -> Fields:
    events = request.impressions
    return {
        "refused": [
            {"index": index, "event_id": events[index].event_id, "reason": reason}
            for index, reason in refused
        ]
    }


def of_rank(ranked: Ranked, request: Any, item_ids: Sequence[str]) -> Fields:
    """`item_ids` are the request's as we spell them. The answer names items as the request did."""
    as_sent = request.item_ids[:]
    named = np.array([*as_sent, *ranked.candidates[len(as_sent) :]], object)
    ids, kept = named[ranked.order], np.flatnonzero(~ranked.dropped)
    slate = {"item_ids": ids[kept].tolist()}
    for name in OUTPUTS:
        slate[name] = ranked.outputs[name][kept] if name in ranked.outputs else _NO_FLOATS
    slate["exploring"] = ranked.exploring[kept]
    slate["outcomes"] = {name: {"values": p[kept]} for name, p in ranked.outcomes.items()}
    sent_as = dict(zip(item_ids, as_sent, strict=True)) if ranked.retired else {}
    return {
        "slate": slate,
        "dropped": _dropped(ranked, ids) if len(kept) < len(ids) else [],
        "retired": [sent_as[item_id] for item_id in ranked.retired],
        "explored": list(ranked.explored),
        "pool_size": ranked.pool_size,
        "model_version": ranked.version,
        "as_of_ns": ranked.as_of,
        "counts": _counts(ranked, ids) if request.with_counts else {},
    }


def of_audience(found: Audience) -> Fields:
    return {
        "users": [member._asdict() for member in found.users],
        "scenario": found.scenario,
        "model_version": found.version,
        "searched": found.searched,
        "incomplete": not found.is_complete,
        "as_of_ns": found.as_of,
    }


def time_warnings(as_of: int, asked: int, now: int) -> list[str]:
    """`now` is the time at which the call began."""
    if asked or as_of > now - 60 * 10**9:
        return []
    newest = dt.datetime.fromtimestamp(as_of // 10**9, dt.UTC)
    return [
        f"The counts are as of {newest:%Y-%m-%d %H:%M} UTC and not now, because the state holds "
        "no recent events."
    ]


def _dropped(ranked: Ranked, ids: np.ndarray) -> list[Fields]:
    columns = ids, ranked.outputs["p_satisfied"], ranked.mean, ranked.deviation
    rows = zip(*(column[ranked.dropped].tolist() for column in columns), strict=True)
    return [
        {"item_id": item_id, "p_satisfied": p, "mean": mean, "deviation": deviation}
        for item_id, p, mean, deviation in rows
    ]


def _counts(ranked: Ranked, ids: np.ndarray) -> dict[str, Fields]:
    features, counts = ranked.features, {}
    for item_id, row in zip(ids, ranked.order, strict=True):
        values = [*features.user_counts.tolist(), *features.item_counts[row].tolist()]
        pairs = zip([*features.user_cells, *features.item_cells], values, strict=True)
        counts[item_id] = {"cells": {name: int(value) for name, value in pairs if value}}
    return counts
