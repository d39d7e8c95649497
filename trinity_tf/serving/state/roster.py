"""The state's items as columns in a replica's memory, for retrieval."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from trinity_tf.features.live import grown, key_of
from trinity_tf.schema.columns import DEFAULT_CARD_TYPE
from trinity_tf.serving.state.entities import HEAD, PROFILE_START, Entity

Places = NDArray[np.intp]
NO_PLACES: Places = np.zeros(0, np.intp)

_COLUMNS = {
    "seen": np.int64,
    "shown": np.int64,
    "known_s": np.int64,
    "upserted_s": np.int64,
    "is_retired": np.bool_,
    "card": np.int32,
    "profile": np.int64,  # A hash of all that describes the item.
}


class Roster:
    """An item keeps its place. Not thread-safe."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self._places: dict[int, int] = {}
        self._cards: dict[str, int] = {}
        self._columns = {name: np.zeros(0, kind) for name, kind in _COLUMNS.items()}

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, column: str) -> np.ndarray:
        return self._columns[column][: len(self.ids)]

    def add_missing(self, entities: Mapping[int, bytes]) -> None:
        """For a scan of the store, which may be older than what `update` has brought."""
        self.update({key: data for key, data in entities.items() if key not in self._places})

    def update(self, entities: Mapping[int, bytes]) -> Places:
        """Returns their places."""
        known, found = self._places, list(entities.values())
        places = np.array([known.setdefault(key, len(known)) for key in entities], np.intp)
        self.ids += [""] * (len(known) - len(self.ids))
        columns = self._columns = {n: grown(x, len(known)) for n, x in self._columns.items()}
        heads = np.frombuffer(b"".join([data[: HEAD.itemsize] for data in found]), HEAD)
        for name in HEAD.names or ():
            columns[name][places] = heads[name]
        profiles = np.array([hash(data[PROFILE_START:]) for data in found], np.int64)
        for number in np.flatnonzero(profiles != columns["profile"][places]).tolist():
            item, place = Entity.decode(found[number]), places[number]
            card_type = item.card_type or DEFAULT_CARD_TYPE
            columns["card"][place] = self._cards.setdefault(card_type, len(self._cards))
            self.ids[place] = item.name
        columns["profile"][places] = profiles
        return places

    def is_live(self, horizon: int) -> NDArray[np.bool_]:
        """An item that was never upserted goes once its last impression is before `horizon`."""
        return ~self["is_retired"] & ((self["upserted_s"] > 0) | (self["seen"] >= horizon))

    def has_card_type(self, card_types: Collection[str]) -> NDArray[np.bool_]:
        is_wanted = np.array([name in card_types for name in self._cards], bool)
        return is_wanted[self["card"]]

    def places_of_keys(self, keys: Iterable[int]) -> Places:
        """Of those that it has."""
        return np.array([n for n in map(self._places.get, keys) if n is not None], np.intp)

    def places_of(self, item_ids: Iterable[str]) -> Places:
        return self.places_of_keys(map(key_of, item_ids))

    def named(self, places: Places) -> list[str]:
        return [*map(self.ids.__getitem__, places.tolist())]
