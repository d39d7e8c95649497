"""Items as a model takes them: the candidates as they are now, and a user's as they were shown."""

import struct
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import orjson

from trinity_tf.cache import Cache
from trinity_tf.features.kernel import Ints
from trinity_tf.features.live import numbered
from trinity_tf.features.live_clock import time_of, write_ages
from trinity_tf.schema.attributes import age_of
from trinity_tf.schema.columns import DEFAULT_CARD_TYPE
from trinity_tf.serving.state.entities import PROFILE_START, Entity, read_set
from trinity_tf.serving.state.marking import key_in
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.view import View

_TEXT_BYTES = 50  # Of a bytes object, beside its content.

# An item in the cache: its numbers, its card type and each attribute. The numbers are a hash of
# what it was made from, whether it is retired, its traits and its times.
Description = tuple[bytes, ...]
_SOURCE, _RETIRED, _TRAITS = range(3)


class ItemDetails(NamedTuple):
    """Values that override an item's stored ones."""

    card_type: str = ""
    attributes: Mapping[str, str] = {}


class Described(NamedTuple):
    """Candidates as the model takes them, and their traits for counting."""

    card_types: Any  # [candidate]
    attribute_names: Sequence[str]
    attributes: Any  # [candidate, attribute]
    traits: Ints  # [candidate, trait], the keys of `Needs.traits`.
    is_retired: Any

    def values(self, attribute: str) -> list[bytes]:
        return self.attributes[:, self.attribute_names.index(attribute)].tolist()


def _size(texts: tuple[bytes, ...]) -> int:
    return sum(map(len, texts)) + _TEXT_BYTES * len(texts)


class Catalog:
    """Not thread-safe."""

    def __init__(self, needs: Needs, cache_bytes: int) -> None:
        self._clock, self._keyed = needs.clock, needs.features.attributes
        self._described = described = needs.described
        self._timed = [name for name in needs.clock.times if age_of(name) in described]
        self._names = list(dict.fromkeys([*described, *self._keyed, *self._timed]))
        self._numbers = struct.Struct(f"<{_TRAITS + 1 + len(self._keyed)}q{len(self._timed)}d")
        self._cache = Cache[Description](cache_bytes, _size)

    def admit(self, keys: Sequence[int], entities: Sequence[bytes]) -> None:
        """Takes entities that were read anyway."""
        for key, known, entity in zip(keys, self._cache.peek(keys), entities, strict=True):
            if not known:
                self._cache.put(key, self._from_entity(key, entity))

    def follow(self, entities: Mapping[int, bytes]) -> None:
        for (key, entity), known in zip(
            entities.items(), self._cache.peek([*entities]), strict=True
        ):
            if known and self._numbers.unpack(known[0])[_SOURCE] != hash(entity[PROFILE_START:]):
                self._cache.put(key, self._from_entity(key, entity))

    def describe(
        self, view: View, keys: Sequence[int], details: Mapping[int, ItemDetails], now: int
    ) -> Described:
        """`details` are by place in `keys`."""
        items, missing = self._cache.get(keys)
        if missing:
            entities = view.entities("items", [keys[place] for place in missing])
            for place, entity in zip(missing, entities, strict=True):
                items[place] = self._from_entity(keys[place], entity)
                self._cache.put(keys[place], items[place])
        for place, given in details.items():
            items[place] = self._overridden(keys[place], items[place], given)
        width = len(self._names) + 2
        text = np.fromiter(chain.from_iterable(items), object, len(keys) * width).reshape(-1, width)
        numbers = np.frombuffer(b"".join(text[:, 0].tolist()), np.int64).reshape(len(keys), -1)
        first_time = numbers.shape[1] - len(self._timed)
        attributes = text[:, 2 : 2 + len(self._described)]
        for column, name in enumerate(self._timed, first_time):
            ages = attributes[:, self._described.index(age_of(name))]
            write_ages(ages, numbers[:, column].view(np.float64), now)
        traits, is_retired = numbers[:, _TRAITS:first_time].copy(), numbers[:, _RETIRED] > 0
        return Described(text[:, 1], self._described, attributes, traits, is_retired)

    def _from_entity(self, key: int, data: bytes) -> Description:
        entity = Entity.decode(data) if data else Entity("")
        flags = hash(data[PROFILE_START:]), entity.is_retired
        return self._description(key, flags, entity.card_type, orjson.loads(entity.attributes))

    def _overridden(self, key: int, stored: Description, given: ItemDetails) -> Description:
        numbers, card_type, *texts = stored
        values = dict(zip(self._names, map(bytes.decode, texts), strict=True))
        flags = self._numbers.unpack(numbers)[:_TRAITS]
        card = given.card_type or card_type.decode()
        return self._description(key, flags, card, {**values, **given.attributes})

    def _description(
        self, key: int, flags: Sequence[int], card_type: str, values: Mapping[str, str]
    ) -> Description:
        traits = [key_in(name, values.get(name) or "") for name in self._keyed]
        times = [time_of(values, name, self._clock) for name in self._timed]
        texts = [(values.get(name) or "").encode() for name in self._names]
        numbers = self._numbers.pack(*flags, key, *traits, *times)
        return numbers, (card_type or DEFAULT_CARD_TYPE).encode(), *texts


class Sets:
    """What pairs and tastes read of items as they were shown. Not thread-safe."""

    def __init__(self, needs: Needs, cache_bytes: int) -> None:
        self._keyed = needs.traits
        self._tasted = [taste.attribute for taste in needs.features.tastes]
        self._traits = Cache[bytes](cache_bytes, len)
        # Only on their way to a taste, which keeps them as it has read them.
        self._contents = Cache[tuple[bytes, ...]](cache_bytes // 4, _size)

    def traits(self, view: View, sets: Ints) -> Ints:
        """[set, trait]"""
        if not len(sets):
            return np.zeros((len(sets), len(self._keyed)), np.int64)
        number, firsts = numbered(sets)
        found = self._read(view, sets[firsts].tolist(), self._traits)
        return np.frombuffer(b"".join(found), np.int64).reshape(len(firsts), -1)[number]

    def contents(self, view: View, taste: int, sets: Ints) -> list[bytes]:
        return [texts[taste] for texts in self._read(view, sets.tolist(), self._contents)]

    def _read(self, view: View, keys: list[int], cache: Cache) -> list[Any]:
        found, missing = cache.get(keys)
        if not missing:
            return found
        read = {}
        for key, text in view.texts(list({keys[place] for place in missing})).items():
            read[key] = self._admit(key, read_set(text))[cache is self._contents]
        for place in missing:
            found[place] = read.get(keys[place]) or self._parsed({})[cache is self._contents]
        return found

    def _admit(self, key: int, values: Mapping[str, str]) -> tuple[bytes, tuple[bytes, ...]]:
        traits, contents = parsed = self._parsed(values)
        self._traits.put(key, traits)
        if contents:
            self._contents.put(key, contents)
        return parsed

    def _parsed(self, values: Mapping[str, str]) -> tuple[bytes, tuple[bytes, ...]]:
        traits = [key_in(name, values.get(name, "")) for name in self._keyed]
        contents = tuple([values.get(name, "").encode() for name in self._tasted])
        return struct.pack(f"<{len(traits)}q", *traits), contents
