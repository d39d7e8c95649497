"""Merging what a call says of users and items into what is stored."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache

import orjson

from trinity_tf.features.kernel import Ints
from trinity_tf.features.live import keys_of
from trinity_tf.features.measures import SECOND
from trinity_tf.serving.state.batches import NO_ATTRIBUTES, EventBatch
from trinity_tf.serving.state.catalog import ItemDetails
from trinity_tf.serving.state.changes import Change, Delta
from trinity_tf.serving.state.entities import PROFILE_START, SEEN_BYTES, TALLY, Entity, merged
from trinity_tf.serving.state.store import Space
from trinity_tf.serving.state.view import View

_SHORT = 400  # Characters of attributes whose effect is remembered from call to call.
_BLANK = 0, Entity("").encode()[PROFILE_START:]
_NO_TALLY = TALLY.pack(0, 0)
_MAX_SHOWN = 2**32 - 1


class Entities:
    """Some users or some items, as a call goes through them.

    Each is kept as its `seen` and its profile, for which an impression's effect is worked out once.
    """

    def __init__(self, view: View, space: Space, names: Iterable[str]) -> None:
        distinct = list(filter(None, dict.fromkeys(names)))
        keys = keys_of(distinct).tolist()
        self.keys = dict(zip(distinct, keys, strict=True))
        self._read = dict(zip(distinct, view.entities(space, keys), strict=True))
        self._stored = {
            name: (
                int.from_bytes(data[:SEEN_BYTES], "little"),
                data[PROFILE_START : -len(name.encode())],
            )
            for name, data in self._read.items()
            if data
        }
        self._tallies: dict[str, bytes] = {}
        self._changed: dict[str, tuple[int, bytes]] = {}

    def show(
        self,
        batch: EventBatch,
        names: Sequence[str],
        times: Ints,
        card_types: Sequence[str],
        attributes: Sequence[str],
    ) -> tuple[list[str], list[str]]:
        """Each impression's whole card type and attributes. The newest become the stored ones.

        A guest has none stored.
        """
        stored, changed, cards, sets = self._stored, self._changed, [], []
        is_whole, is_seeded, effect_of_long = batch.is_whole, batch.seeded, cache(_effect)
        for name, when, card, given in zip(
            names, times.tolist(), card_types, attributes, strict=True
        ):
            seen, profile = stored.get(name, _BLANK)
            effect = _effect_of_short if len(profile) + len(given) < _SHORT else effect_of_long
            card, whole, profile, not_before = effect(is_whole, is_seeded, profile, card, given)
            cards.append(card)
            sets.append(whole)
            if name and when >= seen and when >= not_before:
                stored[name] = changed[name] = when, profile
        return cards, sets

    def upsert(self, name: str, details: ItemDetails, now: int, is_retired: bool = False) -> None:
        seen, profile = self._stored.get(name, _BLANK)
        old = _decoded(profile)
        new = old._replace(
            upserted_s=now // SECOND,
            is_retired=is_retired,
            card_type=details.card_type or old.card_type,
            attributes=merged(old.attributes, details.attributes),
        )
        self._stored[name] = self._changed[name] = seen, new.encode()[PROFILE_START:]

    def tally(self, impressions: Mapping[str, int], since: Mapping[str, int]) -> None:
        """For items, once in a call and for every one that it changes."""
        for name, when in since.items():
            stored = self._read[name]
            shown, known_s = TALLY.unpack_from(stored, SEEN_BYTES) if stored else (0, 0)
            shown = min(shown + impressions.get(name, 0), _MAX_SHOWN)
            self._tallies[name] = TALLY.pack(shown, known_s or when // SECOND)
            self._changed[name] = self._stored.get(name, _BLANK)

    def changed(self) -> dict[int, bytes]:
        keys, tally_of = self.keys, self._tallies.get
        return {
            keys[name]: b"".join(
                (seen.to_bytes(SEEN_BYTES, "little"), tally_of(name, _NO_TALLY), own, name.encode())
            )
            for name, (seen, own) in self._changed.items()
        }


def _decoded(profile: bytes) -> Entity:
    return Entity.decode(bytes(PROFILE_START) + profile)


def _effect(
    is_whole: bool, is_seeded: bool, profile: bytes, card: str, given: str
) -> tuple[str, str, bytes, int]:
    """An impression's card type and attributes, the next profile, and from when it may set that.

    The pipeline's rows don't undo an upsert that came after them.
    """
    old = _decoded(profile)
    card, whole = card or old.card_type, NO_ATTRIBUTES if is_whole else old.attributes
    if given not in (whole, NO_ATTRIBUTES):
        whole = merged(whole, orjson.loads(given))
    if (card, whole) != (old.card_type, old.attributes):
        profile = old._replace(card_type=card, attributes=whole).encode()[PROFILE_START:]
    return card, whole, profile, old.upserted_s * SECOND * is_seeded


_effect_of_short = lru_cache(2**15)(_effect)


def upserted(
    view: View,
    users: Mapping[str, Mapping[str, str]],
    items: Mapping[str, ItemDetails],
    retired: Sequence[str],
    now: int,
) -> Change:
    people, things = Entities(view, "users", users), Entities(view, "items", [*items, *retired])
    for name in filter(None, users):
        people.upsert(name, ItemDetails(attributes=users[name]), now)
    for name in filter(None, items):
        things.upsert(name, items[name], now)
    for name in filter(None, retired):
        things.upsert(name, ItemDetails(), now, is_retired=True)
    things.tally({}, dict.fromkeys(things.keys, now))
    return Change(
        deltas={
            "users": Delta(entities=people.changed()),
            "items": Delta(entities=things.changed()),
        }
    )
