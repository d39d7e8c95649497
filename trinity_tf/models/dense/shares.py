"""Items' shares, remembered so that no item's text is parsed twice."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trinity_tf.cache import Cache
from trinity_tf.models.dense.contents import Contents
from trinity_tf.models.exported.requests import Question

MAX_BYTES = 128 * 2**20  # For one version: about 300,000 items, whatever their content.

_KEY_BYTES = 120  # With an id of up to about 40 characters.
_WHOLE_NUMBERS = re.compile(rb"(?:(?:-?[0-9]{1,15}+)?+,)*+")

Floats = NDArray[np.float32]

# An item's id, and a 64-bit hash of its text. The text itself may be twenty times the share's size.
_Key = tuple[Any, int]


class Shares:
    """Safe to call from many threads, since a key's share is the same whoever stores it."""

    def __init__(
        self,
        contents: Contents,
        read: Callable[[NDArray[np.object_]], Floats],
        max_bytes: int = MAX_BYTES,
    ) -> None:
        self._attributes, self._age_columns = contents.item_attributes, contents.age_columns
        self._read = read
        self._cache = Cache[bytes](max_bytes, lambda share: len(share) + _KEY_BYTES)
        self._storing = threading.Lock()

    def __call__(self, question: Question, padded: int) -> Floats | None:
        """[padded, share]: the candidates', and then copies of the first.

        None if an age is not whole seconds, as only the SavedModel reads any other number.
        """
        blank = [b""] * len(question.item_ids)
        items = question.items
        given = dict(zip(items.attribute_names, items.attributes.T.tolist(), strict=True))
        steady = [
            blank if name in self._age_columns else given.get(name, blank)
            for name in self._attributes
        ]
        columns = [_as_list(question.item_ids), _as_list(question.card_types), *steady]
        rows, missing = self._cache.get(_keys(columns))
        if missing:
            self._fill(rows, missing, columns)
        rows += rows[:1] * (padded - len(rows))
        shares = np.frombuffer(bytearray().join(rows), np.float32)
        shares = shares.reshape(len(rows), -1)
        for name, column in self._age_columns.items():
            if (ages := _whole_numbers(given.get(name, blank))) is None:
                return None
            shares[: len(ages), column] = ages
        return shares

    def _fill(self, rows: list[Any], missing: list[int], columns: list[Sequence[Any]]) -> None:
        unread = [[column[n] for n in missing] for column in columns]
        shares = self._read(np.array(list(zip(*unread, strict=True)), object))
        with self._storing:
            for n, key, share in zip(missing, _keys(unread), shares, strict=True):
                rows[n] = share.tobytes()
                self._cache.put(key, rows[n])


def _keys(columns: Sequence[Sequence[Any]]) -> Iterator[_Key]:
    """Lazy, because `zip` then reuses one tuple for all the items."""
    ids, *text = columns
    return zip(ids, map(hash, zip(*text, strict=True)), strict=True)


def _as_list(values: Sequence[Any]) -> Sequence[Any]:
    """An array is slow to walk through."""
    return values.tolist() if isinstance(values, np.ndarray) else values


def _whole_numbers(texts: list[Any]) -> NDArray[Any] | None:
    """NaN for an empty text, and None if any is neither that nor a whole number."""
    try:
        joined = b",".join(texts)
    except TypeError:
        joined = b",".join(text.encode() if isinstance(text, str) else text for text in texts)
    if joined.count(b",") >= len(texts) or not _WHOLE_NUMBERS.fullmatch(joined + b","):
        return None
    if all(texts):
        return np.fromstring(joined, np.int64, sep=",")
    return np.array([int(text) if text else np.nan for text in texts])
