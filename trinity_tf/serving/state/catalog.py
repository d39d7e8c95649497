"""The users and items that the state knows, with their latest attributes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from trinity_tf.features.kernel import Ints
from trinity_tf.features.live import grown
from trinity_tf.schema.columns import DEFAULT_CARD_TYPE

NO_ATTRIBUTES = "{}"


class ItemDetails(NamedTuple):
    """Values that override an item's stored ones."""

    card_type: str = ""
    attributes: Mapping[str, str] = {}


class Described(NamedTuple):
    """Candidates as the model takes them, and their traits for counting user × item pairs."""

    card_types: Any  # [candidate]
    attribute_names: Sequence[str]
    attributes: Any  # [candidate, attribute]
    traits: Ints  # [candidate, trait column]


class Entity:
    """A user or an item, as of its newest impression."""

    __slots__ = ("attributes", "card_type", "key", "profile", "seen")

    def __init__(self, key: int) -> None:
        self.key, self.seen, self.profile = key, 0, 0
        self.attributes, self.card_type = NO_ATTRIBUTES, DEFAULT_CARD_TYPE


class Profiles:
    """Each distinct item, card type and attributes that an impression had, as a row of tables.

    A trait is a value of one of the `trait_columns`, which counts are keyed by.
    Profile 0 and trait 0 are blank.
    """

    def __init__(self, attributes: Sequence[str], keyed: Sequence[str]) -> None:
        self._attributes, self._keyed = attributes, keyed
        self.trait_columns = ["item_id", *keyed]
        self._numbers: dict[tuple[str, str, str], int] = {}
        self._traits: dict[tuple[int, str], int] = {}
        self.traits = np.zeros((1, len(self.trait_columns)), np.int32)
        self._text = np.array([self._row(DEFAULT_CARD_TYPE, {})], object)

    @property
    def trait_count(self) -> int:
        return len(self._traits) + 1

    def number(self, item_id: str, card_type: str, attributes: str) -> int:
        key = item_id, card_type, attributes
        if (number := self._numbers.get(key)) is None:
            number = self._numbers[key] = len(self._numbers) + 1
            values = orjson.loads(attributes)
            self.traits, self._text = grown(self.traits, number + 1), grown(self._text, number + 1)
            self._text[number] = self._row(card_type, values)
            self.traits[number] = [
                self._traits.setdefault(trait, len(self._traits) + 1) if trait[1] else 0
                for trait in self._trait_keys(item_id, values)
            ]
        return number

    def describe(
        self, item_ids: Sequence[str], items: Sequence[Entity], details: Mapping[str, ItemDetails]
    ) -> Described:
        numbers = [item.profile for item in items]
        text, traits = self._text[numbers], self.traits[numbers]
        for position, item_id in enumerate(item_ids if details else ()):
            if given := details.get(item_id):
                values = orjson.loads(items[position].attributes) | dict(given.attributes)
                text[position] = self._row(given.card_type or items[position].card_type, values)
                traits[position] = [
                    self._traits.get(t, 0) for t in self._trait_keys(item_id, values)
                ]
        return Described(text[:, 0], self._attributes, text[:, 1:], traits)

    def _row(self, card_type: str, values: Mapping[str, str]) -> list[bytes]:
        texts = card_type, *(values.get(name) or "" for name in self._attributes)
        return [text.encode() for text in texts]

    def _trait_keys(self, item_id: str, values: Mapping[str, str]) -> list[tuple[int, str]]:
        return list(enumerate([item_id, *(values.get(name) or "" for name in self._keyed)]))
