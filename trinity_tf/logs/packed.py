"""Many packed vectors at once. It is `lists.unpack`, several times as fast."""

import string
from collections.abc import Sequence

import numba
import numpy as np
from numpy.typing import NDArray

from trinity_tf.schema import lists

Bytes = NDArray[np.uint8]

_ALPHABET = string.ascii_uppercase + string.ascii_lowercase + string.digits + "-_"
_NO_DIGIT = 64
_DIGITS = np.array([(_ALPHABET + chr(code)).index(chr(code)) for code in range(256)], np.uint8)


def unpack_into(vectors: NDArray[np.float32], values: Sequence[bytes]) -> None:
    """Fills the row of each value that is a vector of the rows' size, and makes the others NaN."""
    rows = vectors.view(np.uint8)
    blank = lists.pack(bytes(rows.shape[1])).encode()
    prefix, padding = lists.PACKED.encode(), b"=" * blank.count(b"=")
    is_usual = [
        len(v) == len(blank) and v.startswith(prefix) and v.endswith(padding) for v in values
    ]
    text = b"".join(
        value if usual else blank for value, usual in zip(values, is_usual, strict=True)
    )
    letters = np.frombuffer(text, np.uint8).reshape(len(values), len(blank))
    is_read = _decode(letters, len(prefix), _DIGITS, rows) & np.array(is_usual, bool)
    for row in np.flatnonzero(~is_read):
        floats = np.frombuffer(lists.unpack(values[row].decode()), "<f4")
        vectors[row] = floats if len(floats) == vectors.shape[1] else np.nan


@numba.njit(cache=True, nogil=True)
def _decode(letters: Bytes, start: int, digits: Bytes, rows: Bytes) -> NDArray[np.bool_]:
    """Base64, where four letters make three bytes. Returns which rows had nothing else."""
    is_read = np.empty(len(rows), np.bool_)
    groups, rest = divmod(rows.shape[1], 3)
    for row in range(len(rows)):
        source, target, seen = letters[row, start:], rows[row], 0
        for group in range(groups + (rest > 0)):
            size, bits = (3 if group < groups else rest), 0
            for n in range(4):
                digit = digits[source[4 * group + n]] if n <= size else 0
                bits, seen = bits << 6 | digit, seen | digit
            for n in range(size):
                target[3 * group + n] = bits >> (16 - 8 * n)
        is_read[row] = seen < _NO_DIGIT
    return is_read
