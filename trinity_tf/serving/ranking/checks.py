"""Refusing values that are well formed, and wrong for this model or this log."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter

import numpy as np
import orjson

from trinity_tf.errors import InputError
from trinity_tf.features.layout import MAX_SCENARIOS
from trinity_tf.models.exported.manifest import Manifest
from trinity_tf.schema import lists
from trinity_tf.serving.state.batches import Impression, Outcome
from trinity_tf.serving.state.catalog import ItemDetails

MAX_NEW_LABELS = MAX_SCENARIOS


def check_given(
    manifest: Manifest, per_request: Mapping[str, str], details: Mapping[str, ItemDetails]
) -> None:
    if sizes := manifest.vector_sizes:
        check_vectors(per_request, sizes)
        for item_id, item in details.items():
            check_vectors(item.attributes, sizes, f"item {item_id[:60]!r}: ")


def check_vectors(values: Mapping[str, str], sizes: Mapping[str, int], where: str = "") -> None:
    """For Rank and Audience, where the model would take a bad vector for none, without a word."""
    for name, wanted in sizes.items():
        if values.get(name) and (size := _vector_size(values[name], where + name)) != wanted:
            raise InputError(f"{where}{name} has {size:,} numbers, and the model takes {wanted:,}")


def check_recorded_vectors(impressions: Sequence[Impression], names: Collection[str]) -> None:
    """Any size is let in: a team's new embeddings must be recorded before a model learns them."""
    checked: set[str] = set()
    for position, event in enumerate(impressions if names else ()):
        for text in {event.user_attributes, event.item_attributes, event.context} - checked:
            checked.add(text)
            values = orjson.loads(text)
            for name in filter(values.get, names):
                _vector_size(values[name], f"impressions[{position}]: {name}")


def check_reactions(outcomes: Sequence[Outcome], known: Collection[str]) -> None:
    for position, outcome in enumerate(outcomes):
        for name in outcome.reactions:
            if name not in known:
                raise InputError(
                    f"outcomes[{position}]: reaction {name[:60]!r} is not in log.outcomes, which "
                    f"has {sorted(known)}; to record a new one, add it to the server's config"
                )


def refused_labels(impressions: Sequence[Impression], manifest: Manifest) -> dict[int, str]:
    """By position, why an impression's scenario or card type is taken for junk.

    One batch may bring only so many that the model doesn't know. No batch depends on another.
    """
    refused = {}
    for field, known in (("scenario", manifest.scenarios), ("card_type", manifest.card_types)):
        values = list(map(attrgetter(field), impressions))
        new = [value for value, _ in Counter(values).most_common() if value and value not in known]
        if junk := set(new[MAX_NEW_LABELS:]):
            why = f"one batch may bring {MAX_NEW_LABELS} that the model lacks, not {len(new):,}"
            for position, value in enumerate(values):
                if value in junk:
                    refused[position] = f"{field} {value[:60]!r}: {why}"
    return dict(sorted(refused.items()))


def _vector_size(text: str, name: str) -> int:
    vector = np.frombuffer(lists.unpack(text), "<f4")
    if not (len(vector) and np.isfinite(vector).all()):
        raise InputError(f"{name} is not a list of finite numbers")
    return len(vector)
