"""The one spelling of a list: tags as sorted JSON, and fractions packed as 32-bit floats.

Attributes are text wherever they are stored or sent. A packed vector is a third the size of its
digits, and needs no parsing.

>>> [spell_list(values) for values in (["b", "a", "b"], [7, 3.0], [0.5, 1], [])]
['["a","b"]', '[7,3]', 'f32:AAAAPwAAgD8=', '']
"""

import ast
import base64
import json
import math
import re
import struct
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

PACKED = "f32:"  # Then little-endian floats in URL-safe base64.
TAG_SEPARATORS = ',;|[]{}"'
NUMBER_SEPARATORS = ",;|[]{} \t\r\n"
MAX_VECTOR_SIZE = 4096

_LARGEST_FLOAT = 3.4e38
_BETWEEN_NUMBERS = re.compile(f"[{re.escape(NUMBER_SEPARATORS)}]+")
_LONGEST_LITERAL = 10_000


def spell_list(values: Iterable[object]) -> str:
    """Whole numbers keep their order, as they may be a vector or the ids of tags."""
    values = list(values)
    present = [value for value in values if value is not None]
    if not present:
        return ""
    if not _are_numbers(present):
        return _json(sorted({unicodedata.normalize("NFC", str(v)).strip() for v in present}))
    if all(value % 1 == 0 for value in present):  # type: ignore[operator]
        return _json([int(value) for value in present])  # type: ignore[call-overload]
    return pack(_float_bytes(values))


def read_list(text: str) -> list[object] | None:
    """The values of a flat list that JSON, Python or NumPy printed; None for any other text."""
    if not (text.startswith("[") and text.endswith("]")) or text.count("[") > 1 + text.count('"'):
        return None
    values = None
    with suppress(ValueError, RecursionError):
        values = json.loads(text)
    if values is None and "'" in text and len(text) < _LONGEST_LITERAL:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            values = ast.literal_eval(re.sub(r"""(?<=['"])\s+(?=['"])""", ",", text))
    if values is None:
        values = _numbers(text)
    is_flat = isinstance(values, list) and not any(isinstance(v, list | dict) for v in values)
    return values if is_flat else None


def pack(floats: bytes) -> str:
    return PACKED + base64.urlsafe_b64encode(floats).decode()


def unpack(text: str) -> bytes:
    """A vector's 32-bit floats, from either spelling; none if it is not a list of numbers."""
    if not text.startswith(PACKED):
        return _float_bytes(_numbers(text) or [])
    try:
        floats = base64.b64decode(text[len(PACKED) :], b"-_", validate=True)
    except ValueError:
        return b""
    return b"" if len(floats) % 4 else floats


def _numbers(text: str) -> list[object] | None:
    try:
        return [float(part) for part in _BETWEEN_NUMBERS.split(text) if part]
    except ValueError:
        return None


def _are_numbers(values: list[object]) -> bool:
    """Asks once for each type, which is ten times as fast as for each value."""
    return all(issubclass(kind, Real) for kind in set(map(type, values)))


def _float_bytes(values: list[Any]) -> bytes:
    """What is no number, or too large for 32 bits, is NaN. Most lists are spared that search."""
    if not (_are_numbers(values) and math.hypot(*values) < _LARGEST_FLOAT):
        floats = [float(value) if isinstance(value, Real) else math.nan for value in values]
        values = [value if abs(value) < _LARGEST_FLOAT else math.nan for value in floats]
    return struct.pack(f"<{len(values)}f", *values)


def _json(values: Sequence[object]) -> str:
    return json.dumps(values, ensure_ascii=False, separators=(",", ":"))
