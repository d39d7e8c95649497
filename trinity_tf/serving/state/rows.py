"""Impressions as the state stores them, with their outcomes so far. Each makes a new version."""

import datetime as dt
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
import zstandard

from trinity_tf.features.kernel import NEVER, Ints
from trinity_tf.features.live import keys_of, numbered
from trinity_tf.features.measures import SECOND, Impressions
from trinity_tf.serving.state.packing import pack_parts, unpack_parts

NUMBERS = 14
(
    LABEL,  # The keys of three texts: the scenario with the card type, and two sets of attributes.
    USER_SET,
    ITEM_SET,
    ID,  # The key of its event id,
    TWIN,  # and of another, where Record and the pipeline's log named it differently.
    TIME,
    DAY,  # In the log's zone, plus `REVISION` times the day that corrected it.
    FILED,  # The day in UTC with which it expires.
    ORIGIN,
    RULES,  # How many of the state's further rules it has been counted by.
    POSITION,
    CLICK_TIME,  # As it was given, or `NEVER`.
    SECONDS,  # These two hold the bits of a float, which is NaN if it is unknown.
    SCORE,
) = range(NUMBERS)

TEXTS = 8
EVENT_ID, USER, ITEM, SCENARIO, REQUEST, CONTEXT, VARIANT, REACTIONS = range(TEXTS)

# An origin. A row that is `EARLY` has only outcomes, which wait for their impression.
EARLY, ANONYMOUS, SEEDED, RECORDED = range(4)
REVISION = 2**20
DAY_NS = 86_400 * SECOND
EPOCH = dt.date(1970, 1, 1)  # Day 0.
ROW_BITS = 11
BLOCK_ROWS = 2**ROW_BITS

_NAN = np.array(np.nan).view(np.int64)
_END = b"\xff"  # Of each text in a block. UTF-8 has no such byte.
_TEXT_KEYS = slice(LABEL, ID)


class Rows(NamedTuple):
    numbers: Ints  # [row, column]
    texts: Any

    @classmethod
    def blank(cls, size: int) -> "Rows":
        numbers = np.zeros((size, NUMBERS), np.int64)
        numbers[:, CLICK_TIME], numbers[:, SECONDS:] = NEVER, _NAN
        return cls(numbers, np.full((size, TEXTS), "", object))

    @classmethod
    def joined(cls, parts: Iterable["Rows"]) -> "Rows":
        numbers, texts = zip(NO_ROWS, *parts, strict=True)
        return cls(np.concatenate(numbers), np.concatenate(texts))

    @property
    def size(self) -> int:
        return len(self.numbers)

    def take(self, which: Any) -> "Rows":
        return Rows(self.numbers[which], self.texts[which])

    def floats(self, column: int) -> Any:
        return self.numbers.view(np.float64)[:, column]

    def latest(self) -> "Rows":
        """The last version of each row, in the order of those versions."""
        _, firsts = numbered(self.numbers[::-1, ID])
        return self if len(firsts) == self.size else self.take(self.size - 1 - firsts[::-1])

    def text_keys(self) -> Ints:
        return self.numbers[:, _TEXT_KEYS]

    def impressions(self) -> Impressions:
        time, clicked = self.numbers[:, TIME], self.numbers[:, CLICK_TIME]
        reactions: dict[str, Ints] = {}
        for row in np.flatnonzero(self.texts[:, REACTIONS]).tolist():
            for name, when in orjson.loads(self.texts[row, REACTIONS]).items():
                if name not in reactions:
                    reactions[name] = np.full(self.size, NEVER)
                reactions[name][row] = when
        click_time = np.where(clicked == NEVER, NEVER, np.maximum(clicked, time))
        position = self.numbers[:, POSITION]
        return Impressions(time, click_time, self.floats(SECONDS), position, reactions)

    def to_parts(self) -> list[bytes]:
        return [self.numbers.tobytes(), orjson.dumps(self.texts.ravel().tolist())]

    @classmethod
    def from_parts(cls, numbers: bytes, texts: bytes) -> "Rows":
        return cls(
            np.frombuffer(numbers, np.int64).reshape(-1, NUMBERS),
            np.array(orjson.loads(texts), object).reshape(-1, TEXTS),
        )

    def to_block(self) -> bytes:
        """Column by column, and numbers byte by byte, so that like is compressed with like."""
        numbers: Any = self.numbers.copy()
        numbers[(numbers[:, ORIGIN] == RECORDED) & (numbers[:, TWIN] == 0), ID] = 0
        is_timed = numbers[:, CLICK_TIME] > 0
        numbers[is_timed, CLICK_TIME] ^= numbers[is_timed, TIME]
        numbers[1:, TIME] = np.diff(numbers[:, TIME])
        planes = numbers[:, ID:].view(np.uint8).T
        places, firsts = numbered(numbers[:, _TEXT_KEYS].T.ravel())
        parts = [
            numbers[:, _TEXT_KEYS].T.ravel()[firsts].tobytes(),
            places.astype("<u2").view(np.uint8).reshape(-1, 2).T.tobytes(),
            np.packbits(is_timed).tobytes(),
            *(planes[first : first + 8].tobytes() for first in range(0, len(planes), 8)),
            *(_END.join([*map(str.encode, column), b""]) for column in self.texts.T.tolist()),
        ]
        frames = zstandard.ZstdCompressor(6).multi_compress_to_buffer(parts)
        return pack_parts([frames[n].tobytes() for n in range(len(parts))])

    @classmethod
    def from_block(cls, block: bytes, wanted: Sequence[int] | None = None) -> "Rows":
        frames = zstandard.ZstdDecompressor().multi_decompress_to_buffer([*unpack_parts(block)])
        keys, places, timed, *columns = (frames[n].tobytes() for n in range(len(frames)))
        planes = np.frombuffer(b"".join(columns[:-TEXTS]), np.uint8).reshape(8 * (NUMBERS - ID), -1)
        size = planes.shape[1]
        at = np.arange(size) if wanted is None else np.array(wanted)
        numbers = np.empty((len(at), NUMBERS), np.int64)
        numbers[:, ID:] = planes[:, at].T.copy().view(np.int64)
        low, high = np.frombuffer(places, np.uint8).reshape(2, ID, size)[:, :, at].astype(int)
        numbers[:, _TEXT_KEYS] = np.frombuffer(keys, np.int64)[high << 8 | low].T
        steps = planes.reshape(-1, 8, size)[TIME - ID].T.copy().view(np.int64)
        numbers[:, TIME] = steps.cumsum()[at]
        is_timed = np.unpackbits(np.frombuffer(timed, np.uint8))[at] > 0
        numbers[is_timed, CLICK_TIME] ^= numbers[is_timed, TIME]
        texts = [_texts_at(column, at) for column in columns[-TEXTS:]]
        rows = cls(numbers, np.array(texts, object).T)
        is_named = numbers[:, ID] == 0
        numbers[is_named, ID] = keys_of(rows.texts[is_named, EVENT_ID])
        return rows


def _texts_at(column: bytes, rows: Ints) -> list[str]:
    """Only these become objects, because an outcome wants one row of a block."""
    ends = np.flatnonzero(np.frombuffer(column, np.uint8) == _END[0])
    starts = np.where(rows > 0, ends[rows - 1] + 1, 0)
    spans = zip(starts.tolist(), ends[rows].tolist(), strict=True)
    return [column[start:end].decode() for start, end in spans]


NO_ROWS = Rows.blank(0)
